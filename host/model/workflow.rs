//! A workflow's stages: what a pattern says of them, and what the host keeps between them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::changes::{FileChange, Warning};
use super::plan::Plan;

/// The most stages that one task may have.
pub(crate) const MOST_STAGES: usize = 12;

/// One session of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stage {
    /// ASCII letters, digits, `-` and `_`. Several stages may have the same.
    pub name: String,
    /// Its cost cap counts only in the first stage, where it is the whole task's.
    pub plan: Plan,
    /// The name of an earlier stage, whose session this one goes on with.
    pub continues: Option<String>,
    /// A question to which the operator must say yes before it starts.
    pub approval: Option<String>,
}

impl Stage {
    /// A fresh session that waits for nobody.
    pub fn new(name: impl Into<String>, plan: Plan) -> Self {
        Self { name: name.into(), plan, continues: None, approval: None }
    }
}

/// A stage that has ended, as its workflow hears of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StageReport {
    /// The stage's name.
    pub name: String,
    /// Counted from 1.
    pub number: u32,
    /// The agent's last words.
    pub summary: String,
    /// Its answer as JSON, if the stage had a schema.
    pub answer: Option<String>,
    /// What this stage alone has changed.
    pub changes: Vec<FileChange>,
    /// Whether the check passed, if it ran in this stage.
    pub check: Option<bool>,
    /// The end of what a failed check printed.
    pub check_output: Option<String>,
    /// What is doubtful about this stage.
    pub warnings: Vec<Warning>,
}

/// What follows a stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Sequel {
    /// Another stage.
    Next(Stage),
    /// The task is completed, if its check passes.
    Finish(Conclusion),
    /// The task has failed.
    Fail(Conclusion),
}

/// A workflow's last word.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conclusion {
    /// The outcome's summary.
    pub summary: String,
    /// JSON, for the outcome's `result`.
    pub answer: Option<String>,
}

impl Conclusion {
    /// `answer` is JSON.
    pub fn new(summary: impl Into<String>, answer: Option<String>) -> Self {
        Self { summary: summary.into(), answer }
    }
}

/// Where a workflow stands: all that a later host needs in order to go on with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkflowMemory {
    pub stage: Stage,
    pub number: usize,
    /// Whether this stage's agent may have started.
    pub has_begun: bool,
    pub notes: String,
    /// The session of the latest stage of each name.
    pub sessions: BTreeMap<String, Option<String>>,
    pub loop_threshold: u32,
    /// The task's cost, and the number of its warnings, before this stage.
    pub earlier_cost_usd: f64,
    pub earlier_warnings: usize,
}

impl WorkflowMemory {
    pub fn first(plan: &Plan, loop_threshold: u32) -> Self {
        Self {
            stage: Stage::new(plan.stage_name(), plan.clone()),
            number: 1,
            has_begun: false,
            notes: String::new(),
            sessions: BTreeMap::new(),
            loop_threshold,
            earlier_cost_usd: 0.0,
            earlier_warnings: 0,
        }
    }
}
