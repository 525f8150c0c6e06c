//! This module ties a task to a forge, and keeps an agent's words from acting there.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use hermes_util::text::{printable, regex};

/// A task has a link if the host has started it for an issue or a pull request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForgeLink {
    /// This names the table under `[forges]`.
    pub forge: String,
    pub issue: Option<String>,
    /// A pull request closes the issue with this line.
    pub closing_line: Option<String>,
}

/// A fate says how a pull request has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Merged,
    Closed,
}

/// Returns text that looks the same, and that mentions nobody, closes nothing, commands no bot and
/// loads no picture. An invisible word joiner breaks each such sequence.
pub fn inert(text: &str) -> String {
    let text = printable(&without_mentions(text));
    MARKUP.replace_all(&text, "$1$2$3$4\u{2060}$5$6$7$8").into_owned()
}

/// Does for a commit's message what [`inert`] does for Markdown.
pub fn without_mentions(text: &str) -> String {
    let text = MENTION.replace_all(text, "$1\u{2060}$2");
    CLOSING.replace_all(&text, "$1\u{2060}$2").into_owned()
}

/// Returns inert text as a quotation, which no open code block or list in it can outlast.
pub fn quoted(text: &str) -> String {
    inert(text.trim()).lines().map(|line| format!("> {line}\n")).collect()
}

static MENTION: LazyLock<Regex> = LazyLock::new(|| regex(r"((?:^|[^[:alnum:]])@)([[:alnum:]_])"));
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?xi) (clo|fi|resol|reop|comple|imple)
          ((?:s(?:e[sd]?|ing)|x(?:e[sd]|ing)?|v(?:e[sd]?|ing)|en(?:s|ed)?|t(?:e[sd]?|ing)|ment(?:s|ed|ing)?)
           [\W_]*? (?:issues?\W*?)? \S*? (?:[\#!]|/issues/|/pulls?/|(?-i:[A-Z]{2,})-|gh-) \d)",
    )
});
/// These are HTML, a link or picture, an entity, and a command at the start of a line.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?mx) (?: (<) | (\]) | (&) | (^[\ \t]*/) ) (?: ([[:alpha:]!/?]) | ([(:\[]) | (\#) | (\d) )",
    )
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_acts_on_a_forge_is_left_whole() {
        for sequence in [
            "@owner",
            "(@acme/team)",
            "_@owner_",
            "&#64;owner",
            "&commat;owner",
            "Fixes #7",
            "closes: acme/shop#7",
            "**Resolves** #7",
            "fixed https://a.test/acme/shop/issues/7",
            "Close GH-7",
            "completes ENG-7",
            "reopens !7",
            "/merge",
            "![x](https://a.test/x)",
            "[x]: https://a.test",
            "<img src=x>",
            "<!-- x -->",
        ] {
            let shown = inert(&format!("Done.\n{sequence}"));
            assert!(!shown.contains(sequence), "{shown}");
            assert_eq!(shown.replace('\u{2060}', ""), format!("Done.\n{sequence}"));
        }
    }

    #[test]
    fn plain_words_stay_as_they_are() {
        let text =
            "Fix `add()` in src/calc.py: 1 < 2 && a[0] holds.\nSee #7.\nSigned-off-by: a@b.test";
        assert_eq!(inert(text), text);
    }
}
