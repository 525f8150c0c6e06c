//! A verdict tells what became of a task's change, which says more of the change's worth than the
//! agent's own words do.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Only work that was landed or merged, or has no verdict, is offered to later runs as an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Landed,
    Undone,
    /// The task's worktree was removed with changes that had not been landed.
    Discarded,
    /// The task's plan expected changes, and there were none.
    Unchanged,
    TestsWeakened,
    /// The task's push was asked for, and refused.
    NotPushed,
    /// The task's pull request has been merged.
    Merged,
    /// The task's pull request has been closed without a merge.
    Closed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
