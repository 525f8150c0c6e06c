//! Settles the task's pattern: by the vote, else by an agent's pick, else by the fallback, else by
//! asking the operator.

use super::budget::reserve;
use super::stage_run::Asked;
use super::{NoStart, StageRun};
use crate::orchestrator::pick::{self, Pick};
use crate::orchestrator::recorder::NotTaken;
use crate::routing::{Basis, Choice, Route};
use crate::tasks::KeptVersions;
use hermes_core::event::Progress;
use hermes_core::state::{self, OpenQuestion, Rejection, RoutedBy, RunStep, Subject};
use hermes_util::text::one_line;
use hermes_wasm::Plugin;

pub struct Routed {
    pub plugin: Plugin,
    pub basis: Basis,
}

/// `withdrawn` names the patterns that have won the task before, and made no plan for it.
pub async fn route(stage: &StageRun<'_>, withdrawn: &[String]) -> Result<Routed, NoStart> {
    let (routing, task) = (&stage.worker.routing, &stage.state.task);
    if task.repo.is_none() {
        task.check_dir().map_err(|reason| stage.invalid(reason))?;
    }
    if stage.is_resuming() {
        let (id, name) = (&stage.state.id, stage.state.pattern());
        let (registry, config) = (&routing.registry, &stage.config);
        let plugin = match stage.state.run.workflow {
            Some(_) => {
                let kept = KeptVersions::new(&*stage.worker.store);
                kept.pattern_of(id, name, registry, config).await?
            }
            None => registry.usable(name, config).await?,
        };
        return Ok(Routed { plugin, basis: Basis::Name });
    }
    let Choice { mut route, basis, mut plugin, fallback_problem } =
        routing.choose(task, &stage.brief(), &stage.config, withdrawn).await?;
    // Only the operator's choice teaches the router. A choice made with a `submit` token or in
    // a chat is not the operator's.
    let is_operators = task.pattern.is_some() && !task.is_narrow && task.sender.is_none();
    let mut by = if is_operators { RoutedBy::Operator } else { RoutedBy::Vote };
    let (mut offered, mut routing_usd, mut still_open) = (Vec::new(), None, None);
    if basis == Basis::Unclaimed {
        offered = routing.on_offer(&stage.config).await?;
        offered.retain(|plugin| !withdrawn.contains(&plugin.name));
        let pick = ask_agent(stage, &offered).await?;
        routing_usd = pick.cost_usd;
        let chosen = match pick.route {
            Some(picked) => Some((picked, RoutedBy::Agent)),
            None if plugin.is_some() => None,
            None => {
                let chosen;
                (chosen, still_open) = ask_operator(stage, &offered).await;
                chosen.map(|route| (route, RoutedBy::Operator))
            }
        };
        if let Some(chosen) = chosen {
            (route, by) = chosen;
            plugin = Some(routing.registry.usable(&route.pattern, &stage.config).await?);
        }
    }
    let (Route { pattern, confidence, reasoning }, runner) = (route, stage.first_runner().into());
    let route = state::Route { pattern, runner, confidence, reasoning, by, routing_usd };
    stage.recorder.report(RunStep::Route(route));
    let Some(plugin) = plugin else {
        let (planner, approve) = (&stage.worker.planner, stage.approve_command());
        let reason = planner.unclaimed(task, fallback_problem, &offered, approve);
        return Err(NoStart::without_a_yes(still_open, reason));
    };
    Ok(Routed { plugin, basis })
}

async fn ask_agent(stage: &StageRun<'_>, offered: &[Plugin]) -> Result<Pick, NoStart> {
    if !stage.config.route_with_agent || offered.is_empty() {
        return Ok(Pick::default());
    }
    // A task pays for one pick, however often it comes back to the queue.
    if stage.state.routing_usd.is_some() {
        let earlier = stage.state.pattern();
        let holds = stage.state.routed_by == Some(RoutedBy::Agent)
            && offered.iter().any(|plugin| plugin.name == earlier);
        return Ok(Pick { route: holds.then(|| pick::route(earlier)), ..Pick::default() });
    }
    let runner = stage.worker.runners.find(stage.first_runner(), &stage.config)?;
    match reserve(stage, pick::COST_CAP_USD, true).await {
        Err(NotTaken::Rejected(Rejection::OverLimit(_))) => return Ok(Pick::default()),
        reserved => reserved?,
    }
    let model = stage.config.routing_model.clone();
    let model = model.or_else(|| runner.small_model());
    let mut spec = pick::spec(&stage.state.task, offered, model, stage.launcher.clone());
    spec.prices.clone_from(&stage.config.prices);
    let pick = pick::pick(&*runner, spec, offered).await;
    if let Some(why) = &pick.problem {
        stage.recorder.show(Progress::Warning(&format!("no agent picked a pattern: {why}")));
    }
    Ok(pick)
}

/// Returns the operator's choice, or the question if it is still open.
async fn ask_operator(
    stage: &StageRun<'_>,
    offered: &[Plugin],
) -> (Option<Route>, Option<OpenQuestion>) {
    let names: Vec<String> = offered.iter().map(|plugin| plugin.name.clone()).collect();
    let Some(first) = names.first().cloned() else { return (None, None) };
    let task = one_line(&stage.state.task.text, 200);
    let question = format!("No pattern claims \"{task}\". Run it with {first}?");
    let Asked { answer, still_open } =
        stage.ask_before_start(Subject::Pattern, question, names.clone()).await;
    let name = answer.choice.unwrap_or(first);
    let mut reasoning = format!("no pattern claims it; chosen by {}", one_line(&answer.by, 200));
    reasoning.extend(answer.token.map(|name| format!(" with the token {name}")));
    let is_chosen = answer.approved && names.contains(&name);
    (is_chosen.then(|| Route::new(&name, 1.0, reasoning)), still_open)
}
