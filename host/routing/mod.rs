//! Picks the pattern for a task.

mod meaning;
mod named;
mod route;
mod vote;

use std::sync::Arc;

pub use self::route::Route;
pub(crate) use self::vote::Router;
use crate::config::{Config, ConfigSource, in_key};
use crate::memory::FileMemory;
use crate::model::event::{Observer, Progress};
use crate::model::pattern::Brief;
use crate::model::task::{Task, check_text};
use crate::plugin::{Plugin, Registry};
use crate::util::error::Result;

/// Makes a [`Router`] from the plugins as they are now.
#[derive(Clone)]
pub(crate) struct Routing {
    pub registry: Arc<Registry>,
    pub memory: FileMemory,
    pub config: ConfigSource,
    pub observer: Observer,
}

impl Routing {
    pub async fn router(&self, config: &Config) -> Result<Router> {
        let plugins = self.registry.patterns(config).await?;
        check_fallback(&self.registry, config).await?;
        for plugin in plugins.iter().filter(|plugin| !plugin.config.disabled) {
            if let Err(reason) = &plugin.loaded {
                (self.observer)(Progress::Warning(&format!(
                    "plugin {} is broken: {reason}",
                    plugin.name
                )));
            }
        }
        let unvetoed =
            config.runners.iter().filter(|(_, runner)| !runner.veto && !runner.accept_unvetoed);
        Ok(Router {
            plugins,
            fallback: config.fallback_pattern.clone(),
            unvetoed_runners: unvetoed.map(|(name, _)| name.clone()).collect(),
            memory: self.memory.clone(),
            meaning: self.memory.meaning(config, &self.config.redactor),
            command: self.config.home.command(),
            observer: self.observer.clone(),
        })
    }

    pub async fn route(&self, text: &str) -> Result<Route> {
        check_text(text)?;
        let config = self.config.load()?;
        Ok(self
            .router(&config)
            .await?
            .route(&Brief::for_runner("route", text, &config.runner))
            .await)
    }

    /// The route of a task, and its pattern unless none claims it.
    pub async fn choose(
        &self,
        task: &Task,
        brief: &Brief,
        config: &Config,
    ) -> Result<(Route, Option<Plugin>)> {
        if let Some(name) = &task.pattern {
            let plugin = self.registry.usable(name, config).await?;
            return Ok((Route::new(name, 1.0, "named by the operator"), Some(plugin)));
        }
        if let Some(earlier) = &task.continuation {
            let plugin = self.registry.usable(&earlier.pattern, config).await?;
            return Ok((
                Route::new(&earlier.pattern, 1.0, "it continues a task of this pattern"),
                Some(plugin),
            ));
        }
        let router = self.router(config).await?;
        let route = router.route(brief).await;
        let plugin = router.plugins.into_iter().find(|plugin| plugin.name == route.pattern);
        Ok((route, plugin))
    }
}

/// Whether a task goes back to the vote if this pattern makes no plan. One that is newly bundled
/// must not fail a task that another would have taken.
pub(crate) fn may_pass_over(task: &Task, plugin: &Plugin, config: &Config) -> bool {
    let was_named = task.pattern.is_some()
        || task.continuation.is_some()
        || task.text.trim_start().starts_with('/')
        || config.fallback_pattern.as_ref() == Some(&plugin.name);
    plugin.is_newly_bundled() && !was_named
}

pub(crate) async fn check_fallback(registry: &Arc<Registry>, config: &Config) -> Result<()> {
    if let Some(name) = &config.fallback_pattern {
        registry.usable(name, config).await.map_err(|error| in_key("fallback-pattern", &error))?;
    }
    Ok(())
}
