//! What comes out: how a task ended, and what it did on the way.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::changes::{Changes, Landed, Warning};

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// The agent finished, and passed the check if there was one.
    Completed,
    /// The agent, its service or the check failed.
    Failed,
    /// The supervisor, the gate or the operator stopped it.
    Aborted,
    /// Nothing started: no pattern claimed it, or a grant or approval is missing.
    AwaitingConfirm,
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// How a task ends, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub status: Status,
    pub summary: String,
}

impl Ending {
    pub fn new(status: Status, summary: impl Into<String>) -> Self {
        Self { status, summary: summary.into() }
    }
}

/// The result of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// An opaque id, unique to this attempt.
    pub task_id: String,
    /// The pattern that took the task, or `unknown`.
    pub pattern: String,
    /// The runner that was chosen.
    pub runner: String,
    /// The model that did the work, if its runner or the task names one.
    pub model: Option<String>,
    /// How it ended.
    pub status: Status,
    /// From submission to the ending.
    pub duration_ms: u64,
    /// What the agent reported spending; `None` if its runner cannot tell.
    pub cost_usd: Option<f64>,
    /// The agent's last words, or why the task ended and what to do about it.
    pub summary: String,
    /// The pattern's answer: one that fits its plan's schema, or its workflow's own.
    pub result: Option<serde_json::Value>,
    /// Each stage that has ended. A pattern with no workflow has none.
    pub stages: Vec<StageOutcome>,
    /// The last result of the check; `None` if none ran.
    pub verified: Option<bool>,
    /// What it did to its folder; `None` where no snapshot could be taken.
    pub changes: Option<Changes>,
    /// What to know before trusting this outcome.
    pub warnings: Vec<Warning>,
    /// Each time that the supervisor or the pattern's watcher stepped in.
    pub interventions: Vec<Intervention>,
    /// The branch of its worktree, if it had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The folder of its worktree, if it had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
    /// Where its changes are, if it asked to be landed and has been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<Landed>,
    /// The task that this one retries or continues.
    pub parent_id: Option<String>,
}

/// A stage that has ended, as the outcome gives it.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StageOutcome {
    /// The stage's name.
    pub name: String,
    /// How it ended.
    #[schema(value_type = String)]
    pub status: Status,
    /// The agent's last words, or why the stage was ended. Long ones are cut.
    pub summary: String,
    /// Its answer, if it had a schema.
    pub result: Option<serde_json::Value>,
    /// Whether the check passed, if it ran in this stage.
    pub verified: Option<bool>,
    /// What this stage alone has changed.
    pub changes: Option<Changes>,
    /// What this stage alone has cost; `None` if its runner cannot tell.
    pub cost_usd: Option<f64>,
    /// The model that did it, if that is known.
    pub model: Option<String>,
}

/// One time that the supervisor or a watcher stepped in.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Intervention {
    /// Counts a run's interventions from 1.
    pub step: u32,
    /// `loop`, `off-track`, `stuck`, `cost`, `time`, `verify`, `watcher`, `withheld`,
    /// `operator`, or a kind added later.
    pub kind: String,
    /// What was seen.
    pub reason: String,
    /// What the agent was told, or why it was stopped.
    pub message: String,
    /// Whether this one ended the run instead of nudging the agent.
    pub stopped: bool,
    /// Whether only a lowered loop threshold brought it about.
    pub early: bool,
    /// Whether the agent really got the message, or was really stopped.
    pub acted: bool,
    /// Whether the agent made progress afterwards; `None` for a stop.
    pub recovered: Option<bool>,
    /// RFC 3339.
    pub occurred_at: String,
}

impl Intervention {
    pub(crate) fn is_verify(&self) -> bool {
        self.kind == "verify"
    }

    /// The original system wrote no kind.
    pub(crate) fn is_loop(&self) -> bool {
        self.kind == "loop" || (self.kind.is_empty() && self.reason.contains("loop"))
    }
}
