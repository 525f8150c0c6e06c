//! Picks the pattern for a task.

mod named;
mod route;
mod skills;
mod vote;

use std::sync::Arc;

pub use self::route::Route;
pub use self::skills::{SkillWishes, describe_skills, named_skills};
pub use self::vote::{Basis, Router};
use hermes_config::{Config, ConfigSource, DEFAULT_FALLBACK, in_key};
use hermes_core::event::{Observer, Progress};
use hermes_core::pattern::Brief;
use hermes_core::task::{Task, check_text};
use hermes_memory::FileMemory;
use hermes_util::error::Result;
use hermes_wasm::{Plugin, Registry};

/// Routing makes a [`Router`] from the plugins as they are now.
#[derive(Clone)]
pub struct Routing {
    pub registry: Arc<Registry>,
    pub memory: FileMemory,
    pub config: ConfigSource,
    pub observer: Observer,
}

/// A choice holds a task's route, and its pattern if it has one.
pub struct Choice {
    pub route: Route,
    pub basis: Basis,
    pub plugin: Option<Plugin>,
    /// If a fallback is set but can take no task, this says why.
    pub fallback_problem: Option<String>,
}

impl Routing {
    pub async fn router(&self, config: &Config) -> Result<Router> {
        let plugins = self.registry.patterns(config).await?;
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
            asks_agent: config.route_with_agent,
            unvetoed_runners: unvetoed.map(|(name, _)| name.clone()).collect(),
            memory: self.memory.clone(),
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

    /// `withdrawn` names the patterns that have won this task before, and made no plan for it.
    pub async fn choose(
        &self,
        task: &Task,
        brief: &Brief,
        config: &Config,
        withdrawn: &[String],
    ) -> Result<Choice> {
        let named = match (&task.pattern, &task.continuation) {
            (Some(name), _) => Some((name, "named by the operator")),
            (None, Some(earlier)) => {
                Some((&earlier.pattern, "it continues a task of this pattern"))
            }
            (None, None) => None,
        };
        if let Some((name, reasoning)) = named {
            let plugin = Some(self.registry.usable(name, config).await?);
            let route = Route::new(name, 1.0, reasoning);
            return Ok(Choice { route, basis: Basis::Name, plugin, fallback_problem: None });
        }
        let mut router = self.router(config).await?;
        for plugin in router.plugins.iter_mut().filter(|it| withdrawn.contains(&it.name)) {
            plugin.loaded = Err("it has made no plan for this task".into());
        }
        let (mut route, basis) = router.decide(brief).await;
        for name in withdrawn {
            route.reasoning += &format!(". {name} was left out because it made no plan");
        }
        let fallback_problem = router.fallback_problem();
        let is_chosen = |plugin: &Plugin| plugin.name == route.pattern && plugin.loaded.is_ok();
        let plugin = router.plugins.into_iter().find(is_chosen);
        Ok(Choice { route, basis, plugin, fallback_problem })
    }

    /// Returns the patterns among which an agent or the operator may choose for a task that none
    /// claims. The first is the one to suggest, which is the default fallback if that is on
    /// offer.
    pub async fn on_offer(&self, config: &Config) -> Result<Vec<Plugin>> {
        let mut offered = self.registry.patterns(config).await?;
        offered.retain(|plugin| plugin.loaded.is_ok() && plugin.grant().granted);
        offered.sort_by_key(|plugin| plugin.name != DEFAULT_FALLBACK);
        Ok(offered)
    }

    /// Refuses a `fallback-pattern` that cannot take the tasks which no pattern claims.
    pub async fn check_fallback(&self, config: &Config) -> Result<()> {
        let Some(name) = &config.fallback_pattern else { return Ok(()) };
        let found = self.registry.usable(name, config).await;
        found.map(drop).map_err(|error| in_key("fallback-pattern", &error))
    }
}

/// Says whether a task goes back to the vote if this pattern makes no plan. A pattern that reads
/// the workspace has had to vote without seeing it, and so learns only while planning that the task
/// is not for it.
pub fn may_withdraw(plugin: &Plugin, basis: Basis) -> bool {
    basis == Basis::Fit && plugin.pattern().is_ok_and(|pattern| pattern.reads_workspace())
}
