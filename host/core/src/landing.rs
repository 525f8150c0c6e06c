//! This module says how far a task's changes are to be landed, and how far they have got.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
    /// A push or a pull request was asked for, and has not come about. This gives the reason and
    /// the cure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// The branch holds the work of the tasks with these ids.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub tasks: BTreeSet<String>,
    /// The host knows those tasks' commits by these keys, even after a rebase.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub commit_keys: BTreeSet<String>,
    /// The host has last pushed this commit to the branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_pushed: Option<String>,
    /// The remote had the branch here, with others' commits, when a landing took those in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_fetched: Option<String>,
    /// The operator has accepted the reviewers' findings with these keys.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub accepted_findings: BTreeSet<String>,
}

/// A reach says how far a landing goes.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    #[default]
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

/// This is what a follow-up has found of its thread's branch, and of the base.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BranchStart {
    /// The follow-up has started at this commit, which has all earlier work of its thread.
    pub commit: Option<String>,
    /// The remote had the branch at this commit.
    pub on_remote: Option<String>,
    /// The remote had the base at this commit.
    pub base: Option<String>,
    /// The thread's branch had been merged, so the follow-up has begun a new one at the base.
    pub is_afresh: bool,
}

/// A foundation is the work of other tasks that a task has started from, and that lands with it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Foundation {
    /// The earliest of those tasks has started at this commit.
    pub root: Option<String>,
    /// This commit has all of their work.
    pub tip: String,
    pub tasks: Vec<String>,
    /// Their commits have these keys.
    pub commit_keys: BTreeSet<String>,
}

impl Landed {
    /// Says whether all that was asked for has been done.
    pub fn is_complete(&self) -> bool {
        self.refusal.is_none()
    }

    /// Returns the commit that the host has last pushed. Release 1.1 noted only whether it had.
    #[doc(hidden)]
    pub fn known_on_remote(&self) -> Option<&String> {
        self.last_pushed.as_ref().or(self.pushed.then_some(&self.commit))
    }
}

/// A landing is shown as its state, such as `pushed to hermes/fix-3f2a9c1d`.
impl fmt::Display for Landed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.refusal, self.pushed, &self.pull_request) {
            (Some(why), false, _) => {
                write!(out, "committed to {}, but not pushed: {why}", self.branch)
            }
            (Some(why), true, _) => {
                write!(out, "pushed to {}, but not proposed: {why}", self.branch)
            }
            (None, false, _) => write!(out, "landed on {}", self.branch),
            (None, true, None) => write!(out, "landed on {}, and pushed", self.branch),
            (None, true, Some(url)) => write!(out, "landed on {}, and pushed: {url}", self.branch),
        }
    }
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

impl fmt::Display for Reach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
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
