//! Puts a task's words in the places that a text has for them.

/// A call is a task that is read as the use of one skill.
pub struct Call<'a> {
    /// The arguments are the task without its `/NAME`.
    pub arguments: &'a str,
    is_by_name: bool,
}

/// A place says what a `$` stands for.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The text says `$ARGUMENTS`.
    All,
    /// The text says `$ARGUMENTS[N]` or a declared name. The words are counted from 0.
    Word(usize),
    /// The text says `$N`.
    Numbered(usize),
}

struct Placeholder {
    start: usize,
    end: usize,
    place: Place,
}

impl<'a> Call<'a> {
    pub fn read(task: &'a str, name: &str) -> Self {
        let task = task.trim();
        let (first, rest) = task.split_once(char::is_whitespace).unwrap_or((task, ""));
        let is_by_name = first.strip_prefix('/').is_some_and(|it| it.eq_ignore_ascii_case(name));
        Self { arguments: if is_by_name { rest.trim_start() } else { task }, is_by_name }
    }

    /// Returns the text with the arguments in it, unless the text has no place for any. `names` is
    /// given if the text is known to take arguments. What is put in is never searched for
    /// placeholders.
    pub fn fill(&self, text: &str, names: Option<&[String]>) -> Option<String> {
        let mut placeholders = placeholders(text, names.unwrap_or_default());
        placeholders
            .retain(|it| !matches!(it.place, Place::Numbered(_)) || !is_in_awk(&text[..it.start]));
        // In a text that is not known to take arguments, `$1` is more likely a shell's than ours.
        if names.is_none() {
            placeholders.retain(|it| match it.place {
                Place::Numbered(_) => self.is_by_name && !is_in_code(&text[..it.start]),
                _ => true,
            });
        }
        // Claude Code counts from `$0`, but files that were written for its earlier releases count
        // from `$1`. Both kinds are in use.
        let is_first = |it: &Placeholder| matches!(it.place, Place::Numbered(0) | Place::Word(0));
        let first_number = usize::from(!placeholders.iter().any(is_first));

        let words = words(self.arguments);
        let mut is_used = vec![false; words.len()];
        let (mut filled, mut done) = (String::new(), 0);
        for Placeholder { start, end, place } in placeholders {
            let index = match place {
                Place::All => None,
                Place::Word(index) => Some(index),
                Place::Numbered(number) => Some(number - first_number),
            };
            let value = match index {
                None => {
                    is_used.fill(true);
                    self.arguments
                }
                Some(index) if index < words.len() => {
                    is_used[index] = true;
                    &words[index]
                }
                Some(_) => continue,
            };
            filled.extend([&text[done..start], value]);
            done = end;
        }
        if done == 0 {
            return None;
        }
        filled += &text[done..];
        if is_used.contains(&false) {
            filled.extend(["\n\nARGUMENTS: ", self.arguments]);
        }
        Some(filled)
    }
}

fn placeholders(text: &str, names: &[String]) -> Vec<Placeholder> {
    let mut all = Vec::new();
    for (start, _) in text.match_indices('$').filter(|(at, _)| !text[..*at].ends_with('\\')) {
        if let Some((length, place)) = place_at(&text[start + 1..], names) {
            all.push(Placeholder { start, end: start + 1 + length, place });
        }
    }
    all
}

/// Returns the place that `rest` names after a `$`, and the length of that name.
fn place_at(rest: &str, names: &[String]) -> Option<(usize, Place)> {
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (word, after) = rest.split_at(rest.find(|it| !is_part(it)).unwrap_or(rest.len()));
    if rest.starts_with("{ARGUMENTS}") {
        return Some(("{ARGUMENTS}".len(), Place::All));
    }
    if word == "ARGUMENTS" {
        let digits = after.strip_prefix('[').and_then(|it| Some(it.split_once(']')?.0));
        return Some(match digits.and_then(|it| Some((it.len(), it.parse().ok()?))) {
            Some((length, index)) => (word.len() + length + 2, Place::Word(index)),
            None => (word.len(), Place::All),
        });
    }
    if let Some(index) = names.iter().position(|name| name == word) {
        return Some((word.len(), Place::Word(index)));
    }
    let is_price = matches!(after.as_bytes(), [b'.' | b',', b'0'..=b'9', ..]);
    match word.as_bytes() {
        [digit @ b'0'..=b'9'] if !is_price => Some((1, Place::Numbered(usize::from(digit - b'0')))),
        _ => None,
    }
}

/// Says whether a fenced block or a code span is open at the end of `before`.
fn is_in_code(before: &str) -> bool {
    let fences = before.lines().filter(|line| line.trim_start().starts_with("```")).count();
    let line = before.rsplit('\n').next().unwrap_or_default();
    fences % 2 == 1 || line.matches('`').count() % 2 == 1
}

/// Says whether a program such as `'{print $2}'` is open at the end of `before`.
fn is_in_awk(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    line.rsplit_once("awk ").is_some_and(|(_, rest)| rest.matches('\'').count() % 2 == 1)
}

/// Quotes around a word keep its spaces. An apostrophe inside a word is only an apostrophe.
fn words(mut rest: &str) -> Vec<String> {
    let mut words = Vec::new();
    while let Some(first) = rest.chars().next() {
        let quoted = match first {
            '"' | '\'' => rest[1..].split_once(first),
            _ => None,
        };
        let (word, after) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    words
}
