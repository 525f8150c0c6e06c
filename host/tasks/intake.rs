//! What is checked before a task is stored, so that a mistake is refused and leaves no record.

use std::sync::Arc;

use crate::config::{Config, in_key};
use crate::delivery::Delivery;
use crate::model::task::Task;
use crate::plugin::Registry;
use crate::routing::check_fallback;
use crate::runner::Runners;
use crate::util::error::Result;
use crate::workspace::repository_of;

#[derive(Clone)]
pub struct Intake {
    pub registry: Arc<Registry>,
    pub runners: Arc<Runners>,
    pub delivery: Arc<Delivery>,
}

impl Intake {
    /// The task as it is stored. Without a config, what it names is checked only when it starts.
    pub async fn accept(&self, task: Task, config: Option<&Config>) -> Result<Task> {
        let task = task.checked()?;
        if task.worktree {
            repository_of(&task.dir).await?;
        }
        if let Some(config) = config {
            if let Some(name) = &task.runner {
                self.runners.find(name, config)?;
            }
            if let Some(name) = &task.pattern {
                self.registry.usable(name, config).await?;
            }
        }
        Ok(task)
    }

    /// Refuses a config that this one task cannot run under.
    pub async fn check_config_for(&self, task: &Task, config: &Config) -> Result<()> {
        self.runners.find(task.runner.as_ref().unwrap_or(&config.runner), config)?;
        if task.pattern.is_none() {
            check_fallback(&self.registry, config).await?;
        }
        self.delivery.check(config).await
    }

    /// Refuses a config that names a plugin or runner which cannot be used.
    pub async fn check_config(&self, config: &Config) -> Result<()> {
        check_fallback(&self.registry, config).await?;
        for name in config.runners_in_use() {
            self.runners.find(name, config).map_err(|error| in_key("runner", &error))?;
        }
        self.delivery.check(config).await
    }
}
