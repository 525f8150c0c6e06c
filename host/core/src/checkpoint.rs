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
use super::landing::{BranchStart, Foundation};
use super::proof::Proof;
use super::review::Review;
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
    /// Only a follow-up in a worktree has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch_start: Option<BranchStart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foundation: Option<Foundation>,
    /// The task works in place, in the folder of this one that it comes after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shares_folder_with: Option<String>,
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
    /// The check failed in this way before the agent started.
    pub failed_before: Option<CheckFailure>,
    /// The whole result of that first check is kept under this key.
    pub first_check: Option<String>,
    pub last_failure: Option<CheckFailure>,
    pub lacks_changes: bool,
    pub was_asked_for_changes: bool,
    /// The check's report shows that the last failure is not the task's.
    pub adds_no_failure: bool,
    /// This says how the tests or their settings were weakened.
    #[serde(alias = "weakenedTests")]
    pub weakening: Option<String>,
    pub was_asked_about_tests: bool,
    /// This says which tests had to change with the code.
    pub changed_tests: Option<String>,
    /// The plan of this stage, or of an earlier one, expects proof.
    pub expects_proof: bool,
    pub proof: Option<Proof>,
    pub was_asked_for_proof: bool,
    /// This says why it is not known whether the tests were weakened.
    pub untried_tests: Option<String>,
    /// The check last had this result in this stage.
    pub checked: Option<bool>,
    /// The last answer is kept if it fits its schema.
    pub answer: Option<Value>,
    pub was_asked_for_answer: bool,
    pub was_asked_about_hooks: bool,
    /// The reviewers have said this of the last finish that changed a file.
    pub reviews: Vec<Review>,
    /// Reviewers have sent the agent back this often.
    pub times_sent_back: u32,
    /// The agent has asked the operator this many questions.
    pub questions_asked: u32,
    /// Nobody has answered this question of the agent's, which was its last.
    pub unanswered: Option<String>,
}

impl FinishNotes {
    /// Returns what speaks against a finish. Under `strict`, any of these doubts fails the task.
    pub fn doubts(&self, lacks_changes: bool) -> Vec<Warning> {
        let unchanged =
            Warning::new(WarningKind::NoChange, "the agent finished without changing a file");
        let weakened =
            self.weakening.as_ref().map(|it| Warning::new(WarningKind::TestsWeakened, it));
        lacks_changes.then_some(unchanged).into_iter().chain(weakened).collect()
    }

    /// Returns what a reviewer should know of a finish that stands.
    pub fn remarks(&self) -> Vec<Warning> {
        let lack = self.proof.as_ref().filter(|it| self.expects_proof && it.proven == Some(false));
        let lack = lack.filter(|_| self.weakening.is_none() && !self.lacks_changes);
        let unproven =
            lack.and_then(|it| Some(Warning::new(WarningKind::Unproven, it.shown.as_ref()?)));
        let changed =
            self.changed_tests.as_ref().map(|it| Warning::new(WarningKind::TestsChanged, it));
        unproven.into_iter().chain(changed).collect()
    }

    /// Drops the verdict on earlier files, now that the check has run on newer ones.
    pub fn start_verdict(&mut self, failure: Option<CheckFailure>, report_problem: Option<String>) {
        (self.last_failure, self.adds_no_failure) = (failure, false);
        (self.weakening, self.changed_tests, self.untried_tests) = (None, None, None);
        self.proof = Some(Proof { report_problem, ..Proof::default() });
    }

    pub fn failed_as_before(&self) -> Option<Warning> {
        let (before, now) = (self.failed_before.as_ref()?, self.last_failure.as_ref()?);
        let how =
            if self.adds_no_failure { "too. The task adds no failure" } else { "in the same way" };
        let detail = format!("before the agent started, {} {how}", before.reason);
        let tests = self.proof.as_ref().and_then(|it| it.tests.as_ref());
        let is_the_same = tests.map_or_else(|| before.is_like(now), |it| it.broken.is_empty());
        is_the_same.then(|| Warning::new(WarningKind::CheckFailedBefore, detail))
    }

    pub fn tests_unchecked(&self) -> Option<Warning> {
        let why = self.untried_tests.as_ref()?;
        let detail = format!("the check could not be tried on the old files: {why}");
        Some(Warning::new(WarningKind::Unchecked, detail))
    }

    /// What is known of the check still holds in the next stage, and each reminder is due afresh.
    pub fn for_next_stage(&self) -> Self {
        Self {
            was_asked_for_changes: false,
            was_asked_about_tests: false,
            was_asked_for_proof: false,
            was_asked_for_answer: false,
            checked: None,
            answer: None,
            ..self.clone()
        }
    }

    /// A fresh attempt starts from the same files as the first, and knows nothing of its finish.
    pub fn for_next_attempt(&self) -> Self {
        Self {
            failed_before: self.failed_before.clone(),
            first_check: self.first_check.clone(),
            expects_proof: self.expects_proof,
            questions_asked: self.questions_asked,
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
        static BUILDING: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"^\s*(Compiling|Checking|Finished|Downloaded|Built|Installed) |\.\.\. ok$")
        });
        let gist = |failure: &Self| {
            let text = VARYING.replace_all(&failure.output, "");
            // The first line may have been cut anywhere, and parallel tests print in any order.
            let is_cut = failure.output.len() > 3000;
            // A build tool says what it compiles only the first time.
            let lines = text.lines().skip(usize::from(is_cut)).filter(|it| !BUILDING.is_match(it));
            lines.map(String::from).collect::<BTreeSet<_>>()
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
    /// A model whose price is not known has worked, and `cost_usd` leaves it out.
    pub has_unpriced_work: bool,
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
