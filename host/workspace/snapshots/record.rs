//! What is stored of one snapshot beside its tree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::util::json::any_path;
use crate::workspace::position::Position;

/// When a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    /// When the agent last said that it was done.
    Finish,
    /// At the end of a failed attempt, counted from 1.
    Attempt(u32),
    /// At the start of a stage after the first.
    Stage(usize),
    After,
    /// When a command last looked at the folder.
    Latest,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub tree: String,
    pub taken_at: SystemTime,
    pub modes: Modes,
    /// Only in a task's first snapshot: the ignored files and folders that were there.
    pub ignored: BTreeSet<Name>,
    /// Files that are too large, or cannot be read.
    pub left_out: BTreeSet<Name>,
    pub position: Option<Position>,
}

/// A path from the root, which need not be UTF-8.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Name(#[serde(with = "any_path")] pub PathBuf);

impl std::borrow::Borrow<Path> for Name {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

/// The files of each mode other than 644 and 755, which are all that git knows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Modes(BTreeMap<u32, BTreeSet<Name>>);

impl Modes {
    pub fn of(&self, path: &Path) -> Option<u32> {
        self.0.iter().find(|(_, names)| names.contains(path)).map(|(mode, _)| *mode)
    }

    /// `None` is for a link, or a file that is gone.
    pub fn set(&mut self, path: &Path, mode: Option<u32>) {
        self.0.retain(|_, names| {
            names.remove(path);
            !names.is_empty()
        });
        if let Some(mode) = mode.filter(|mode| ![0o644, 0o755].contains(mode)) {
            self.0.entry(mode).or_default().insert(Name(path.into()));
        }
    }

    /// The files whose modes differ between the two.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Path> {
        let all = self.0.values().chain(other.0.values()).flatten().map(|name| name.0.as_path());
        all.filter(|path| self.of(path) != other.of(path))
    }
}

impl Snapshot {
    pub fn has_same_files(&self, other: &Self) -> bool {
        self.tree == other.tree && self.modes == other.modes
    }

    pub fn commit(&self) -> Option<&str> {
        self.position.as_ref()?.tip.as_deref()
    }

    pub fn branch(&self) -> Option<&str> {
        self.position.as_ref()?.branch_name()
    }

    /// The first few of the files that are left out, if there are any.
    pub fn left_out_names(&self) -> Option<String> {
        let paths: Vec<_> = self.left_out.iter().map(|name| name.0.clone()).collect();
        (!paths.is_empty()).then(|| crate::workspace::git::named(&paths))
    }
}

impl Moment {
    /// The one that is written like this.
    pub fn named(name: &str) -> Option<Self> {
        match name.split_once('-') {
            Some(("attempt", number)) => number.parse().ok().map(Self::Attempt),
            Some(("stage", number)) => number.parse().ok().map(Self::Stage),
            _ => [Self::Before, Self::Finish, Self::After, Self::Latest]
                .into_iter()
                .find(|it| it.to_string() == name),
        }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Before => formatter.write_str("before"),
            Self::Finish => formatter.write_str("finish"),
            Self::Attempt(number) => write!(formatter, "attempt-{number}"),
            Self::Stage(number) => write!(formatter, "stage-{number}"),
            Self::After => formatter.write_str("after"),
            Self::Latest => formatter.write_str("latest"),
        }
    }
}
