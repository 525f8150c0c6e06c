//! This module handles tools as plans and grants list them. A tool is a plain name, Bash kept to
//! some commands, or all tools of a toolbox.

use std::fmt;

use super::agent::{canonical_tool, is_tool_name, mcp_server_of};
use hermes_util::text::one_line;

pub const SHELL: &str = "Bash";

/// A scope is what `Bash(git diff:*)` or `Bash(npm test)` allows.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandScope {
    pub words: Vec<String>,
    /// An open scope lets any further words follow.
    pub is_open: bool,
}

impl CommandScope {
    fn of(tool: &str) -> Option<Self> {
        let inner = tool.strip_prefix("Bash(")?.strip_suffix(')')?.trim();
        let start = inner.strip_suffix(":*").or(inner.strip_suffix(" *"));
        let words: Vec<String> =
            start.unwrap_or(inner).split_whitespace().map(Into::into).collect();
        let is_plain = |letter: char| letter.is_alphanumeric() || " -_./:=@+".contains(letter);
        (!words.is_empty() && words.iter().all(|word| word.chars().all(is_plain)))
            .then_some(Self { words, is_open: start.is_some() })
    }

    fn covers(&self, other: &Self) -> bool {
        self == other || (self.is_open && other.words.starts_with(&self.words))
    }
}

impl fmt::Display for CommandScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}{}`", self.words.join(" "), if self.is_open { " ..." } else { "" })
    }
}

/// Returns the tool in its one spelling, or says why the text names no tool.
pub fn valid_tool(written: &str) -> Result<String, String> {
    let shown = one_line(written, 60);
    match (canonical_tool(written), CommandScope::of(written)) {
        (name, _) if is_tool_name(name) => Ok(name.into()),
        (name, _) if whole_toolbox(name).is_some() => Ok(name.into()),
        (_, Some(CommandScope { words, is_open })) if written.len() <= LONGEST_SCOPE => {
            Ok(format!("Bash({}{})", words.join(" "), if is_open { ":*" } else { "" }))
        }
        _ if written.starts_with("Bash(") => Err(format!(
            "\"{shown}\" is not a tool name. A scope has plain words, as in Bash(npm test), and may \
             end in :*, as in Bash(git diff:*)"
        )),
        _ => Err(format!("\"{shown}\" is not a tool name. Give one such as Read or Bash(npm:*)")),
    }
}

/// Returns the toolbox's name, for a tool such as `mcp__tickets__*`.
pub fn whole_toolbox(tool: &str) -> Option<&str> {
    let server = tool.strip_prefix("mcp__")?.strip_suffix("__*")?;
    (is_tool_name(server) && !server.contains("__")).then_some(server)
}

/// Returns the name by which the agent knows the tool.
pub fn tool_name(tool: &str) -> &str {
    tool.split('(').next().unwrap_or(tool)
}

/// Returns each of the tools' names once.
pub fn tool_names(tools: &[String]) -> Vec<String> {
    unique(tools.iter().map(|tool| tool_name(tool).to_owned()))
}

/// Says whether these tools can run any command at all.
pub fn has_shell(tools: &[String]) -> bool {
    tools.iter().any(|tool| tool_name(tool) == SHELL)
}

/// Returns the commands to which these tools are kept, or `None` if no scope holds.
pub fn command_scopes(tools: &[String]) -> Option<Vec<CommandScope>> {
    let scopes: Vec<_> = tools.iter().filter_map(|tool| CommandScope::of(tool)).collect();
    (!scopes.is_empty() && !tools.iter().any(|tool| tool == SHELL)).then_some(scopes)
}

pub fn spoken_scopes(scopes: &[CommandScope]) -> String {
    scopes.iter().map(CommandScope::to_string).collect::<Vec<_>>().join(", ")
}

/// Says whether one of `tools` allows all that `wanted` does.
pub fn is_covered(wanted: &str, tools: &[String]) -> bool {
    tools.iter().any(|tool| covers(tool, wanted))
}

/// Returns what is both wanted and granted. A wide scope and a narrow one share the narrow one.
pub fn shared_part(wanted: &str, granted: &[String]) -> Vec<String> {
    match is_covered(wanted, granted) {
        true => vec![wanted.into()],
        false => granted.iter().filter(|tool| covers(wanted, tool)).cloned().collect(),
    }
}

/// Returns each tool once, in the order in which they first come.
pub fn unique(tools: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    tools.into_iter().filter(|tool| seen.insert(tool.clone())).collect()
}

fn covers(wide: &str, narrow: &str) -> bool {
    match (CommandScope::of(wide), CommandScope::of(narrow)) {
        (Some(wide), Some(narrow)) => wide.covers(&narrow),
        _ if whole_toolbox(wide).is_some() => whole_toolbox(wide) == mcp_server_of(narrow),
        _ => wide == tool_name(narrow),
    }
}

const LONGEST_SCOPE: usize = 200;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_has_one_spelling_and_only_plain_words() {
        for (written, valid) in [
            ("Bash(npm *)", "Bash(npm:*)"),
            ("Bash( git  diff:* )", "Bash(git diff:*)"),
            ("Bash(npm run test:unit)", "Bash(npm run test:unit)"),
            ("Task", "Agent"),
        ] {
            assert_eq!(valid_tool(written).unwrap(), valid);
        }
        for written in [
            "Bash()", "Bash(*)", "Bash(:*)", "Bash(a;b)", "Bash(a,b)", "Bash(a*b)", "Read(a)",
            "Bash(a",
        ] {
            assert!(valid_tool(written).is_err(), "{written}");
        }
    }

    #[test]
    fn the_narrower_of_a_plan_and_a_grant_takes_effect() {
        for (wanted, granted, shared) in [
            ("Bash", "Bash(npm:*)", Some("Bash(npm:*)")),
            ("Bash(npm:*)", "Bash", Some("Bash(npm:*)")),
            ("Bash(npm:*)", "Bash(npm test)", Some("Bash(npm test)")),
            ("Bash(npm test:*)", "Bash(npm:*)", Some("Bash(npm test:*)")),
            ("Bash(npm test:*)", "Bash(npm test)", Some("Bash(npm test)")),
            ("Bash(npmx:*)", "Bash(npm:*)", None),
            ("Bash(npm:*)", "Read", None),
            ("mcp__a__*", "mcp__a__get", Some("mcp__a__get")),
            ("mcp__a__get", "mcp__a__*", Some("mcp__a__get")),
            ("mcp__ab__get", "mcp__a__*", None),
        ] {
            assert_eq!(shared_part(wanted, &[granted.into()]), Vec::from_iter(shared), "{wanted}");
        }
    }
}
