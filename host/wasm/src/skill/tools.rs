//! This module reads the tools that a front matter names, and gives them the host's spelling.

use serde::{Deserialize, Serialize};
use yaml_rust2::Yaml;

use super::front_matter::{FrontMatter, text_of};
use super::inline::tools_for_commands;
use hermes_core::agent::{canonical_tool, is_tool_name, mcp_server_of};
use hermes_core::tools::{is_covered, valid_tool};
use hermes_util::text::{one_line, regex};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tools {
    /// `None` leaves the choice to the operator.
    named: Option<Vec<String>>,
    /// These tools belong to MCP servers, which this host may not have. The skill gets them if they
    /// are granted.
    optional: Vec<String>,
    /// The skill says that it must not have these tools.
    withheld: Vec<String>,
}

impl Tools {
    /// Adds a note for each entry that cannot be taken as it is written.
    pub fn read(front: &FrontMatter, body: &str, has_files: bool, notes: &mut Vec<String>) -> Self {
        let first = |keys: &[&str]| {
            keys.iter().map(|key| front.value(key)).find(|it| !it.is_null()).unwrap_or(Yaml::Null)
        };
        let allowed = first(&ALLOWING_KEYS);
        let disallowed = entries(&first(&["disallowed-tools", "disallowedtools"]));
        for entry in disallowed.iter().filter(|entry| entry.contains('(')) {
            let entry = one_line(entry, 80);
            notes.push(format!("it forbids itself {entry}, which has no effect here. A rule under [gate] can refuse that"));
        }
        let withheld = disallowed.into_iter().chain(switched_off(&allowed));
        let mut tools =
            Self { withheld: withheld.filter_map(|it| known(&it)).collect(), ..Self::default() };

        let (written, mut named, mut unknown) = (entries(&allowed), Vec::new(), Vec::new());
        if written.iter().any(|entry| entry == "*" || entry.eq_ignore_ascii_case("all")) {
            return tools;
        }
        for entry in &written {
            let (name, scope) = entry.split_once('(').unwrap_or((entry, ""));
            let scope = scope.strip_suffix(')').unwrap_or(scope).trim();
            match known(name) {
                Some(tool) if ["", "*", "*:*"].contains(&scope) => named.push(tool),
                Some(tool) => named.extend(scoped(&tool, scope, has_files).unwrap_or_else(|| {
                    let entry = one_line(entry, 80);
                    notes.push(format!("a grant cannot say {entry}, so it asks for all of {tool}"));
                    vec![tool]
                })),
                None if is_tool_name(name) && mcp_server_of(name).is_some() => {
                    tools.optional.push(name.into());
                }
                None => unknown.push(one_line(entry, 40)),
            }
        }
        if !unknown.is_empty() {
            notes
                .push(format!("these are no tools here, and are left out: {}", unknown.join(", ")));
        }
        if !tools.optional.is_empty() {
            let all = tools.optional.join(", ");
            notes.push(format!("it gets its MCP tools only if you grant them by name: {all}"));
        }
        // Claude Code lets any skill read, so authors need not say so.
        if named.is_empty() && !written.is_empty() {
            named.extend(["Read", "Grep", "Glob"].map(String::from));
        }
        if has_files || named.iter().any(|tool| tool == "Edit" || tool == "Write") {
            named.extend((!named.is_empty()).then(|| "Read".into()));
        }
        for tool in tools_for_commands(body) {
            if !named.is_empty() && !is_covered(&tool, &named) {
                named.push(tool);
            }
        }
        let wants_none = allowed.as_vec().is_some_and(Vec::is_empty);
        tools.named = (wants_none || !named.is_empty()).then(|| without_repeats(&named));
        tools
    }

    pub fn are_named(&self) -> bool {
        self.named.is_some()
    }

    pub fn of_mcp_servers(&self) -> &[String] {
        &self.optional
    }

    /// Returns the tools that the skill's manifest asks for.
    pub fn requested(&self) -> Vec<String> {
        self.less_withheld(self.named.clone().unwrap_or_else(|| USUAL.map(String::from).into()))
    }

    /// Returns the tools that the skill's plan asks for, under a grant of these tools.
    pub fn planned(&self, granted: &[String]) -> Vec<String> {
        let Some(named) = &self.named else { return self.less_withheld(granted.into()) };
        let optional = self.optional.iter().filter(|tool| granted.contains(tool));
        self.less_withheld(named.iter().chain(optional).cloned().collect())
    }

    fn less_withheld(&self, mut tools: Vec<String>) -> Vec<String> {
        tools.retain(|tool| !self.withheld.iter().any(|it| tool.split('(').next() == Some(it)));
        tools
    }
}

/// Returns a note about a line that was meant to limit the skill's tools, and has not been read so.
pub fn unread_tools_key(document: &str, front: &FrontMatter) -> Option<String> {
    if ALLOWING_KEYS.iter().any(|key| front.has(key)) {
        return None;
    }
    let key = regex(r"(?i)^\s*(al+ow(ed)?[-_ ]?tools?|tools?)\s*:");
    let mut head = document.lines().zip(1..).take(HEAD_LINES);
    let (line, number) = head.find(|(line, _)| key.is_match(line))?;
    Some(format!(
        "line {number}, {:?}, is not read as its tools, so it asks for all the usual ones. Write \
         `allowed-tools:` with no indent, between two lines of --- at the very top",
        one_line(line, 60)
    ))
}

/// Reads the entries from a list, or from text with commas or spaces between them.
fn entries(value: &Yaml) -> Vec<String> {
    let text = match value {
        // YAML cuts `[Bash(a, b)]` at the comma, and this mends it.
        Yaml::Array(items) => items.iter().filter_map(text_of).collect::<Vec<_>>().join(","),
        Yaml::String(text) => text.clone(),
        // opencode's files say `tools: { read: true }`. If any switch is `false`, the other tools
        // stay on.
        Yaml::Hash(switches) if switched_off(value).is_empty() => {
            switches.keys().filter_map(text_of).collect::<Vec<_>>().join(",")
        }
        _ => String::new(),
    };
    let mut depth = 0_usize;
    let is_between = |letter: char| {
        match letter {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (letter.is_whitespace() || ",[]\"'".contains(letter))
    };
    text.split(is_between).filter(|entry| !["", "-"].contains(entry)).map(String::from).collect()
}

/// opencode's files say `tools: { write: false }`.
fn switched_off(value: &Yaml) -> Vec<String> {
    let switches = value.as_hash().into_iter().flatten();
    let off = switches.filter(|(_, is_on)| is_on.as_bool() == Some(false));
    off.filter_map(|(tool, _)| text_of(tool)).collect()
}

fn known(name: &str) -> Option<String> {
    let name = match canonical_tool(name) {
        "MultiEdit" => "Edit",
        "LS" => "Glob",
        other => other,
    };
    KNOWN.split(' ').find(|tool| tool.eq_ignore_ascii_case(name)).map(String::from)
}

/// Returns `None` if a grant has no way to express these scopes.
fn scoped(tool: &str, scopes: &str, has_files: bool) -> Option<Vec<String>> {
    // The skill's own scripts are at another path in each run.
    let names_own_file = scopes.contains('$') || (has_files && scopes.contains('/'));
    if tool != "Bash" || names_own_file {
        return None;
    }
    // A scope cannot express `npm run test*`, so it covers only the whole word `test`.
    let tool = |scope: &str| valid_tool(&format!("Bash({scope})")).ok();
    let nearest =
        |scope: &str| tool(scope).or_else(|| tool(&format!("{}:*", scope.strip_suffix('*')?)));
    scopes.split(',').map(|scope| nearest(scope.trim())).collect()
}

fn without_repeats(tools: &[String]) -> Vec<String> {
    let has_shell = tools.iter().any(|tool| tool == "Bash");
    let mut seen = std::collections::HashSet::new();
    let needed = tools.iter().filter(|tool| !(has_shell && tool.starts_with("Bash(")));
    needed.filter(|tool| seen.insert(*tool)).cloned().collect()
}

const ALLOWING_KEYS: [&str; 3] = ["allowed-tools", "allowedtools", "tools"];
/// A spoiled front matter is looked for in this many lines.
const HEAD_LINES: usize = 12;
/// `--requested` grants these tools to a skill that names none.
const USUAL: [&str; 6] = ["Bash", "Read", "Edit", "Write", "Grep", "Glob"];
/// These tools are of use with nobody at the keyboard.
const KNOWN: &str =
    "Agent Bash Edit Glob Grep NotebookEdit Read TodoWrite WebFetch WebSearch Write";
