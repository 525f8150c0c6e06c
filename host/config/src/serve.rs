//! Defines `[serve]`, which says how a serving host listens and what it takes on.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use hermes_core::parameters::check_label;
use hermes_core::repo_url;
use hermes_util::clock::deserialize_duration;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServeConfig {
    /// The host listens at this address. The default is `"127.0.0.1:7465"`.
    pub listen: String,
    /// This many tasks run at once. With 0, the host serves the API and runs nothing. The default
    /// is 1.
    pub concurrency: u32,
    /// Submitted tasks may work in these folders. The default is the folder in which `serve`
    /// starts.
    pub roots: Vec<PathBuf>,
    /// A submitted task may name the repository URLs that match these globs. A `*` also matches
    /// slashes, except in the host's name, and a final `.git` makes no difference. There are none
    /// by default.
    pub repos: Vec<String>,
    /// Requests may call the host by these names, beside those of loopback.
    pub allowed_hosts: Vec<String>,
    /// This many tasks may be queued. The default is 10,000.
    pub max_queue: u32,
    /// Up to this many runs may give up their places while they wait for a person. Each goes on as
    /// soon as it is answered, so `concurrency` can be passed by this many for a while. The default
    /// is 4.
    pub max_waiting: u32,
    /// If this is set, a run that a restart cut off goes on. A task with stages goes on in any
    /// case. The default is `true`.
    pub resume: bool,
    /// If this is set, a queued task in a git repository gets a worktree, unless the task says
    /// otherwise. The default is `true`.
    pub worktree: bool,
    /// After SIGTERM, running tasks get this long to finish. The default is 20s.
    #[serde(deserialize_with = "deserialize_duration")]
    pub drain: Duration,
    /// In a fleet, tasks can ask for a host by these labels.
    pub labels: Vec<String>,
    /// In a fleet, a run goes on for this long without the database, so make it longer than a
    /// failover. It is from 2s to 1h. The default is 30s.
    #[serde(deserialize_with = "deserialize_duration")]
    pub lease: Duration,
}

impl ServeConfig {
    pub(super) fn check(&self) -> Result<(), String> {
        if !(2..=3600).contains(&self.lease.as_secs()) {
            return Err("[serve]: lease must be from 2s to 1h".into());
        }
        for label in &self.labels {
            check_label("label", label).map_err(|why| format!("[serve]: `labels`: {why}"))?;
        }
        Ok(())
    }

    pub(super) fn check_repos(&self) -> Result<(), String> {
        for glob in &self.repos {
            repo_url::is_match(glob, "").map_err(|error| format!("[serve]: `repos`: {error}"))?;
        }
        Ok(())
    }

    pub fn allows_repo(&self, url: &str) -> bool {
        self.repos.iter().any(|glob| repo_url::is_match(glob, url).unwrap_or(false))
    }
}

impl Default for ServeConfig {
    fn default() -> Self {
        let (listen, drain) = ("127.0.0.1:7465".into(), Duration::from_secs(20));
        Self {
            listen,
            concurrency: 1,
            roots: Vec::new(),
            repos: Vec::new(),
            allowed_hosts: Vec::new(),
            max_queue: 10_000,
            max_waiting: 4,
            resume: true,
            worktree: true,
            drain,
            labels: Vec::new(),
            lease: Duration::from_secs(30),
        }
    }
}
