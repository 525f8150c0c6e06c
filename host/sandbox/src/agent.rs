//! This module describes what a runner's agent gets in the sandbox, and its commands do not.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use reqwest::{Client, Url};
use tokio::sync::Mutex;

use super::layout::PROXY_PORT;
use super::network::Network;
use hermes_config::HostRule;

#[derive(Clone, Default)]
pub struct AgentAccess {
    /// The agent starts these other programs, such as MCP servers.
    pub programs: Vec<PathBuf>,
    /// The agent finds this folder of the host's at [`AGENT_SCRATCH`](super::AGENT_SCRATCH).
    pub scratch: Option<PathBuf>,
    /// The agent may read these files of the user's. Each comes with its path in the agent's home.
    pub settings: Vec<(PathBuf, PathBuf)>,
    /// These files are like `settings`, but the agent may also write them, because it renews a
    /// login.
    pub logins: Vec<(PathBuf, PathBuf)>,
    /// The agent's commands and file tools may read these folders in its home.
    pub shared_folders: Vec<PathBuf>,
    /// The agent's shell writes to this folder in the agent's home.
    pub shell_folder: Option<PathBuf>,
    /// These folders of `/etc` hold the machine's policy for the agent.
    pub system_settings: Vec<PathBuf>,
    /// The agent inherits these variables of the host's. A `*` at the end matches any rest.
    pub inherits: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// The agent reaches these hosts with credentials of its own.
    pub hosts: Vec<HostRule>,
    pub models: Vec<ModelRoute>,
    pub network: Network,
}

/// A route leads to a model's API, which the agent calls through the proxy without ever holding the
/// key.
#[derive(Clone)]
pub struct ModelRoute {
    pub(super) name: String,
    pub(super) upstream: Url,
    /// Each placeholder comes with the key that it stands for.
    pub(super) keys: Vec<(String, Key)>,
    client: OnceLock<Result<Client, String>>,
    /// The route leads to the host itself, so its use is no news.
    pub(super) is_inward: bool,
}

#[derive(Clone)]
pub(super) enum Key {
    Fixed(String),
    /// A shell command of the operator's prints the key. The command runs outside the sandbox, and
    /// again once the key is old.
    Fetched {
        command: String,
        variables: BTreeMap<String, String>,
        last: Arc<Mutex<Option<(String, Instant)>>>,
    },
}

impl ModelRoute {
    /// `setting` is where the address came from, for the error.
    pub fn new(base_url: &str, setting: &str) -> Result<Self, String> {
        let upstream =
            Url::parse(base_url.trim()).ok().filter(|url| url.scheme().starts_with("http"));
        let upstream = upstream.ok_or_else(|| {
            format!("{setting} is not a URL. Write it like https://api.example.com, or remove it.")
        })?;
        let name = uuid::Uuid::new_v4().simple().to_string();
        Ok(Self { name, upstream, keys: Vec::new(), client: OnceLock::new(), is_inward: false })
    }

    /// Makes a route to a service of the host's own, which the agent's commands cannot use either.
    pub fn to_host(base_url: &str) -> Result<Self, String> {
        Ok(Self { is_inward: true, ..Self::new(base_url, "The host's own address")? })
    }

    pub(super) fn client(&self, network: &Network) -> Result<Client, String> {
        self.client.get_or_init(|| network.client(&self.upstream)).clone()
    }

    /// Returns the address to give the agent in place of the real one.
    pub fn base_url(&self) -> String {
        format!("http://127.0.0.1:{PROXY_PORT}/{}", self.name)
    }

    /// Returns the text to give the agent in place of `key`.
    pub fn placeholder_for(&mut self, key: &str) -> String {
        self.add(Key::Fixed(key.trim().into()))
    }

    /// Returns the text to give the agent in place of the key that a shell command prints.
    pub fn placeholder_for_output(
        &mut self,
        command: String,
        variables: BTreeMap<String, String>,
    ) -> String {
        self.add(Key::Fetched { command, variables, last: Arc::default() })
    }

    fn add(&mut self, key: Key) -> String {
        let placeholder = format!("kept-outside-{}", uuid::Uuid::new_v4().simple());
        self.keys.push((placeholder.clone(), key));
        placeholder
    }
}

impl Key {
    pub async fn text(&self) -> Result<String, String> {
        let (command, variables, mut last) = match self {
            Self::Fixed(key) => return Ok(key.clone()),
            Self::Fetched { command, variables, last } => (command, variables, last.lock().await),
        };
        if let Some((key, _)) = last.as_ref().filter(|(_, fetched)| fetched.elapsed() < KEY_LIFE) {
            return Ok(key.clone());
        }
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", command]).envs(variables).stdin(Stdio::null()).kill_on_drop(true);
        let output = shell.output().await.map_err(|error| error.to_string())?;
        if !output.status.success() {
            return Err(format!("the command for its key failed ({})", output.status));
        }
        let key = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        *last = Some((key.clone(), Instant::now()));
        Ok(key)
    }
}

const KEY_LIFE: Duration = Duration::from_mins(5);
