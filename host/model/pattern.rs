//! The native side of the `about`, `pattern`, `watcher` and `workflow` interfaces in `wit/plugin.wit`.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::agent::ToolCall;
use super::credits::Credits;
use super::folder::Workspace;
use super::parameters::{self, Parameter, Values};
use super::plan::Plan;
use super::workflow::{Sequel, StageReport};

/// A recipe for one class of task. Whatever it returns is validated, and is only a request.
#[async_trait]
pub trait Pattern: Send + Sync {
    /// Says how sure it is that the task is its own. An error loses it this vote.
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String>;

    /// Plans the run. `past` holds its own earlier tasks, most relevant first.
    async fn prepare(&self, task: &Brief, past: &[MemoryHit]) -> Result<Plan, String>;

    /// Its own rules for supervising its runs, if it has any.
    fn watcher(&self) -> Option<&dyn Watcher> {
        None
    }

    /// Its later stages, if it has any.
    fn workflow(&self) -> Option<&dyn Workflow> {
        None
    }

    /// Whether it wants [`Brief::workspace`]. A pattern with a workflow gets that in any case.
    fn reads_workspace(&self) -> bool {
        false
    }
}

/// Advice on a run. It can only hold the agent back.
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

/// A task as a pattern sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Brief {
    /// The task's id.
    pub id: String,
    /// What to do, in plain words.
    pub text: String,
    /// Facts from the host, such as `runner`, and `param.NAME` for each parameter.
    pub context: Vec<(String, String)>,
    /// The task's folder, once the task is routed to a pattern that reads it.
    pub workspace: Option<Arc<dyn Workspace>>,
}

impl Brief {
    /// A task with no context.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), text: text.into(), context: Vec::new(), workspace: None }
    }

    pub(crate) fn for_runner(id: &str, text: &str, runner: &str) -> Self {
        Self { context: vec![("runner".into(), runner.into())], ..Self::new(id, text) }
    }

    /// Sets a key of its context.
    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.context.retain(|(known, _)| known != key);
        self.context.push((key.into(), value.into()));
    }

    pub(crate) fn with_parameters(mut self, values: &Values) -> Self {
        for (key, value) in parameters::as_context(values) {
            self.set(&key, &value);
        }
        self
    }
}

/// Who a plugin is, and the most that it will ask for.
#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Manifest {
    /// Its own version.
    pub version: String,
    /// What it is for.
    pub description: String,
    /// The tools that its plans may list.
    pub tools: Vec<String>,
    /// The highest cost cap that its plans may set.
    pub max_cost_usd: Option<f64>,
    /// The HTTP origins that an adapter calls, or that a pattern's runs need in the OS sandbox.
    pub origins: Vec<String>,
    /// The names of the secrets that an adapter needs.
    pub secrets: Vec<String>,
    /// The models that its plans may hint.
    pub models: Vec<String>,
    /// What it takes with `--param`.
    pub params: Vec<Parameter>,
    /// What it calls itself. The host goes by the name of its file.
    #[serde(skip)]
    pub(crate) own_name: String,
    #[serde(skip)]
    pub(crate) credits: Credits,
}

impl Manifest {
    /// A manifest with no version or description.
    pub fn new(tools: &[&str], max_cost_usd: f64) -> Self {
        let tools = tools.iter().map(|&tool| tool.into()).collect();
        Self { tools, max_cost_usd: Some(max_cost_usd), ..Self::default() }
    }
}

/// A pattern's bid for a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {
    /// From 0 to 1.
    pub confidence: f32,
    /// Why.
    pub reasoning: String,
}

impl Claim {
    /// A bid with a confidence from 0 to 1.
    pub fn new(confidence: f32, reasoning: impl Into<String>) -> Self {
        Self { confidence, reasoning: reasoning.into() }
    }
}

/// Something remembered about an earlier task.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemoryHit {
    /// The earlier task's id.
    pub task_id: String,
    /// The task, its outcome and its cost, ready for a prompt.
    pub body: String,
    /// Higher is more relevant. Comparable within one list only.
    pub score: f32,
    /// The pattern that ran it.
    pub pattern: String,
    /// When it ended, in RFC 3339.
    pub occurred_at: String,
}

impl MemoryHit {
    /// A hit with no score or time.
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

/// A call that ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// What was asked.
    pub call: ToolCall,
    /// What came back, cut to a bounded length.
    pub output: String,
    /// Whether the tool reported an error.
    pub failed: bool,
}

/// What a watcher wants done.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Advice {
    /// Go on.
    Proceed,
    /// Withhold the call, or the finish, and tell the agent this.
    Nudge(String),
    /// Ask the operator this; withhold unless they approve.
    Confirm(String),
    /// End the run as aborted, for this reason.
    Stop(String),
}

impl Advice {
    /// Its name in the WIT, and its text.
    pub(crate) fn into_parts(self) -> (&'static str, String) {
        match self {
            Self::Proceed => ("proceed", String::new()),
            Self::Nudge(text) => ("nudge", text),
            Self::Confirm(text) => ("confirm", text),
            Self::Stop(text) => ("stop", text),
        }
    }
}
