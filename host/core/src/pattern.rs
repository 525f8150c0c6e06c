//! This module is the native side of the `about`, `pattern`, `watcher` and `workflow` interfaces in
//! `wit/plugin.wit`.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::agent::ToolCall;
use super::credits::Credits;
use super::folder::Workspace;
use super::parameters::{self, Parameter, Values};
use super::plan::Plan;
use super::workflow::{Sequel, StageReport};

/// A pattern is a recipe for one class of task. Whatever it returns is validated, and is only a
/// request.
#[async_trait]
pub trait Pattern: Send + Sync {
    /// Says how sure the pattern is that the task is its own. An error makes the pattern lose this
    /// vote.
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String>;

    /// Plans the run. `past` holds the pattern's own earlier tasks, most relevant first.
    async fn prepare(&self, task: &Brief, past: &[MemoryHit]) -> Result<Plan, String>;

    /// Returns the pattern's own rules for supervising its runs, if it has any.
    fn watcher(&self) -> Option<&dyn Watcher> {
        None
    }

    /// Returns the pattern's later stages, if it has any.
    fn workflow(&self) -> Option<&dyn Workflow> {
        None
    }

    /// Says whether the pattern wants [`Brief::workspace`]. A pattern with a workflow gets it in
    /// any case.
    fn reads_workspace(&self) -> bool {
        false
    }
}

/// A watcher gives advice on a run. It can only hold the agent back.
///
/// A run's consultations come one at a time. `steps` holds the calls that finished since the last
/// one, and `notes` is the string that the last one returned beside its advice.
#[async_trait]
pub trait Watcher: Send + Sync {
    /// Advises on a call that the gate has not refused. An error denies the call.
    async fn before_call(
        &self,
        task: &Brief,
        call: &ToolCall,
        steps: &[Step],
        notes: &str,
    ) -> Result<(Advice, String), String>;

    /// Advises on the agent's claim to have finished.
    async fn before_finish(
        &self,
        task: &Brief,
        summary: &str,
        steps: &[Step],
        notes: &str,
    ) -> Result<(Advice, String), String>;
}

/// A workflow divides a pattern's task into several stages. The plan from `prepare` is the first.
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

/// A brief is a task as a pattern sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Brief {
    /// The task has this id.
    pub id: String,
    /// The text says what to do, in plain words.
    pub text: String,
    /// The context holds facts from the host, such as `runner`, and `param.NAME` for each
    /// parameter.
    pub context: Vec<(String, String)>,
    /// The task's folder is given once the task is routed to a pattern that reads it.
    pub workspace: Option<Arc<dyn Workspace>>,
}

impl Brief {
    /// Makes a brief with no context.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), text: text.into(), context: Vec::new(), workspace: None }
    }

    #[doc(hidden)]
    pub fn for_runner(id: &str, text: &str, runner: &str) -> Self {
        Self { context: vec![("runner".into(), runner.into())], ..Self::new(id, text) }
    }

    /// Sets a key of the brief's context.
    #[doc(hidden)]
    pub fn set(&mut self, key: &str, value: &str) {
        self.context.retain(|(known, _)| known != key);
        self.context.push((key.into(), value.into()));
    }

    #[doc(hidden)]
    pub fn with_parameters(mut self, values: &Values) -> Self {
        for (key, value) in parameters::as_context(values) {
            self.set(&key, &value);
        }
        self
    }
}

/// A manifest says who a plugin is, and the most that it will ask for.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// The plugin gives its own version.
    pub version: String,
    /// The description says what the plugin is for.
    pub description: String,
    /// The plugin's plans may list these tools.
    pub tools: Vec<String>,
    /// The plugin's plans may set no higher cost cap than this.
    pub max_cost_usd: Option<f64>,
    /// An adapter calls these HTTP origins, or a pattern's runs need them in the OS sandbox.
    pub origins: Vec<String>,
    /// An adapter needs the secrets with these names.
    pub secrets: Vec<String>,
    /// The plugin's plans may hint these models.
    pub models: Vec<String>,
    /// The plugin takes these parameters with `--param`.
    pub params: Vec<Parameter>,
    /// The plugin calls itself by this name. The host goes by the name of the plugin's file.
    #[serde(skip)]
    #[doc(hidden)]
    pub own_name: String,
    #[serde(skip)]
    #[doc(hidden)]
    pub credits: Credits,
}

impl Manifest {
    /// Makes a manifest with no version or description.
    pub fn new(tools: &[&str], max_cost_usd: f64) -> Self {
        let tools = tools.iter().map(|&tool| tool.into()).collect();
        Self { tools, max_cost_usd: Some(max_cost_usd), ..Self::default() }
    }
}

/// A claim is a pattern's bid for a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {
    /// Confidence ranges from 0 to 1.
    pub confidence: f32,
    /// The reasoning says why the pattern bids.
    pub reasoning: String,
}

impl Claim {
    /// Makes a bid with a confidence from 0 to 1.
    pub fn new(confidence: f32, reasoning: impl Into<String>) -> Self {
        Self { confidence, reasoning: reasoning.into() }
    }
}

/// A hit is something remembered about an earlier task.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemoryHit {
    /// The earlier task has this id.
    pub task_id: String,
    /// The body gives the task, its outcome and its cost, ready for a prompt.
    pub body: String,
    /// A higher score is more relevant. Scores can be compared only within one list.
    pub score: f32,
    /// This pattern ran the earlier task.
    pub pattern: String,
    /// The earlier task ended at this time, which is in RFC 3339.
    pub occurred_at: String,
}

impl MemoryHit {
    /// Makes a hit with no score or time.
    pub fn new(
        task_id: impl Into<String>,
        pattern: impl Into<String>,
        body: impl Into<String>,
    ) -> Self {
        Self {
            task_id: task_id.into(),
            pattern: pattern.into(),
            body: body.into(),
            score: 0.0,
            occurred_at: String::new(),
        }
    }
}

/// A step is a call that ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The agent made this call.
    pub call: ToolCall,
    /// The call's output is cut to a bounded length.
    pub output: String,
    /// This is true if the tool reported an error.
    pub failed: bool,
}

impl Step {
    #[doc(hidden)]
    pub fn new(call: ToolCall, output: String, failed: bool) -> Self {
        Self { call, output, failed }
    }
}

/// Advice says what a watcher wants done.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Advice {
    /// The agent may go on.
    Proceed,
    /// The host withholds the call, or the finish, and tells the agent this text.
    Nudge(String),
    /// The host asks the operator this question, and withholds the call or the finish unless they
    /// approve.
    Confirm(String),
    /// The host ends the run as aborted, for this reason.
    Stop(String),
}

impl Advice {
    /// Returns the advice's name in the WIT, and its text.
    #[doc(hidden)]
    pub fn into_parts(self) -> (&'static str, String) {
        match self {
            Self::Proceed => ("proceed", String::new()),
            Self::Nudge(text) => ("nudge", text),
            Self::Confirm(text) => ("confirm", text),
            Self::Stop(text) => ("stop", text),
        }
    }
}
