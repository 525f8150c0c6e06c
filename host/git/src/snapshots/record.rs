//! This module defines what is stored of one snapshot beside its tree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::version::{Files, Pairs, Version};
use crate::git::named;
use crate::position::Position;
use hermes_util::json::{any_path, by_path};

/// A moment says when a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    /// The snapshot was taken when the check last ran.
    Finish,
    /// The snapshot was taken at the end of a failed attempt. Attempts are counted from 1.
    Attempt(u32),
    /// The snapshot was taken at the start of a stage after the first.
    Stage(usize),
    After,
    /// The snapshot is taken now, and is not stored.
    Latest,
}

/// A snapshot is the folder as it was at the task's start, with the task's own changes up to one
/// moment.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The tree holds nothing that git ignores, so it may be shown and committed.
    pub tree: String,
    pub taken_at: SystemTime,
    /// Only the modes of the changed files are stored. Release 1.1.0 stored those of all files.
    pub modes: Modes,
    /// These files are too large, or cannot be read.
    pub left_out: BTreeSet<Name>,
    pub position: Option<Position>,
    /// Release 1.1.0 stored no change, so for its snapshots the change is worked out from the
    /// trees.
    #[serde(default)]
    pub change: Option<Change>,
    /// Only a worktree's first snapshot has these files, which are the ignored ones that the
    /// worktree started with.
    #[serde(default, with = "by_path", skip_serializing_if = "BTreeMap::is_empty")]
    pub ignored_files: Files,
}

/// A change is what a task has done since its start.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Change {
    pub files: Pairs<Version>,
    /// These pairs cover ignored files and copies of them. Only `undo` uses them.
    pub ignored: Pairs<Version>,
    /// These pairs give each folder's permissions.
    pub folders: Pairs<u32>,
    /// These pairs give each path's lines in the user's index.
    pub staged: Pairs<Vec<String>>,
    #[serde(with = "by_path")]
    pub disputed: BTreeMap<PathBuf, Dispute>,
    /// The task's commits cannot be told from somebody else's.
    pub are_commits_disputed: bool,
    /// Git would show these files among `ignored`, but they hold an ignored file's content.
    pub withheld: BTreeSet<Name>,
    /// These paths could not be recorded, and have been deleted or overwritten.
    pub lost: BTreeSet<Name>,
    /// Somebody else has changed these files meanwhile.
    pub others: BTreeSet<Name>,
}

/// A dispute is about a file that both the task and somebody else have changed, or may have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Dispute {
    pub is_ignored: bool,
    /// This version of the file has only the task's changes.
    pub own: Option<Version>,
    /// The task went on to change these versions of somebody else's. The oldest comes first.
    pub overwritten: Vec<Version>,
}

/// A name is a path from the root, which need not be UTF-8.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Name(#[serde(with = "any_path")] pub PathBuf);

impl std::borrow::Borrow<Path> for Name {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

/// This map lists the files of each mode other than 644 and 755, which are the only modes that git
/// knows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Modes(BTreeMap<u32, BTreeSet<Name>>);

impl Modes {
    pub fn of(&self, path: &Path) -> Option<u32> {
        self.0.iter().find(|(_, names)| names.contains(path)).map(|(mode, _)| *mode)
    }

    /// Notes a file's mode, which is `None` for a link or a file that is gone.
    pub fn set(&mut self, path: &Path, mode: Option<u32>) {
        self.0.retain(|_, names| {
            names.remove(path);
            !names.is_empty()
        });
        if let Some(mode) = mode.filter(|mode| ![0o644, 0o755].contains(mode)) {
            self.0.entry(mode).or_default().insert(Name(path.into()));
        }
    }

    /// Returns the files whose modes differ between `self` and `other`.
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

    /// Returns the commit that was checked out, even if that was not on the task's branch.
    pub fn head(&self) -> Option<&str> {
        self.position.as_ref()?.head_commit()
    }

    pub fn is_rebasing(&self) -> bool {
        self.position.as_ref().is_some_and(|it| it.unfinished.is_rebasing)
    }

    /// Returns the commits that a merge under way brings in.
    pub fn merged(&self) -> Vec<String> {
        self.position.iter().flat_map(|it| it.unfinished.merged()).collect()
    }

    pub fn branch(&self) -> Option<&str> {
        self.position.as_ref()?.branch_name()
    }
}

impl Change {
    pub fn is_empty(&self) -> bool {
        let has_files = !self.files.is_empty() || !self.ignored.is_empty();
        !has_files && self.staged.is_empty() && self.disputed.is_empty() && self.lost.is_empty()
    }

    /// Returns the disputed files that could be a part of a commit.
    pub fn disputed_files(&self) -> Vec<PathBuf> {
        let visible = self.disputed.iter().filter(|(_, dispute)| !dispute.is_ignored);
        visible.map(|(file, _)| file.clone()).collect()
    }

    /// Returns the blobs that the change needs.
    pub fn objects(&self) -> impl Iterator<Item = &String> {
        let disputed = self.disputed.values().flat_map(|it| it.own.iter().chain(&it.overwritten));
        let changed = self.files.objects().chain(self.ignored.objects());
        changed.chain(disputed.map(|version| &version.object))
    }
}

/// Names the first few paths for a message, if there are any.
pub fn some_of(names: &BTreeSet<Name>) -> Option<String> {
    let paths: Vec<_> = names.iter().map(|name| name.0.clone()).collect();
    (!paths.is_empty()).then(|| named(&paths))
}

/// Says whether a path is one of `names`, or lies in one.
pub fn is_within(names: &BTreeSet<Name>, path: &Path) -> bool {
    !names.is_empty() && path.ancestors().any(|folder| names.contains(folder))
}

impl Moment {
    /// Returns the moment that is written as `name`.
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
