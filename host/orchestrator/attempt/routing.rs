//! Settles the task's pattern: by the vote, else by an agent's pick, else by asking the operator.

use super::{Attempt, NoStart};
use crate::model::event::Progress;
use crate::model::state::{self, Rejection, RoutedBy, Step, Subject};
use crate::model::task::{Ending, Status, UNKNOWN};
use crate::orchestrator::pick::{self, Pick};
use crate::orchestrator::recorder::NotTaken;
use crate::plugin::Plugin;
use crate::routing::Route;
use crate::util::text::one_line;

impl Attempt<'_> {
    pub(super) async fn classify(&mut self) -> Result<Plugin, NoStart> {
        let (routing, task) = (&self.services.routing, &self.state.task);
        if self.is_resuming() {
            return Ok(routing.registry.usable(self.state.pattern(), &self.config).await?);
        }
        let (mut route, mut plugin) = routing.choose(task, &self.brief, &self.config).await?;
        // Only the operator's choice teaches the router, and neither a `submit` token nor a chat is that.
        let is_operators = task.pattern.is_some() && !task.is_narrow && task.sender.is_none();
        let mut by = if is_operators { RoutedBy::Operator } else { RoutedBy::Vote };
        let mut routing_usd = None;
        if plugin.is_none() {
            let mut offered = routing.registry.patterns(&self.config).await?;
            offered.retain(|plugin| plugin.loaded.is_ok() && plugin.grant().granted);
            offered.sort_by_key(|plugin| plugin.name != "general-task");
            let pick = self.ask_agent(&offered).await?;
            routing_usd = pick.cost_usd;
            if let Some(picked) = pick.route {
                (route, by) = (picked, RoutedBy::Agent);
            } else if let Some(chosen) = self.ask_operator(&offered).await {
                (route, by) = (chosen, RoutedBy::Operator);
            }
            if route.pattern != UNKNOWN {
                plugin = Some(routing.registry.usable(&route.pattern, &self.config).await?);
            }
        }
        let (Route { pattern, confidence, reasoning }, runner) = (route, self.runner.clone());
        let route = state::Route { pattern, runner, confidence, reasoning, by, routing_usd };
        self.recorder.report(Step::Route(route));
        plugin.ok_or_else(|| {
            let summary = match self.approve_command() {
                Some(approve) => format!(
                    "No pattern claims this task. To run it anyway:\n{approve} --pattern general-task"
                ),
                None => self.services.planner.unclaimed(task),
            };
            NoStart::Ending(Ending::new(Status::AwaitingConfirm, summary))
        })
    }

    async fn ask_agent(&self, offered: &[Plugin]) -> Result<Pick, NoStart> {
        if !self.config.route_with_agent || offered.is_empty() {
            return Ok(Pick::default());
        }
        // A task pays for one pick, however often it comes back to the queue.
        if self.state.routing_usd.is_some() {
            let earlier = self.state.pattern();
            let holds = self.state.routed_by == Some(RoutedBy::Agent)
                && offered.iter().any(|plugin| plugin.name == earlier);
            return Ok(Pick { route: holds.then(|| pick::route(earlier)), ..Pick::default() });
        }
        let runner = self.services.runners.find(&self.runner, &self.config)?;
        match self.reserve(pick::COST_CAP_USD, true).await {
            Err(NotTaken::Rejected(Rejection::OverLimit(_))) => return Ok(Pick::default()),
            reserved => reserved?,
        }
        let model = self.config.routing_model.clone();
        let model = model.or_else(|| (self.runner == "claude").then(|| "haiku".into()));
        let spec = pick::spec(&self.state.task, offered, model, self.launcher.clone());
        let pick = pick::pick(&*runner, spec, offered).await;
        if let Some(why) = &pick.problem {
            self.recorder.show(Progress::Warning(&format!("no agent picked a pattern: {why}")));
        }
        Ok(pick)
    }

    async fn ask_operator(&mut self, offered: &[Plugin]) -> Option<Route> {
        let names: Vec<String> = offered.iter().map(|plugin| plugin.name.clone()).collect();
        let first = names.first()?.clone();
        let task = one_line(&self.state.task.text, 200);
        let question = format!("No pattern claims \"{task}\". Run it with {first}?");
        let answer = self.ask_before_start(Subject::Pattern, question, names.clone()).await;
        let name = answer.choice.unwrap_or(first);
        let mut reasoning =
            format!("no pattern claims it; chosen by {}", one_line(&answer.by, 200));
        reasoning.extend(answer.token.map(|name| format!(" with the token {name}")));
        (answer.approved && names.contains(&name)).then(|| Route::new(&name, 1.0, reasoning))
    }
}
