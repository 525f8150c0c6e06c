//! Cuts a byte stream into JSON objects, however it is split.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::text::{one_line, without_bom};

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
    /// The lines that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Result<Value, BadLine>> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !self.skipping {
                self.partial.extend(piece);
            }
            if self.partial.len() > LONGEST_LINE {
                (self.partial, self.skipping) = (Vec::new(), true);
                lines.push(Err(BadLine::Oversized));
            }
            if piece.ends_with(b"\n") {
                lines.extend(self.finish());
            }
        }
        lines
    }

    /// The last line, if the stream ended without a newline.
    pub fn finish(&mut self) -> Option<Result<Value, BadLine>> {
        self.skipping = false;
        let bytes = std::mem::take(&mut self.partial);
        let text = String::from_utf8_lossy(&bytes);
        let text = without_bom(&text).trim();
        let parsed = serde_json::from_str(text).or_else(|_| serde_json::from_str(&mend(text)));
        match parsed {
            Ok(object @ Value::Object(_)) => Some(Ok(object)),
            _ if text.is_empty() => None,
            _ => Some(Err(BadLine::Junk(one_line(text, 120)))),
        }
    }
}

/// JavaScript cuts strings between the halves of a surrogate pair, which strict JSON forbids.
fn mend(json: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let source = r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})";
        Regex::new(source).expect("a valid expression")
    });
    let mended = |found: &Captures| found.get(1).map_or(&found[0], |_| r"\ufffd").to_owned();
    ESCAPE.replace_all(json, mended).into_owned()
}
