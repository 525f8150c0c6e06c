//! This module splits a program's arguments into options and operands, as `getopt` does.

#[derive(Default)]
pub struct Options<'a> {
    /// Each option comes with its dashes, as in `-f` or `--force`, and with its value.
    given: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
    /// This many operands stand before a `--`, if there is one.
    pub before_separator: Option<usize>,
}

impl<'a> Options<'a> {
    /// `valued` lists the options that take a value, with spaces between them.
    pub fn parse(words: &'a [String], valued: &str) -> Self {
        let mut options = Self::default();
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if word == "--" {
                options.before_separator = Some(options.operands.len());
                options.operands.extend(words.by_ref());
            } else if word.starts_with("--") {
                let (name, value) = match word.split_once('=') {
                    Some((name, value)) => (name, Some(value)),
                    None if valued.split(' ').any(|it| it == word) => (word, words.next()),
                    None => (word, None),
                };
                options.given.push((name.into(), value));
            } else if word.starts_with('-') && word != "-" {
                for (at, letter) in word.char_indices().skip(1).take(LONGEST_CLUSTER) {
                    let (name, rest) = (format!("-{letter}"), &word[at + letter.len_utf8()..]);
                    if is_among(&name, valued) {
                        let value = if rest.is_empty() { words.next() } else { Some(rest) };
                        options.given.push((name, value));
                        break;
                    }
                    options.given.push((name, None));
                }
            } else {
                options.operands.push(word);
            }
        }
        options
    }

    /// Says whether one of these options is given, and no later `--no-…` takes it back.
    pub fn has(&self, names: &str) -> bool {
        for (given, _) in self.given.iter().rev() {
            if is_among(given, names) {
                return true;
            }
            if given.strip_prefix("--no").is_some_and(|rest| is_among(&format!("-{rest}"), names)) {
                return false;
            }
        }
        false
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.given.iter().filter(|(given, _)| is_among(given, names)).filter_map(|(_, it)| *it)
    }

    pub fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).last()
    }
}

/// A long option may be cut short.
fn is_among(given: &str, names: &str) -> bool {
    names.split(' ').any(|name| name == given || (given.len() > 3 && name.starts_with(given)))
}

/// Returns the words after the leading options, for a program that runs them.
pub fn after_options<'a>(mut words: &'a [String], valued: &str) -> &'a [String] {
    while let Some(option) = words.first().filter(|word| word.starts_with('-')) {
        let length = 1 + usize::from(valued.split(' ').any(|it| it == option));
        words = words.get(length..).unwrap_or_default();
    }
    words
}

const LONGEST_CLUSTER: usize = 12;
