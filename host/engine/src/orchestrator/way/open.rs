//! Makes all that the agent works with, and stores the spawn.

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use tempfile::TempDir;

use super::admit::{self, Admitted};
use super::commands::{Commands, check_first};
use super::messages::Messages;
use super::plan::plan_again;
use super::sandbox::{self, ABOUT_THE_SANDBOX};
use super::site::{self, Site};
use super::skill::Skills;
use super::{NoStart, Opened, Planned, StageRun, escalation};
use crate::orchestrator::drive::Tracker;
use crate::orchestrator::plan::{CheckFacts, Terms};
use crate::tasks::{HookTrial, ask_for_message};
use crate::workbench::Order;
use hermes_agents::{DescribeChanges, RunSpec, Session, scratch_folder};
use hermes_core::event::Progress;
use hermes_core::note::Note;
use hermes_core::plan::{CheckMode, Plan};
use hermes_core::reason::ReasonCode;
use hermes_core::record::Spawned;
use hermes_core::state::{RunStep, Spawn};
use hermes_core::tools::{has_shell, tool_names};
use hermes_core::workflow::WorkflowMemory;
use hermes_gate::Gate;
use hermes_git::{History, Moment, Repository, TaskSnapshots, off_thread};
use hermes_sandbox::launch::Launcher;
use hermes_wasm::Plugin;

pub async fn open(
    stage: &StageRun<'_>,
    mut planned: Planned,
    mut admitted: Admitted,
) -> Result<Opened, NoStart> {
    let site = match planned.site.take() {
        Some(site) => site,
        None => site::make(stage).await?,
    };
    let (task, plugin, plan) = (&stage.state.task, &planned.plugin, &planned.prepared.plan);
    let scratch = scratch_folder().map_err(|why| NoStart::because(ReasonCode::NoWorkplace, why))?;
    let skills =
        Skills::unpack(stage, &planned, &admitted.terms.tools, &site.dir, scratch.path()).await?;
    let mut messages = Messages::new(stage, &planned, &admitted, site.origin(task), &skills);

    let earlier = task.continuation.as_ref().map(|it| it.task_id.clone());
    let continues = earlier.filter(|_| matches!(messages.session, Session::Resume { .. }));
    let launcher = sandbox::enter(stage, plugin, &site, skills.folder.clone(), continues).await?;
    let is_built_in = !stage.worker.runners.native.contains_key(&admitted.runner_name);
    if launcher.sandbox.is_none() && is_built_in && has_shell(&tool_names(&admitted.terms.tools)) {
        stage.recorder.note(&Note::Unsandboxed);
    }

    let mut commands = Commands::of(stage, &site, plugin, &launcher);
    commands.set_up(stage, &site).await?;
    commands.keep_to_worktree(stage, &site, scratch.path())?;
    let is_judged = plan.expects_changes() || commands.check.is_some();
    let snapshots = site::first_snapshot(stage, &site, is_judged).await?;
    let checker = commands.checker(stage, &site, snapshots.clone(), scratch.path());
    let mut checkpoint = stage.state.run.clone();
    checkpoint.branch_start =
        site.resumed.as_ref().map(|it| it.start.clone()).or(checkpoint.branch_start);
    checkpoint.foundation = site.foundation.clone().or(checkpoint.foundation);
    checkpoint.shares_folder_with =
        site.shares_folder_with.clone().or(checkpoint.shares_folder_with);
    let is_checked = plan.check_mode() != CheckMode::None;
    if (is_checked || planned.workflow.is_some())
        && !stage.is_resuming()
        && let Some(checker) = &checker
    {
        check_first(stage, &site, checker, &mut checkpoint.finish).await?;
    }
    sandbox::fence(&launcher, snapshots.as_ref())?;
    let facts = CheckFacts {
        command: commands.check.as_ref().map(|check| check.shown_command.clone()),
        has_failed: checkpoint.finish.failed_before.is_some(),
    };
    if plan_again(stage, &mut planned, &mut admitted.terms, facts).await? {
        messages = Messages::new(stage, &planned, &admitted, site.origin(task), &skills);
    }
    let plan = &planned.prepared.plan;
    checkpoint.finish.expects_proof |= plan.expects_proof();
    if launcher.sandbox.is_some() {
        messages.system_prompt += ABOUT_THE_SANDBOX;
    }
    if may_change_files(plan, &admitted.terms) {
        messages.system_prompt += &ask_for_commit_message(snapshots.clone()).await;
    }
    if let Some(resumed) = site.resumed.as_ref().filter(|it| !it.news.is_empty()) {
        messages.tell(&format!("\n\nSupervisor: {}", resumed.news.join(" ")));
    }
    if is_checked && !stage.was_cut_off() {
        messages.tell(&commands.news_of_first_check(&checkpoint.finish));
    }
    messages.tell_of_answers(stage.state, &mut checkpoint.finish);
    messages.record(stage, planned.workflow.as_ref()).await;

    let spec =
        spec(stage, &admitted.terms, &messages, &site, &scratch, launcher, snapshots.clone());
    let tracker = Tracker::new(snapshots.clone(), &spec);
    let start = match &planned.workflow {
        Some(workflow) => begin_stage(stage, workflow, snapshots.clone(), &spec).await,
        None => Moment::Before,
    };
    checkpoint.workflow = planned.workflow.map(|it| WorkflowMemory { has_begun: true, ..it });
    checkpoint.project = Some(site.project.text.clone());

    let hooks = hook_trial(stage, &planned.plugin, &site).await;
    let earlier = site::earlier_snapshots(stage, &site).await;
    let opened = Opened {
        gate: Arc::new(gate(stage, &admitted.terms, &site, &spec, snapshots.as_ref())?),
        plugin: planned.plugin,
        brief: planned.brief,
        view: planned.view,
        prepared: planned.prepared,
        served: admitted.terms.served.clone(),
        skills: skills.names(),
        runner: admitted.runner,
        opening: messages.opening,
        spec,
        site,
        commands,
        checker,
        hooks,
        earlier,
        snapshots,
        start,
        tracker,
        checkpoint,
        _scratch: scratch,
    };
    if let Some(note) = &opened.prepared.adaptation {
        stage.recorder.show(Progress::Note(note));
    }
    stage.recorder.step(RunStep::Spawn(spawn(stage, &opened, admitted.runner_name))).await?;
    stage.worker.planner.fill_vectors(&stage.config);
    Ok(opened)
}

/// An answer that must fit a schema has no room for anything else.
fn may_change_files(plan: &Plan, terms: &Terms) -> bool {
    let can_edit = tool_names(&terms.tools).iter().any(|tool| tool == "Edit" || tool == "Write");
    can_edit && matches!(plan.result_schema(), Ok(None))
}

/// Returns nothing for a folder that is in no repository.
async fn ask_for_commit_message(snapshots: Option<TaskSnapshots>) -> String {
    let ask = move || {
        let snapshots = snapshots.context("there are no snapshots")?;
        let history = History::of(snapshots.repository().context("there is no repository")?);
        let subjects = snapshots.get(Moment::Before)?.head().map(|it| history.recent_subjects(it));
        Ok(ask_for_message(&subjects.unwrap_or_default()))
    };
    off_thread(ask).await.unwrap_or_default()
}

fn spec(
    stage: &StageRun<'_>,
    terms: &Terms,
    messages: &Messages,
    site: &Site,
    scratch: &TempDir,
    launcher: Launcher,
    snapshots: Option<TaskSnapshots>,
) -> RunSpec {
    RunSpec {
        dir: site.dir.clone(),
        prompt: messages.prompt.clone(),
        system_prompt: messages.system_prompt.clone(),
        session: messages.session.clone(),
        attachments: messages.attachments.clone(),
        tools: tool_names(&terms.tools),
        scoped_tools: terms.tools.clone(),
        cost_cap_usd: terms.cost_cap_usd,
        model: escalation::model(stage, &stage.state.run).or(terms.model.clone()),
        confined: terms.is_confined,
        trust_folder: terms.trusts_folder,
        mcp_servers: terms.mcp_servers.clone(),
        spent_usd: if stage.is_resuming() { stage.state.run.tally.cost_usd } else { 0.0 },
        hidden_variables: stage.launcher.hidden_variables.clone(),
        recovery_waits: stage.config.recovery_waits.clone(),
        request_timeout: stage.state.task.request_timeout.unwrap_or(stage.config.request_timeout),
        prices: stage.config.prices.clone(),
        scratch: scratch.path().into(),
        describe_changes: snapshots.map(|it| Arc::new(ChangeList(it)) as _),
        launcher,
    }
}

/// Only a task that is to be landed by itself has to hear of the hooks.
async fn hook_trial(stage: &StageRun<'_>, plugin: &Plugin, site: &Site) -> Option<HookTrial> {
    let task = &stage.state.task;
    let dir = (task.land.is_some() || task.forge.is_some()).then(|| task.dir.clone())?;
    let repository = off_thread(move || Repository::find(&dir)).await.ok()?;
    let order = Order {
        project: site.project.clone(),
        is_trusted: stage.is_trusted(),
        added_pattern: plugin.is_added().then(|| plugin.name.clone()),
        hosts: plugin.grant().hosts,
        ..Order::plain(repository, String::new(), &stage.config)
    };
    let branch = site.branch.clone().unwrap_or_else(|| stage.new_branch());
    Some(HookTrial { workshop: stage.worker.tasks.workshop.clone(), order, branch })
}

fn gate(
    stage: &StageRun<'_>,
    terms: &Terms,
    site: &Site,
    spec: &RunSpec,
    snapshots: Option<&TaskSnapshots>,
) -> Result<Gate, NoStart> {
    let gate = admit::gate(stage, &site.dir, terms)?
        .serving(terms.served.approvals())
        .sharing(spec.skill_folder())
        .protecting(&site.root, site.project.protected.clone())
        .minding(snapshots.into_iter().flat_map(TaskSnapshots::irreplaceable).collect());
    Ok(match spec.launcher.sandbox.clone() {
        Some(sandbox) => gate.guarding(move |path| sandbox.guards(path)),
        None => gate,
    })
}

/// Returns the snapshot from which the stage starts.
async fn begin_stage(
    stage: &StageRun<'_>,
    workflow: &WorkflowMemory,
    snapshots: Option<TaskSnapshots>,
    spec: &RunSpec,
) -> Moment {
    let (number, name) = (workflow.number, workflow.stage.name.clone());
    let start = if number == 1 { Moment::Before } else { Moment::Stage(number) };
    if workflow.has_begun {
        return start;
    }
    stage.recorder.note(&Note::Stage { number, name, tools: spec.scoped_tools.clone() });
    if let Some(snapshots) = snapshots.filter(|_| number > 1)
        && let Err(error) = off_thread(move || take_start(&snapshots, start)).await
    {
        let warning = format!("the folder was not recorded before this stage: {error:#}");
        stage.recorder.show(Progress::Warning(&warning));
    }
    start
}

/// Takes the stage's first snapshot. While a task has changed nothing, others may work in its
/// folder, and their work does not count as the task's.
fn take_start(snapshots: &TaskSnapshots, start: Moment) -> anyhow::Result<()> {
    let (before, after) = (snapshots.get(Moment::Before)?, snapshots.get(Moment::After)?);
    if after.change.as_ref().is_some_and(|change| change.is_empty())
        && before.position == after.position
    {
        snapshots.start_afresh()?;
        snapshots.take(Moment::After)?;
    }
    snapshots.take(start).map(drop)
}

/// This lists the changes so far, a file to a line, for a session that takes over.
struct ChangeList(TaskSnapshots);

#[async_trait]
impl DescribeChanges for ChangeList {
    async fn describe(&self) -> String {
        let snapshots = self.0.clone();
        let changes = off_thread(move || snapshots.changes_until(Moment::Latest)).await;
        changes.map(|(changes, _)| changes.lines(100).join("\n")).unwrap_or_default()
    }
}

fn spawn(stage: &StageRun<'_>, opened: &Opened, runner: String) -> Spawn {
    let Opened { plugin, prepared, spec, checkpoint, site, .. } = opened;
    let abilities = opened.runner.abilities();
    Spawn {
        project: checkpoint.project.clone(),
        session: abilities.resume.then(|| spec.session.id().into()),
        has_live_cost: abilities.live_cost,
        workflow: checkpoint.workflow.clone().map(Box::new),
        scratch: spec.scratch.to_str().map(Into::into),
        record: Spawned {
            runner,
            run_id: stage.state.id.clone(),
            pattern: plugin.name.clone(),
            cost_cap: Some(spec.cost_cap_usd),
            tools: spec.scoped_tools.clone(),
            sandboxed: spec.is_sandboxed(),
            repository: prepared.repository.marks.clone(),
            added_pattern: plugin.is_added(),
            loop_threshold: prepared.loop_threshold,
            recalled: prepared.past.iter().map(|hit| hit.task_id.clone()).collect(),
            worktree: site.worktree.as_ref().map(|it| it.root.to_string_lossy().into()),
            branch: site.branch.clone(),
        },
    }
}
