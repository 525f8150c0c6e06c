//! This module defines the outcome, which says how a task ended and what it did on the way.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::changes::{Changes, Warning};
use crate::landing::Landed;
use crate::proof::Proof;
use crate::reason::{Reason, ReasonCode};
use crate::review::Review;

/// A status says how a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// The agent finished, and passed the check if there was one.
    Completed,
    /// The agent, its service or the check failed.
    Failed,
    /// The supervisor, the gate or the operator stopped the task.
    Aborted,
    /// Nothing started, because no pattern claimed the task, or a grant or approval is missing.
    AwaitingConfirm,
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// An ending says how a task ends, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub summary: String,
    /// Releases up to 1.1.0 stored no reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Box<Reason>>,
}

impl Ending {
    pub fn completed(summary: impl Into<String>) -> Self {
        Self { status: Status::Completed, summary: summary.into(), reason: None }
    }

    /// Makes an ending that has no remedy. One that has a remedy is made from its [`Reason`].
    pub fn because(code: ReasonCode, cause: impl Into<String>) -> Self {
        Reason::new(code, cause).into()
    }

    /// Returns why the task did not complete, or `None` if it did.
    pub fn reason(&self) -> Option<Reason> {
        self.reason.as_deref().cloned().or_else(|| Reason::unrecorded(self.status, &self.summary))
    }

    /// Adds a sentence to the cause.
    pub(crate) fn adding(&self, sentence: &str) -> Self {
        match self.reason.as_deref().cloned() {
            Some(reason) => {
                Reason { cause: format!("{} {sentence}", reason.cause), ..reason }.into()
            }
            None => Self { summary: format!("{} {sentence}", self.summary), ..self.clone() },
        }
    }
}

impl From<Reason> for Ending {
    fn from(reason: Reason) -> Self {
        let (status, summary) = (reason.code.status(), reason.to_string());
        Self { status, summary, reason: Some(Box::new(reason)) }
    }
}

/// An outcome is the result of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// The id is opaque, and unique to this attempt.
    pub task_id: String,
    /// This pattern took the task. The name is `unknown` if none did.
    pub pattern: String,
    /// This runner was chosen.
    pub runner: String,
    /// This model did the work. It is known if the runner or the task names one.
    pub model: Option<String>,
    /// The status says how the task ended.
    pub status: Status,
    /// The duration runs from submission to the ending.
    pub duration_ms: u64,
    /// The agent reported spending this much. It is `None` if the runner cannot tell.
    pub cost_usd: Option<f64>,
    /// The summary holds the agent's last words, or says why the task ended and what to do about
    /// it.
    pub summary: String,
    /// The reason says why the task did not complete. It is `None` if the task did.
    pub reason: Option<Reason>,
    /// The result is the pattern's answer, which either fits its plan's schema or is its workflow's
    /// own.
    pub result: Option<serde_json::Value>,
    /// These stages have ended. A pattern with no workflow has none.
    pub stages: Vec<StageOutcome>,
    /// This is the last result of the check, or `None` if none ran.
    pub verified: Option<bool>,
    /// This is true if a test shows that the change does something, false if the host has looked
    /// for that in vain, and null if it has not looked.
    pub proven: Option<bool>,
    /// The proof says what the check has shown.
    pub proof: Option<Proof>,
    /// The reviewer plugins have said this of the change.
    #[serde(default)]
    pub reviews: Vec<Review>,
    /// These skills were offered to the agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// The task made these changes to its folder. They are `None` where no snapshot could be taken.
    pub changes: Option<Changes>,
    /// The warnings say what to know before trusting this outcome.
    pub warnings: Vec<Warning>,
    /// The list has an entry for each time that the supervisor or the pattern's watcher stepped in.
    pub interventions: Vec<Intervention>,
    /// The task's worktree, if it had one, is on this branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The task's worktree, if it had one, is in this folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
    /// This says where the task's changes are, if the task asked to be landed and has been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<Landed>,
    /// This task retries or continues the one with this id.
    pub parent_id: Option<String>,
}

/// An outcome gives each stage that has ended in this form.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StageOutcome {
    /// The stage has this name.
    pub name: String,
    /// The status says how the stage ended.
    #[schema(value_type = String)]
    pub status: Status,
    /// The summary holds the agent's last words, or says why the stage was ended. A long one is
    /// cut.
    pub summary: String,
    /// The result is the stage's answer, if the stage had a schema.
    pub result: Option<serde_json::Value>,
    /// This says whether the check passed, if it ran in this stage.
    pub verified: Option<bool>,
    /// This stage alone has made these changes.
    pub changes: Option<Changes>,
    /// This stage alone has cost this much. It is `None` if the runner cannot tell.
    pub cost_usd: Option<f64>,
    /// This names the model that did the stage's work, if it is known.
    pub model: Option<String>,
}

impl StageOutcome {
    #[doc(hidden)]
    pub fn new(name: String, status: Status, summary: String) -> Self {
        Self {
            name,
            status,
            summary,
            result: None,
            verified: None,
            changes: None,
            cost_usd: None,
            model: None,
        }
    }
}

/// An intervention records one time that the supervisor or a watcher stepped in.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Intervention {
    /// A run's interventions are counted from 1.
    pub step: u32,
    /// The kind is `loop`, `off-track`, `stuck`, `cost`, `time`, `verify`, `watcher`, `withheld`,
    /// `operator`, or one that a later release adds.
    pub kind: String,
    /// The reason says what was seen.
    pub reason: String,
    /// The message is what the agent was told, or says why it was stopped.
    pub message: String,
    /// This is true if the intervention ended the run instead of nudging the agent.
    pub stopped: bool,
    /// An intervention is early if only a lowered loop threshold brought it about.
    pub early: bool,
    /// This is true if the agent really got the message, or was really stopped.
    pub acted: bool,
    /// This says whether the agent made progress afterwards. It is `None` for a stop.
    pub recovered: Option<bool>,
    /// The time is in RFC 3339.
    pub occurred_at: String,
    /// This is true if the agent repeated a tool call or hung in one. Earlier releases did not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub about_call: Option<bool>,
}

impl Intervention {
    #[doc(hidden)]
    pub fn is_about_a_call(&self) -> bool {
        // What earlier releases stored tells this only by its words, which no longer change.
        self.about_call.unwrap_or_else(|| match self.is_loop() {
            true => !self.reason.contains("\" was said "),
            false => self.kind == "stuck" && self.reason.contains(" has been stuck for "),
        })
    }

    #[doc(hidden)]
    pub fn is_verify(&self) -> bool {
        self.kind == "verify"
    }

    /// The original system wrote no kind.
    #[doc(hidden)]
    pub fn is_loop(&self) -> bool {
        self.kind == "loop" || (self.kind.is_empty() && self.reason.contains("loop"))
    }
}
