//! Gets the consent of all that must agree before the agent starts: the operator, the grant, the
//! sandbox, the gate, the budget and the folder.

use std::path::Path;
use std::sync::Arc;

use super::budget::reserve_cap;
use super::stage_run::Asked;
use super::{NoStart, StageRun};
use super::{Planned, sandbox};
use crate::orchestrator::outage::patiently;
use crate::orchestrator::plan::Terms;
use hermes_agents::Runner;
use hermes_config::Tier;
use hermes_core::note::Note;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::record::Gated;
use hermes_core::remedy::Remedy;
use hermes_core::state::{RunStep, Source, Subject};
use hermes_core::workflow::{Stage, WorkflowMemory};
use hermes_gate::{Gate, Scope};
use hermes_store::overlap;
use hermes_util::error::{Error, Result};
use hermes_wasm::Plugin;
use hermes_wasm::grant::Grant;

pub struct Admitted {
    /// The cost cap in these terms is reserved in the day's budget.
    pub terms: Terms,
    pub runner_name: String,
    pub runner: Arc<dyn Runner>,
}

pub async fn admit(stage: &StageRun<'_>, planned: &Planned) -> Result<Admitted, NoStart> {
    let Planned { plugin, prepared, workflow, site, .. } = planned;
    let (state, config) = (stage.state, &stage.config);
    if let Some(workflow) = workflow {
        await_approval(stage, plugin, workflow).await?;
    }
    let grant = grant(stage, plugin, &prepared.plan.allowed_tools).await?;
    let terms =
        stage.worker.planner.terms(&state.task, config, &plugin.name, &grant, &prepared.plan).await;
    let terms = terms.map_err(|why| NoStart::because(ReasonCode::InvalidTask, why))?;

    let runner_name = runner_name(stage, plugin, &terms);
    let runner = stage.worker.runners.find(&runner_name, config);
    let runner =
        runner.map_err(|error| NoStart::because(ReasonCode::NoRunner, error.to_string()))?;
    sandbox::require(stage, plugin, &runner_name).await?;
    let has_shell = grant.tools.iter().any(|tool| tool == "Bash");
    if !runner.abilities().veto && !has_shell && !config.accepts_unvetoed(&runner_name) {
        return Err(refuse(
            stage,
            &format!(
                "{runner_name} runs some commands without asking, and {} has no Bash grant without a \
             scope. Use another runner, or set accept-unvetoed = true under \
             [runners.{runner_name}] in config.toml",
                plugin.name
            ),
        ));
    }

    let dir = site.as_ref().map_or(&state.task.dir, |site| site.origin(&state.task));
    let gated = pass_the_gate(stage, &gate(stage, dir, &terms)?, &plugin.name).await?;
    // The plan and the grant may have changed since a task began, but it keeps its cap.
    let earlier_cap = state.record.cost_cap_usd.filter(|_| stage.is_resuming());
    let cap = terms.cost_cap_usd.min(earlier_cap.unwrap_or(f64::MAX));
    let cost_cap_usd = reserve_cap(stage, cap).await?;
    if !stage.is_resuming() {
        stage.recorder.report(RunStep::Gate(gated));
    }
    wait_for_folder(stage).await?;
    Ok(Admitted { terms: Terms { cost_cap_usd, ..terms }, runner_name, runner })
}

fn runner_name(stage: &StageRun<'_>, plugin: &Plugin, terms: &Terms) -> String {
    let task = &stage.state.task;
    if stage.is_resuming() {
        return stage.state.record.runner.clone();
    }
    let inherited = task.continuation.as_ref().map(|earlier| &earlier.runner);
    let patterns = plugin.config.runner.as_ref().or(terms.wished_runner.as_ref());
    task.runner.as_ref().or(inherited).or(patterns).unwrap_or(&stage.config.runner).clone()
}

async fn await_approval(
    stage: &StageRun<'_>,
    plugin: &Plugin,
    workflow: &WorkflowMemory,
) -> Result<(), NoStart> {
    let Stage { name, approval, .. } = &workflow.stage;
    let Some(question) = approval.as_ref().filter(|_| !workflow.has_begun) else {
        return Ok(());
    };
    let text = format!("{} asks: {question}\nStart the stage {name}?", plugin.name);
    let Asked { answer, still_open } =
        stage.ask_before_start(Subject::Stage(workflow.number), text, Vec::new()).await;
    if still_open.is_none() {
        let (action, reason) = (format!("stage {name}"), format!("{} asks first", plugin.name));
        stage.recorder.report(RunStep::Gate(Gated::answered(&action, &reason, &answer)));
    }
    if answer.approved {
        return Ok(());
    }
    let cause = format!("The stage {name} needs approval, and {}.", answer.refusal());
    let reason = match answer.by.is_empty() {
        true => Reason::new(ReasonCode::NeedsApproval, cause).with(Remedy::RunAttended),
        false => Reason::new(ReasonCode::NotApproved, cause),
    };
    Err(NoStart::without_a_yes(still_open, reason))
}

/// Returns the pattern's grant, with any tools that the operator adds for this one run.
async fn grant(stage: &StageRun<'_>, plugin: &Plugin, wanted: &[String]) -> Result<Grant, NoStart> {
    let grant = plugin.grant();
    let missing = grant.missing(wanted);
    if missing.is_empty() {
        return Ok(grant);
    }
    let (pattern, tools) = (plugin.name.clone(), missing.join(", "));
    let request = format!("the pattern {pattern} asks for {tools}, beyond its grant");
    let subject = Subject::Grant { pattern, tools: missing.clone() };
    let Asked { answer, still_open } =
        stage.ask_before_start(subject, format!("Allow this once: {request}?"), Vec::new()).await;
    stage.recorder.report(RunStep::Gate(Gated::answered("grant", &request, &answer)));
    if !answer.approved {
        let reason = stage.worker.planner.needs_grant(plugin, &missing);
        return Err(NoStart::without_a_yes(still_open, reason));
    }
    Ok(Grant { granted: true, tools: [grant.tools, missing].concat(), ..grant })
}

pub fn gate(stage: &StageRun<'_>, dir: &Path, terms: &Terms) -> Result<Gate> {
    let scope = Scope::new(&stage.worker.config.home, dir, terms.tools.clone(), !terms.is_confined);
    Gate::new(&stage.config.gate, scope)
        .map_err(|error| Error::Config(format!("config.toml: [gate]: {error}")))
}

async fn pass_the_gate(stage: &StageRun<'_>, gate: &Gate, pattern: &str) -> Result<Gated, NoStart> {
    let verdict = gate.judge_spawn(pattern);
    match verdict.tier {
        Tier::Auto => Ok(Gated::unasked(SPAWN, Tier::Auto, &verdict.reason)),
        // The yes that the first stage got holds for the task.
        Tier::Confirm if stage.state.run.workflow.is_some() => {
            Ok(Gated::unasked(SPAWN, Tier::Auto, ""))
        }
        Tier::Confirm => confirm_spawn(stage, pattern, &verdict.reason).await,
        Tier::Refuse => Err(refuse(stage, &verdict.reason)),
    }
}

async fn confirm_spawn(stage: &StageRun<'_>, pattern: &str, why: &str) -> Result<Gated, NoStart> {
    let subject = Subject::Spawn { pattern: pattern.into() };
    let Asked { answer, still_open } =
        stage.ask_before_start(subject, format!("Start {pattern} ({why})?"), Vec::new()).await;
    let gated = Gated::answered(SPAWN, why, &answer);
    if answer.approved {
        return Ok(gated);
    }
    stage.recorder.report(RunStep::Gate(gated));
    let remedy = match stage.approve_command() {
        Some(command) => Remedy::Approve { command },
        None => Remedy::RunAttended,
    };
    let cause = format!("This run needs approval ({why}), and {}.", answer.refusal());
    let reason = Reason::new(ReasonCode::NeedsApproval, cause).with(remedy);
    Err(NoStart::without_a_yes(still_open, reason))
}

fn refuse(stage: &StageRun<'_>, why: &str) -> NoStart {
    refuse_for(stage, Reason::new(ReasonCode::GateRefused, format!("{why}.")))
}

pub fn refuse_for(stage: &StageRun<'_>, mut reason: Reason) -> NoStart {
    let words = reason.to_string();
    let why = words.strip_suffix('.').unwrap_or(&words);
    stage.recorder.report(RunStep::Gate(Gated::unasked(SPAWN, Tier::Refuse, why)));
    reason.cause.insert_str(0, "Refused by the gate: ");
    reason.into()
}

/// A queued task is claimed only when its folder is free, but a `run` has to line up.
async fn wait_for_folder(stage: &StageRun<'_>) -> Result<()> {
    let Some(folder) = stage.state.folder().filter(|_| stage.state.source == Source::Direct) else {
        return Ok(());
    };
    let deadline = stage.launcher.deadline.as_ref();
    let (mut changes, mut has_told) = (stage.worker.store.changes(None), false);
    loop {
        let holders =
            patiently(deadline, || stage.worker.store.folder_holders()).await?.into_iter();
        let mut earlier = holders.take_while(|(id, _)| *id != stage.state.id);
        let Some((other, _)) = earlier.find(|(_, held)| overlap(held, folder)) else {
            return Ok(());
        };
        if !std::mem::replace(&mut has_told, true) {
            stage.recorder.note(&Note::FolderInUse { holder: other });
        }
        changes.wait().await;
        patiently(deadline, || stage.worker.tasks.settle_lapsed()).await?;
    }
}

const SPAWN: &str = "spawn";
