//! Checks a task before it is stored, so that a mistake is refused and leaves no record.

use std::path::Path;
use std::sync::Arc;

use super::Refusal;
use super::default_worktree::{leaves_place_open, why_no_worktree};
use crate::delivery::Delivery;
use crate::routing::{Routing, named_skills};
use hermes_agents::Runners;
use hermes_config::{Config, ProjectConfig, in_key};
use hermes_core::pattern::Brief;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::task::{Task, WorktreeChoice};
use hermes_git::{Mirror, Repository, off_thread, reach_of, top_of};
use hermes_util::blocking::blocking;
use hermes_util::error::{Error, Result};
use hermes_wasm::Plugin;

#[derive(Clone)]
pub struct Intake {
    pub routing: Routing,
    pub runners: Arc<Runners>,
    pub delivery: Arc<Delivery>,
}

impl Intake {
    /// Works like [`accept`](Self::accept), but gives the task a worktree unless the task or the
    /// config objects. Nobody watches a queued task start, so it keeps out of the folder that the
    /// user works in.
    pub async fn accept_for_queue(
        &self,
        mut task: Task,
        config: Option<&Config>,
    ) -> Result<Task, Refusal> {
        if leaves_place_open(&task) && config.is_none_or(|config| config.serve.worktree) {
            task.placement = WorktreeChoice::WorktreeByDefault;
        }
        self.accept(task, config).await
    }

    /// Returns the task as it is to be stored. Without a config, what the task names is checked
    /// only when it starts.
    pub async fn accept(&self, task: Task, config: Option<&Config>) -> Result<Task, Refusal> {
        let mut task = task.checked()?;
        // The folder is examined for a retry too, which may have been given another one.
        if task.placement == WorktreeChoice::WorktreeByDefault && leaves_place_open(&task) {
            task = self.with_worktree_if_suited(task, config).await?;
        }
        match (&task.repo, task.continuation.is_some()) {
            (Some(_), true) => {}
            // The repository is fetched when the task starts, so that no submission waits for a
            // clone.
            (Some(url), false) => {
                let source = &self.routing.config;
                let mirror = Mirror::place(&source.home, &source.load()?, url);
                task.dir = mirror.map_err(|error| Error::Usage(format!("{error:#}")))?;
                (task.start, task.base_branch) = (None, task.base.clone());
            }
            // The host that has the task's folder checks it when the task starts.
            (None, false) if task.host.is_some() => task.start = task.base.clone(),
            (None, true) if task.host.is_some() => {}
            (None, is_follow_up) => {
                check_project_file(&task.dir)?;
                let (dir, home) = (task.dir.clone(), self.routing.config.home.clone());
                let reach = blocking(move || Ok(reach_of(&dir, home.root()))).await?;
                task.reach = reach.to_str().filter(|_| reach != task.dir).map(String::from);
                if task.worktree && !is_follow_up {
                    fix_start(&mut task).await?;
                }
            }
        }
        if let Some(config) = config {
            if let Some(name) = &task.runner {
                self.runners.find(name, config)?;
            }
            self.check_pattern(&task, config).await?;
        }
        Ok(task)
    }

    async fn with_worktree_if_suited(
        &self,
        task: Task,
        config: Option<&Config>,
    ) -> Result<Task, Refusal> {
        let (home, config) = (&self.routing.config.home, config.cloned().unwrap_or_default());
        match why_no_worktree(home, &config, &task.dir).await {
            Ok(None) => Ok(Task { worktree: true, ..task }),
            Ok(Some(_)) => Ok(Task { placement: WorktreeChoice::AsAsked, ..task.in_place() }),
            Err(error) => {
                let cause =
                    format!("cannot start a worktree in {}: {error:#}.", task.dir.display());
                let reason = Reason::new(ReasonCode::NoWorkplace, cause).with(Remedy::WorkInPlace);
                Err(Refusal::Unusable(reason))
            }
        }
    }

    /// A named pattern must work, and the task's pattern must get its parameters and no others.
    async fn check_pattern(&self, task: &Task, config: &Config) -> Result<(), Refusal> {
        if !task.skills.is_empty() {
            named_skills(&task.skills, &self.routing.registry.granted_skills(config).await?)?;
        }
        if task.pattern.is_none() && task.params.is_empty() {
            let patterns = self.routing.registry.patterns(config).await?;
            let mut working = patterns.iter().filter(|plugin| plugin.loaded.is_ok());
            if working.all(|plugin| plugin.parameters(&task.params).is_ok()) {
                return Ok(());
            }
        }
        if let Some(plugin) = self.likely_pattern(task, config).await? {
            plugin.parameters(&task.params).map_err(Refusal::Unusable)?;
        }
        Ok(())
    }

    /// Returns the pattern that would take the task now.
    pub async fn likely_pattern(&self, task: &Task, config: &Config) -> Result<Option<Plugin>> {
        let runner = task.runner.as_ref().unwrap_or(&config.runner);
        let brief = Brief::for_runner("route", &task.text, runner).with_parameters(&task.params);
        // The run routes the task again, and gives any warnings then.
        let quiet = Routing { observer: Arc::new(|_| {}), ..self.routing.clone() };
        Ok(quiet.choose(task, &brief, config, &[]).await?.plugin)
    }

    /// Refuses a config that this one task cannot run under.
    pub async fn check_config_for(&self, task: &Task, config: &Config) -> Result<()> {
        self.runners.find(task.runner.as_ref().unwrap_or(&config.runner), config)?;
        self.delivery.check(config).await
    }

    /// Refuses a config that names an adapter or runner which cannot be used.
    pub async fn check_config(&self, config: &Config) -> Result<()> {
        for name in config.runners_in_use() {
            self.runners.find(name, config).map_err(|error| in_key("runner", &error))?;
        }
        self.delivery.check(config).await
    }
}

/// Refuses a folder whose `.hermes-host.toml` cannot be read.
pub fn check_project_file(dir: &Path) -> Result<()> {
    let loaded = ProjectConfig::load(top_of(dir).unwrap_or(dir));
    loaded.map(drop).map_err(|error| Error::Usage(error.to_string()))
}

/// Fixes the commit that the task starts from. Whatever the user checks out or commits afterwards
/// is no part of the task.
async fn fix_start(task: &mut Task) -> Result<()> {
    let (dir, base) = (task.dir.clone(), task.base.clone());
    let find = move || {
        let repository = Repository::find(&dir)?;
        let name = base.as_deref().unwrap_or("HEAD");
        let commit = repository.commit(name).ok_or_else(|| match &base {
            Some(base) => {
                anyhow::anyhow!("{base:?} is no commit. The base must be a branch, tag or commit")
            }
            None => anyhow::anyhow!("it has no commit yet"),
        })?;
        Ok((commit, repository.branch_of(name)))
    };
    let (commit, branch) = off_thread(find).await.map_err(|error| {
        let dir = task.dir.display();
        Error::Usage(match task.base {
            Some(_) => format!("cannot start a worktree in {dir}: {error:#}"),
            None => format!(
                "a worktree needs a git repository with a commit to start from, and in {dir}: {error:#}"
            ),
        })
    })?;
    (task.start, task.base_branch) = (Some(commit), branch);
    Ok(())
}
