//! What a runner is asked to run.

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tempfile::TempDir;

use crate::config::McpServer;
use crate::launch::Launcher;
use crate::model::attachment::Attachment;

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

/// An agent's conversation. A runner that names it otherwise reports [`AgentEvent::Session`](crate::AgentEvent::Session).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Session {
    /// Start one with the prompt, under this id if the agent lets its caller choose.
    New(String),
    /// Go on with an earlier one. Only a runner with [`Abilities::resume`](super::Abilities::resume) gets this.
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
