//! What a runner's agent gets in the sandbox, and its commands do not.

use std::path::PathBuf;

use reqwest::Url;

use super::layout::PROXY_PORT;
use crate::config::HostRule;

#[derive(Clone, Default)]
pub struct AgentAccess {
    /// Other programs that it starts, such as MCP servers.
    pub programs: Vec<PathBuf>,
    /// A folder of the host's that it finds at [`AGENT_SCRATCH`](super::AGENT_SCRATCH).
    pub scratch: Option<PathBuf>,
    /// Files of the user's that it may read, each with its path in the agent's home.
    pub settings: Vec<(PathBuf, PathBuf)>,
    /// Likewise, but it may also write them, because it renews a login.
    pub logins: Vec<(PathBuf, PathBuf)>,
    /// Folders in its home that its commands and file tools need.
    pub shared_folders: Vec<PathBuf>,
    /// The variables of the host's that it inherits. A `*` at the end matches any rest.
    pub variables: Vec<String>,
    /// Hosts that it reaches with credentials of its own.
    pub hosts: Vec<HostRule>,
    pub models: Vec<ModelRoute>,
}

/// A model's API, which the agent calls through the proxy without ever holding the key.
#[derive(Clone)]
pub struct ModelRoute {
    pub(super) name: String,
    pub(super) upstream: Url,
    /// Each placeholder, and the key that it stands for.
    pub(super) keys: Vec<(String, String)>,
}

impl ModelRoute {
    /// `setting` is where the address came from, for the error.
    pub fn new(base_url: &str, setting: &str) -> Result<Self, String> {
        let upstream =
            Url::parse(base_url.trim()).ok().filter(|url| url.scheme().starts_with("http"));
        let upstream = upstream.ok_or_else(|| {
            format!("{setting} is not a URL. Write it like https://api.example.com, or remove it.")
        })?;
        Ok(Self { name: uuid::Uuid::new_v4().simple().to_string(), upstream, keys: Vec::new() })
    }

    /// The address to give the agent in place of the real one.
    pub fn base_url(&self) -> String {
        format!("http://127.0.0.1:{PROXY_PORT}/{}", self.name)
    }

    /// The text to give the agent in place of `key`.
    pub fn placeholder_for(&mut self, key: &str) -> String {
        let placeholder = format!("kept-outside-{}", uuid::Uuid::new_v4().simple());
        self.keys.push((placeholder.clone(), key.trim().into()));
        placeholder
    }
}
