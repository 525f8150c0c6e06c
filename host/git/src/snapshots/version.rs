//! This module describes one file's content and mode, and what became of some paths between two
//! moments.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use hermes_core::changes::FileStatus;
use hermes_util::json::by_path;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// This id names the file's blob.
    pub object: String,
    /// A file has these permissions, and a link has `None`.
    pub mode: Option<u32>,
}

pub type Files = BTreeMap<PathBuf, Version>;

/// A pair holds the two states of one path. `None` means that nothing is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair<T> {
    pub before: Option<T>,
    pub after: Option<T>,
}

/// This map holds the paths that have changed. No pair has two equal states.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound(serialize = "T: Serialize", deserialize = "T: Deserialize<'de>"))]
pub struct Pairs<T>(#[serde(with = "by_path")] pub BTreeMap<PathBuf, Pair<T>>);

impl Version {
    /// Git knows only whether a file is a link, and whether it is executable.
    pub fn from_git(git_mode: &str, object: &str, exact_mode: Option<u32>) -> Option<Self> {
        let mode = match git_mode {
            "120000" => None,
            "100755" => exact_mode.or(Some(0o755)),
            "100644" => exact_mode.or(Some(0o644)),
            _ => return None,
        };
        Some(Self { object: object.into(), mode })
    }

    /// Returns the version's line in an index.
    pub fn entry(&self) -> String {
        let git_mode = match self.mode {
            None => "120000",
            Some(mode) if mode & 0o100 != 0 => "100755",
            Some(_) => "100644",
        };
        format!("{git_mode} {} 0", self.object)
    }
}

impl<T> Pair<T> {
    pub fn status(&self) -> FileStatus {
        match (&self.before, &self.after) {
            (None, _) => FileStatus::Added,
            (_, None) => FileStatus::Deleted,
            _ => FileStatus::Modified,
        }
    }
}

impl<T> Default for Pairs<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone + PartialEq> Pairs<T> {
    pub fn between(old: &BTreeMap<PathBuf, T>, new: &BTreeMap<PathBuf, T>) -> Self {
        let mut pairs = Self::default();
        for path in old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)) {
            let (before, after) = (old.get(path).cloned(), new.get(path).cloned());
            pairs.0.insert(path.clone(), Pair { before, after });
        }
        pairs
    }

    /// Adds a later step. A path keeps the state that it had before its first step.
    pub fn record(&mut self, path: &Path, step: Pair<T>) {
        let before = self.0.remove(path).map_or(step.before, |earlier| earlier.before);
        if before != step.after {
            self.0.insert(path.into(), Pair { before, after: step.after });
        }
    }

    /// Returns the changes that lead from the end of `self` to the end of `other`. Both must count
    /// from the same start.
    pub fn way_to(&self, other: &Self) -> Self {
        let mut way = Self::default();
        for (path, pair) in &self.0 {
            way.record(path, Pair { before: pair.after.clone(), after: pair.before.clone() });
        }
        for (path, pair) in &other.0 {
            way.record(path, pair.clone());
        }
        way
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Pairs<Version> {
    pub fn objects(&self) -> impl Iterator<Item = &String> {
        let versions = self.0.values().flat_map(|pair| pair.before.iter().chain(&pair.after));
        versions.map(|version| &version.object)
    }
}
