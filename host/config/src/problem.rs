//! Reads a file of settings, and says what is wrong with it.

use std::path::Path;

use hermes_util::error::{Error, Result};
use hermes_util::files::read_or_empty;
use hermes_util::plain_text::{USUAL_LIMIT, decode_text};
use hermes_util::text::suggestion;

/// `bytes` are those of the file at `path`.
pub fn settings_text(bytes: &[u8], path: &Path) -> Result<String> {
    decode_text(bytes, USUAL_LIMIT).map_err(|fault| config_error(path, &fault.to_string()))
}

/// A file that does not exist yet is empty.
pub fn read_settings(path: &Path) -> Result<String> {
    settings_text(&read_or_empty(path)?, path)
}

pub fn config_error(path: &Path, problem: &str) -> Error {
    Error::Config(format!("{}: {problem}", path.display()))
}

/// Returns the parser's message, with a guess at what a mistyped key or value was meant to be.
pub fn explain(error: &toml::de::Error) -> String {
    // These messages quote the unknown word first, and then all that would have been accepted.
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let guess = match quoted.next() {
        Some(typed) if error.message().starts_with("unknown") => suggestion(typed, quoted),
        _ if let Some(pasted) =
            error.to_string().chars().find(|it| "“”‘’\u{a0}\u{feff}".contains(*it))
            && !error.message().starts_with("invalid type") =>
        {
            format!(
                "The line has U+{:04X}, as pasted text does. Use plain quotes and spaces.",
                u32::from(pasted)
            )
        }
        _ if error.message().starts_with("invalid type: string") => {
            "Write a number, true or false without quotes, and a list in [brackets].".into()
        }
        _ => String::new(),
    };
    let mut said = error.to_string();
    // A good guess would be lost behind a list of dozens of keys.
    if let Some((unknown, _)) =
        error.message().split_once(", expected one of").filter(|_| !guess.is_empty())
    {
        said = said.replace(error.message(), unknown);
    }
    format!("{said}{}", guess.trim_start()).trim_end().into()
}

/// Returns an error about the thing that a key names.
pub fn in_key(key: &str, error: &dyn std::fmt::Display) -> Error {
    Error::Config(format!("config.toml: `{key}`: {error}"))
}
