//! This module finds the commands that a text marks with `!`, whose output its author counts on.

use std::sync::LazyLock;

use regex::Regex;

use hermes_core::tools::{SHELL, valid_tool};
use hermes_util::text::regex;

/// Returns the narrowest tools that let the agent run those commands.
pub fn tools_for_commands(body: &str) -> Vec<String> {
    let scripts = MARKED.captures_iter(body).filter_map(|it| it.get(1).or(it.get(2)));
    let commands = scripts.flat_map(|script| BETWEEN_COMMANDS.split(script.as_str()));
    commands.map(str::trim).filter(|it| !it.is_empty()).map(tool_for).collect()
}

fn tool_for(command: &str) -> String {
    let words: Vec<_> = command.split_whitespace().filter(|it| !it.contains("2>")).collect();
    let plain = words.iter().take_while(|word| PLAIN_WORD.is_match(word)).count();
    let rest = if plain < words.len() { ":*" } else { "" };
    let scoped = valid_tool(&format!("{SHELL}({}{rest})", words[..plain].join(" ")));
    scoped.ok().filter(|_| plain > 0).unwrap_or(SHELL.into())
}

static MARKED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|\s)!`([^`\n]+)`|(?s:```!\n(.*?)```)"));
static BETWEEN_COMMANDS: LazyLock<Regex> = LazyLock::new(|| regex(r"&&|\s\|\|?\s|;\s|\n"));
static PLAIN_WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"^[\w./@+-]+$"));
