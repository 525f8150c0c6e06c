//! Takes a task from its text to its outcome.
//!
//! `attempt` is the way from routing to the spawn, `plan` makes what the agent is started with,
//! and `drive` connects the runner, the supervisor and the reviews of calls until the end.

mod attempt;
mod builder;
mod control;
mod drive;
mod operator;
mod pick;
mod plan;
mod recorder;
mod review;
mod verify;
mod watch;
mod worktree;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use self::attempt::Attempt;
pub use self::builder::Builder;
pub use self::control::Control;
use self::operator::Operator;
pub use self::plan::Preview;
pub(crate) use self::recorder::Recorder;
pub(crate) use self::watch::{Subject, Watch};
pub(crate) use self::worktree::repository_of;
use crate::config::Home;
use crate::config::{Config, Steer};
use crate::delivery::Delivery;
use crate::memory::{FileMemory, Query, TaskRecord, hit, recall};
use crate::model::approver::Approver;
use crate::model::event::Observer;
use crate::model::pattern::{Brief, MemoryHit};
use crate::model::task::{Outcome, Task, check_text};
use crate::plugin::{Plugin, Registry};
use crate::routing::{Route, Router};
use crate::runner::Runner;
use crate::runner::acp::Acp;
use crate::runner::claude::Claude;
use crate::store::{Ledger, Store};
use crate::util::error::{Error, Result};
use crate::util::files::expand_tilde;
use crate::util::text::suggestion;

/// Runs tasks, any number at once. It reads `config.toml` and the plugins afresh for each.
pub struct Orchestrator {
    pub(crate) home: Home,
    pub(crate) registry: Arc<Registry>,
    pub(crate) store: Store,
    pub(crate) delivery: Arc<Delivery>,
    pub(crate) memory: FileMemory,
    pub(crate) ledger: Ledger,
    pub(crate) observer: Observer,
    extra_plugins: Option<PathBuf>,
    claude_bin: Option<PathBuf>,
    steer: Option<Steer>,
    runners: BTreeMap<String, Arc<dyn Runner>>,
    approvers: Vec<Arc<dyn Approver>>,
}

impl Orchestrator {
    /// Starts with the defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Runs a task to its end. Dropping the future ends the agent too.
    pub async fn run(&self, task: Task) -> Result<Outcome> {
        self.run_with(task, &Control::new()).await
    }

    /// Runs a task that `control` can follow, nudge and stop.
    pub async fn run_with(&self, task: Task, control: &Control) -> Result<Outcome> {
        let task = task.checked()?;
        control.claim()?;
        Attempt::new(self, task, control)?.run().await
    }

    /// Says which pattern a task would go to.
    pub async fn route(&self, text: &str) -> Result<Route> {
        check_text(text)?;
        let config = self.config()?;
        Ok(self.router(&config).await?.route(&brief("route", text, &config.runner)).await)
    }

    /// Says what the agent would be started with. It starts and records nothing.
    pub async fn dry_run(&self, task: Task) -> Result<Preview> {
        plan::preview(self, &task.checked()?).await
    }

    /// Gives memory and channel adapters up to `limit` to take what is waiting for them. Call it
    /// before the program ends; what is left is delivered by the next one that runs a task.
    pub async fn flush(&self, limit: std::time::Duration) {
        self.delivery.flush(limit).await;
    }

    pub(crate) fn config(&self) -> Result<Config> {
        let config = Config::load(&self.home)?;
        let secrets =
            config.secret_variables().into_iter().filter_map(|name| std::env::var(name).ok());
        secrets.for_each(|value| self.memory.redactor.hide(value.trim().into()));
        Ok(config)
    }

    /// Refuses a config that names a plugin or runner which cannot be used.
    pub(crate) async fn check(&self, config: &Config) -> Result<()> {
        self.check_fallback(config).await?;
        for name in config.runners_in_use() {
            self.runner(name, config).map_err(|error| in_config("runner", error))?;
        }
        self.delivery.check(config).await
    }

    async fn check_fallback(&self, config: &Config) -> Result<()> {
        let Some(name) = &config.fallback_pattern else { return Ok(()) };
        self.usable(name, config)
            .await
            .map(drop)
            .map_err(|error| in_config("fallback-pattern", error))
    }

    /// All who can answer questions about a task.
    pub(crate) fn operator(
        &self,
        task_id: &str,
        config: &Config,
        own: Option<Arc<dyn Approver>>,
    ) -> Operator {
        let channels = self.delivery.approvers(config);
        Operator {
            task_id: task_id.into(),
            timeout: config.confirm_timeout,
            store: (!channels.is_empty()).then(|| self.store.clone()),
            approvers: self.approvers.iter().cloned().chain(own).chain(channels).collect(),
        }
    }

    /// The hits that a run of the pattern would get, and the tasks in the file that are most alike.
    pub(crate) async fn recall(
        &self,
        config: &Config,
        brief: &Brief,
        query: &Query<'_>,
    ) -> Result<(Vec<MemoryHit>, Vec<TaskRecord>)> {
        let from_file = self.memory.ask(|index| recall(index, query))?;
        let mut hits = match query.pattern {
            Some(pattern) => self.delivery.retrieve(config, pattern, brief, query.limit).await,
            None => Vec::new(),
        };
        // A service may take minutes to index what it was sent.
        if hits.is_empty() {
            hits = from_file.iter().map(|(task, score)| hit(task, *score)).collect();
        }
        // Lines that the original system wrote were never redacted.
        hits.iter_mut().for_each(|hit| hit.body = self.memory.redactor.text(&hit.body));
        Ok((hits, from_file.into_iter().map(|(task, _)| task).collect()))
    }

    /// The start of a command that reaches this host's home and plugins.
    pub(crate) fn command(&self) -> String {
        self.home.command(self.extra_plugins.as_deref())
    }

    pub(crate) async fn router(&self, config: &Config) -> Result<Router> {
        let plugins = self.registry.patterns(config).await?;
        self.check_fallback(config).await?;
        let (fallback, memory) = (config.fallback_pattern.clone(), self.memory.clone());
        Ok(Router::new(plugins, fallback, memory, self.command(), self.observer.clone()))
    }

    /// The route of a task, and its pattern unless none claims it.
    async fn choose(
        &self,
        task: &Task,
        brief: &Brief,
        config: &Config,
    ) -> Result<(Route, Option<Plugin>)> {
        if let Some(name) = &task.pattern {
            let plugin = self.usable(name, config).await?;
            return Ok((Route::new(name, 1.0, "named by the operator"), Some(plugin)));
        }
        let router = self.router(config).await?;
        let route = router.route(brief).await;
        let plugin = router.plugins.into_iter().find(|plugin| plugin.name == route.pattern);
        Ok((route, plugin))
    }

    pub(crate) async fn usable(&self, name: &str, config: &Config) -> Result<Plugin> {
        let plugin = self.registry.find(name, config).await?;
        match plugin.pattern() {
            Ok(_) => Ok(plugin),
            Err(reason) => {
                Err(Error::Usage(format!("the pattern {name} cannot be used: {reason}")))
            }
        }
    }

    pub(crate) fn runner(&self, name: &str, config: &Config) -> Result<Arc<dyn Runner>> {
        if let Some(runner) = self.runners.get(name) {
            return Ok(runner.clone());
        }
        if name == "claude" {
            let binary = expand_tilde(self.claude_bin.as_ref().unwrap_or(&config.claude_bin));
            return Ok(Arc::new(Claude { binary, steer: self.steer.unwrap_or(config.steer) }));
        }
        if let Some(profile) = config.runners.get(name) {
            return Ok(Arc::new(Acp { name: name.into(), profile: profile.clone() }));
        }
        let known: Vec<&str> = self
            .runners
            .keys()
            .chain(config.runners.keys())
            .map(String::as_str)
            .chain(["claude"])
            .collect();
        let (guess, known) = (suggestion(name, known.clone()), known.join(", "));
        Err(Error::Usage(format!("no runner is named {name:?}.{guess} There are: {known}")))
    }
}

pub(crate) fn brief(id: &str, text: &str, runner: &str) -> Brief {
    Brief { id: id.into(), text: text.into(), context: vec![("runner".into(), runner.into())] }
}

fn in_config(key: &str, error: Error) -> Error {
    Error::Config(format!("config.toml: `{key}`: {error}"))
}
