//! Boils a call and its result down to what shows whether they are like earlier ones.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::agent::ToolCall;
use crate::text::{clip, one_line};

/// A call, as it is kept until its result comes.
pub struct CallPrint {
    pub headline: String,
    pub exact: u64,
    /// The same for calls that differ only in numbers and ids.
    pub shape: u64,
    pub is_shell: bool,
    /// For a shell command, this is a guess from its words.
    pub writes: bool,
    pub searches: bool,
    pub waits: bool,
    /// The input's words, which a result may merely echo.
    words: HashSet<u64>,
}

pub struct ResultPrint {
    /// The same for results that differ only in times and random ids.
    pub exact: u64,
    /// The same for results that differ only in numbers, or in words taken from the input.
    pub shape: u64,
    pub failed: bool,
    pub empty: bool,
    /// Stands for its counts of work done, such as `40%` or `3/10`.
    pub meter: u64,
    /// It holds no number that the input did not.
    pub echoes: bool,
    /// It says that a job is still going.
    pub pending: bool,
    pub excerpt: String,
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
            headline: match is_shell {
                true => format!("`{}`", one_line(&call.subject(), 160)),
                false => call.headline(),
            },
            is_shell,
            exact: hash((&tool, input.trim())),
            shape: hash((&tool, NUMBER.replace_all(&NOISE.replace_all(&input, "0"), "0"))),
            writes: match is_shell {
                true => SHELL_WRITE.is_match(&opening),
                false => WRITING_TOOL.is_match(&tool) && !matches!(first_word, "view" | "read"),
            },
            searches: SEARCH.is_match(if is_shell { &opening } else { &tool }),
            waits: blocks || WAIT.is_match(if is_shell { &opening } else { &tool }),
            words: words(&opening).map(hash).collect(),
        }
    }
}

impl ResultPrint {
    pub fn new(call: &CallPrint, output: &str, flagged: bool) -> Self {
        let output = output.trim();
        let steady = NOISE.replace_all(output, "0");
        let is_short = output.len() <= SHORT_BYTES;
        let mut shape = DefaultHasher::new();
        let mut last = "";
        let is_echo = |word: &str| call.words.contains(&hash(word));
        let has_digit = |word: &str| word.contains(|letter: char| letter.is_ascii_digit());
        for word in words(&steady).filter(|word| !(is_short && is_echo(word))) {
            let word = if has_digit(word) { "0" } else { word };
            if word != last {
                word.hash(&mut shape);
            }
            last = word;
        }

        // Not every agent flags a failure, so the first and last lines count as well.
        let (first, end) = (output.lines().next(), output.lines().next_back());
        let tells = |line: &&str| FAILURE.is_match(&NO_FAILURE.replace_all(&clip(line, 300), ""));
        let complaint =
            first.into_iter().chain(end).filter(|line| !LISTING.is_match(line)).rfind(tells);
        let excerpt = complaint.filter(|_| !flagged || !is_short).unwrap_or(output);
        Self {
            exact: hash(&steady),
            shape: shape.finish(),
            failed: flagged || complaint.is_some(),
            empty: output.is_empty() || (is_short && NOTHING.is_match(output)),
            meter: hash(METER.find_iter(&steady).map(|found| found.as_str()).collect::<Vec<_>>()),
            echoes: words(&steady).filter(|word| has_digit(word)).all(is_echo),
            pending: is_short && PENDING.is_match(output),
            excerpt: one_line(excerpt, 200),
        }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The input's values. A `description` beside others is the agent's comment on the call.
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

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn regex(source: &str) -> Regex {
    Regex::new(&format!("(?ix-u){source}")).expect("a valid expression")
}

/// What changes from one run of a command to the next by itself.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \b0x[0-9a-f]{6,}\b
        | \b\d{4}-\d\d-\d\d[T\ ][\d:.,]+Z? | \b\d\d?:\d\d:\d\d([.,]\d+)? | \b1\d{9}(\d{3})*(\.\d+)?\b
        | \b(\d+[hm]\ ?)*\d+(\.\d+)?\ ?(ns|us|ms|s|secs?|seconds?)\b | \bpid[\ =:]+\d+ | /tmp[\w-]{6,}",
    )
});
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"\b[0-9a-f]{7,}\b | \d+"));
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
/// A numbered or quoted line of a file, which may mention errors without being one.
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

const EXAMINED_CHARS: usize = 2000;
const SHORT_BYTES: usize = 400;
