//! Cuts a byte stream into lines of JSON, however it is split.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json_borrow::Value;

use hermes_util::plain_text::without_bom;
use hermes_util::text::{one_line, regex};

pub const LONGEST_LINE: usize = 64 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadLine {
    #[error("a line that is not a JSON object: \"{0}\"")]
    Junk(String),
    #[error("a line of more than {} MiB", LONGEST_LINE >> 20)]
    Oversized,
}

#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    /// The rest of an oversized line is still to come.
    skipping: bool,
}

impl Lines {
    /// Returns the lines that these bytes complete. The caller must take them all before feeding
    /// more.
    pub fn feed(&mut self, mut bytes: &[u8]) -> impl Iterator<Item = Result<String, BadLine>> {
        std::iter::from_fn(move || {
            while !bytes.is_empty() {
                let end = memchr::memchr2(b'\n', b'\r', bytes);
                let piece;
                (piece, bytes) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
                if !self.skipping {
                    self.partial.extend(piece);
                }
                if self.partial.len() > LONGEST_LINE {
                    (self.partial, self.skipping) = (Vec::new(), end.is_none());
                    return Some(Err(BadLine::Oversized));
                }
                if let Some(line) = end.and_then(|_| self.finish()) {
                    return Some(Ok(line));
                }
            }
            None
        })
    }

    /// Returns the last line, if the stream ended without a newline.
    pub fn finish(&mut self) -> Option<String> {
        self.skipping = false;
        let text = String::from_utf8(std::mem::take(&mut self.partial));
        let text = text.unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned());
        (!without_bom(&text).trim_start().is_empty()).then(|| mended(text))
    }
}

/// Parses a line as a JSON object. The value borrows from the line, since most of a line's fields
/// are never looked at.
pub fn object(line: &str) -> Result<Value<'_>, BadLine> {
    let parsed = serde_json::from_str(without_bom(line)).ok().filter(Value::is_object);
    parsed.ok_or_else(|| BadLine::Junk(one_line(line, 120)))
}

/// Replaces each lone half of a surrogate pair. JavaScript cuts strings between the halves, which
/// strict JSON forbids.
fn mended(json: String) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
    });
    if !json.contains(r"\u") {
        return json;
    }
    let mend = |found: &Captures| found.get(1).map_or(&found[0], |_| r"\ufffd").to_owned();
    ESCAPE.replace_all(&json, mend).into_owned()
}
