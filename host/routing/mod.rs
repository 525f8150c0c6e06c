//! Picks the pattern for a task.

mod meaning;
mod named;

use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::config::{Config, ConfigSource, in_key};
use crate::memory::{FileMemory, Meaning, taught_route};
use crate::model::event::{Observer, Progress};
use crate::model::pattern::Brief;
use crate::model::task::{Task, UNKNOWN, check_text};
use crate::model::tools::SHELL;
use crate::plugin::{Plugin, Registry};
use crate::util::error::Result;
use crate::util::text::one_line;

/// Which pattern a task goes to, and why.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Route {
    /// The pattern's name, or `unknown`.
    pub pattern: String,
    /// From 0 to 1, after the operator's weight.
    pub confidence: f32,
    /// Why, including any pattern that was passed over.
    pub reasoning: String,
}

impl Route {
    pub(crate) fn new(pattern: &str, confidence: f32, reasoning: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), confidence, reasoning: reasoning.into() }
    }
}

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

/// The vote among one set of patterns.
pub(crate) struct Router {
    pub plugins: Vec<Plugin>,
    fallback: Option<String>,
    /// Those that take only a pattern with all of Bash.
    unvetoed_runners: Vec<String>,
    memory: FileMemory,
    meaning: Option<Meaning>,
    /// The start of a `hermes-host` command, for the advice in the reasoning.
    command: String,
    observer: Observer,
}

struct Bid<'a> {
    plugin: &'a Plugin,
    name: &'a str,
    granted: bool,
    score: f32,
    reasoning: String,
}

/// Of bids from the highest down: the first with a grant, or else the first.
fn winner<'a, 'b>(mut bids: impl Iterator<Item = &'a Bid<'b>> + Clone) -> Option<&'a Bid<'b>> {
    bids.clone().find(|bid| bid.granted).or(bids.next())
}

impl Router {
    /// Asks all patterns at once, so that slow ones cost one deadline between them.
    pub async fn route(&self, task: &Brief) -> Route {
        if let Some(plugin) = named::named_in(&task.text, &self.plugins) {
            return Route::new(&plugin.name, 1.0, "the task starts with its name");
        }
        let bids = join_all(self.plugins.iter().map(|plugin| self.bid(plugin, task))).await;
        let mut bids: Vec<Bid> = bids.into_iter().flatten().collect();
        bids.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.name.cmp(b.name)));

        // A newly bundled pattern never takes a task from one that the operator has added or taught.
        let is_older = |bid: &Bid| !bid.plugin.is_newly_bundled();
        match winner(bids.iter().filter(|bid| is_older(bid))) {
            Some(bid) if bid.plugin.is_added() => bids.retain(is_older),
            Some(_) => {}
            None => match self.taught(task.text.clone()).await {
                Some(route) => return route,
                None if self.has_added_fallback() => bids.clear(),
                None => {}
            },
        }
        let Some(bid) = winner(bids.iter()) else {
            if let Some(route) = self.by_meaning(task).await {
                return route;
            }
            return match &self.fallback {
                Some(name) => Route::new(name, 0.0, "no pattern claims it; this is the fallback"),
                None => Route::new(UNKNOWN, 0.0, "no pattern claims it"),
            };
        };
        let mut reasoning = bid.reasoning.clone();
        for Bid { name, score, .. } in bids.iter().filter(|other| bid.granted && !other.granted) {
            reasoning += &format!(
                ". {name} ({score:.2}) was passed over because it has no grant; to grant it: {} \
                 plugin grant {name} --requested",
                self.command
            );
        }
        Route::new(bid.name, bid.score.min(1.0), reasoning)
    }

    async fn by_meaning(&self, task: &Brief) -> Option<Route> {
        let meaning = self.meaning.as_ref()?;
        let stands_back = |plugin: &Plugin| {
            plugin.is_newly_bundled()
                && (self.has_added_fallback() || self.would_refuse(plugin, task))
        };
        // A guess must not lead to a question about a grant, so it is only among those that have one.
        let may_take = |plugin: &&Plugin| {
            plugin.pattern().is_ok_and(|pattern| !pattern.is_set_aside())
                && plugin.grant().granted
                && meaning::takes_unnamed_tasks(plugin)
                && !stands_back(plugin)
        };
        let described: Vec<&Plugin> = self.plugins.iter().filter(may_take).collect();
        meaning::route(meaning, &task.text, &described, &self.plugins).await
    }

    fn would_refuse(&self, plugin: &Plugin, task: &Brief) -> bool {
        let is_unvetoed = |(key, name): &(String, String)| {
            key == "runner" && self.unvetoed_runners.contains(name)
        };
        task.context.iter().any(is_unvetoed)
            && !plugin.grant().tools.iter().any(|tool| tool == SHELL)
    }

    fn has_added_fallback(&self) -> bool {
        let is_fallback = |plugin: &Plugin| self.fallback.as_ref() == Some(&plugin.name);
        self.plugins.iter().any(|plugin| is_fallback(plugin) && plugin.is_added())
    }

    /// Where the operator sent a closely similar task.
    async fn taught(&self, text: String) -> Option<Route> {
        let (task, likeness) =
            self.memory.try_ask(move |index| taught_route(index, &text)).await.ok()??;
        self.plugins.iter().find(|plugin| plugin.name == task.pattern)?.pattern().ok()?;
        let example = one_line(&task.task_text, 100);
        let reasoning = format!(
            "no pattern claims it, but the operator chose this one for the similar task \"{example}\""
        );
        Some(Route::new(&task.pattern, likeness / 2.0, reasoning))
    }

    async fn bid<'a>(&self, plugin: &'a Plugin, task: &Brief) -> Option<Bid<'a>> {
        let pattern = plugin.pattern().ok()?;
        if pattern.is_set_aside() || (plugin.is_newly_bundled() && self.would_refuse(plugin, task))
        {
            return None;
        }
        // On a task of its own, a pattern that hogs its thread does not use up the others' time.
        let task = task.clone();
        let claim = tokio::spawn(async move { pattern.classify(&task).await }).await;
        let claim = match claim.unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(claim) => claim?,
            Err(reason) => {
                let warning = format!("pattern {} loses this vote: {reason}", plugin.name);
                (self.observer)(Progress::Warning(&warning));
                return None;
            }
        };
        let score = claim.confidence * plugin.config.weight.unwrap_or(1.0);
        let (name, granted) = (&*plugin.name, plugin.grant().granted);
        (score > 0.0).then_some(Bid { plugin, name, granted, score, reasoning: claim.reasoning })
    }
}
