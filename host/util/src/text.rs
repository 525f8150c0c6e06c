//! Keeps text from users, agents and plugins as text.

use std::borrow::Cow;
use std::path::Path;

use regex::Regex;
use sha2::{Digest, Sha256};

/// Spells out whatever could drive a terminal or reorder a line. Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        if is_unsafe(letter) && !matches!(letter, '\n' | '\t') {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// Returns printable text on one line, of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let (mut line, mut length) = (String::with_capacity(text.len().min(limit)), 0);
    for letter in text.trim().chars() {
        if letter.is_whitespace() {
            if line.ends_with(' ') {
                continue;
            }
            line.push(' ');
        } else if is_unsafe(letter) {
            line.extend(letter.escape_default());
        } else {
            line.push(letter);
        }
        length += 1;
        if length > limit {
            break;
        }
    }
    if line.len() <= limit { line } else { clip(&line, limit).into_owned() }
}

/// Returns the first `limit` characters. The last of them is an ellipsis if there were more.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit || text.chars().nth(limit).is_none() {
        return text.into();
    }
    let end = text.char_indices().nth(limit.saturating_sub(1)).map_or(0, |(end, _)| end);
    [&text[..end], "…"].concat().into()
}

/// Makes JSON safe to print, because serde_json leaves C1 controls and direction overrides
/// unescaped.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for letter in json.chars() {
        if letter >= '\u{7f}' && is_unsafe(letter) {
            safe.push_str(&format!("\\u{:04x}", u32::from(letter)));
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// Quotes one word of a shell command so that the operator can paste it.
pub fn shell_word(word: &str) -> String {
    if word.chars().any(|letter| is_unsafe(letter) && letter != '\n') {
        let escape = |byte: u8| match byte {
            b' '..=b'~' if !matches!(byte, b'\'' | b'\\') => char::from(byte).to_string(),
            _ => format!("\\x{byte:02x}"),
        };
        return format!("$'{}'", word.bytes().map(escape).collect::<String>());
    }
    if !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-./,:".contains(&b))
    {
        return word.into();
    }
    // Quoting fails only for a NUL, which took the first branch.
    shlex::try_quote(word).map(Cow::into_owned).unwrap_or_default()
}

pub fn shell_path(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

/// Returns a program's name without its folder.
pub fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Names the first few things, and counts the rest.
pub fn first_few<T: AsRef<str>>(names: impl ExactSizeIterator<Item = T>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let shown: Vec<_> = names.take(most).map(|name| name.as_ref().to_owned()).collect();
    match more {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Returns ` Did you mean "x"?` if one of `known` is close to `typed`, and otherwise an empty
/// string.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(typed, name), name))
        .filter(|(likeness, _)| *likeness > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!(" Did you mean \"{name}\"?"))
        .unwrap_or_default()
}

/// Returns enough of a task's id to name it in a command.
pub fn short_id(task_id: &str) -> String {
    task_id.chars().take(8).collect()
}

/// Writes an amount that may not be known.
pub fn dollars(usd: Option<f64>) -> String {
    usd.map_or_else(|| "cost unknown".into(), |usd| format!("${usd:.3}"))
}

/// Keeps both ends of a long text. A digest of the middle keeps apart outputs that differ only
/// there.
pub fn bounded(text: &str) -> String {
    if text.len() <= 2 * KEPT_END_BYTES {
        return text.into();
    }
    let head = text.floor_char_boundary(KEPT_END_BYTES);
    let tail = text.ceil_char_boundary(text.len() - KEPT_END_BYTES);
    let mark = format!("\n[{} bytes cut, {}]\n", tail - head, short_digest(&text[head..tail]));
    [&text[..head], &mark, &text[tail..]].concat()
}

/// Returns a digest in letters, so that it does not pass for a number that changes by itself.
pub fn short_digest(text: &str) -> String {
    Sha256::digest(text).iter().take(12).map(|byte| char::from(b'g' + byte % 20)).collect()
}

/// Compiles an expression that is written in the sources, where a mistake fails any test.
pub fn regex(source: &str) -> Regex {
    Regex::new(source).expect("a valid expression")
}

const KEPT_END_BYTES: usize = 16 << 10;

fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}\rb\n"), "a\\u{1b}[2J\\u{9b}\\u{202e}\\rb\n");
        assert_eq!(printable_json("\"\u{9b}é\""), "\"\\u009bé\"");
        assert_eq!(one_line(" one\n two three", 7), "one tw…");
    }

    #[test]
    fn a_shell_reads_back_the_same_word() {
        for word in ["plain", "", "it's $(x) `y` \"z\" !", "two\nlines", "bell\x07 é \\"] {
            let script = format!("printf %s {}", shell_word(word));
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), word);
        }
    }
}
