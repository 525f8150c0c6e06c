//! Boils a call and its result down to what shows whether they are like earlier ones.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use foldhash::quality::FixedState;
use regex::Regex;
use serde_json::Value;

use crate::agent::{Headline, ToolCall};
use hermes_util::text::clip;

/// A call is kept in this form until its result comes.
pub struct CallPrint {
    pub headline: Headline,
    pub exact: u64,
    /// The shape is the same for calls that differ only in numbers and ids.
    pub shape: u64,
    pub is_shell: bool,
    /// For a shell command, whether it writes is a guess from its words.
    pub writes: bool,
    pub searches: bool,
    pub waits: bool,
    /// The start of the input is kept, since a result may merely echo its words.
    opening: String,
}

pub struct ResultPrint<'a> {
    /// This hash is the same for results that differ only in times and random ids.
    pub exact: u64,
    /// The shape is the same for results that differ only in numbers, or in words taken from the
    /// input.
    pub shape: u64,
    pub failed: bool,
    pub empty: bool,
    /// The meter stands for the result's counts of work done, such as `40%` or `3/10`.
    pub meter: u64,
    /// The result holds no number that the input did not.
    pub echoes: bool,
    /// The result says that a job is still going.
    pub pending: bool,
    /// The excerpt is the part of the result to quote.
    pub excerpt: &'a str,
}

impl CallPrint {
    pub fn new(call: &ToolCall) -> Self {
        let mut input = String::new();
        flatten(&call.input, &mut input);
        let is_shell = call.text("command").is_some() && call.input.get("path").is_none();
        let (tool, opening) = (call.tool.to_lowercase(), clip(&input, EXAMINED_CHARS));
        let first_word = words(&opening).next().unwrap_or_default();
        let blocks = call.input.get("block") == Some(&Value::Bool(true));
        Self {
            headline: Headline::new(call),
            is_shell,
            exact: hash((&tool, input.trim())),
            shape: hash((&tool, NUMBER.replace_all(&input, "0"))),
            writes: match is_shell {
                true => SHELL_WRITE.is_match(&opening),
                false => WRITING_TOOL.is_match(&tool) && !matches!(first_word, "view" | "read"),
            },
            searches: SEARCH.is_match(if is_shell { &opening } else { &tool }),
            waits: blocks || WAIT.is_match(if is_shell { &opening } else { &tool }),
            opening: opening.into_owned(),
        }
    }

    fn has_word(&self, word: &str) -> bool {
        memchr::memmem::find_iter(self.opening.as_bytes(), word).any(|at| {
            !self.opening[..at].ends_with(char::is_alphanumeric)
                && !self.opening[at + word.len()..].starts_with(char::is_alphanumeric)
        })
    }
}

impl<'a> ResultPrint<'a> {
    pub fn new(call: &CallPrint, output: &'a str, flagged: bool) -> Self {
        let output = output.trim();
        let steady = NOISE.replace_all(output, "0");
        let is_short = output.len() <= SHORT_BYTES;
        // Not every agent flags a failure, so the first and last lines count as well.
        let (first, end) = (output.lines().next(), output.lines().next_back());
        let tells = |line: &&str| {
            let line = &line[..line.floor_char_boundary(300)];
            FAILURE.is_match(line)
                && !LISTING.is_match(line)
                && FAILURE.is_match(&NO_FAILURE.replace_all(line, ""))
        };
        let complaint = first.into_iter().chain(end).rfind(tells);
        let excerpt = complaint.filter(|_| !flagged || !is_short).unwrap_or(output);
        let failed = flagged || complaint.is_some();
        let (examined, lines_left_out) =
            if failed { (Cow::from(&*steady), 0) } else { ends(&steady) };

        let mut shape = HASHING.build_hasher();
        lines_left_out.hash(&mut shape);
        let mut last = "";
        let is_echo = |word: &str| call.has_word(word);
        let has_digit = |word: &str| word.contains(|letter: char| letter.is_ascii_digit());
        for word in words(&examined).filter(|word| !(is_short && is_echo(word))) {
            let word = if has_digit(word) { "0" } else { word };
            if word != last {
                word.hash(&mut shape);
            }
            last = word;
        }

        Self {
            exact: hash(&steady),
            shape: shape.finish(),
            failed,
            empty: output.is_empty() || (is_short && NOTHING.is_match(output)),
            meter: hash(METER.find_iter(&examined).map(|found| found.as_str()).collect::<Vec<_>>()),
            echoes: words(&examined).filter(|word| has_digit(word)).all(is_echo),
            pending: is_short && PENDING.is_match(output),
            excerpt,
        }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    HASHING.hash_one(value)
}

/// Appends the input's values to the text. A `description` beside other fields is left out, since
/// it is the agent's comment on the call.
fn flatten(value: &Value, text: &mut String) {
    match value {
        Value::Object(fields) => {
            let telling =
                fields.iter().filter(|(key, _)| *key != "description" || fields.len() == 1);
            BTreeMap::from_iter(telling).values().for_each(|value| flatten(value, text));
        }
        Value::Array(items) => items.iter().for_each(|item| flatten(item, text)),
        Value::String(string) => text.extend([string, "\n"]),
        other => text.extend([&other.to_string(), "\n"]),
    }
}

/// Returns enough of a long listing to tell it from another: its first and last lines, and how many
/// lie between them.
fn ends(text: &str) -> (Cow<'_, str>, usize) {
    let breaks = |text| memchr::memchr_iter(b'\n', str::as_bytes(text));
    match (breaks(text).nth(END_LINES - 1), breaks(text).nth_back(END_LINES - 1)) {
        (Some(head), Some(tail)) if head < tail => {
            ([&text[..head], &text[tail..]].concat().into(), breaks(&text[head..tail]).count())
        }
        _ => (text.into(), 0),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn regex(source: &str) -> Regex {
    hermes_util::text::regex(&format!("(?ix-u){source}"))
}

/// This pattern matches what changes by itself from one run of a command to the next.
const NOISE_SOURCE: &str = r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \b0x[0-9a-f]{6,}\b
        | \b\d{4}-\d\d-\d\d[T\ ][\d:.,]+Z? | \b\d\d?:\d\d:\d\d([.,]\d+)? | \b1\d{9}(\d{3})*(\.\d+)?\b
        | \b(\d+[hm]\ ?)*\d+(\.\d+)?\ ?(ns|us|ms|s|secs?|seconds?)\b | \bpid[\ =:]+\d+ | /tmp[\w-]{6,}";
static NOISE: LazyLock<Regex> = LazyLock::new(|| regex(NOISE_SOURCE));
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"{NOISE_SOURCE} | \b[0-9a-f]{{7,}}\b | \d+")));
static WRITING_TOOL: LazyLock<Regex> =
    LazyLock::new(|| regex("edit|write|create|insert|replace|patch|update|append|delete"));
static SHELL_WRITE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\b(sed|perl)\ +-\w*i | (^|\ )>>?\ *[\w.~$] | (^|\ )>>?\ */(\w{1,2}|[a-ce-z]\w+)/
        | (^|[;&|]\ *)(tee|mv|cp|rm|patch|touch|mkdir|chmod)\ | \ -?(install|commit|checkout|apply|delete)\s",
    )
});
static SEARCH: LazyLock<Regex> =
    LazyLock::new(|| regex(r"search|grep|glob|\b(find|rg|ag|fd|ls|locate|which)(\b|_)"));
static WAIT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(^|[;&|(\n]\ *|\bdo\ +)(sleep|wait|watch)(\ |_|\n|$) | ^\w+(_|\ (run\ )?)(wait|watch)\b",
    )
});
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"error\b|exception\b|traceback|\bfail(ed|ure|s)?\b|\bfatal\b|not\ found|no\ such|denied
        |\b(cannot|can't|could\ not|unable\ to|invalid|refused|usage:)|does\ not\ exist|timed\ out",
    )
});
static NO_FAILURE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\b(0|no|without)\ (errors?|fail\w*)|(errors?|fail\w*)[:=]\ ?0\b"));
/// This pattern matches a numbered or quoted line of a file, which may mention errors without being
/// one.
static LISTING: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*\d+[:\t-]|^[\w./-]+:\d+:\s\s|^\s"));
static NOTHING: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"\b(no|0|any)\ (new\ )?(output|match|result|file|hit)|nothing\ found|^(\[\]|\{\}|null)$")
});
static METER: LazyLock<Regex> = LazyLock::new(|| regex(r"[\d.]+\ ?% | \b\d+\ ?(/|of)\ ?\d+\b"));
static PENDING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\b(running|pending|queued|waiting|building|starting|in[\ _-]progress)\b(\ ?[[:alpha:][:punct:]\n]|\ ?$)",
    )
});

/// The seed is fixed, so that a replay finds the same each time.
static HASHING: FixedState = FixedState::with_seed(0);
const EXAMINED_CHARS: usize = 2000;
const END_LINES: usize = 5;
const SHORT_BYTES: usize = 400;
