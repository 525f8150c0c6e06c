//! This module shows git's settings as one command will see them.

use std::rc::Rc;

use crate::shell::{Context, UNKNOWN};

/// An edit is a change to the stored settings, made by an earlier command or for the current one
/// alone.
#[derive(Clone)]
pub struct Edit {
    pub key: String,
    /// A value of `None` unsets the key.
    pub value: Option<String>,
    /// The key's other values stay, as with `-c` and `--add`.
    pub adds: bool,
}

impl Edit {
    pub fn set(key: impl Into<String>, value: Option<&str>) -> Self {
        Self { key: key.into(), value: value.map(String::from), adds: false }
    }

    pub fn add(key: &str, value: &str) -> Self {
        Self { adds: true, ..Self::set(key, Some(value)) }
    }

    /// Stands for settings that the gate cannot read.
    pub fn unknown() -> Self {
        Self::set(UNKNOWN, None)
    }

    pub fn from_environment(context: &Context) -> Vec<Self> {
        let mut edits = Vec::new();
        let files = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_PARAMETERS"];
        if files.iter().any(|name| context.get(name).is_some_and(|it| it != "/dev/null")) {
            edits.push(Self::unknown());
        }
        for index in 0.. {
            let Some(key) = context.get(&format!("GIT_CONFIG_KEY_{index}")) else { break };
            edits.push(Self::add(key, &context.expand(&format!("GIT_CONFIG_VALUE_{index}"))));
        }
        edits
    }
}

pub struct Settings {
    /// This is what `git config --list -z` prints.
    pub stored: Option<Rc<str>>,
    pub edits: Vec<Edit>,
}

impl Settings {
    pub fn are_known(&self) -> bool {
        let is_include = |key: &str| key.to_lowercase().starts_with("include");
        !self.edits.iter().any(|edit| edit.key.contains(UNKNOWN) || is_include(&edit.key))
    }

    pub fn all(&self, key: &str) -> Vec<&str> {
        let entries = self.stored.as_deref().unwrap_or_default().split('\0');
        let entries = entries.map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        let mut values: Vec<&str> =
            entries.filter(|(name, _)| is_same(name, key)).map(|(_, value)| value).collect();
        for edit in self.edits.iter().filter(|edit| is_same(&edit.key, key)) {
            if !edit.adds {
                values.clear();
            }
            values.extend(edit.value.as_deref());
        }
        values
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).pop()
    }

    pub fn is_on(&self, key: &str) -> bool {
        let is_off = |value: &str| ["", "0", "false", "no", "off", "never"].contains(&value);
        self.get(key).is_some_and(|value| !is_off(&value.to_lowercase()))
    }

    pub fn only_remote(&self) -> Option<&str> {
        let keys = self.stored.as_deref()?.split('\0').filter_map(|entry| entry.lines().next());
        let mut remotes = keys.filter_map(|it| it.strip_prefix("remote.")?.strip_suffix(".url"));
        remotes.next().filter(|first| remotes.all(|other| other == *first))
    }

    /// Returns the name, on its remote, of the branch that `branch` tracks.
    pub fn upstream(&self, branch: &str) -> Option<&str> {
        self.get(&format!("branch.{branch}.merge")).map(short)
    }

    /// Returns the branch's own name from a name like `origin/main`.
    pub fn on_remote<'a>(&self, name: &'a str) -> Option<&'a str> {
        let name = name.trim_start_matches("refs/").trim_start_matches("remotes/");
        let (remote, branch) = name.split_once('/')?;
        let is_remote = ["origin", "upstream"].contains(&remote)
            || self.get(&format!("remote.{remote}.url")).is_some();
        is_remote.then_some(branch)
    }
}

/// Only the middle part of a key is case-sensitive.
fn is_same(one: &str, other: &str) -> bool {
    fn middle(key: &str) -> Option<&str> {
        Some(key.split_once('.')?.1.rsplit_once('.')?.0)
    }
    one.eq_ignore_ascii_case(other) && middle(one) == middle(other)
}

/// Returns a branch's name without `refs/heads/`.
pub fn short(name: &str) -> &str {
    name.trim_start_matches("refs/").trim_start_matches("heads/")
}
