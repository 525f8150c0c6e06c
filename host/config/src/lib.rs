//! This crate defines the home folder and the keys of `config.toml`, with their defaults and the
//! checks on their values.

mod agent_needs;
mod claude;
mod edit;
mod embeddings;
mod forge;
mod gate;
mod grant;
mod home;
mod host_rule;
mod limits;
mod mcp;
mod plugin;
mod price;
mod problem;
mod project;
mod publishers;
mod runner;
mod sandbox;
mod schedule;
mod serve;
mod shared;
mod source;
mod template;
mod trial;
mod wrapping_ranges;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

pub use self::claude::{CREDENTIAL_HELPERS, ClaudeSettings, is_connection_variable};
pub use self::edit::{
    remove_grant, restore_config, write_disabled, write_grant, write_sandbox_off, write_sandbox_on,
    write_sandboxed_grant,
};
pub use self::embeddings::Embeddings;
pub use self::forge::ForgeConfig;
pub use self::gate::{GateConfig, Rule, Tier};
pub use self::grant::{GrantRecord, origin};
pub use self::home::Home;
pub use self::host_rule::{Host, HostRule};
pub use self::limits::SandboxLimits;
pub use self::mcp::{McpServer, McpValue};
pub use self::plugin::{DEFAULT_INBOX, PluginConfig};
pub use self::price::Price;
use self::problem::{config_error, read_settings};
pub use self::problem::{explain, in_key};
pub use self::project::{PROJECT_FILE, PathGlobs, ProjectConfig};
pub use self::publishers::Publishers;
pub use self::runner::Profile;
pub use self::sandbox::SandboxAccess;
pub use self::schedule::Schedule;
pub use self::serve::ServeConfig;
pub use self::shared::SharedKeys;
pub use self::source::ConfigSource;
use hermes_core::task::{Task, is_amount};
use hermes_util::clock::deserialize_duration;
use hermes_util::error::Result;
use hermes_util::files::expand_tilde;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// This plugin keeps a copy of the record of tasks, and finds each run's examples. The default,
    /// `"file"`, means no plugin.
    pub memory: String,
    /// With this endpoint, past tasks are also found by their meaning.
    pub embeddings: Option<Embeddings>,
    /// These channel plugins hear of every task. There are none by default.
    pub channels: Vec<String>,
    /// These plugins review every change. No pattern, repository or `submit` token can change the
    /// list. The default is `["no-secrets"]`.
    pub reviewers: Vec<String>,
    /// If this is set, a model picks the pattern for a task that none claims. The call runs outside
    /// the sandbox with no tools and a cap of $0.10, and adds to the task's cost. `route` and
    /// `--dry-run` never make it. The default is `false`.
    pub route_with_agent: bool,
    /// `route-with-agent` asks this model. The default is `"haiku"`.
    pub routing_model: Option<String>,
    /// Worktrees go into this folder. By default they go beside the home, as in
    /// `~/.hermes-host-worktrees`.
    pub worktree_dir: Option<PathBuf>,
    /// This table says how `serve` listens and what it takes on. A change to its address, roots or
    /// limits needs a restart.
    pub serve: ServeConfig,
    /// Each of these profiles says how to start an ACP agent, and what that agent can enforce. A
    /// table with a built-in profile's name overrides that profile's keys.
    #[serde(deserialize_with = "runner::over_built_in")]
    pub runners: BTreeMap<String, Profile>,
    /// This pattern takes the tasks that no other claims. With `""`, such a task waits for the
    /// operator. The default is `"general-task"`.
    #[serde(deserialize_with = "name_or_none")]
    pub fallback_pattern: Option<String>,
    /// This agent does the work. `HERMES_HOST_RUNNER` overrides it. The default is `"claude"`.
    pub runner: String,
    /// This is the path of Claude Code. `HERMES_HOST_CLAUDE_BIN` overrides it. The default is
    /// `"claude"`.
    pub claude_bin: PathBuf,
    /// With `"interrupt"`, the default, a nudge interrupts the agent, and resumes its session if
    /// that gets no answer in 5 s. With `"resume"`, it always ends the agent's process and resumes
    /// the session. `HERMES_HOST_STEER` overrides it.
    pub steer: Steer,
    /// The agent uses this model. The default is the agent's own.
    pub model: Option<String>,
    /// Each table gives a model's price, in US dollars for a million tokens, under the name that
    /// the run's note gives. It also replaces a price that `claude` knows. It has no effect on ACP
    /// agents, which report no tokens as they work.
    pub prices: BTreeMap<String, Price>,
    /// When the model service is down, the host pauses this long before each new try. The default
    /// is `["2s", "5s", "15s", "30s", "60s"]`.
    #[serde(deserialize_with = "runner::waits")]
    pub recovery_waits: Vec<Duration>,
    /// The agent may be silent for this long. A reply that has begun may pause for five times as
    /// long, up to `request-timeout`. A value of 0 also turns off `request-timeout` and
    /// `tool-timeout`. `HERMES_HOST_STUCK_TIMEOUT` overrides it. The default is 60s.
    #[serde(deserialize_with = "deserialize_duration")]
    pub stuck_timeout: Duration,
    /// One tool call may take this long. The default is 30m.
    #[serde(deserialize_with = "deserialize_duration")]
    pub tool_timeout: Duration,
    /// The model may take this long to begin a reply, and at least `stuck-timeout`. This also
    /// covers a subagent's work and the compacting of a conversation. The default is 10m.
    #[serde(deserialize_with = "deserialize_duration")]
    pub request_timeout: Duration,
    /// One run may take this long. `HERMES_HOST_TIME_LIMIT` overrides it. The default is 4h.
    #[serde(deserialize_with = "deserialize_duration")]
    pub time_limit: Duration,
    /// One run of the check may take this long. The default is 10m.
    #[serde(deserialize_with = "deserialize_duration")]
    pub verify_timeout: Duration,
    /// A question that has had no answer for this long is denied. The default is 4h.
    #[serde(deserialize_with = "deserialize_duration")]
    pub confirm_timeout: Duration,
    /// This many identical steps make a loop, and the counts for looser repetition grow in
    /// proportion. The host lowers it by one for a pattern whose recent runs have often looped, and
    /// marks the resulting nudges as `early`. It is at least 2. The default is 3.
    pub loop_threshold: u32,
    /// An agent gets this many nudges before it is stopped. `HERMES_HOST_MAX_INTERVENTIONS`
    /// overrides it. The default is 3.
    pub max_interventions: u32,
    /// The gate or a watcher may hold an agent back this often before it is stopped. The default is
    /// 15.
    pub max_withheld: u32,
    /// One run's agent may ask the operator this many questions, and 0 takes the tool away. The
    /// default is 3.
    pub max_questions: u32,
    /// This many tool calls stand in for the cost cap, if the agent does not report its cost as it
    /// works or the model's price is not known. The default is 100.
    pub unmetered_max_calls: u64,
    /// Such an unmetered run may take this long. The default is 30m.
    #[serde(deserialize_with = "deserialize_duration")]
    pub unmetered_time_limit: Duration,
    /// If this is set, a run waits for the account's usage limit to reset, for up to 8 days and up
    /// to five times in a row. The default is `true`.
    pub park: bool,
    /// All runs together may cost this much in a local day. By default there is no limit.
    pub daily_budget_usd: Option<f64>,
    /// One task may be paid for this often in a day without completing. The default is 10.
    pub daily_attempts: u32,
    /// In these folders, a project's own agent hooks and MCP commands may run, and its `setup` and
    /// `verify` may run even outside the sandbox. There are none by default.
    pub trusted_folders: Vec<PathBuf>,
    /// This table holds the operator's own rules for the gate.
    pub gate: GateConfig,
    /// If this is set, a task runs in the sandbox or not at all. A pattern's own `sandbox` key
    /// overrides it, and a task's option overrides both. The default is `true`.
    pub sandbox: bool,
    /// If this is set, a task fails when it should have changed something and has not, when it has
    /// weakened the tests, or when its change cannot be recorded. The default is `true`.
    pub strict: bool,
    /// These limits say how much of a task's folder is recorded for `diff`, `undo` and `land`.
    pub snapshots: SnapshotLimits,
    /// This table says what a process in the sandbox may reach, and how much it may use.
    pub sandbox_access: SandboxAccess,
    /// Each of these MCP servers is started only for plans that list its tools, as
    /// `mcp__NAME__TOOL`. It needs either `command` or `url`.
    pub mcp_servers: BTreeMap<String, McpServer<McpValue>>,
    /// `serve` starts a task by each of these schedules.
    pub schedules: BTreeMap<String, Schedule>,
    /// Each table has `serve` take one repository's labelled issues to pull requests.
    pub forges: BTreeMap<String, ForgeConfig>,
    /// This table names the Ed25519 keys whose signatures the operator trusts. Each value is the
    /// line of a `.pub` file, or a fingerprint such as `"SHA256:…"`.
    pub publishers: Publishers,
    /// If this is set, `plugin install`, `update` and `rollback` take only what one of `publishers`
    /// has signed. It does not affect plugins that are installed already, or that are copied into a
    /// plugin folder by hand. The default is `false`.
    pub require_signed: bool,
    /// Each table holds one plugin's grant and settings. `plugin grant` writes the keys from
    /// `tools` to `signer`.
    plugins: BTreeMap<String, PluginConfig>,
    /// This names the variable that held the database's password, if one did.
    #[serde(skip)]
    password_variable: Option<&'static str>,
}

/// This pattern takes the tasks that no other claims, unless `fallback-pattern` is set.
pub const DEFAULT_FALLBACK: &str = "general-task";

impl Default for Config {
    fn default() -> Self {
        Self {
            memory: "file".into(),
            embeddings: None,
            channels: Vec::new(),
            reviewers: vec!["no-secrets".into()],
            route_with_agent: false,
            routing_model: None,
            worktree_dir: None,
            serve: ServeConfig::default(),
            runners: runner::built_in(),
            fallback_pattern: Some(DEFAULT_FALLBACK.into()),
            runner: "claude".into(),
            claude_bin: "claude".into(),
            steer: Steer::Interrupt,
            model: None,
            prices: BTreeMap::new(),
            recovery_waits: runner::RECOVERY_WAITS.into(),
            stuck_timeout: Duration::from_secs(60),
            tool_timeout: Duration::from_mins(30),
            request_timeout: Duration::from_mins(10),
            time_limit: Duration::from_hours(4),
            verify_timeout: Duration::from_mins(10),
            confirm_timeout: Duration::from_hours(4),
            loop_threshold: 3,
            max_interventions: 3,
            max_withheld: 15,
            max_questions: 3,
            unmetered_max_calls: 100,
            unmetered_time_limit: Duration::from_mins(30),
            park: true,
            daily_budget_usd: None,
            daily_attempts: 10,
            trusted_folders: Vec::new(),
            gate: GateConfig::default(),
            sandbox: true,
            strict: true,
            snapshots: SnapshotLimits::default(),
            sandbox_access: SandboxAccess::default(),
            mcp_servers: BTreeMap::new(),
            schedules: BTreeMap::new(),
            forges: BTreeMap::new(),
            publishers: Publishers::default(),
            require_signed: false,
            password_variable: None,
            plugins: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        Self::parse(&read_settings(&path)?).map_err(|problem| config_error(&path, &problem))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(text).map_err(|error| explain(&error))?;
        config.check()?;
        Ok(config)
    }

    /// Returns the operator's table for a plugin, or the defaults.
    pub fn plugin(&self, name: &str) -> PluginConfig {
        self.plugins.get(name).cloned().unwrap_or_default()
    }

    /// Returns the variables that hold secrets, which the agent must not inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        self.plugins
            .values()
            .flat_map(PluginConfig::secret_variables)
            .chain(self.mcp_servers.values().flat_map(McpServer::secret_variables))
            .chain(self.embeddings.iter().filter_map(Embeddings::key_variable))
            .chain(self.password_variable.map(String::from))
            .chain([TOKEN_VARIABLE.into(), REGISTRY_LOGIN_VARIABLE.into()])
            .collect()
    }

    pub fn runners_in_use(&self) -> impl Iterator<Item = &String> {
        [&self.runner].into_iter().chain(self.plugins.values().flat_map(|plugin| &plugin.runner))
    }

    /// Says whether a pattern's tasks are sandboxed, unless they say otherwise.
    pub fn sandboxes(&self, pattern: &str) -> bool {
        self.plugins.get(pattern).and_then(|plugin| plugin.sandbox).unwrap_or(self.sandbox)
    }

    /// Says whether a pattern's own table has a `sandbox` key, which counts in place of the one at
    /// the top.
    pub fn has_own_sandbox_key(&self, pattern: &str) -> bool {
        self.plugins.get(pattern).is_some_and(|plugin| plugin.sandbox.is_some())
    }

    pub fn plugin_names(&self) -> impl Iterator<Item = &String> {
        self.plugins.keys()
    }

    /// Says whether a pattern with no Bash grant may use a runner that cannot veto every call.
    pub fn accepts_unvetoed(&self, runner: &str) -> bool {
        self.runners.get(runner).is_some_and(|runner| runner.accept_unvetoed)
    }

    /// Says whether the operator lets this folder's own hooks and MCP commands run.
    pub fn trusts(&self, dir: &Path) -> bool {
        let real = |folder: &PathBuf| expand_tilde(folder).canonicalize().ok();
        self.trusted_folders.iter().filter_map(real).any(|folder| dir.starts_with(folder))
    }

    /// Says whether a task's folder is trusted. A repository that is given by URL gains no trust
    /// from the place where its checkout happens to lie.
    pub fn trusts_task(&self, task: &Task) -> bool {
        task.trust_folder || (task.repo.is_none() && self.trusts(&task.dir))
    }

    fn check(&self) -> Result<(), String> {
        self.serve.check()?;
        if self.loop_threshold < 2 {
            return Err("loop-threshold must be 2 or more".into());
        }
        if self.daily_budget_usd.is_some_and(|budget| !is_amount(budget)) {
            return Err("daily-budget-usd must be above 0. Remove it for no budget".into());
        }
        if let Some((model, _)) = self.prices.iter().find(|(_, price)| !price.is_valid()) {
            return Err(format!(
                "[prices.{model:?}] takes dollars for a million tokens, each 0 or more"
            ));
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
        self.check_forges()?;
        self.serve.check_repos()?;
        if let Some(embeddings) = &self.embeddings {
            embeddings.check().map_err(|problem| format!("[embeddings]: {problem}"))?;
        }
        self.sandbox_access.check()?;
        self.gate.check()
    }
}

/// TOML has no null, so an empty name stands for none.
fn name_or_none<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(String::deserialize(deserializer)?).filter(|name| !name.is_empty()))
}

/// The clients of `serve` look for its token in this variable first.
pub const TOKEN_VARIABLE: &str = "HERMES_HOST_TOKEN";
/// This variable holds the URL of a fleet's database.
pub const DATABASE_VARIABLE: &str = "HERMES_HOST_DATABASE";
/// This variable holds `user:password` for an OCI registry.
pub const REGISTRY_LOGIN_VARIABLE: &str = "HERMES_HOST_REGISTRY_LOGIN";

#[derive(Clone, Copy, Debug, Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SnapshotLimits {
    /// No snapshot is taken of more files than this, and 0 turns snapshots off. The default is
    /// 200,000.
    pub max_files: u64,
    /// A larger file is left out, and `undo` never touches it. The default is 100 MiB.
    pub max_file_bytes: u64,
    /// No snapshot is taken that would have to read more new content than this. The default is 2
    /// GiB.
    pub max_bytes: u64,
    /// This many of the files that git ignores are recorded. Past that, the largest files and
    /// folders are left out. With 0, no ignored file's secrets enter the home. The default is
    /// 10,000.
    pub max_ignored_files: u64,
    /// The recorded ignored files may hold this much together. The default is 256 MiB.
    pub max_ignored_bytes: u64,
}

impl Default for SnapshotLimits {
    fn default() -> Self {
        Self {
            max_files: 200_000,
            max_file_bytes: 100 << 20,
            max_bytes: 2 << 30,
            max_ignored_files: 10_000,
            max_ignored_bytes: 256 << 20,
        }
    }
}

/// This setting says how the `claude` runner gets a nudge to a working agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Steer {
    /// The runner interrupts the agent and sends the nudge. It resumes the session if the interrupt
    /// goes unanswered.
    Interrupt,
    /// The runner ends the agent's process and resumes the session with the nudge.
    Resume,
}
