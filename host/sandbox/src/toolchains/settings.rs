//! Takes from a package manager's settings what names its mirrors, and leaves every login behind.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use quick_xml::events::Event;
use regex::{Captures, Regex};
use reqwest::Url;
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use hermes_util::text::regex;
use hermes_util::url::without_login;

#[derive(Clone, Copy)]
pub enum Format {
    /// Each line has a key and a value, or a section's name in brackets.
    Lines,
    Toml,
    Yaml,
    Xml,
    /// A script has no keys. It is kept whole, unless it speaks of a login.
    Script,
}

/// A sieve collects what the values that have passed through it name.
#[derive(Default)]
pub struct Sieve {
    pub mirrors: Vec<Url>,
    /// These are certificates, and folders of packages.
    pub paths: Vec<PathBuf>,
    pub has_withheld_login: bool,
}

impl Sieve {
    /// Returns a file's text with only the keys that `keys` matches.
    pub fn file(&mut self, text: &str, format: Format, keys: &str) -> Result<String> {
        let keys = regex(&format!("(?i)^({keys})$"));
        Ok(match format {
            Format::Lines => self.lines(text, &keys),
            Format::Toml => match self.tree(toml::from_str(text)?, "", &keys) {
                Some(kept) => toml::to_string(&kept)?,
                None => String::new(),
            },
            Format::Yaml => {
                let document = YamlLoader::load_from_str(text)?.into_iter().next();
                let kept = self.tree(document.map(as_json).unwrap_or_default(), "", &keys);
                // JSON is YAML too.
                kept.map(|kept| kept.to_string()).unwrap_or_default()
            }
            Format::Xml => self.elements(&mut quick_xml::Reader::from_str(text), "", &keys)?,
            Format::Script => {
                let mut own = Self::default();
                let kept = own.value(text).filter(|_| !LOGIN_WORDS.is_match(text));
                self.has_withheld_login |= own.has_withheld_login || kept.is_none();
                self.mirrors.extend(own.mirrors);
                kept.unwrap_or_default()
            }
        })
    }

    /// Returns a value without the logins in its URLs, or nothing if a URL is itself a secret.
    pub fn value(&mut self, text: &str) -> Option<String> {
        let urls: Option<Vec<Url>> =
            URL.find_iter(text).map(|found| Url::parse(found.as_str()).ok()).collect();
        // An address of another kind, such as a database's, may have its login anywhere.
        let mut schemes = SCHEME.find_iter(text).map(|found| found.as_str());
        let is_known = schemes.all(|it| ["http://", "https://", "file://"].contains(&it));
        let Some(urls) = urls.filter(|urls| is_known && !urls.iter().any(holds_token)) else {
            self.has_withheld_login = true;
            return None;
        };
        self.mirrors.extend(urls);
        let words = text.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        let paths = words.map(|word| PathBuf::from(word.trim_start_matches("file://")));
        self.paths.extend(paths.filter(|path| path.is_absolute()));
        let clean = |found: &Captures| match Url::parse(&found[0]) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                self.has_withheld_login = true;
                without_login(&found[0])
            }
            _ => found[0].to_owned(),
        };
        Some(URL.replace_all(text, clean).into())
    }

    fn lines(&mut self, text: &str, keys: &Regex) -> String {
        let (mut kept, mut is_wanted) = (String::new(), false);
        for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            if line.starts_with('[') {
                kept += &format!("{line}\n");
                continue;
            }
            // pip lets a value go on in indented lines.
            let goes_on = line.starts_with([' ', '\t']) && !ASSIGNMENT.is_match(line);
            let (key, value) = match ENTRY.captures(line).filter(|_| !goes_on) {
                Some(entry) => {
                    let name = entry[1].trim_matches(['"', ':']).replace('_', "-");
                    is_wanted = self.wants(&name, keys);
                    line.split_at(entry[0].len())
                }
                None => ("", line),
            };
            if is_wanted && let Some(value) = self.value(value) {
                kept += &format!("{key}{value}\n");
            }
        }
        kept
    }

    fn tree(&mut self, node: Value, key: &str, keys: &Regex) -> Option<Value> {
        let kept: Value = match node {
            Value::Object(members) => {
                let keep = |(name, member): (String, Value)| {
                    let kept = self.tree(member, &joined(key, &name), keys)?;
                    Some((name, kept))
                };
                Value::Object(members.into_iter().filter_map(keep).collect())
            }
            Value::Array(items) => {
                items.into_iter().filter_map(|item| self.tree(item, key, keys)).collect()
            }
            _ if !self.wants(key, keys) => return None,
            Value::String(text) => self.value(&text)?.into(),
            other => other,
        };
        let is_empty = kept.as_object().is_some_and(|it| it.is_empty())
            || kept.as_array().is_some_and(Vec::is_empty);
        (!is_empty).then_some(kept)
    }

    /// Reads up to the end of the element that `key` names, and returns what is kept of its content.
    fn elements(
        &mut self,
        reader: &mut quick_xml::Reader<&[u8]>,
        key: &str,
        keys: &Regex,
    ) -> Result<String> {
        ensure!(key.len() < LONGEST_KEY, "it is nested too deeply");
        let mut kept = String::new();
        loop {
            let start = match reader.read_event()? {
                Event::Start(start) => start,
                Event::End(_) | Event::Eof => return Ok(kept),
                _ => continue,
            };
            let name = start.name().as_ref().to_owned();
            let key = joined(key, &name);
            let content = if self.wants(&key, keys) {
                let whole = reader.read_text(start.name())?;
                self.value(&COMMENT.replace_all(&whole, "")).unwrap_or_default()
            } else {
                self.elements(reader, &key, keys)?
            };
            if !content.is_empty() {
                kept += &format!("<{name}>{content}</{name}>");
            }
        }
    }

    fn wants(&mut self, key: &str, keys: &Regex) -> bool {
        let is_wanted = keys.is_match(key);
        self.has_withheld_login |= !is_wanted && LOGIN_WORDS.is_match(key);
        is_wanted
    }
}

fn joined(key: &str, name: &str) -> String {
    if key.is_empty() { name.into() } else { format!("{key}/{name}") }
}

/// Some registries take their token as a part of the path, or in the query.
fn holds_token(url: &Url) -> bool {
    let looks_random = |word: &str| {
        let has = |is_kind: fn(&u8) -> bool| word.as_bytes().iter().any(is_kind);
        let kinds = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
        word.len() >= SHORTEST_TOKEN && kinds.into_iter().filter(|kind| has(*kind)).count() > 1
    };
    url.query().is_some() || url.path().split(['/', '-', '_', '.']).any(looks_random)
}

fn as_json(node: Yaml) -> Value {
    match node {
        Yaml::String(text) => text.into(),
        Yaml::Boolean(switch) => switch.into(),
        Yaml::Array(items) => items.into_iter().map(as_json).collect(),
        Yaml::Hash(members) => {
            let member = |(name, value): (Yaml, _)| Some((name.into_string()?, as_json(value)));
            Value::Object(members.into_iter().filter_map(member).collect())
        }
        _ => Value::Null,
    }
}

static URL: LazyLock<Regex> = LazyLock::new(|| regex(r#"https?://[^\s,|"'<>)]+"#));
static SCHEME: LazyLock<Regex> = LazyLock::new(|| regex(r"\w+://"));
static ENTRY: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*([^=\s]+)(\s*=\s*|\s+)"));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*([\w@.-]|//)[^=\s?]*\s*="));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)<!--.*?-->"));
static LOGIN_WORDS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)auth|token|passw|secret|credential|api.?key"));

const SHORTEST_TOKEN: usize = 16;
const LONGEST_KEY: usize = 1000;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolchains::table::TOOLCHAINS;

    /// Returns what the sandbox gets of a file, which must hold a login.
    fn kept(path: &str, text: &str) -> String {
        let mut files = TOOLCHAINS.iter().flat_map(|toolchain| toolchain.settings);
        let file = files.find(|file| file.place.path == path).unwrap();
        let mut sieve = Sieve::default();
        let kept = sieve.file(text, file.format, file.keys).unwrap();
        assert!(sieve.has_withheld_login && !kept.to_lowercase().contains("canary"), "{kept}");
        kept
    }

    #[test]
    fn each_format_keeps_its_mirrors_and_no_login() {
        let npm = "; canary\r\n@acme:registry=https://a.test/\r\n  //a.test/:_authToken=canary\r\n";
        assert_eq!(kept("~/.npmrc", npm), "@acme:registry=https://a.test/\n");
        let pip = "[global]\nextra_index_url =\n  https://u:canary@a.test/simple\n  https://b.test\n\
                   proxy = http://u:canary@p.test\n  canary";
        assert_eq!(
            kept("/etc/pip.conf", pip),
            "[global]\nextra_index_url =\n  https://a.test/simple\n  https://b.test\n"
        );
        let yarn =
            "npmScopes:\n  acme:\n    npmRegistryServer: https://a.test\n    npmAuthToken: canary";
        assert_eq!(
            kept("~/.yarnrc.yml", yarn),
            r#"{"npmScopes":{"acme":{"npmRegistryServer":"https://a.test"}}}"#
        );
        let cargo = "[registries.own]\nindex = 'sparse+https://a.test/'\ntoken = 'canary'";
        assert!(kept("~/.cargo/config.toml", cargo).contains("sparse+https://a.test/"));
        let maven = "<settings><servers><server><password>canary</password></server></servers>\
                     <mirrors><!-- canary --><mirror><url>https://a.test</url></mirror></mirrors></settings>";
        assert_eq!(
            kept("~/.m2/settings.xml", maven),
            "<settings><mirrors><mirror><url>https://a.test</url></mirror></mirrors></settings>"
        );
        assert_eq!(
            kept("~/.gradle/init.gradle", "maven { credentials { password 'canary' } }"),
            ""
        );
    }

    #[test]
    fn a_url_that_is_itself_a_secret_stays_outside() {
        for url in ["https://a.test/Canary4Zq81LmXw0p/acme/", "https://a.test/?key=canary"] {
            assert_eq!(kept("~/.npmrc", &format!("registry={url}")), "");
        }
        let properties = "flyway.url=https://canary.test\nreport.url=jdbc:h2://db;password=canary\n\
                          mavenUrl=https://a.test\n";
        assert_eq!(kept("~/.gradle/gradle.properties", properties), "mavenUrl=https://a.test\n");
        let plain = "https://a.test/artifactory/api/npm/npm-virtual-2024/";
        assert_eq!(Sieve::default().value(plain).unwrap(), plain);
    }
}
