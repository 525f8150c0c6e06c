//! Picks the pattern for a task.

use futures_util::future::join_all;
use serde::Serialize;

use crate::memory::{FileMemory, taught_route};
use crate::model::event::{Observer, Progress};
use crate::model::pattern::Brief;
use crate::plugin::Plugin;
use crate::util::text::one_line;

/// The pattern's name in a route or an outcome when there is no pattern.
pub(crate) const UNKNOWN: &str = "unknown";

/// Which pattern a task goes to, and why.
#[derive(Clone, Debug, Serialize)]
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

pub(crate) struct Router {
    pub plugins: Vec<Plugin>,
    fallback: Option<String>,
    memory: FileMemory,
    /// The start of a `hermes-host` command, for the advice in the reasoning.
    command: String,
    observer: Observer,
}

struct Bid<'a> {
    name: &'a str,
    granted: bool,
    score: f32,
    reasoning: String,
}

impl Router {
    pub fn new(
        plugins: Vec<Plugin>,
        fallback: Option<String>,
        memory: FileMemory,
        command: String,
        observer: Observer,
    ) -> Self {
        for plugin in plugins.iter().filter(|plugin| !plugin.config.disabled) {
            if let Err(reason) = &plugin.loaded {
                observer(Progress::Warning(&format!("plugin {} is broken: {reason}", plugin.name)));
            }
        }
        Self { plugins, fallback, memory, command, observer }
    }

    /// Asks all patterns at once, so that slow ones cost one deadline between them.
    pub async fn route(&self, task: &Brief) -> Route {
        let bids = join_all(self.plugins.iter().map(|plugin| self.bid(plugin, task))).await;
        let mut bids: Vec<Bid> = bids.into_iter().flatten().collect();
        bids.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.name.cmp(b.name)));

        let winner = bids.iter().position(|bid| bid.granted).unwrap_or(0);
        let Some(bid) = bids.get(winner) else {
            return match (self.taught(&task.text), &self.fallback) {
                (Some(route), _) => route,
                (None, Some(name)) => {
                    Route::new(name, 0.0, "no pattern claims it; this is the fallback")
                }
                (None, None) => Route::new(UNKNOWN, 0.0, "no pattern claims it"),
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

    /// Where the operator sent a closely similar task.
    fn taught(&self, text: &str) -> Option<Route> {
        let (task, likeness) = self.memory.ask(|index| taught_route(index, text)).ok()??;
        self.plugins.iter().find(|plugin| plugin.name == task.pattern)?.pattern().ok()?;
        let example = one_line(&task.task_text, 100);
        let reasoning = format!(
            "no pattern claims it, but the operator chose this one for the similar task \"{example}\""
        );
        Some(Route::new(&task.pattern, likeness / 2.0, reasoning))
    }

    async fn bid<'a>(&self, plugin: &'a Plugin, task: &Brief) -> Option<Bid<'a>> {
        let pattern = plugin.pattern().ok()?;
        if pattern.is_set_aside() {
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
        (score > 0.0).then_some(Bid { name, granted, score, reasoning: claim.reasoning })
    }
}
