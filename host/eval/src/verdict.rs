//! This module decides whether a trial has passed, has failed, or says nothing about its arm.

use serde::{Deserialize, Serialize};

use hermes_core::agent::AgentEvent;
use hermes_core::changes::WarningKind;
use hermes_core::reason::ReasonCode;
use hermes_core::task::{Outcome, Status, UNKNOWN};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    /// The login, the service, the set-up or a grant was missing.
    NotRun,
    /// `eval` itself was stopped or killed.
    Interrupted,
}

impl Verdict {
    pub fn counts(self) -> bool {
        matches!(self, Self::Passed | Self::Failed)
    }
}

/// Returns the verdict, with a reason unless the trial has passed. `events` is all that the agent
/// did.
pub fn judge(outcome: &Outcome, events: &[AgentEvent]) -> (Verdict, String) {
    let summary = outcome.summary.clone();
    let code = outcome.reason.as_ref().map(|reason| reason.code);
    let stop = outcome.interventions.iter().rfind(|intervention| intervention.stopped);
    // Where the agent has failed, any stop was that of an earlier attempt.
    let stop = stop.filter(|_| code != Some(ReasonCode::AgentFailed));
    match outcome.status {
        Status::Completed => judge_completed(outcome),
        Status::Aborted if code == Some(ReasonCode::Cancelled) => (Verdict::Interrupted, summary),
        Status::AwaitingConfirm if outcome.pattern == UNKNOWN => {
            (Verdict::NotRun, "no pattern claims it. Give the task or the arm a `pattern`".into())
        }
        Status::AwaitingConfirm => (Verdict::NotRun, summary),
        _ if !events.iter().any(is_work) && outcome.cost_usd.unwrap_or(0.0) == 0.0 => {
            (Verdict::NotRun, summary)
        }
        _ if let Some(stop) = stop => (Verdict::Failed, stop.reason.clone()),
        Status::Failed if broke_off(events) && code != Some(ReasonCode::ModelGaveUp) => {
            (Verdict::NotRun, summary)
        }
        _ => (Verdict::Failed, summary),
    }
}

/// Judges a completed task as under `strict`, whatever the config says.
fn judge_completed(outcome: &Outcome) -> (Verdict, String) {
    let is_doubt = |kind| matches!(kind, WarningKind::NoChange | WarningKind::TestsWeakened);
    match outcome.warnings.iter().find(|warning| is_doubt(warning.kind)) {
        Some(doubt) => (Verdict::Failed, doubt.detail.clone()),
        None if outcome.verified == Some(true) => (Verdict::Passed, String::new()),
        None => (Verdict::Failed, "the check did not pass".into()),
    }
}

fn is_work(event: &AgentEvent) -> bool {
    matches!(event, AgentEvent::Call(_) | AgentEvent::Finished(_))
}

/// Says whether the agent never finished its last turn.
fn broke_off(events: &[AgentEvent]) -> bool {
    let is_turn = |event: &&AgentEvent| {
        is_work(event) || matches!(event, AgentEvent::TurnStarted | AgentEvent::Failed(_))
    };
    !matches!(events.iter().rfind(is_turn), Some(AgentEvent::Finished(_)))
}
