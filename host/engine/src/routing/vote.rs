//! Runs the vote among patterns, and decides the route when none of them bids.

use futures_util::future::join_all;

use super::named;
use super::route::Route;
use hermes_core::event::{Observer, Progress};
use hermes_core::pattern::Brief;
use hermes_core::task::UNKNOWN;
use hermes_core::tools::SHELL;
use hermes_memory::{FileMemory, taught_route};
use hermes_util::text::{one_line, short_id};
use hermes_wasm::Plugin;

/// A router runs the vote among one set of patterns.
pub struct Router {
    pub plugins: Vec<Plugin>,
    /// The name comes from `fallback-pattern`, and may not belong to any working pattern.
    pub(super) fallback: Option<String>,
    /// This says whether a run asks an agent to pick a pattern before it takes the fallback.
    pub(super) asks_agent: bool,
    /// These runners take only a pattern that has all of Bash.
    pub(super) unvetoed_runners: Vec<String>,
    pub(super) memory: FileMemory,
    /// The advice in the reasoning starts each `hermes-host` command with this text.
    pub(super) command: String,
    pub(super) observer: Observer,
}

/// The basis is what has decided a task's route.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// The task names its pattern, or continues a task that had it.
    Name,
    /// The pattern has claimed the task, or has been found to fit it.
    Fit,
    /// Nothing fits, so the task has the fallback or no pattern at all.
    Unclaimed,
}

struct Bid<'a> {
    plugin: &'a Plugin,
    is_granted: bool,
    score: f32,
    reasoning: String,
}

impl Router {
    pub async fn route(&self, task: &Brief) -> Route {
        self.decide(task).await.0
    }

    pub(super) async fn decide(&self, task: &Brief) -> (Route, Basis) {
        if let Some(plugin) = named::named_in(&task.text, &self.plugins) {
            return (Route::new(&plugin.name, 1.0, "the task starts with its name"), Basis::Name);
        }
        // The vote or the fallback could give the task to a pattern with far more rights than the
        // one meant.
        if let Some(problem) = named::misspelling(&task.text, &self.plugins) {
            (self.observer)(Progress::Warning(&problem));
            return (Route::new(UNKNOWN, 0.0, problem), Basis::Unclaimed);
        }
        let bids = self.bids(task).await;
        let mut able = bids.iter().filter(|bid| self.refusing_runner(bid.plugin, task).is_none());
        let winner = able.clone().find(|bid| bid.is_granted).or(able.next());
        let (mut route, basis) = match winner {
            Some(Bid { plugin, score, reasoning, .. }) => {
                (Route::new(&plugin.name, score.min(1.0), reasoning), Basis::Fit)
            }
            None => self.without_winner(task, !bids.is_empty()).await,
        };
        let is_stronger = |bid: &&Bid| winner.is_none_or(|won| won.plugin.name != bid.plugin.name);
        for bid in bids.iter().take_while(is_stronger) {
            route.reasoning += &format!(". {}", self.why_passed_over(bid, task));
        }
        (route, basis)
    }

    /// Returns all claims on a task, the strongest first. All patterns are asked at once, so that
    /// slow ones cost one deadline between them.
    async fn bids(&self, task: &Brief) -> Vec<Bid<'_>> {
        let bids = join_all(self.plugins.iter().map(|plugin| self.bid(plugin, task))).await;
        let mut bids: Vec<Bid> = bids.into_iter().flatten().collect();
        bids.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.plugin.name.cmp(&b.plugin.name)));
        // Most Markdown is know-how and no kind of task, unless the operator has given it a weight.
        bids.sort_by_key(|bid| bid.plugin.card().is_some() && bid.plugin.config.weight.is_none());
        bids
    }

    async fn bid<'a>(&self, plugin: &'a Plugin, task: &Brief) -> Option<Bid<'a>> {
        let pattern = plugin.pattern().ok().filter(|pattern| !pattern.is_set_aside())?;
        // On a tokio task of its own, a pattern that hogs its thread does not use up the others'
        // time.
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
        let is_granted = plugin.grant().granted;
        (score > 0.0).then_some(Bid { plugin, is_granted, score, reasoning: claim.reasoning })
    }

    /// Returns the task's runner, if that runner could never start this pattern because it cannot
    /// hold back commands.
    fn refusing_runner<'a>(&self, plugin: &Plugin, task: &'a Brief) -> Option<&'a str> {
        let (_, runner) = task.context.iter().find(|(key, _)| key == "runner")?;
        if !self.unvetoed_runners.contains(runner) {
            return None;
        }
        let (grant, asked) = (plugin.grant(), &plugin.loaded.as_ref().ok()?.manifest.tools);
        let may_get_shell = grant.tools.iter().chain(asked).any(|tool| tool == SHELL);
        let may_use_another = plugin.config.runner.is_some() || !grant.runners.is_empty();
        (!may_get_shell && !may_use_another).then_some(runner)
    }

    fn why_passed_over(&self, Bid { plugin, score, .. }: &Bid, task: &Brief) -> String {
        let name = &plugin.name;
        let reason = match self.refusing_runner(plugin, task) {
            Some(runner) => format!("the runner {runner} cannot keep it to its tools"),
            None => format!(
                "it has no grant; to grant it: {} plugin grant {name} --requested",
                self.command
            ),
        };
        format!("{name} ({score:.2}) was passed over because {reason}")
    }

    async fn without_winner(&self, task: &Brief, has_bids: bool) -> (Route, Basis) {
        let (mut route, basis) = match self.taught(task.text.clone()).await {
            Some(route) => (route, Basis::Fit),
            None => (self.to_fallback(), Basis::Unclaimed),
        };
        let opening =
            if has_bids { "no pattern that can run claims it" } else { "no pattern claims it" };
        route.reasoning.insert_str(0, opening);
        (route, basis)
    }

    /// Returns the route on which the operator sent a closely similar task. Like the next
    /// function, it gives the end of the sentence that `without_winner` opens.
    async fn taught(&self, text: String) -> Option<Route> {
        let (task, likeness) =
            self.memory.try_ask(move |index| taught_route(index, &text)).await.ok()??;
        self.working(&task.pattern).ok()?;
        // The reasoning is recorded, so a quotation would outlast the forgetting of that task.
        let example = short_id(&task.task_id);
        let reasoning = format!(", but the operator chose this one for the similar task {example}");
        Some(Route::new(&task.pattern, likeness / 2.0, reasoning))
    }

    /// A fallback that does not work counts as none, so that it holds up only the tasks that need it.
    fn to_fallback(&self) -> Route {
        if let Some(problem) = self.fallback_problem() {
            (self.observer)(Progress::Warning(&problem));
            return Route::new(UNKNOWN, 0.0, format!(", and {problem}"));
        }
        match &self.fallback {
            Some(name) if self.asks_agent => {
                Route::new(name, 0.0, "; this is the fallback, if no agent picks another")
            }
            Some(name) => Route::new(name, 0.0, "; this is the fallback"),
            None => Route::new(UNKNOWN, 0.0, ""),
        }
    }

    pub(super) fn fallback_problem(&self) -> Option<String> {
        let name = self.fallback.as_ref()?;
        let why = self.working(name).err()?;
        Some(format!(
            "the fallback {} cannot be used: {why}. Mend that, or change `fallback-pattern` in \
             config.toml",
            one_line(name, 100)
        ))
    }

    /// Fails with the reason if no pattern of this name can take a task.
    fn working(&self, name: &str) -> Result<(), String> {
        let plugin = self.plugins.iter().find(|plugin| plugin.name == name);
        plugin.ok_or("no pattern has that name")?.pattern().map(drop)
    }
}
