//! This module holds the `permissions.deny` rules of the user's and the project's Claude settings.
//! The rules only restrict, so they hold for every runner and in every folder, trusted or not.

mod matching;
mod sources;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use self::matching::Rule;
use self::sources::Source;
use hermes_config::ClaudeSettings;

/// These rules hold in one folder.
#[derive(Debug, Default)]
pub struct DenyRules {
    dir: PathBuf,
    rules: Vec<Rule>,
}

impl DenyRules {
    /// Reads the settings files. Do it before an agent has had the chance to change them.
    /// Fails if one cannot be read, since a typing mistake must not lift the rules in it.
    pub fn load(dir: &Path) -> Result<Self, String> {
        Self::from_sources(dir, sources::find(dir, ClaudeSettings::user_folder()))
    }

    fn from_sources(dir: &Path, sources: Vec<Source>) -> Result<Self, String> {
        let mut written = Vec::<String>::new();
        let mut has_exceptions = false;
        for source in sources {
            let settings = ClaudeSettings::read(&source.file)
                .map_err(|problem| format!("{problem} No agent starts without its deny rules."))?;
            let mut rules: Vec<String> =
                settings.deny_rules().flat_map(|it| source.placed(it)).collect();
            // An exception undoes the rules before it, and must not undo another file's. So one
            // file keeps its exceptions, and goes first.
            if !has_exceptions && rules.iter().any(|rule| is_exception(rule)) {
                has_exceptions = true;
                written.splice(..0, rules);
            } else {
                rules.retain(|rule| !is_exception(rule));
                written.extend(rules);
            }
        }
        let rules = written.into_iter().map(|text| Rule::new(text, dir)).collect();
        Ok(Self { dir: dir.into(), rules })
    }

    /// Returns the rules in Claude Code's syntax. They mean the same whichever file holds them.
    pub fn written(&self) -> Vec<&str> {
        self.rules.iter().map(|rule| rule.text.as_str()).collect()
    }
}

/// Returns a rule's tool, and what the rule has in parentheses.
fn parts(rule: &str) -> (&str, Option<&str>) {
    match rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((tool, "" | "*")) => (tool, None),
        Some((tool, detail)) => (tool, Some(detail)),
        None => (rule, None),
    }
}

fn is_exception(rule: &str) -> bool {
    matches!(parts(rule), (tool, Some(path)) if takes_path(tool) && path.starts_with('!'))
}

fn takes_path(tool: &str) -> bool {
    ["Read", "Grep", "Glob", "Edit", "Write", "MultiEdit", "NotebookEdit"].contains(&tool)
}

/// Returns a relative pattern as seen from its folder. A lone name counts at any depth, as in
/// `.gitignore`.
fn from_folder(pattern: &str) -> String {
    let pattern = pattern.trim_start_matches("./");
    match pattern.trim_end_matches("/**").trim_end_matches('/').contains('/') {
        true => pattern.into(),
        false => format!("**/{pattern}"),
    }
}

/// Returns a pattern that matches this folder, with a slash at its end.
fn literal(folder: &Path) -> String {
    let mut pattern = String::new();
    for letter in folder.to_string_lossy().trim_end_matches('/').chars() {
        if "*?[]\\".contains(letter) {
            pattern.push('\\');
        }
        pattern.push(letter);
    }
    pattern + "/"
}
