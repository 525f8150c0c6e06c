//! Describes what a runner is asked to run.

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::TempDir;

use hermes_config::{McpServer, Price};
use hermes_core::attachment::Attachment;
use hermes_sandbox::launch::Launcher;

/// A spec says what to run. It is a plan, cut down to its grant.
#[derive(Clone, Debug)]
pub struct RunSpec {
    /// The agent works in the folder that has this real path.
    pub dir: PathBuf,
    /// The prompt is the first message. It must reach the model as plain text.
    pub prompt: String,
    /// This text is added to the agent's own system prompt.
    pub system_prompt: String,
    /// The agent may have only these tools.
    pub tools: Vec<String>,
    /// The whole run may cost at most this much, in US dollars.
    pub cost_cap_usd: f64,
    /// The agent uses this model, or its default if there is none.
    pub model: Option<String>,
    /// The pattern has no grant, so nothing from outside the folder may reach the model.
    pub confined: bool,
    /// This says whether the folder's own hooks and MCP commands may run.
    pub trust_folder: bool,
    /// The agent must not inherit these variables.
    pub hidden_variables: Vec<String>,
    /// The session is the agent's conversation: a new one, or one to go on with.
    pub session: Session,
    /// Earlier processes of this run have spent this much. Reported costs include it.
    pub spent_usd: f64,
    /// These files go with the first message.
    pub attachments: Vec<Attachment>,
    /// These are the same tools with their scopes, such as `Bash(npm:*)`, which the gate enforces.
    #[doc(hidden)]
    pub scoped_tools: Vec<String>,
    /// The run's temporary files go in this private folder. The host removes it after the run.
    #[doc(hidden)]
    pub scratch: PathBuf,
    /// This describes the changes to a fresh session that takes over from one that cannot go on.
    #[doc(hidden)]
    pub describe_changes: Option<Arc<dyn DescribeChanges>>,
    /// The runner waits for these times in turn while the model service fails again and again.
    #[doc(hidden)]
    pub recovery_waits: Vec<Duration>,
    /// The host waits this long for a reply to begin. Zero means no limit.
    #[doc(hidden)]
    pub request_timeout: Duration,
    /// These prices count in place of the agent's own.
    #[doc(hidden)]
    pub prices: BTreeMap<String, Price>,
    #[doc(hidden)]
    pub mcp_servers: BTreeMap<String, McpServer>,
    #[doc(hidden)]
    pub launcher: Launcher,
}

impl RunSpec {
    /// Returns the real path of the files that the run's pattern brings, if it brings any. They are
    /// for reading.
    #[doc(hidden)]
    pub fn skill_folder(&self) -> Option<PathBuf> {
        place_for_skill(&self.scratch).canonicalize().ok()
    }
}

/// This trait says what the run has changed so far.
#[async_trait]
pub trait DescribeChanges: Send + Sync {
    async fn describe(&self) -> String;
}

impl fmt::Debug for dyn DescribeChanges {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("DescribeChanges")
    }
}

/// Returns where in a scratch folder the files go that a pattern brings.
pub fn place_for_skill(scratch: &Path) -> PathBuf {
    scratch.join("skill")
}

/// Makes a folder for [`RunSpec::scratch`], which is removed when it is dropped.
pub fn scratch_folder() -> Result<TempDir, String> {
    let private = std::fs::Permissions::from_mode(0o700);
    let made = tempfile::Builder::new().prefix("hermes-").permissions(private).tempdir();
    made.map_err(|error| format!("Cannot make a temporary folder: {error}. Check TMPDIR."))
}

/// A session is an agent's conversation. A runner that gives it another id reports
/// [`AgentEvent::Session`](hermes_core::agent::AgentEvent::Session).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Session {
    /// The runner starts a session with the prompt, under this id if the agent lets its caller
    /// choose.
    New(String),
    /// The runner goes on with an earlier session. Only a runner with
    /// [`Abilities::resume`](super::Abilities::resume) gets this.
    #[non_exhaustive]
    Resume {
        /// The earlier session has this id.
        id: String,
        /// The agent gets this message in place of the prompt. If the session is gone, a new one
        /// gets both.
        message: String,
    },
}

impl Session {
    #[doc(hidden)]
    pub fn resume(id: String, message: String) -> Self {
        Self::Resume { id, message }
    }

    #[doc(hidden)]
    pub fn fresh() -> Self {
        Self::New(uuid::Uuid::new_v4().to_string())
    }

    #[doc(hidden)]
    pub fn id(&self) -> &str {
        match self {
            Self::New(id) | Self::Resume { id, .. } => id,
        }
    }
}
