//! This module says why a task did not complete, in a form that a program can act on.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::remedy::Remedy;
use crate::task::Status;
use hermes_util::error::Error;

/// A reason says why a task did not complete, and what can be done about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reason {
    /// The code is for programs to decide by.
    pub code: ReasonCode,
    /// The cause is for people, and leaves out the remedy. Its wording may change in any release.
    pub cause: String,
    /// The remedy is what the operator can do, if the host knows of something.
    pub remedy: Option<Remedy>,
}

/// A code names the kind of cause. Each code goes with one [`Status`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReasonCode {
    /// No pattern claims the task.
    Unclaimed,
    /// The pattern asks for tools beyond its grant.
    NeedsGrant,
    /// The task, or its next stage, needs an approval that nobody has given.
    NeedsApproval,
    /// The agent has asked something, has had no answer, and has changed nothing.
    NeedsAnswer,

    /// The operator has stopped or cancelled the task.
    Cancelled,
    /// The approval that the task needed was denied.
    NotApproved,
    /// The gate has refused to start the agent.
    GateRefused,
    /// The day's budget has no room for the task.
    DailyBudget,
    /// The same task has failed too often today.
    DailyAttempts,
    /// The task has reached its cost cap.
    CostCap,
    /// A run whose cost cannot be followed has reached its limit of calls.
    CallLimit,
    /// The task has reached its time limit.
    TimeLimit,
    /// The agent went on repeating itself.
    Loop,
    /// The agent went on using tools that are not the pattern's.
    OffTrack,
    /// The agent made no more progress.
    Stuck,
    /// The pattern's watcher has stopped the run.
    Watcher,
    /// Too many of the agent's actions were withheld.
    Withheld,

    /// The task, or something that it names, cannot be used.
    InvalidTask,
    /// The pattern made no plan that can be used, or broke between two stages.
    PatternBroken,
    /// The pattern's workflow has concluded that the task has failed.
    WorkflowFailed,
    /// A task that this one was to start from has not completed, or its change cannot be had.
    EarlierTaskFailed,
    /// The runner is not known.
    NoRunner,
    /// The sandbox cannot be opened.
    NoSandbox,
    /// The task's folder, worktree or scratch files cannot be prepared.
    NoWorkplace,
    /// The folder cannot be recorded, and `strict` needs a record.
    NoSnapshot,
    /// The repository's set-up command has failed.
    SetupFailed,
    /// The agent or its model service has failed.
    AgentFailed,
    /// The model has declined the task, or the task is too large for it.
    ModelGaveUp,
    /// The account's usage limit is reached, and the task does not wait for it to lift.
    UsageLimit,
    /// The check has failed.
    CheckFailed,
    /// The agent's answer does not fit the pattern's schema.
    BadAnswer,
    /// The agent has finished without a word, even when it was asked again.
    NoAnswer,
    /// The agent has finished, and `strict` does not accept its work.
    NotAccepted,
    /// The host no longer serves the task's folder or repository.
    NotServed,
    /// The host was shut down.
    HostShutDown,
    /// The host was killed, or cut off from its fleet.
    HostKilled,
    /// The host has lost its hold on the task.
    LeaseLost,
    /// The host has had trouble of its own, as with its files or its configuration.
    HostFailed,

    /// Another release recorded the ending, with no code or with one that is not known here.
    #[serde(other)]
    Unknown,
}

impl Reason {
    #[doc(hidden)]
    pub fn new(code: ReasonCode, cause: impl Into<String>) -> Self {
        Self { code, cause: cause.into(), remedy: None }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// Stands in for the reason of an ending that was stored without one.
    pub(crate) fn unrecorded(status: Status, summary: &str) -> Option<Self> {
        (status != Status::Completed).then(|| Self::new(ReasonCode::Unknown, summary))
    }
}

/// A reason is shown as its cause, and then its remedy in the command line's words.
impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.cause)?;
        match &self.remedy {
            Some(remedy @ Remedy::LeaveSandbox { .. }) => write!(formatter, "\n{remedy}"),
            Some(remedy) => write!(formatter, " {remedy}"),
            None => Ok(()),
        }
    }
}

/// A caller who is told before the task is attempted gets the reason as an error.
impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        Self::Usage(reason.to_string())
    }
}

impl ReasonCode {
    pub(crate) fn status(self) -> Status {
        match self {
            Self::Unclaimed | Self::NeedsGrant | Self::NeedsApproval | Self::NeedsAnswer => {
                Status::AwaitingConfirm
            }
            Self::Cancelled
            | Self::NotApproved
            | Self::GateRefused
            | Self::DailyBudget
            | Self::DailyAttempts
            | Self::CostCap
            | Self::CallLimit
            | Self::TimeLimit
            | Self::Loop
            | Self::OffTrack
            | Self::Stuck
            | Self::Watcher
            | Self::Withheld => Status::Aborted,
            Self::InvalidTask
            | Self::PatternBroken
            | Self::WorkflowFailed
            | Self::EarlierTaskFailed
            | Self::NoRunner
            | Self::NoSandbox
            | Self::NoWorkplace
            | Self::NoSnapshot
            | Self::SetupFailed
            | Self::AgentFailed
            | Self::ModelGaveUp
            | Self::UsageLimit
            | Self::CheckFailed
            | Self::BadAnswer
            | Self::NoAnswer
            | Self::NotAccepted
            | Self::NotServed
            | Self::HostShutDown
            | Self::HostKilled
            | Self::LeaseLost
            | Self::HostFailed
            | Self::Unknown => Status::Failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::task::Ending;

    #[test]
    fn an_ending_from_an_earlier_release_gets_the_code_unknown() {
        let read = |status| {
            let stored = json!({ "status": status, "summary": "Gone." });
            Ending::deserialize(stored).unwrap().reason()
        };
        assert_eq!(read("aborted"), Some(Reason::new(ReasonCode::Unknown, "Gone.")));
        assert_eq!(read("completed"), None);
    }

    #[test]
    fn a_reason_from_a_later_release_keeps_its_cause() {
        let stored =
            json!({ "code": "new", "cause": "Gone.", "remedy": { "kind": "new", "x": 1 } });
        let expected = Reason::new(ReasonCode::Unknown, "Gone.").with(Remedy::Unknown);
        assert_eq!(Reason::deserialize(stored).unwrap(), expected);
    }
}
