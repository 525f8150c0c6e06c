//! Puts a task's words in the places that a text has for them, by the rules of Claude Code.

/// A call is a task that is read as the use of one skill.
pub struct Call<'a> {
    /// The arguments are the task without its `/NAME`.
    pub arguments: &'a str,
    pub is_by_name: bool,
}

/// A place says what a `$` stands for. Words are counted from 0.
#[derive(Clone, Copy)]
enum Place {
    /// The text says `$ARGUMENTS`.
    All,
    /// The text says `$ARGUMENTS[N]` or `$N`, which stays if there is no such word.
    Numbered(usize),
    /// The text has a declared name, which is dropped if there is no such word.
    Named(usize),
}

impl<'a> Call<'a> {
    /// The skill may also be called as one of a collection, as `/COLLECTION:NAME`.
    pub fn read(task: &'a str, name: &str) -> Self {
        let task = task.trim();
        let (first, rest) = task.split_once(char::is_whitespace).unwrap_or((task, ""));
        let is_own =
            |it: &str| it.eq_ignore_ascii_case(name) || (it.contains(':') && !it.contains('/'));
        let is_by_name = first.strip_prefix('/').is_some_and(is_own);
        Self { arguments: if is_by_name { rest.trim_start() } else { task }, is_by_name }
    }

    /// Returns the text with the arguments in it, and whether it had a place for any. What is put in
    /// is never searched for places.
    pub fn fill(&self, text: &str, names: &[String]) -> (String, bool) {
        let words = words(self.arguments);
        let (mut filled, mut done, mut has_place) = (String::new(), 0, false);
        for (start, _) in text.match_indices('$') {
            let before = &text[..start];
            let Some((length, place)) = self.place_at(before, &text[start + 1..], names) else {
                continue;
            };
            let backslashes = before.len() - before.trim_end_matches('\\').len();
            if backslashes == 1 {
                filled += &text[done..start - 1];
                done = start;
            }
            let value = match place {
                _ if backslashes % 2 == 1 => continue,
                Place::All => self.arguments,
                Place::Numbered(index) if index >= words.len() => continue,
                Place::Numbered(index) => &words[index],
                Place::Named(index) => words.get(index).map_or("", String::as_str),
            };
            filled.extend([&text[done..start], &without_commands(value)]);
            (done, has_place) = (start + 1 + length, true);
        }
        (filled + &text[done..], has_place)
    }

    /// Returns the place that `rest` names after a `$`, and the length of that name.
    fn place_at(&self, before: &str, rest: &str, names: &[String]) -> Option<(usize, Place)> {
        let (word, after) = rest.split_at(rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()));
        if let Some(index) = names.iter().position(|name| name == word && !after.starts_with('[')) {
            return Some((word.len(), Place::Named(index)));
        }
        if let Some(after) = rest.strip_prefix(ALL) {
            let digits = after.strip_prefix('[').and_then(|it| Some(it.split_once(']')?.0));
            return Some(match digits.and_then(|it| Some((it.len(), it.parse().ok()?))) {
                Some((length, index)) => (ALL.len() + length + 2, Place::Numbered(index)),
                None => (ALL.len(), Place::All),
            });
        }
        let is_price = match after.as_bytes() {
            [b'.', digit, ..] => digit.is_ascii_digit(),
            [b',', a, b, c, ..] => [a, b, c].iter().all(|digit| digit.is_ascii_digit()),
            _ => false,
        };
        let has_currency = before.ends_with(|letter: char| letter.is_ascii_uppercase());
        let is_padded = word.len() > 1 && word.starts_with('0');
        // The words of a task that has come by the vote are prose, and no list of arguments.
        if !self.is_by_name || is_price || is_padded || has_currency || is_in_awk(before) {
            return None;
        }
        Some((word.len(), Place::Numbered(word.parse().ok()?)))
    }
}

const ALL: &str = "ARGUMENTS";

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Says whether a program such as `'{print $2}'` is open at the end of `before`.
fn is_in_awk(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    line.rsplit_once("awk ").is_some_and(|(_, rest)| rest.matches('\'').count() % 2 == 1)
}

/// Keeps an argument from reading as one of the commands that a text marks with `!`.
pub fn without_commands(value: &str) -> String {
    let mut safe = String::new();
    for letter in value.replace("!`", "! `").chars() {
        if letter == '!' && safe.chars().next_back().is_none_or(char::is_whitespace) {
            safe.push('\\');
        }
        safe.push(letter);
    }
    safe
}

/// Quotes keep spaces. An apostrophe with no partner is only an apostrophe.
fn words(mut rest: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), None::<String>);
    while let Some(letter) = rest.chars().next() {
        let after = &rest[letter.len_utf8()..];
        let (part, left) = match (letter, closing_quote(after, letter)) {
            (_, Some(end)) => (&after[..end], &after[end + 1..]),
            ('"', None) => (rest, ""),
            ('\\', None) if after.starts_with(' ') => after.split_at(1),
            _ if letter.is_ascii_whitespace() => {
                words.extend(word.take());
                rest = after;
                continue;
            }
            _ => rest.split_at(letter.len_utf8()),
        };
        word.get_or_insert_default().push_str(part);
        rest = left;
    }
    words.extend(word);
    words
}

fn closing_quote(inside: &str, quote: char) -> Option<usize> {
    match quote {
        '\'' => inside.find(quote),
        '"' => {
            inside.match_indices(quote).map(|(at, _)| at).find(|at| !inside[..*at].ends_with('\\'))
        }
        _ => None,
    }
}
