//! Takes keys and tokens out of text: by their known values, their shapes, and their labels.

use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::text::regex;

#[derive(Clone)]
pub struct Redactor {
    /// The longest values come first, so that a value that holds another is taken out whole.
    values: Arc<RwLock<Vec<String>>>,
}

impl Default for Redactor {
    fn default() -> Self {
        Self::new()
    }
}

impl Redactor {
    /// Makes a redactor that knows the values of the variables whose names suggest a secret.
    pub fn new() -> Self {
        let redactor = Self { values: Arc::default() };
        let is_secret =
            |name: &str| name.split('_').next_back().is_some_and(|end| SECRET_NAMES.contains(&end));
        let secrets = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_secret));
        for value in secrets.filter_map(|(_, value)| value.into_string().ok()) {
            redactor.hide(value);
        }
        redactor
    }

    pub fn hide(&self, value: String) {
        let mut values = self.values.write();
        if value.len() >= SHORTEST_SECRET && !values.contains(&value) {
            values.push(value);
            values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        }
    }

    pub fn text(&self, text: &str) -> String {
        let values = self.values.read();
        let text = values.iter().fold(text.to_owned(), |text, value| text.replace(value, MARK));
        let text = SHAPES.replace_all(&text, MARK);
        let keep_label = |found: &Captures| {
            let (label, value) = (&found["label"], &found["value"]);
            // "token: expected" is prose, but `PASSWORD=swordfish` and `password: "x"` are not.
            let is_prose = label.ends_with(' ')
                && value.chars().all(|it| it.is_alphabetic() || "._()".contains(it));
            if is_prose && value.len() < 24 {
                found[0].to_owned()
            } else {
                format!("{label}{MARK}")
            }
        };
        URL_PASSWORD
            .replace_all(&LABELLED.replace_all(&text, keep_label), format!("${{1}}{MARK}@"))
            .into_owned()
    }

    /// Redacts an event's payload. Names and paths stay whole, because the host finds things by
    /// them.
    pub fn payload(&self, payload: &mut Map<String, Value>) {
        for (key, value) in payload {
            if !IDENTIFYING_KEYS.contains(&key.as_str()) {
                self.value(value);
            }
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) if text.len() >= SHORTEST_SECRET => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => {
                for (_, field) in fields.iter_mut().filter(|(key, _)| *key != "kind") {
                    self.value(field);
                }
            }
            _ => {}
        }
    }
}

static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?xs) -----BEGIN[A-Z\ ]*PRIVATE\ KEY-----.*?(-----END[A-Z\ ]*-----|$)
        | (?-u:\b( (sk|rk)[-_](ant|proj|live|test)[-_][\w-]{8,} | sk-[\w-]{20,} | gh[pousr]_\w{16,} | github_pat_\w{20,}
        | hht_[0-9a-f]{64} | glpat-[\w-]{16,} | xox[abeprs]-[\w-]{10,} | (AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,} | (npm|hf)_[A-Za-z0-9]{30,}
        | pypi-[\w-]{40,} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* ) | \d{6,12}:[\w-]{30,} )",
    )
});
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x)(?<label>(?i-u: ((api|access|secret|private)[_\ -]?key|token|secret|passw(or)?d)["']?\ ?[:=]\ ?["']?
        | --(api-key|token|password)\  | \b(bearer|authorization:\ basic)\  ))(?<value>[^\s"'`,;&\[\]]{6,})"#,
    )
});
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| regex(r"(://[^/\s:@]*:)[^/\s@]+@"));

#[rustfmt::skip]
const IDENTIFYING_KEYS: [&str; 19] = [
    "branch", "changes", "commit", "dir", "endedAt", "eventId", "kind", "model", "occurredAt", "parentId", "pattern", "recalled",
    "runId", "runner", "status", "tier", "token", "tools", "worktree",
];
const SECRET_NAMES: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD"];
const SHORTEST_SECRET: usize = 8;
pub const MARK: &str = "[redacted]";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_prose_stays() {
        let (redactor, body) = (Redactor::new(), "Zq9".repeat(12));
        for form in [
            "sk-ant-api03-{}",
            "ghp_{}",
            "DB_PASSWORD={}",
            "\"api_key\": \"{}\"",
            "Authorization: Bearer {}",
            "postgres://me:{}@db/x",
            "/bot123456789:{}/getMe",
            "-----BEGIN RSA PRIVATE KEY-----\n{}",
        ] {
            let redacted = redactor.text(&format!("use {} now", form.replace("{}", &body)));
            assert!(!redacted.contains("Zq9") && redacted.contains(MARK), "{redacted}");
            assert_eq!(redactor.text(&redacted), redacted);
        }
        for prose in [
            "unexpected token: identifier",
            "fix task-runner-for-the-nightly-builds at 3f2a9c1d",
            "the bearer header",
            "https://example.org:8080/a@b",
        ] {
            assert_eq!(redactor.text(prose), prose);
        }
    }
}
