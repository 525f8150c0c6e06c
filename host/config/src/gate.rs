//! Defines `[gate]`, which holds the operator's own rules.

use serde::Deserialize;

pub use hermes_core::record::Tier;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct GateConfig {
    pub protected_branches: Vec<String>,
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
    pub command: Option<String>,
    pub path: Option<String>,
    pub tool: Option<String>,
    pub pattern: Option<String>,
    pub tier: Tier,
    pub reason: Option<String>,
}
