//! This module describes what a task did to its folder, what is doubtful about those changes, and
//! what became of them.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::proof::Proof;
use hermes_util::text::one_line;

/// A task changed these files, as its snapshots show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Changes {
    /// At most 2,000 files are listed, in the order of their paths. `diff` gives all.
    pub files: Vec<FileChange>,
    /// This many more files have changed than are listed.
    #[serde(skip_serializing_if = "is_zero")]
    pub omitted: usize,
    /// Git ignores these files, which were there before and which the task has changed or deleted.
    /// No patch or commit has them, and `undo` restores them. At most 2,000 are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<FileChange>,
}

/// This describes one changed file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FileChange {
    /// The path starts from the top of the repository, or else from the task's folder.
    pub path: String,
    /// The status says what happened to the file. A rename is a deletion and an addition.
    pub status: FileStatus,
    /// This many lines were added. A binary file counts 0.
    pub added: u64,
    /// This many lines were removed. A binary file counts 0.
    pub removed: u64,
}

/// A status says what happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FileStatus {
    /// The file is new.
    Added,
    /// The file's content, mode or type is different.
    Modified,
    /// The file is gone.
    Deleted,
}

/// A warning is something that the operator should know before trusting an outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Warning {
    /// The kind says what the warning is about.
    pub kind: WarningKind,
    /// The detail gives the particulars, for people.
    pub detail: String,
}

/// A kind says what a warning is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WarningKind {
    /// The plan expected changes, and the agent made none.
    NoChange,
    /// The check passes only because existing tests, or their configuration, were changed.
    TestsWeakened,
    /// A call was denied, so a part of the task may not have been done.
    Denied,
    /// The check failed in the same way before the agent started.
    CheckFailedBefore,
    /// The folder, or a part of it, could not be recorded.
    NoSnapshot,
    /// A check that should have had its say was skipped, or could not judge the change.
    Unchecked,
    /// Somebody else has changed the same files as the task, or it cannot be told who has.
    SharedEdits,
    /// A file holds the content of an ignored one, so it is left out of the diff and the commit.
    Withheld,
    /// Something that could not be recorded has been deleted or overwritten.
    Lost,
    /// The plan expected a test that fails without the change, and there is none.
    Unproven,
    /// Existing tests fail on the new code, and have been rewritten for it or removed with their
    /// feature.
    TestsChanged,
}

impl WarningKind {
    /// Says whether a warning only tells the reviewer where to look. Such a warning fails no task,
    /// and holds back no landing.
    #[doc(hidden)]
    pub fn is_for_reviewer(self) -> bool {
        matches!(self, Self::Unproven | Self::TestsChanged)
    }
}

/// Findings are what the host has found out about a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    pub changes: Option<Changes>,
    pub warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
}

/// This says where a task's changes have been committed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Landed {
    /// This branch holds the changes.
    pub branch: String,
    /// The branch ends at this commit.
    pub commit: String,
    /// This is true if the remote has that commit.
    pub pushed: bool,
    /// The pull request has this URL.
    pub pull_request: Option<String>,
}

impl Landed {
    #[doc(hidden)]
    pub fn on(branch: String) -> Self {
        Self { branch, ..Self::default() }
    }
}

/// A reach says how far a landing goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    Commit,
    Push,
    #[serde(rename = "pr")]
    PullRequest,
}

/// People write a task's `land` in this form. `true` stands for the plain `land` command.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "`land` takes true, false, \"push\" or \"pr\"")]
pub enum LandingWish {
    Switch(bool),
    Reach(Reach),
}

impl Reach {
    /// A pull request needs a push.
    pub fn new(push: bool, pull_request: bool) -> Self {
        match (push, pull_request) {
            (_, true) => Self::PullRequest,
            (true, false) => Self::Push,
            (false, false) => Self::Commit,
        }
    }
}

impl LandingWish {
    pub fn reach(self) -> Option<Reach> {
        match self {
            Self::Switch(is_on) => is_on.then_some(Reach::Commit),
            Self::Reach(reach) => Some(reach),
        }
    }
}

impl Changes {
    #[doc(hidden)]
    pub fn new(files: impl IntoIterator<Item = FileChange>) -> Self {
        let mut all = files.into_iter();
        let files = all.by_ref().take(MOST_FILES).collect();
        Self { files, omitted: all.count(), ignored: Vec::new() }
    }

    #[doc(hidden)]
    pub fn with_ignored(self, ignored: impl IntoIterator<Item = FileChange>) -> Self {
        Self { ignored: ignored.into_iter().take(MOST_FILES).collect(), ..self }
    }

    /// Returns a line for each of the first few files.
    #[doc(hidden)]
    pub fn lines(&self, most: usize) -> Vec<String> {
        let mut lines: Vec<_> = self.files.iter().take(most).map(FileChange::to_string).collect();
        match self.files.len() + self.omitted - lines.len() {
            0 => {}
            more => lines.push(format!("and {more} more")),
        }
        lines
    }
}

impl FileChange {
    /// Makes a change with no lines counted.
    #[doc(hidden)]
    pub fn new(path: &Path, status: FileStatus) -> Self {
        Self { path: path.to_string_lossy().into(), status, added: 0, removed: 0 }
    }
}

impl Warning {
    #[doc(hidden)]
    pub fn new(kind: WarningKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }
}

impl Findings {
    pub fn warning(kind: WarningKind, detail: impl Into<String>) -> Self {
        Self { warnings: vec![Warning::new(kind, detail)], ..Self::default() }
    }

    pub fn add(&mut self, later: Self) {
        self.changes = later.changes.or(self.changes.take());
        self.proof = later.proof.or(self.proof.take());
        for warning in later.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

impl fmt::Display for FileChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, status, added, removed } = self;
        write!(formatter, "{status} {} (+{added} -{removed})", one_line(path, 200))
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for FileStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for WarningKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

const MOST_FILES: usize = 2000;
