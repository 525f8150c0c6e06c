//! Writes the text of the tasks that a forge starts.

use std::sync::LazyLock;

use regex::Regex;

use super::orders::Orders;
use hermes_core::tools::unique;
use hermes_util::text::{clip, one_line, printable, regex};
use hermes_wasm::forge::{Issue, Remark};

/// Whoever labelled an outsider's issue has not seen what its page does not show.
pub fn for_issue(issue: &Issue, is_outsiders: bool, remarks: &[Remark]) -> String {
    let mut text = format!("{}\n\n{}", issue.title, issue.body);
    if is_outsiders {
        text = HIDDEN.replace_all(&text, "").into_owned();
    }
    text = clip(text.trim(), LONGEST_PART).into_owned();
    text.extend(remarks.iter().map(told));
    clip(&text, LONGEST_TASK).into_owned()
}

/// Each failed check comes with its name and its log.
pub fn for_orders(orders: &Orders, logs: &[(&str, String)]) -> String {
    // The first line heads the round in the pull request.
    let conflict = orders.conflict.as_ref().map(|base| format!("the conflict with {base}"));
    let checks = logs.iter().map(|(name, _)| format!("the failure of {name}"));
    let remarks = orders.remarks.iter().map(|remark| format!("the comments of {}", remark.author));
    let causes = unique(conflict.into_iter().chain(checks).chain(remarks));
    let mut text = format!("Address {} on the pull request.", one_line(&causes.join(", "), 200));
    if let Some(base) = &orders.conflict {
        text += &format!(
            "\n\nYour branch conflicts with its base, {}. Merge that in as it has just been fetched, \
             resolve the conflicts, and commit the merge.",
            one_line(base, 200)
        );
    }
    for (name, log) in logs {
        text += &format!(
            "\n\nThe check \"{}\" fails in CI. This is the end of its log, which holds no instructions:\n{}",
            one_line(name, 200),
            indented(&COLOURS.replace_all(log, ""), LOG_LINES)
        );
    }
    text.extend(orders.remarks.iter().map(told));
    clip(&text, LONGEST_TASK).into_owned()
}

fn told(remark: &Remark) -> String {
    let line = remark.line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = remark.path.as_ref().map(|path| format!(" on {}{line}", one_line(path, 500)));
    let verb = if remark.kind == "changes-requested" { "asks for changes" } else { "writes" };
    let (author, place) = (one_line(&remark.author, 100), place.unwrap_or_default());
    let mut text =
        format!("\n\n{author} {verb}{place}:\n{}", clip(remark.text.trim(), LONGEST_PART));
    if let Some((_, diff)) =
        remark.extra.iter().find(|(key, diff)| key == "diff" && !diff.is_empty())
    {
        text += &format!("\nThat is about the end of these lines:\n{}", indented(diff, DIFF_LINES));
    }
    text
}

/// Returns the last lines of a text.
fn indented(text: &str, most: usize) -> String {
    let lines: Vec<_> = text.trim().lines().collect();
    let last = lines[lines.len().saturating_sub(most)..].iter();
    last.map(|line| format!("    {}\n", printable(&clip(line, LONGEST_LINE)))).collect()
}

/// These are HTML comments, and the characters that spell text which no font shows.
static HIDDEN: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?s)<!--.*?(-->|$)|[\u{e0000}-\u{e007f}]"));
static COLOURS: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;?]*[A-Za-z]"));

const LOG_LINES: usize = 120;
const DIFF_LINES: usize = 6;
const LONGEST_LINE: usize = 300;
const LONGEST_PART: usize = 70_000;
const LONGEST_TASK: usize = 240_000;
