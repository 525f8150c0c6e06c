//! Keeps text from users, agents and plugins as text.

use std::borrow::Cow;
use std::path::Path;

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

/// Printable text on one line, of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let opening = clip(text.trim_start(), limit.saturating_mul(4));
    let joined = opening.split_whitespace().collect::<Vec<_>>().join(" ");
    clip(&printable(&joined), limit).into_owned()
}

/// The first `limit` characters, the last of them an ellipsis if there were more.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.chars().nth(limit).is_none() {
        return text.into();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect::<String>().into()
}

/// JSON that is safe to print: serde_json leaves C1 controls and direction overrides unescaped.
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

/// One word of a shell command that the operator can paste.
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

/// ` Did you mean "x"?` if one of `known` is close to `typed`; otherwise nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(typed, name), name))
        .filter(|(likeness, _)| *likeness > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!(" Did you mean \"{name}\"?"))
        .unwrap_or_default()
}

/// An amount that may not be known.
pub fn dollars(usd: Option<f64>) -> String {
    usd.map_or_else(|| "cost unknown".into(), |usd| format!("${usd:.3}"))
}

/// Text without the byte-order mark that Windows editors put first.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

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
