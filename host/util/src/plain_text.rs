//! Turns the bytes that people save into text. Text is UTF-8, and comes out without a byte-order
//! mark and with Unix line ends.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::Error;

/// This limit serves a file that has none of its own.
pub const USUAL_LIMIT: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", file.display())]
pub struct TextError {
    pub file: PathBuf,
    pub fault: TextFault,
}

/// A fault gives the cause and the cure, for a message that names the file.
#[derive(Debug, thiserror::Error)]
pub enum TextFault {
    #[error("it cannot be read: {0}. Check its path and its permissions")]
    Unreadable(io::Error),
    #[error("it is longer than {0} bytes. Shorten it")]
    TooLong(usize),
    #[error("it is not UTF-8 text. Save it again as UTF-8")]
    NotUtf8,
}

impl TextFault {
    pub fn in_file(self, file: impl Into<PathBuf>) -> TextError {
        TextError { file: file.into(), fault: self }
    }
}

impl From<TextError> for Error {
    fn from(error: TextError) -> Self {
        Self::Usage(error.to_string())
    }
}

/// Reads a file of at most `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> Result<String, TextError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(TextFault::Unreadable)
        .and_then(|_| decode_text(&bytes, limit))
        .map_err(|fault| fault.in_file(path))
}

/// Does what [`read_text`] does, for bytes that are already in hand.
pub fn decode_text(bytes: &[u8], limit: usize) -> Result<String, TextFault> {
    if bytes.len() > limit {
        return Err(TextFault::TooLong(limit));
    }
    // Binary data can be valid UTF-8, but text has no NUL.
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = without_bom(text.ok_or(TextFault::NotUtf8)?);
    // Among line feeds, a lone carriage return is content, as in a progress bar or a script.
    let line_end = if text.contains('\n') { "\r\n" } else { "\r" };
    Ok(text.replace(line_end, "\n"))
}

/// Strips the mark that Windows editors put first. This is for what must be read however damaged it
/// is, such as a line of a stream.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_from_any_editor() {
        for saved in ["é\n\nb\n", "\u{feff}é\r\n\r\nb\r\n", "é\r\rb\r", "é\r\n\nb\n"] {
            assert_eq!(decode_text(saved.as_bytes(), 20).unwrap(), "é\n\nb\n");
        }
        assert_eq!(decode_text(b"1%\r2%\r\n", 20).unwrap(), "1%\r2%\n");
    }

    #[test]
    fn an_error_names_the_file_the_cause_and_the_cure() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes.txt");
        let refusal = || read_text(&path, 4).unwrap_err().to_string();
        assert!(refusal().contains("notes.txt: it cannot be read"));
        for (bytes, fault) in [
            (&b"\xff\xfea\0"[..], "it is not UTF-8 text. Save it again as UTF-8"),
            (b"a\0b\0", "it is not UTF-8 text. Save it again as UTF-8"),
            (b"caf\xe9", "it is not UTF-8 text. Save it again as UTF-8"),
            (b"12345", "it is longer than 4 bytes. Shorten it"),
        ] {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(refusal(), format!("{}: {fault}", path.display()));
        }
        std::fs::write(&path, "1234").unwrap();
        assert_eq!(read_text(&path, 4).unwrap(), "1234");
    }
}
