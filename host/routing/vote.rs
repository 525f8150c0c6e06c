//! The vote among patterns, and what decides when none of them bids.

use futures_util::future::join_all;

use super::route::Route;
use super::{meaning, named};
use crate::memory::{FileMemory, Meaning, taught_route};
use crate::model::event::{Observer, Progress};
use crate::model::pattern::Brief;
use crate::model::task::UNKNOWN;
use crate::model::tools::SHELL;
use crate::plugin::Plugin;
use crate::util::text::one_line;

/// The vote among one set of patterns.
pub(crate) struct Router {
    pub plugins: Vec<Plugin>,
    pub(super) fallback: Option<String>,
    /// Those that take only a pattern with all of Bash.
    pub(super) unvetoed_runners: Vec<String>,
    pub(super) memory: FileMemory,
    pub(super) meaning: Option<Meaning>,
    /// The start of a `hermes-host` command, for the advice in the reasoning.
    pub(super) command: String,
    pub(super) observer: Observer,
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
        // The vote or the fallback could give it to a pattern with far more rights than the one meant.
        if let Some(problem) = named::misspelling(&task.text, &self.plugins) {
            (self.observer)(Progress::Warning(&problem));
            return Route::new(UNKNOWN, 0.0, problem);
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
