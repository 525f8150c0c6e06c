//! This module records how far a run has come. A checkpoint holds all that a later host needs in
//! order to end the run, or to go on with it.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::agent::ToolCall;
use super::changes::{Warning, WarningKind};
use super::commands::TriedCommand;
use super::task::{Intervention, StageOutcome};
use super::workflow::WorkflowMemory;
use hermes_util::text::regex;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Checkpoint {
    /// This names the agent's conversation, if its runner can resume one.
    pub session: Option<String>,
    pub model: Option<String>,
    pub tally: Tally,
    /// The agent has worked, and its runner has not said what that cost.
    pub is_cost_unknown: bool,
    pub interventions: Vec<Intervention>,
    /// For this many of the interventions, it is known whether they reached the agent.
    pub settled: usize,
    pub verified: Option<bool>,
    pub watcher: WatcherMemory,
    pub finish: FinishNotes,
    pub failed_attempts: u32,
    /// This is `.hermes-host.toml` as it was before any agent could change it.
    pub project: Option<String>,
    /// Only a pattern with stages has a workflow, from the start of its first stage.
    pub workflow: Option<WorkflowMemory>,
    pub stages: Vec<StageOutcome>,
    pub result: Option<Value>,
    pub commands: Vec<TriedCommand>,
}

/// These notes hold what the host has found each time that the agent said it was done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FinishNotes {
    /// The repository's own check failed in this way before the agent started.
    pub failed_before: Option<CheckFailure>,
    pub last_failure: Option<CheckFailure>,
    pub lacks_changes: bool,
    pub was_asked_for_changes: bool,
    /// This names the changed tests without which the check fails.
    pub weakened_tests: Option<String>,
    pub was_asked_about_tests: bool,
    /// This says why it is not known whether the tests were weakened.
    pub untried_tests: Option<String>,
    /// The check last had this result in this stage.
    pub checked: Option<bool>,
    /// The last answer is kept if it fits its schema.
    pub answer: Option<Value>,
    pub was_asked_for_answer: bool,
}

impl FinishNotes {
    /// Returns what speaks against a finish. Under `strict`, any of these doubts fails the task.
    pub fn doubts(&self, lacks_changes: bool) -> Vec<Warning> {
        let unchanged =
            Warning::new(WarningKind::NoChange, "the agent finished without changing a file");
        let weakened = self.weakened_tests.as_ref().map(|files| {
            let detail =
                format!("the check fails with these as they were before the task: {files}");
            Warning::new(WarningKind::TestsWeakened, detail)
        });
        lacks_changes.then_some(unchanged).into_iter().chain(weakened).collect()
    }

    pub fn failed_as_before(&self) -> Option<Warning> {
        let (before, now) = (self.failed_before.as_ref()?, self.last_failure.as_ref()?);
        let detail = format!("before the agent started, {} in the same way", before.reason);
        before.is_like(now).then(|| Warning::new(WarningKind::CheckFailedBefore, detail))
    }

    pub fn tests_unchecked(&self) -> Option<Warning> {
        let why = self.untried_tests.as_ref()?;
        let detail = format!("the check could not be tried with the tests as they were: {why}");
        Some(Warning::new(WarningKind::Unchecked, detail))
    }

    /// What is known of the check still holds in the next stage, and each reminder is due afresh.
    pub fn for_next_stage(&self) -> Self {
        Self {
            failed_before: self.failed_before.clone(),
            last_failure: self.last_failure.clone(),
            weakened_tests: self.weakened_tests.clone(),
            untried_tests: self.untried_tests.clone(),
            lacks_changes: self.lacks_changes,
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckFailure {
    pub reason: String,
    pub output: String,
    /// The shell found no such program, or could not run it.
    pub cannot_start: bool,
}

impl CheckFailure {
    /// Times, addresses and line numbers differ from one run of a check to the next.
    pub fn is_like(&self, other: &Self) -> bool {
        static VARYING: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"(?i)\d+\.\d+\S*|\d+ ?(ms|s)\b|0x[0-9a-f]+|(line |:|\()\d+|/tmp/\S+")
        });
        let gist = |failure: &Self| {
            let text = VARYING.replace_all(&failure.output, "");
            // The first line may have been cut anywhere, and parallel tests print in any order.
            let is_cut = failure.output.len() > 3000;
            text.lines().skip(usize::from(is_cut)).map(String::from).collect::<BTreeSet<_>>()
        };
        self.reason == other.reason && gist(self) == gist(other)
    }
}

/// A tally holds what counts against a run's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tally {
    pub cost_usd: f64,
    pub calls: u64,
    pub interventions: u32,
    pub nudges: u32,
    pub withheld: u32,
    /// This much time counts against the time limit.
    pub worked: Duration,
}

/// A watcher's memory passes from one consultation to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WatcherMemory {
    pub notes: String,
    pub unseen: Vec<UnseenStep>,
}

/// An unseen step is a call that has finished since the watcher was last consulted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnseenStep {
    pub call: ToolCall,
    pub output: String,
    pub failed: bool,
}
