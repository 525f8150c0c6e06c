//! Has the task's pattern make its plan.

use super::route::Routed;
use super::site::{self, Site};
use super::{NoStart, StageRun};
use crate::orchestrator::folder_view::FolderView;
use crate::orchestrator::plan::{CheckFacts, Prepared, Terms};
use crate::routing::may_withdraw;
use crate::tasks::KeptVersions;
use hermes_core::event::Progress;
use hermes_core::pattern::Brief;
use hermes_core::reason::ReasonCode;
use hermes_core::tools::{is_covered, shared_part};
use hermes_core::workflow::WorkflowMemory;
use hermes_git::{Moment, Snapshots};
use hermes_wasm::Plugin;

pub struct Planned {
    pub plugin: Plugin,
    /// The pattern is told this of the task, here and whenever it is consulted later.
    pub brief: Brief,
    /// Only a pattern that reads its workspace has a view.
    pub view: Option<FolderView>,
    pub prepared: Prepared,
    /// The plan was made for these facts.
    check_facts: CheckFacts,
    /// A plain task has only one stage, so there is nothing to remember between stages.
    pub workflow: Option<WorkflowMemory>,
    /// The site is made this early if the plan depends on its files.
    pub site: Option<Site>,
}

/// Returns `None` if the pattern, having seen the folder, withdraws its claim.
pub async fn plan(stage: &StageRun<'_>, routed: &Routed) -> Result<Option<Planned>, NoStart> {
    let (plugin, task, planner) = (&routed.plugin, &stage.state.task, &stage.worker.planner);
    let values = plugin.parameters(&task.params).map_err(|reason| stage.invalid(reason))?;
    let mut brief = stage.brief().with_parameters(&values);
    if let Some(earlier) = task.continuation.as_ref().filter(|it| it.pattern == plugin.name) {
        brief.set("earlier", &earlier.briefing);
    }
    let needs_files = task.repo.is_some() || plugin.pattern().is_ok_and(|it| it.reads_workspace());
    let site = if needs_files { Some(site::make(stage).await?) } else { None };
    let home = &stage.worker.config.home;
    let mut view =
        site.as_ref().and_then(|it| FolderView::open(home, &stage.config, plugin, &it.dir));
    let stored = stage.state.run.workflow.clone();
    if stored.as_ref().is_some_and(|workflow| workflow.number > 1) {
        view = with_changes(stage, view).await;
    }
    brief.workspace = view.clone().map(FolderView::shared);
    let mut check_facts =
        CheckFacts::presumed(task, plugin, site.as_ref().map_or(&task.dir, |it| &it.dir));
    check_facts.has_failed = stage.state.run.finish.failed_before.is_some();
    check_facts.add_to(&mut brief);

    // A stage's plan is stored. Any other is made afresh, even for a run that resumes.
    let prepared = match &stored {
        Some(workflow) => Ok(planner.prepare_stage(plugin, task, workflow).await),
        None => planner.prepare(plugin, &brief, task, &stage.config).await,
    };
    let mut prepared = match prepared {
        Err(reason) if may_withdraw(plugin, routed.basis) => {
            let cause = reason.cause.trim_end_matches('.');
            let note = format!("{cause}. The vote is taken again without it");
            stage.recorder.show(Progress::Note(&note));
            return Ok(None);
        }
        prepared => prepared?,
    };
    if stored.is_none() && goes_on_from_cap(stage).await {
        prepared.plan.expect_no_change();
    }
    let workflow = match stored {
        None if plugin.pattern().is_ok_and(|pattern| pattern.has_stages()) => {
            KeptVersions::new(&*stage.worker.store).keep(&stage.state.id, plugin).await?;
            Some(WorkflowMemory::first(&prepared.plan, prepared.loop_threshold))
        }
        stored => stored,
    };
    if let Some(workflow) = &workflow {
        brief.set("stage", &workflow.stage.name);
    }
    Ok(Some(Planned { plugin: plugin.clone(), brief, view, prepared, check_facts, workflow, site }))
}

/// Has the pattern plan again if the check is not as it was told. The new plan gets no tool that
/// has not been admitted. Says whether there is a new plan.
pub async fn plan_again(
    stage: &StageRun<'_>,
    planned: &mut Planned,
    terms: &mut Terms,
    facts: CheckFacts,
) -> Result<bool, NoStart> {
    if stage.is_resuming() || facts == planned.check_facts {
        return Ok(false);
    }
    let Planned { plugin, brief, prepared, workflow, .. } = planned;
    facts.add_to(brief);
    let first = prepared.plan.clone();
    stage.worker.planner.plan(plugin, brief, &stage.state.task, prepared).await?;
    if goes_on_from_cap(stage).await {
        prepared.plan.expect_no_change();
    }
    if let Some(workflow) = workflow {
        *workflow = WorkflowMemory::first(&prepared.plan, prepared.loop_threshold);
        brief.set("stage", &workflow.stage.name);
    }
    let wanted = &prepared.plan.allowed_tools;
    let (planned, added): (Vec<_>, Vec<_>) =
        terms.tools.drain(..).partition(|tool| is_covered(tool, &first.allowed_tools));
    terms.tools = planned.iter().flat_map(|tool| shared_part(tool, wanted)).chain(added).collect();
    terms.served.keep(&terms.tools);
    Ok(prepared.plan != first)
}

/// Says whether the task continues one that was stopped at its cost cap with changes made. Those
/// may be all that was needed.
async fn goes_on_from_cap(stage: &StageRun<'_>) -> bool {
    let Some(earlier) = &stage.state.task.continuation else { return false };
    let Ok(Some(state)) = stage.worker.store.task(&earlier.task_id).await else { return false };
    !earlier.was_undone
        && state.record.reason.is_some_and(|reason| reason.code == ReasonCode::CostCap)
        && state.record.changes.is_some_and(|changes| !changes.files.is_empty())
}

/// Lets the pattern see what the stages so far have changed.
pub async fn with_changes(stage: &StageRun<'_>, view: Option<FolderView>) -> Option<FolderView> {
    let view = view?;
    let snapshots = Snapshots::new(&stage.worker.config.home).of(&stage.state.id);
    Some(view.changed_until(snapshots, Moment::After).await)
}
