//! Defines `[gate]`, which holds the operator's own rules.

use serde::Deserialize;

pub use hermes_core::record::Tier;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct GateConfig {
    /// The gate asks before a push or a merge to these branches, and refuses a forced push or a
    /// deletion. The default is `["main", "master", "trunk", "develop", "production", "release",
    /// "release/*"]`.
    pub protected_branches: Vec<String>,
    /// Each rule has exactly one of `command`, `path`, `tool` and `pattern`, which take globs. The
    /// last rule that matches wins, and replaces the built-in tier. No rule can open the host's
    /// home, or let an ungranted pattern out of its folder.
    pub rules: Vec<Rule>,
}

impl Default for GateConfig {
    fn default() -> Self {
        let branches = ["main", "master", "trunk", "develop", "production", "release", "release/*"];
        Self { protected_branches: branches.map(String::from).into(), rules: Vec::new() }
    }
}

impl GateConfig {
    pub(super) fn check(&self) -> Result<(), String> {
        let mut globs: Vec<&str> = self.protected_branches.iter().map(String::as_str).collect();
        for (index, rule) in self.rules.iter().enumerate() {
            let subjects = [&rule.command, &rule.path, &rule.tool, &rule.pattern];
            let mut subjects = subjects.into_iter().flatten();
            match (subjects.next(), subjects.next()) {
                (Some(subject), None) if !subject.trim().is_empty() => match rule.command {
                    Some(_) => globs.extend(subject.split_whitespace()),
                    None => globs.push(subject),
                },
                _ => {
                    return Err(format!(
                        "gate rule {} needs exactly one of `command`, `path`, `tool` and `pattern`",
                        index + 1
                    ));
                }
            }
        }
        for glob in globs {
            globset::Glob::new(glob).map_err(|error| format!("[gate]: {error}"))?;
        }
        Ok(())
    }
}

/// An operator's rule has exactly one of the four subjects.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The rule is for this shell command. An `auto` rule must match the command's start. A
    /// stricter one also matches with other words in between, so that an extra option cannot evade
    /// it.
    pub command: Option<String>,
    /// The rule is for reading and writing this path. A name with no slash matches at any depth.
    pub path: Option<String>,
    /// The rule is for every call of this tool.
    pub tool: Option<String>,
    /// The rule is for the start of this pattern's agent.
    pub pattern: Option<String>,
    /// The tier is `"auto"`, `"confirm"` or `"refuse"`. It is required.
    pub tier: Tier,
    /// This text says why the rule exists.
    pub reason: Option<String>,
}
