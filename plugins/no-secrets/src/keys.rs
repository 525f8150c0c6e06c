//! Finds private keys in PEM's form. Code that handles keys has the header too, so only a header
//! with a body counts.

use hermes_plugin_sdk::reviewer::ChangedLine;

use crate::Secret;

#[derive(Default)]
pub struct Finder<'a> {
    /// This header still waits for its body, for this many lines.
    header: Option<(ChangedLine<'a>, u32)>,
}

impl<'a> Finder<'a> {
    pub fn read(&mut self, line: ChangedLine<'a>) -> Option<Secret<'a>> {
        let after_header = after_header(line.text);
        if after_header.is_some() {
            self.header = Some((line, LINES_TO_BODY));
        }
        let (header, lines_left) = self.header.take()?;
        if (header.path, header.is_added) != (line.path, line.is_added) {
            return None;
        }
        let is_base64 = |letter: char| letter.is_ascii_alphanumeric() || "+/".contains(letter);
        let mut words = after_header.unwrap_or(line.text).split(|letter| !is_base64(letter));
        let Some(value) = words.find(|word| word.len() >= SHORTEST_BODY_LINE) else {
            self.header = lines_left.checked_sub(1).map(|left| (header, left));
            return None;
        };
        Some(Secret { line: header, value, name: "a private key".into() })
    }
}

fn after_header(text: &str) -> Option<&str> {
    let (label, rest) = text.split_once("-----BEGIN ")?.1.split_once("-----")?;
    label.contains("PRIVATE KEY").then_some(rest)
}

/// An encrypted key has some lines about its cipher first.
const LINES_TO_BODY: u32 = 5;
const SHORTEST_BODY_LINE: usize = 40;
