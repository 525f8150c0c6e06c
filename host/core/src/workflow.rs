//! This module defines what a pattern says of a workflow's stages, and what the host keeps between
//! them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::changes::{FileChange, Warning};
use super::plan::Plan;

/// One task may have at most this many stages.
pub const MOST_STAGES: usize = 12;

/// A stage is one session of a workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stage {
    /// A name consists of ASCII letters, digits, `-` and `_`. Several stages may have the same
    /// name.
    pub name: String,
    /// The plan's cost cap counts only in the first stage, where it is the whole task's.
    pub plan: Plan,
    /// This stage goes on with the session of the earlier stage of this name.
    pub continues: Option<String>,
    /// The operator must say yes to this question before the stage starts.
    pub approval: Option<String>,
}

impl Stage {
    /// Makes a stage with a fresh session, which waits for nobody.
    pub fn new(name: impl Into<String>, plan: Plan) -> Self {
        Self { name: name.into(), plan, continues: None, approval: None }
    }
}

/// A report tells a workflow about a stage that has ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StageReport {
    /// The stage has this name.
    pub name: String,
    /// Stages are counted from 1.
    pub number: u32,
    /// The summary holds the agent's last words.
    pub summary: String,
    /// The agent's answer is given as JSON, if the stage had a schema.
    pub answer: Option<String>,
    /// This stage alone has made these changes.
    pub changes: Vec<FileChange>,
    /// This says whether the check passed, if it ran in this stage.
    pub check: Option<bool>,
    /// This is the end of what a failed check printed.
    pub check_output: Option<String>,
    /// The warnings say what is doubtful about this stage.
    pub warnings: Vec<Warning>,
}

/// A sequel says what follows a stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Sequel {
    /// Another stage follows.
    Next(Stage),
    /// The task is completed, if its check passes.
    Finish(Conclusion),
    /// The task has failed.
    Fail(Conclusion),
}

/// A conclusion is a workflow's last word.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conclusion {
    /// This text becomes the outcome's summary.
    pub summary: String,
    /// This JSON becomes the outcome's `result`.
    pub answer: Option<String>,
}

impl Conclusion {
    /// `answer` is JSON.
    pub fn new(summary: impl Into<String>, answer: Option<String>) -> Self {
        Self { summary: summary.into(), answer }
    }
}

/// This records where a workflow stands. It holds all that a later host needs in order to go on
/// with the workflow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowMemory {
    pub stage: Stage,
    pub number: usize,
    /// This is true if this stage's agent may have started.
    pub has_begun: bool,
    pub notes: String,
    /// Each name maps to the session of the latest stage of that name.
    pub sessions: BTreeMap<String, Option<String>>,
    pub loop_threshold: u32,
    /// These two fields give the task's cost, and the number of its warnings, before this stage.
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
