//! The native side of the `workflow` and `workspace` interfaces in `wit/plugin.wit`.

use std::collections::BTreeMap;
use std::fmt::Debug;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::changes::{Changes, FileChange, Warning};
use super::pattern::{Brief, Plan};
use super::task::Status;

/// The most stages that one task may have.
pub(crate) const MOST_STAGES: usize = 12;

/// A pattern's task in several stages. The plan from `prepare` is the first.
#[async_trait]
pub trait Workflow: Send + Sync {
    /// Decides what follows a stage. `notes` is the string that the last call returned.
    async fn after_stage(
        &self,
        task: &Brief,
        report: &StageReport,
        notes: &str,
    ) -> Result<(Sequel, String), String>;
}

/// The task's folder, read-only. Its methods block.
pub trait Workspace: Debug + Send + Sync + std::panic::RefUnwindSafe {
    /// One folder's entries, by name.
    fn list_folder(&self, path: &str) -> Result<Vec<FolderEntry>, String>;

    /// A whole file as text, or `None` if it is longer than `most_bytes`.
    fn read_file(&self, path: &str, most_bytes: usize) -> Result<Option<String>, String>;

    /// What the stages that have ended have changed, all together.
    fn changes(&self) -> Result<Vec<FileChange>, String>;

    /// The same as a patch.
    fn diff(&self) -> Result<String, String>;
}

/// A file or a folder in a [`Workspace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FolderEntry {
    /// Its name within its folder.
    pub name: String,
    /// Whether it can be listed in its turn.
    pub is_folder: bool,
    /// In bytes.
    pub size: u64,
}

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

/// A stage that has ended, as the outcome gives it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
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
    pub result: Option<Value>,
    /// Whether the check passed, if it ran in this stage.
    pub verified: Option<bool>,
    /// What this stage alone has changed.
    pub changes: Option<Changes>,
    /// What this stage alone has cost; `None` if its runner cannot tell.
    pub cost_usd: Option<f64>,
    /// The model that did it, if that is known.
    pub model: Option<String>,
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
