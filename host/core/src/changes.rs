//! This module describes what a task did to its folder, and what is doubtful about those changes.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::proof::Proof;
use crate::review::Review;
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
    /// This is true if the task has left its repository at another commit.
    #[serde(rename = "hasMoved", skip_serializing_if = "std::ops::Not::not")]
    pub has_moved: bool,
    /// That commit has these subjects in its history, and the earlier one has not. At most 100 are
    /// listed, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<String>,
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
    /// A reviewer plugin objects to the change, or has failed.
    Held,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reviews: Vec<Review>,
    /// These skills were offered to the agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
}

impl Changes {
    #[doc(hidden)]
    pub fn new(files: impl IntoIterator<Item = FileChange>) -> Self {
        let mut all = files.into_iter();
        let files = all.by_ref().take(MOST_FILES).collect();
        Self { files, omitted: all.count(), ..Self::default() }
    }

    #[doc(hidden)]
    pub fn with_ignored(self, ignored: impl IntoIterator<Item = FileChange>) -> Self {
        Self { ignored: ignored.into_iter().take(MOST_FILES).collect(), ..self }
    }

    #[doc(hidden)]
    pub fn with_commits<'a>(self, subjects: impl Iterator<Item = &'a str>) -> Self {
        let commits = subjects.take(MOST_COMMITS).map(|subject| one_line(subject, 200)).collect();
        Self { has_moved: true, commits, ..self }
    }

    /// Says whether there is nothing to land. A change that is only a commit is still a change.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && !self.has_moved
    }

    /// Returns a line for each of the first few commits.
    #[doc(hidden)]
    pub fn commit_lines(&self, most: usize) -> Vec<String> {
        let mut lines: Vec<_> =
            self.commits.iter().take(most).map(|it| format!("commit: {it}")).collect();
        lines.extend((self.commits.len() > most).then(|| "and more commits".into()));
        lines.extend(
            (self.has_moved && lines.is_empty()).then(|| "went back to an earlier commit".into()),
        );
        lines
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
        if !later.reviews.is_empty() {
            self.reviews = later.reviews;
        }
        if !later.skills.is_empty() {
            self.skills = later.skills;
        }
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
const MOST_COMMITS: usize = 100;
