//! Finds the commands that a project's CI runs at the top of its repository.

use std::fs;
use std::path::Path;

use yaml_rust2::{Yaml, YamlLoader};

use super::guess::read;
use hermes_util::text::regex;

/// These are plain commands, which need nothing that only CI has.
pub struct Ci(Vec<String>);

impl Ci {
    pub fn of(root: &Path) -> Self {
        let workflows = WORKFLOWS.iter().flat_map(|folder| fs::read_dir(root.join(folder)));
        let mut files: Vec<_> = workflows.flatten().flatten().map(|it| it.path()).collect();
        files.sort();
        files.extend(OTHER_FILES.map(|name| root.join(name)));
        let mut scripts = Vec::new();
        for text in files.iter().map(|file| read(file)) {
            // An alias can make a short file expand without end.
            if regex(r"(?m)[\s\[,]\*\w").find_iter(&text).count() > MOST_ALIASES {
                continue;
            }
            for document in YamlLoader::load_from_str(&text).iter().flatten() {
                if runs_on_changes(&document["on"]) {
                    collect(document, false, &mut scripts);
                }
            }
        }
        let is_plain = regex(r#"^[\w./][\w ./:=,@\[\]-]*$"#);
        let scripts = scripts.join("\n").replace("\\\n", " ");
        let commands = scripts.lines().flat_map(|line| line.split("&&"));
        let commands = commands.map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
        Self(commands.filter(|command| is_plain.is_match(command)).collect())
    }

    /// Returns each command that a regular expression matches as a whole, once.
    pub fn matching(&self, expression: &str) -> Vec<&str> {
        let (wanted, mut found) = (regex(&format!("^(?:{expression})$")), Vec::new());
        for command in self.0.iter().filter(|command| wanted.is_match(command)) {
            if !found.contains(&command.as_str()) {
                found.push(command);
            }
        }
        found
    }

    /// Returns the first such command that runs the suite itself, and not a part or a variant of it.
    pub fn test_command(&self, expression: &str) -> Option<&str> {
        let is_partial = regex(
            r"--(doc|no-default-features|no-run|release|target|test|bench\w*|lib|ignored)\b| -(p|k|run) |skipTests|-x test|cover|--cov|e2e|browser|deploy|publish",
        );
        self.matching(expression).into_iter().find(|command| !is_partial.is_match(command))
    }
}

/// A workflow that runs only for a release, or at night, is no test of a change.
fn runs_on_changes(triggers: &Yaml) -> bool {
    let is_change =
        |name: &Yaml| matches!(name.as_str(), Some("push" | "pull_request" | "workflow_call"));
    match triggers {
        Yaml::Array(names) => names.iter().any(is_change),
        Yaml::Hash(table) => table.keys().any(is_change),
        Yaml::BadValue => true,
        name => is_change(name),
    }
}

fn collect(node: &Yaml, is_script: bool, scripts: &mut Vec<String>) {
    match node {
        Yaml::String(text) if is_script => scripts.push(text.clone()),
        Yaml::Array(items) => items.iter().for_each(|item| collect(item, is_script, scripts)),
        Yaml::Hash(table) => {
            let folders =
                [node, &node["defaults"]["run"]].map(|it| it["working-directory"].as_str());
            if folders.into_iter().flatten().any(|folder| !matches!(folder, "." | "./")) {
                return;
            }
            for (key, value) in table {
                collect(value, matches!(key.as_str(), Some("run" | "script" | "command")), scripts);
            }
        }
        _ => {}
    }
}

const WORKFLOWS: [&str; 3] = [".github/workflows", ".gitea/workflows", ".forgejo/workflows"];
const OTHER_FILES: [&str; 3] = [".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml"];
const MOST_ALIASES: usize = 20;
