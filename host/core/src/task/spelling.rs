//! This module spells a task's options for the command line, the API and `config.toml`.

use std::time::Duration;

use heck::ToKebabCase;
use serde::Deserialize;
use serde_json::{Value, json};

use super::options::TaskOptions;
use super::request::{Task, WorktreeChoice};
use hermes_util::clock::written;

/// A spelling is one of the ways to write an option's name.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// The command line has `--time-limit`.
    Flag,
    /// The API has `timeLimit`.
    Field,
    /// `config.toml` has `time-limit`.
    Key,
}

impl Spelling {
    /// Spells the option that has this name in the API.
    pub fn spell(self, name: &str) -> String {
        match (self, name) {
            (Self::Field, _) => name.into(),
            (Self::Flag, "labels") => "--label".into(),
            (Self::Flag, _) => format!("--{}", Self::Key.spell(name)),
            (Self::Key, "costCapUsd") => "cost-cap".into(),
            (Self::Key, _) => name.to_kebab_case(),
        }
    }

    /// Spells an option for a message.
    pub(super) fn quote(self, name: &str) -> String {
        match self {
            Self::Flag => self.spell(name),
            Self::Field | Self::Key => format!("`{}`", self.spell(name)),
        }
    }
}

impl Task {
    /// Returns the flags of `run` that say what this task says, with their values. The task's text,
    /// folder, repository and pattern are left out.
    #[doc(hidden)]
    pub fn flags(&self) -> Vec<(String, Option<String>)> {
        let (own, unset) = (json!(self), json!(Task::new("", "")));
        let mut flags = Vec::new();
        for name in TaskOptions::names() {
            let flag = Spelling::Flag.spell(&name);
            let mut add = |value: Option<String>| flags.push((flag.clone(), value));
            match (name.as_str(), &own[&name]) {
                ("dir" | "repo" | "pattern", _) => {}
                ("attach", _) => {
                    self.attachments.iter().for_each(|it| add(Some(it.path_or_name())))
                }
                ("skill", _) => self.skills.iter().for_each(|name| add(Some(name.clone()))),
                ("param", _) => {
                    self.params.iter().for_each(|(key, value)| add(Some(format!("{key}={value}"))));
                }
                ("inPlace", _) if self.placement == WorktreeChoice::InPlace => add(None),
                // No flag turns parking on.
                ("park", Value::Bool(true)) => {}
                (_, value) if *value == unset[&name] => {}
                (_, Value::Bool(true)) => add(None),
                (_, Value::Bool(false)) => flags.push((flag.replacen("--", "--no-", 1), None)),
                (_, Value::Array(items)) => items.iter().for_each(|it| add(Some(as_typed(it)))),
                (_, value) => add(Some(as_typed(value))),
            }
        }
        flags
    }
}

/// Writes a value of a stored task as its flag takes it.
fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        other => Duration::deserialize(other).map_or_else(|_| other.to_string(), written),
    }
}

#[cfg(all(test, feature = "clap"))]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn command() -> Command {
        TaskOptions::augment_args(Command::new("run").no_binary_name(true))
    }

    fn task(words: impl IntoIterator<Item = String>) -> Task {
        let options =
            TaskOptions::from_arg_matches(&command().try_get_matches_from(words).unwrap());
        options.unwrap().over(Task::new("fix", "/"), Spelling::Flag).unwrap()
    }

    #[test]
    fn a_tasks_flags_make_the_same_task() {
        for line in [
            "--land --runner r --model m --param a=1 --param b=x=y --cost-cap 2.5 --verify make",
            "--verify-timeout 90 --stuck-timeout 0 --time-limit 1.5h --max-interventions 0",
            "--no-park --trust-folder --worktree --base main --attempts 2 --strict --no-sandbox",
            "--in-place --no-strict --sandbox --priority -3 --label a --label b --land=pr",
            "--escalate m --skill a --skill b --request-timeout 20m",
        ] {
            let typed = task(line.split(' ').map(String::from));
            let flags = typed.flags();
            assert_eq!(flags.len(), line.matches("--").count(), "{flags:?}");
            let words = flags.into_iter().map(|(flag, value)| match value {
                Some(value) => format!("{flag}={value}"),
                None => flag,
            });
            assert_eq!(json!(task(words)), json!(typed));
        }
    }

    #[test]
    fn every_option_has_its_flag_and_its_field_in_a_task() {
        let (command, stored) = (command(), json!(Task::new("", "")));
        let flags: Vec<_> = command.get_arguments().filter_map(|it| it.get_long()).collect();
        for name in TaskOptions::names() {
            let flag = Spelling::Flag.spell(&name);
            assert!(flags.contains(&&flag[2..]) || name == "park", "{flag} is no flag");
            let is_stored_otherwise =
                ["attach", "param", "skill", "after", "inPlace", "noStrict", "noSandbox"]
                    .contains(&&*name);
            assert!(is_stored_otherwise || stored.get(&name).is_some(), "a task has no {name}");
        }
    }
}
