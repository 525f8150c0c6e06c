//! This module reads front matter as people write it. Each key is read by itself, so that one which
//! is not quite YAML, such as a description with a colon in it, spoils no other.

use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

#[derive(Default)]
pub struct FrontMatter {
    /// Each entry has a key in lower case, and all that follows its colon.
    entries: Vec<(String, String)>,
    /// The rest of the document starts at this offset.
    pub end: usize,
}

impl FrontMatter {
    pub fn read(document: &str) -> Result<Self, String> {
        // A licence may stand above the front matter.
        let comment =
            document.trim_start().strip_prefix("<!--").and_then(|it| it.split_once("-->"));
        let start = comment.map_or(document, |(_, rest)| rest).trim_start();
        let mut lines = start.split_inclusive('\n');
        let Some(opening) = lines.next().filter(|line| line.trim_end() == "---") else {
            return Ok(Self::default());
        };
        let mut end = document.len() - start.len() + opening.len();
        let first = lines.clone().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let indent = &first[..first.len() - first.trim_start_matches([' ', '\t']).len()];
        let mut entries: Vec<(String, String)> = Vec::new();
        for line in lines {
            end += line.len();
            let line = line.strip_prefix(indent).unwrap_or(line);
            if ["---", "..."].contains(&line.trim_end()) {
                return Ok(Self { entries, end });
            }
            match (key_and_value(line), entries.last_mut()) {
                (Some((key, value)), _) => entries.push((key, value.into())),
                _ if line.starts_with('#') => {}
                (None, Some((_, value))) => *value += &line.replace('\t', "  "),
                (None, None) if line.trim().is_empty() => {}
                // The dashes were a rule above ordinary text.
                (None, None) => return Ok(Self::default()),
            }
        }
        match entries.is_empty() {
            true => Ok(Self::default()),
            false => {
                Err("its front matter never ends. Put a line of --- after its last key".into())
            }
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.raw(key).is_some()
    }

    /// Returns what YAML makes of the key's value, or else the value's text.
    pub fn value(&self, key: &str) -> Yaml {
        let Some(raw) = self.raw(key) else { return Yaml::Null };
        parse(raw).unwrap_or_else(|| Yaml::String(as_written(raw)))
    }

    /// Returns a key's text, from the top or from under `metadata`.
    pub fn text(&self, key: &str) -> Option<String> {
        text_of(&self.value(key)).or_else(|| text_of(&self.value("metadata")[key]))
    }

    /// Reads a key's value as sentences, in which a `#` starts no comment, and brackets start no
    /// list.
    pub fn prose(&self, key: &str) -> Option<String> {
        let raw = self.raw(key)?;
        let is_marked = raw.trim_start().starts_with(['"', '\'', '|', '>']);
        let text = if is_marked { self.text(key)? } else { as_written(raw) };
        Some(text).filter(|text| !text.is_empty())
    }

    fn raw(&self, key: &str) -> Option<&str> {
        self.entries.iter().find(|(known, _)| known == key).map(|(_, raw)| raw.as_str())
    }
}

pub fn text_of(value: &Yaml) -> Option<String> {
    let text = match value {
        Yaml::String(text) | Yaml::Real(text) => text.trim().to_owned(),
        Yaml::Integer(number) => number.to_string(),
        Yaml::Boolean(truth) => truth.to_string(),
        // An example is `author: { name: …, url: … }`.
        Yaml::Hash(_) => return text_of(&value["name"]),
        _ => return None,
    };
    Some(text).filter(|text| !text.is_empty())
}

fn key_and_value(line: &str) -> Option<(String, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_key = key.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && key.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
        && !value.starts_with("//");
    is_key.then(|| (key.to_ascii_lowercase().replace('_', "-"), value))
}

fn as_written(raw: &str) -> String {
    raw.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn parse(raw: &str) -> Option<Yaml> {
    let entry = format!("key: {}", raw.trim_start_matches([' ', '\t', '\u{a0}']));
    if !is_small(&entry) {
        return None;
    }
    let value = YamlLoader::load_from_str(&entry).ok()?.pop()?["key"].clone();
    Some(value).filter(|value| !value.is_badvalue())
}

/// Says whether the YAML is small enough to load. The loader copies what an alias names, and
/// recurses into what is nested, both without a limit.
fn is_small(yaml: &str) -> bool {
    let (mut parser, mut depth) = (Parser::new_from_str(yaml), 0);
    loop {
        match parser.next_token().map(|(event, _)| event) {
            Ok(Event::StreamEnd) => return true,
            Ok(Event::Alias(_)) | Err(_) => return false,
            Ok(Event::SequenceStart(..) | Event::MappingStart(..)) => depth += 1,
            Ok(Event::SequenceEnd | Event::MappingEnd) => depth -= 1,
            Ok(_) => {}
        }
        if depth > DEEPEST {
            return false;
        }
    }
}

const DEEPEST: usize = 16;
