//! Settles the task's pattern: by the vote, else by an agent's pick, else by the fallback, else by
//! asking the operator.

use super::{Attempt, NoStart};
use crate::orchestrator::pick::{self, Pick};
use crate::orchestrator::recorder::NotTaken;
use crate::routing::{Basis, Choice, Route};
use crate::tasks::KeptVersions;
use hermes_core::event::Progress;
use hermes_core::state::{self, Rejection, RoutedBy, Step, Subject};
use hermes_util::text::one_line;
use hermes_wasm::Plugin;

impl Attempt<'_> {
    /// `withdrawn` names the patterns that have won the task before, and made no plan for it.
    pub(super) async fn classify(
        &mut self,
        withdrawn: &[String],
    ) -> Result<(Plugin, Basis), NoStart> {
        let (routing, task) = (&self.services.routing, &self.state.task);
        if self.is_resuming() {
            let (id, name) = (&self.state.id, self.state.pattern());
            let (registry, config) = (&routing.registry, &self.config);
            let plugin = match self.state.run.workflow {
                Some(_) => {
                    let kept = KeptVersions::new(&*self.services.store);
                    kept.pattern_of(id, name, registry, config).await?
                }
                None => registry.usable(name, config).await?,
            };
            return Ok((plugin, Basis::Name));
        }
        let Choice { mut route, basis, mut plugin, fallback_problem } =
            routing.choose(task, &self.brief, &self.config, withdrawn).await?;
        // Only the operator's choice teaches the router. A choice made with a `submit` token or in
        // a chat is not the operator's.
        let is_operators = task.pattern.is_some() && !task.is_narrow && task.sender.is_none();
        let mut by = if is_operators { RoutedBy::Operator } else { RoutedBy::Vote };
        let (mut offered, mut routing_usd) = (Vec::new(), None);
        if basis == Basis::Unclaimed {
            offered = routing.on_offer(&self.config).await?;
            offered.retain(|plugin| !withdrawn.contains(&plugin.name));
            let pick = self.ask_agent(&offered).await?;
            routing_usd = pick.cost_usd;
            let chosen = match pick.route {
                Some(picked) => Some((picked, RoutedBy::Agent)),
                None if plugin.is_some() => None,
                None => self.ask_operator(&offered).await.map(|it| (it, RoutedBy::Operator)),
            };
            if let Some(chosen) = chosen {
                (route, by) = chosen;
                plugin = Some(routing.registry.usable(&route.pattern, &self.config).await?);
            }
        }
        let (Route { pattern, confidence, reasoning }, runner) = (route, self.runner.clone());
        let route = state::Route { pattern, runner, confidence, reasoning, by, routing_usd };
        self.recorder.report(Step::Route(route));
        let Some(plugin) = plugin else {
            let (planner, approve) = (&self.services.planner, self.approve_command());
            return Err(planner.unclaimed(task, fallback_problem, &offered, approve).into());
        };
        Ok((plugin, basis))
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
        let model = model.or_else(|| runner.small_model());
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
