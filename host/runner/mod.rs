//! Runners start an agent and translate between it and the host.

pub(crate) mod acp;
mod catalog;
pub(crate) mod claude;
mod cost;
pub(crate) mod deny;
pub(crate) mod lines;
mod pipes;
mod recovery;
mod sandboxed;
mod setback;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tempfile::TempDir;
use tokio::sync::mpsc;

pub(crate) use self::catalog::Runners;
pub(crate) use self::setback::blames_the_model;
use crate::config::McpServer;
use crate::launch::Launcher;
use crate::model::agent::{AgentCommand, AgentEvent};
use crate::model::attachment::Attachment;

/// Drives one kind of agent.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Runs the agent until [`Link::command`] yields `None`, then ends it and all that it started.
    ///
    /// No tool may run before the host has allowed its [`AgentEvent::Permission`]. An error fails
    /// the task, and should name the cause and the cure.
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String>;

    /// What it can enforce. The host makes up for what it cannot, or refuses the task.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// The agent's version, or why it cannot be started and what to do about that.
    async fn version(&self) -> Result<String, String> {
        Ok(String::new())
    }

    /// Which login and endpoint a run would use, if the runner knows. An error would fail a run too.
    fn login(&self) -> Result<Option<Login>, String> {
        Ok(None)
    }
}

/// How an agent reaches its model. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Login {
    /// The kind of credential, and where it comes from.
    pub method: String,
    /// The origin of the model service, or the name of its provider.
    pub endpoint: Option<String>,
    /// The origin of the proxy that is set.
    pub proxy: Option<String>,
}

impl fmt::Display for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.method)?;
        for (label, place) in [("at", &self.endpoint), ("with the proxy", &self.proxy)] {
            if let Some(place) = place {
                write!(formatter, ", {label} {place}")?;
            }
        }
        Ok(())
    }
}

/// What a runner can enforce. The default is everything.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Abilities {
    /// Every call waits for the host's decision.
    pub veto: bool,
    /// It reports what a run costs.
    pub cost: bool,
    /// It does so after each reply, not only when the agent has finished.
    pub live_cost: bool,
    /// It can carry a session on in a new process.
    pub resume: bool,
}

impl Default for Abilities {
    fn default() -> Self {
        Self { veto: true, cost: true, live_cost: true, resume: true }
    }
}

/// What to run: a plan, cut down to its grant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunSpec {
    /// The real path of the folder to work in.
    pub dir: PathBuf,
    /// The first message. It must reach the model as plain text.
    pub prompt: String,
    /// Added to the agent's own system prompt.
    pub system_prompt: String,
    /// The only tools that the agent may have.
    pub tools: Vec<String>,
    /// The most that the whole run may cost, in US dollars.
    pub cost_cap_usd: f64,
    /// The model, if not the agent's default.
    pub model: Option<String>,
    /// The pattern has no grant, so nothing from outside the folder may reach the model.
    pub confined: bool,
    /// Whether the folder's own hooks and MCP commands may run.
    pub trust_folder: bool,
    /// Variables that the agent must not inherit.
    pub hidden_variables: Vec<String>,
    /// The agent's conversation: a new one, or one to go on with.
    pub session: Session,
    /// What earlier processes of this run have spent. Costs are reported with it included.
    pub spent_usd: f64,
    /// Files that go with the first message.
    pub attachments: Vec<Attachment>,
    /// The same tools with their scopes, such as `Bash(npm:*)`, which the gate enforces.
    pub(crate) scoped_tools: Vec<String>,
    /// A private folder for the run's temporary files. The host removes it after the run.
    pub(crate) scratch: PathBuf,
    /// For a fresh session that takes over from one that cannot go on.
    pub(crate) describe_changes: Option<Arc<dyn DescribeChanges>>,
    /// How long to wait each time that the model service fails in a row.
    pub(crate) recovery_waits: Vec<Duration>,
    pub(crate) mcp_servers: BTreeMap<String, McpServer>,
    pub(crate) launcher: Launcher,
}

impl RunSpec {
    pub(crate) fn place_for_skill(&self) -> PathBuf {
        self.scratch.join("skill")
    }

    /// The real path of the files that its pattern brings, if it brings any. They are for reading.
    pub(crate) fn skill_folder(&self) -> Option<PathBuf> {
        // Until the run has a scratch folder, the path would be a relative one.
        Some(self.place_for_skill()).filter(|place| place.is_absolute())?.canonicalize().ok()
    }
}

/// Says what the run has changed so far. Any closure that returns a boxed future is one.
pub(crate) trait DescribeChanges: Send + Sync {
    fn describe(&self) -> BoxFuture<'static, String>;
}

impl<F: Fn() -> BoxFuture<'static, String> + Send + Sync> DescribeChanges for F {
    fn describe(&self) -> BoxFuture<'static, String> {
        self()
    }
}

impl fmt::Debug for dyn DescribeChanges {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("DescribeChanges")
    }
}

/// A folder for [`RunSpec::scratch`], which is removed when it is dropped.
pub(crate) fn scratch_folder() -> Result<TempDir, String> {
    let private = std::fs::Permissions::from_mode(0o700);
    let made = tempfile::Builder::new().prefix("hermes-").permissions(private).tempdir();
    made.map_err(|error| format!("Cannot make a temporary folder: {error}. Check TMPDIR."))
}

/// An agent's conversation. A runner that names it otherwise reports [`AgentEvent::Session`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Session {
    /// Start one with the prompt, under this id if the agent lets its caller choose.
    New(String),
    /// Go on with an earlier one. Only a runner with [`Abilities::resume`] gets this.
    #[non_exhaustive]
    Resume {
        /// The session's id.
        id: String,
        /// What to say in place of the prompt. If the session is gone, a new one gets both.
        message: String,
    },
}

impl Session {
    pub(crate) fn fresh() -> Self {
        Self::New(uuid::Uuid::new_v4().to_string())
    }

    pub(crate) fn id(&self) -> &str {
        match self {
            Self::New(id) | Self::Resume { id, .. } => id,
        }
    }
}

/// A runner's line to the host.
#[derive(Debug)]
pub struct Link {
    events: mpsc::Sender<AgentEvent>,
    commands: mpsc::UnboundedReceiver<AgentCommand>,
    /// Commands that came while the runner listened only for the end.
    early: VecDeque<AgentCommand>,
}

impl Link {
    /// The link, and the host's ends of it.
    pub(crate) fn new() -> (Self, mpsc::UnboundedSender<AgentCommand>, mpsc::Receiver<AgentEvent>) {
        let (events, event_receiver) = mpsc::channel(64);
        let (command_sender, commands) = mpsc::unbounded_channel();
        (Self { events, commands, early: VecDeque::new() }, command_sender, event_receiver)
    }

    /// Reports an event. The cost is still wanted after the host has asked for the end.
    pub async fn report(&self, event: AgentEvent) {
        _ = self.events.send(event).await;
    }

    /// The host's next command, or `None` when the run must end. It is safe to cancel.
    pub async fn command(&mut self) -> Option<AgentCommand> {
        match self.early.pop_front() {
            Some(command) => Some(command),
            None => self.commands.recv().await,
        }
    }

    /// Waits until the run must end, for a runner whose agent is still starting. Commands are kept
    /// for [`command`](Self::command). It is safe to cancel.
    pub async fn ended(&mut self) {
        while let Some(command) = self.commands.recv().await {
            self.early.push_back(command);
        }
    }

    /// Waits for a part of the agent's start, which is no silence of the agent's. `None` if the run
    /// must end first.
    pub(crate) async fn during<T>(&mut self, start: impl Future<Output = T>) -> Option<T> {
        let mut start = std::pin::pin!(start);
        loop {
            tokio::select! {
                biased;
                started = &mut start => return Some(started),
                () = self.ended() => return None,
                () = tokio::time::sleep(SIGN_OF_LIFE_EVERY) => self.report(AgentEvent::Alive).await,
            }
        }
    }
}

const SIGN_OF_LIFE_EVERY: Duration = Duration::from_millis(500);
