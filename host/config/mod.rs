//! `config.toml`: its keys, their defaults, and the checks on their values.

mod claude;
mod edit;
mod embeddings;
mod gate;
mod home;
mod plugin;
mod project;
mod publishers;
mod runner;
mod sandbox;
mod schedule;
mod shared;
mod source;
mod template;
mod trial;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

pub use self::claude::{CREDENTIAL_HELPERS, ClaudeSettings, is_connection_variable};
pub use self::edit::{
    add_missing_keys, remove_grant, write_disabled, write_grant, write_sandboxed_grant,
};
pub use self::embeddings::Embeddings;
pub use self::gate::{GateConfig, Rule, Tier};
pub use self::home::Home;
pub use self::plugin::{DEFAULT_INBOX, GrantRecord, PluginConfig, SandboxLimits, origin};
pub use self::project::{PROJECT_FILE, PathGlobs, ProjectConfig};
pub use self::publishers::Publishers;
pub use self::runner::Profile;
pub use self::sandbox::{Host, HostRule, SandboxAccess};
pub use self::schedule::Schedule;
pub use self::shared::SharedKeys;
pub use self::source::ConfigSource;
use crate::model::parameters::check_label;
use crate::model::repo_url;
use crate::model::task::{Task, is_amount};
use crate::util::clock::deserialize_duration;
use crate::util::error::{Error, Result};
use crate::util::files::{expand_tilde, read_or_empty};
use crate::util::text::{suggestion, without_bom};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub memory: String,
    pub embeddings: Option<Embeddings>,
    pub channels: Vec<String>,
    pub route_with_agent: bool,
    pub routing_model: Option<String>,
    pub worktree_dir: Option<PathBuf>,
    pub serve: ServeConfig,
    #[serde(deserialize_with = "runner::over_built_in")]
    pub runners: BTreeMap<String, Profile>,
    pub fallback_pattern: Option<String>,
    pub runner: String,
    pub claude_bin: PathBuf,
    pub steer: Steer,
    pub model: Option<String>,
    #[serde(deserialize_with = "runner::waits")]
    pub recovery_waits: Vec<Duration>,
    #[serde(deserialize_with = "deserialize_duration")]
    pub stuck_timeout: Duration,
    #[serde(deserialize_with = "deserialize_duration")]
    pub tool_timeout: Duration,
    #[serde(deserialize_with = "deserialize_duration")]
    pub time_limit: Duration,
    #[serde(deserialize_with = "deserialize_duration")]
    pub verify_timeout: Duration,
    #[serde(deserialize_with = "deserialize_duration")]
    pub confirm_timeout: Duration,
    pub loop_threshold: u32,
    pub max_interventions: u32,
    pub max_withheld: u32,
    pub unmetered_max_calls: u64,
    #[serde(deserialize_with = "deserialize_duration")]
    pub unmetered_time_limit: Duration,
    pub park: bool,
    pub daily_budget_usd: Option<f64>,
    pub daily_attempts: u32,
    pub trusted_folders: Vec<PathBuf>,
    pub gate: GateConfig,
    pub sandbox: bool,
    pub strict: bool,
    pub snapshots: SnapshotLimits,
    pub sandbox_access: SandboxAccess,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub schedules: BTreeMap<String, Schedule>,
    pub publishers: Publishers,
    pub require_signed: bool,
    plugins: BTreeMap<String, PluginConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            memory: "file".into(),
            embeddings: None,
            channels: Vec::new(),
            route_with_agent: false,
            routing_model: None,
            worktree_dir: None,
            serve: ServeConfig::default(),
            runners: runner::built_in(),
            fallback_pattern: None,
            runner: "claude".into(),
            claude_bin: "claude".into(),
            steer: Steer::Interrupt,
            model: None,
            recovery_waits: runner::RECOVERY_WAITS.into(),
            stuck_timeout: Duration::from_secs(60),
            tool_timeout: Duration::from_mins(30),
            time_limit: Duration::from_hours(4),
            verify_timeout: Duration::from_mins(10),
            confirm_timeout: Duration::from_hours(4),
            loop_threshold: 3,
            max_interventions: 3,
            max_withheld: 15,
            unmetered_max_calls: 100,
            unmetered_time_limit: Duration::from_mins(30),
            park: true,
            daily_budget_usd: None,
            daily_attempts: 10,
            trusted_folders: Vec::new(),
            gate: GateConfig::default(),
            sandbox: false,
            strict: false,
            snapshots: SnapshotLimits::default(),
            sandbox_access: SandboxAccess::default(),
            mcp_servers: BTreeMap::new(),
            schedules: BTreeMap::new(),
            publishers: Publishers::default(),
            require_signed: false,
            plugins: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        let text = read_text(&path)?;
        let mut config = Self::parse(&text).map_err(|problem| config_error(&path, &problem))?;
        // Outside the sandbox, an agent could find the database's URL.
        if home.is_in_fleet() {
            let keys: toml::Table = toml::from_str(without_bom(&text)).unwrap_or_default();
            config.sandbox |= !keys.contains_key("sandbox");
        }
        Ok(config)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(without_bom(text)).map_err(|error| explain(&error))?;
        config.check()?;
        Ok(config)
    }

    /// The operator's table for a plugin, or the defaults.
    pub fn plugin(&self, name: &str) -> PluginConfig {
        self.plugins.get(name).cloned().unwrap_or_default()
    }

    /// Only in this copy of the config.
    pub fn disable(&mut self, plugin: &str) {
        self.plugins.entry(plugin.into()).or_default().disabled = true;
    }

    /// The variables that hold secrets, which the agent must not inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        self.plugins
            .values()
            .flat_map(PluginConfig::secret_variables)
            .chain(self.embeddings.iter().filter_map(Embeddings::key_variable))
            .chain([TOKEN_VARIABLE.into(), REGISTRY_LOGIN_VARIABLE.into()])
            .collect()
    }

    pub fn runners_in_use(&self) -> impl Iterator<Item = &String> {
        [&self.runner].into_iter().chain(self.plugins.values().flat_map(|plugin| &plugin.runner))
    }

    /// Whether a pattern's tasks are sandboxed, unless they say otherwise.
    pub fn sandboxes(&self, pattern: &str) -> bool {
        self.plugins.get(pattern).and_then(|plugin| plugin.sandbox).unwrap_or(self.sandbox)
    }

    pub fn uses_sandbox(&self) -> bool {
        self.sandbox || self.plugins.values().any(|plugin| plugin.sandbox == Some(true))
    }

    pub fn plugin_names(&self) -> impl Iterator<Item = &String> {
        self.plugins.keys()
    }

    /// Whether a pattern with no Bash grant may use a runner that cannot veto every call.
    pub fn accepts_unvetoed(&self, runner: &str) -> bool {
        self.runners.get(runner).is_some_and(|runner| runner.accept_unvetoed)
    }

    /// Whether the operator lets this folder's own hooks and MCP commands run.
    pub fn trusts(&self, dir: &Path) -> bool {
        let real = |folder: &PathBuf| expand_tilde(folder).canonicalize().ok();
        self.trusted_folders.iter().filter_map(real).any(|folder| dir.starts_with(folder))
    }

    /// A repository by URL is not trusted for the place where its checkout happens to lie.
    pub fn trusts_task(&self, task: &Task) -> bool {
        task.trust_folder || (task.repo.is_none() && self.trusts(&task.dir))
    }

    fn check(&self) -> Result<(), String> {
        if !(2..=3600).contains(&self.serve.lease.as_secs()) {
            return Err("[serve]: lease must be from 2s to 1h".into());
        }
        for label in &self.serve.labels {
            check_label("label", label).map_err(|why| format!("[serve]: `labels`: {why}"))?;
        }
        if self.loop_threshold < 2 {
            return Err("loop-threshold must be 2 or more".into());
        }
        if self.daily_budget_usd.is_some_and(|budget| !is_amount(budget)) {
            return Err("daily-budget-usd must be above 0. Remove it for no budget".into());
        }
        let mut folders =
            self.trusted_folders.iter().chain(&self.serve.roots).chain(&self.worktree_dir);
        if let Some(folder) = folders.find(|folder| expand_tilde(folder).is_relative()) {
            return Err(format!("the folder {folder:?} must start with / or ~/"));
        }
        for (name, server) in &self.mcp_servers {
            if server.command.is_some() == server.url.is_some() {
                return Err(format!("[mcp-servers.{name}] needs either `command` or `url`"));
            }
        }
        for (name, plugin) in &self.plugins {
            plugin.check().map_err(|problem| format!("[plugins.{name}]: {problem}"))?;
        }
        for (name, schedule) in &self.schedules {
            schedule.check(name)?;
        }
        for glob in &self.serve.repos {
            repo_url::is_match(glob, "").map_err(|error| format!("[serve]: `repos`: {error}"))?;
        }
        if let Some(embeddings) = &self.embeddings {
            embeddings.check().map_err(|problem| format!("[embeddings]: {problem}"))?;
        }
        self.sandbox_access.check()?;
        self.gate.check()
    }
}

/// Where the clients of `serve` look for its token first.
pub const TOKEN_VARIABLE: &str = "HERMES_HOST_TOKEN";
/// Holds the URL of a fleet's database.
pub const DATABASE_VARIABLE: &str = "HERMES_HOST_DATABASE";
/// Holds `user:password` for an OCI registry.
pub const REGISTRY_LOGIN_VARIABLE: &str = "HERMES_HOST_REGISTRY_LOGIN";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServeConfig {
    pub listen: String,
    pub concurrency: u32,
    pub roots: Vec<PathBuf>,
    /// Globs for the URLs that a submitted task may name.
    pub repos: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub max_queue: u32,
    /// How many runs may give up their places while they wait for a person.
    pub max_waiting: u32,
    /// Whether a run that a restart cut off goes on.
    pub resume: bool,
    #[serde(deserialize_with = "deserialize_duration")]
    pub drain: Duration,
    /// In a fleet, what tasks can ask of a host.
    pub labels: Vec<String>,
    /// In a fleet, for how long a run goes on without the database.
    #[serde(deserialize_with = "deserialize_duration")]
    pub lease: Duration,
}

impl ServeConfig {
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
            resume: false,
            drain,
            labels: Vec::new(),
            lease: Duration::from_secs(30),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SnapshotLimits {
    /// Zero turns snapshots off.
    pub max_files: u64,
    /// A larger file is left out.
    pub max_file_bytes: u64,
    /// What one snapshot may have to read.
    pub max_bytes: u64,
}

impl Default for SnapshotLimits {
    fn default() -> Self {
        Self { max_files: 200_000, max_file_bytes: 100 << 20, max_bytes: 2 << 30 }
    }
}

/// How the `claude` runner gets a nudge to a working agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Steer {
    /// Interrupt it and send the nudge; resume if the interrupt goes unanswered.
    Interrupt,
    /// End its process and resume the session with the nudge.
    Resume,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
}

fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_or_empty(path)?)
        .map_err(|_| config_error(path, "it is not UTF-8 text. Save it again as UTF-8"))
}

fn config_error(path: &Path, problem: &str) -> Error {
    Error::Config(format!("{}: {problem}", path.display()))
}

/// The parser's message, with a guess at what a mistyped key or value was meant to be.
pub fn explain(error: &toml::de::Error) -> String {
    // These messages quote the unknown word first, and then all that would have been accepted.
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let guess = match quoted.next() {
        Some(typed) if error.message().starts_with("unknown") => suggestion(typed, quoted),
        _ if let Some(pasted) =
            error.to_string().chars().find(|it| "“”‘’\u{a0}\u{feff}".contains(*it))
            && !error.message().starts_with("invalid type") =>
        {
            format!(
                "The line has U+{:04X}, as pasted text does. Use plain quotes and spaces.",
                u32::from(pasted)
            )
        }
        _ if error.message().starts_with("invalid type: string") => {
            "Write a number, true or false without quotes, and a list in [brackets].".into()
        }
        _ => String::new(),
    };
    format!("{error}{}", guess.trim_start()).trim_end().into()
}

/// An error in what a key names.
pub fn in_key(key: &str, error: &dyn std::fmt::Display) -> Error {
    Error::Config(format!("config.toml: `{key}`: {error}"))
}
