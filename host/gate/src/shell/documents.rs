//! This module reads here-documents. Their text can be a whole file, on which the parser is slow,
//! so the text is lifted out before parsing. The parser then confirms that each one was where a
//! here-document stands.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Tree;

use super::parse::parse;
use crate::budget::Budget;
use hermes_util::text::regex;

/// This is a parsed script, with a stand-in for the text of each here-document.
pub struct Script<'a> {
    pub source: String,
    pub tree: Tree,
    documents: Vec<Document<'a>>,
}

struct Document<'a> {
    /// The document's `<<` is at this offset in the script as written.
    opening: usize,
    /// The document's stand-in is at this offset in `source`.
    stand_in: usize,
    text: &'a str,
}

impl<'a> Script<'a> {
    /// Returns `None` once the budget is spent.
    pub fn read(written: &'a str, budget: &Budget) -> Option<Self> {
        let mut mistaken = BTreeSet::new();
        loop {
            let (source, documents) = match mistaken.len() < MOST_MISTAKES {
                true => lift(written, &mistaken, budget),
                false => (written.into(), Vec::new()),
            };
            let tree = parse(&source, budget)?;
            // What follows a mistake may have been misread because of it, so only the first counts.
            match documents.iter().find(|document| !document.is_confirmed(&source, &tree)) {
                Some(document) => mistaken.insert(document.opening),
                None => return Some(Self { source, tree, documents }),
            };
        }
    }

    /// Returns the text of the here-document whose body the parser found in this range.
    pub fn document(&self, body: Range<usize>) -> &str {
        let index = self.documents.partition_point(|document| document.stand_in < body.start);
        match self.documents.get(index).filter(|document| document.stand_in < body.end) {
            Some(document) => document.text,
            None => self.source.get(body).unwrap_or_default(),
        }
    }
}

impl Document<'_> {
    fn is_confirmed(&self, source: &str, tree: &Tree) -> bool {
        let node = tree.root_node().descendant_for_byte_range(self.stand_in, self.stand_in + 1);
        node.is_some_and(|node| {
            node.kind() == "heredoc_body"
                && source.get(node.byte_range()).is_some_and(|it| it.trim() == STAND_IN.trim())
        })
    }
}

/// Takes out the text of all that looks like a here-document, but for the `mistaken` openings.
fn lift<'a>(
    written: &'a str,
    mistaken: &BTreeSet<usize>,
    budget: &Budget,
) -> (String, Vec<Document<'a>>) {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"<<<|<<(-?)[ \t]*(?:'([^'\n]+)'|"([^"\n]+)"|\\?([^ \t\r\n;&|<>()'"]+))"#)
    });
    let (mut source, mut documents) = (String::new(), Vec::new());
    let (mut copied, mut position) = (0, 0);
    while let Some(found) = OPENING.captures_at(written, position).filter(|_| budget.has_time()) {
        let opening = found.get_match();
        position = opening.end();
        let Some(delimiter) = found.iter().skip(2).flatten().next().map(|it| it.as_str()) else {
            continue;
        };
        if mistaken.contains(&opening.start()) {
            continue;
        }
        let Some(start) = next_line(written, position) else { break };
        let length = length_of_text(&written[start..], delimiter, &found[1] == "-");
        // The shell takes a missing last line for granted, but `1 << n` is the likelier meaning.
        if length.is_none() && !delimiter.starts_with(char::is_uppercase) {
            continue;
        }
        let end = length.map_or(written.len(), |length| start + length);
        source += &written[copied..start];
        let text = &written[start..end];
        documents.push(Document { opening: opening.start(), stand_in: source.len(), text });
        source += STAND_IN;
        if length.is_none() {
            source += delimiter;
        }
        (copied, position) = (end, end);
    }
    (source + &written[copied..], documents)
}

/// Returns where the next line starts, past any lines that continue the current one.
fn next_line(text: &str, from: usize) -> Option<usize> {
    let mut ends = text[from..].match_indices('\n').map(|(offset, _)| from + offset);
    ends.find(|end| !text[..*end].ends_with('\\')).map(|end| end + 1)
}

fn length_of_text(rest: &str, delimiter: &str, strips_tabs: bool) -> Option<usize> {
    rest.match_indices(delimiter).find_map(|(at, _)| {
        let before = if strips_tabs { rest[..at].trim_end_matches('\t') } else { &rest[..at] };
        let after = &rest[at + delimiter.len()..];
        let ends_line = after.is_empty() || after.starts_with(['\n', '\r', ')']);
        (ends_line && (before.is_empty() || before.ends_with('\n'))).then_some(before.len())
    })
}

/// Returns the scripts that the shell runs to fill in a here-document whose delimiter is not
/// quoted.
pub fn substitutions<'a>(text: &'a str, budget: &Budget) -> Vec<&'a str> {
    let (mut scripts, mut seen) = (Vec::new(), HashSet::new());
    let (bytes, mut position) = (text.as_bytes(), 0);
    while let Some(offset) =
        bytes.get(position..).and_then(|rest| memchr::memchr3(b'\\', b'`', b'(', rest))
    {
        let at = position + offset;
        position = at + 1;
        let script = match bytes[at] {
            b'\\' => {
                position += if bytes[position..].starts_with(b"$(") { 2 } else { 1 };
                continue;
            }
            b'`' => {
                let script = in_backticks(&text[position..]);
                position += script.len() + 1;
                script
            }
            _ if text[..at].ends_with('$') => {
                let script = in_parentheses(&text[at - 1..], &seen, budget);
                position = at - 1 + script.len();
                script
            }
            _ => continue,
        };
        if seen.insert(script) {
            if !budget.take_command() {
                break;
            }
            scripts.push(script);
        }
    }
    scripts
}

fn in_backticks(rest: &str) -> &str {
    let end = rest.match_indices('`').find(|(at, _)| !rest[..*at].ends_with('\\'));
    end.map_or(rest, |(at, _)| &rest[..at])
}

/// Returns the text from `$(` to the first `)` with which it parses. If there is no such `)`, the
/// shell either runs nothing of the text or understands what the parser does not. The line is then
/// judged as it stands.
fn in_parentheses<'a>(rest: &'a str, seen: &HashSet<&str>, budget: &Budget) -> &'a str {
    for (end, _) in rest.match_indices(')').take(MOST_PARENTHESES) {
        let script = &rest[..=end];
        if seen.contains(script)
            || parse(script, budget).is_none_or(|tree| !tree.root_node().has_error())
        {
            return script;
        }
    }
    budget.has_time();
    rest.lines().next().unwrap_or(rest)
}

const STAND_IN: &str = "%\n";
const MOST_MISTAKES: usize = 8;
const MOST_PARENTHESES: usize = 32;
