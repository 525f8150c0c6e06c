//! Records a workflow's stage, and asks the workflow what follows it.

use serde_json::Value;

use super::conclude::last_snapshot;
use super::plan::with_changes;
use super::run::Worked;
use super::{Opened, StageRun};
use crate::orchestrator::folder_view::FolderView;
use hermes_core::changes::{Changes, FileChange, Warning};
use hermes_core::checkpoint::{Checkpoint, Tally};
use hermes_core::reason::ReasonCode;
use hermes_core::remedy::Remedy;
use hermes_core::schema::parse_answer;
use hermes_core::state::RunStep;
use hermes_core::task::{Ending, StageOutcome, Status};
use hermes_core::workflow::{MOST_STAGES, Sequel, Stage, StageReport, WorkflowMemory};
use hermes_git::{Moment, TaskSnapshots, off_thread};
use hermes_util::text::clip;

pub enum AfterStage {
    /// The next stage starts from this checkpoint.
    Next(Box<Checkpoint>),
    End(Ending),
}

/// Says what follows the stage, and notes the stage and its result in the checkpoint.
pub async fn after_stage(stage: &StageRun<'_>, opened: &Opened, worked: &mut Worked) -> AfterStage {
    match ask_workflow(stage, opened, worked).await {
        AfterStage::End(ending) => AfterStage::End(with_way_on(stage, ending)),
        next => next,
    }
}

/// Adds to a stop at the cost cap the command that goes on from there.
fn with_way_on(stage: &StageRun<'_>, ending: Ending) -> Ending {
    let Some(reason) = ending.reason().filter(|it| it.code == ReasonCode::CostCap) else {
        return ending;
    };
    let (host, id) = (stage.worker.config.home.command(), &stage.state.id);
    let command = Some(format!("{host} continue {id} 'Go on with the task.'"));
    reason.with(Remedy::RaiseCostCap { command }).into()
}

async fn ask_workflow(stage: &StageRun<'_>, opened: &Opened, worked: &mut Worked) -> AfterStage {
    let (ending, checkpoint) = (worked.ending.clone(), &mut worked.checkpoint);
    // The one stage of a plain task has no sequel. After an interruption, the next host goes on with
    // this same stage.
    let workflow = checkpoint.workflow.clone().filter(|_| !stage.control.is_interruption(&ending));
    let Some(workflow) = workflow else {
        checkpoint.result = checkpoint.finish.answer.clone();
        return AfterStage::End(ending);
    };
    let warnings = record_folder(stage, opened).await;
    let changes = changes_since(opened.snapshots.clone(), opened.start).await;
    record_stage(checkpoint, &workflow, &ending, changes.clone());
    if ending.status != Status::Completed && !worked.gave_up_on_check {
        return AfterStage::End(ending);
    }
    let own_warnings = warnings.iter().skip(workflow.earlier_warnings).cloned().collect();
    let report =
        report(opened, checkpoint, &workflow, ending, changes.unwrap_or_default(), own_warnings);
    let mut brief = opened.brief.clone();
    brief.workspace = with_changes(stage, opened.view.clone()).await.map(FolderView::shared);
    let sequel =
        async { opened.plugin.pattern()?.after_stage(&brief, &report, &workflow.notes).await };
    let (ending, answer) = match sequel.await {
        Ok((Sequel::Next(next), notes)) => {
            let memory = WorkflowMemory { notes, earlier_warnings: warnings.len(), ..workflow };
            return go_on_to(next, memory, opened, checkpoint);
        }
        Ok((Sequel::Finish(conclusion), _)) => {
            (Ending::completed(conclusion.summary), conclusion.answer)
        }
        Ok((Sequel::Fail(conclusion), _)) => {
            (Ending::because(ReasonCode::WorkflowFailed, conclusion.summary), conclusion.answer)
        }
        Ok(_) => return broken(opened, "has made a decision that this host cannot follow"),
        Err(why) => {
            return broken(opened, &format!("failed after the stage {}: {why}", report.name));
        }
    };
    checkpoint.result = answer.and_then(|text| parse_answer(&text).ok());
    AfterStage::End(ending)
}

/// Takes a last snapshot, in case no stage follows. Returns all of the task's warnings.
async fn record_folder(stage: &StageRun<'_>, opened: &Opened) -> Vec<Warning> {
    _ = stage.recorder.step(RunStep::Found(last_snapshot(stage, opened).await)).await;
    let stored = stage.worker.store.task(&stage.state.id).await.ok().flatten();
    stored.map(|state| state.findings.warnings).unwrap_or_default()
}

fn report(
    opened: &Opened,
    checkpoint: &Checkpoint,
    workflow: &WorkflowMemory,
    ending: Ending,
    changes: Vec<FileChange>,
    mut warnings: Vec<Warning>,
) -> StageReport {
    let notes = &checkpoint.finish;
    warnings.extend(notes.doubts(notes.lacks_changes && opened.prepared.plan.expects_changes()));
    warnings.extend(notes.remarks().into_iter().filter(|_| notes.checked.is_some()));
    warnings.extend(notes.failed_as_before().filter(|_| notes.checked == Some(false)));
    let failure = notes.last_failure.clone().filter(|_| notes.checked == Some(false));
    let seen = opened.view.as_ref().zip(opened.snapshots.as_ref());
    let mut report = StageReport::default();
    report.name = workflow.stage.name.clone();
    report.number = workflow.number as u32;
    report.summary = ending.summary;
    report.answer = notes.answer.as_ref().map(Value::to_string);
    report.changes =
        seen.map(|(view, snapshots)| view.visible(snapshots, changes)).unwrap_or_default();
    report.check = notes.checked;
    report.check_output = failure.map(|failure| failure.output);
    report.warnings = warnings;
    report
}

async fn changes_since(snapshots: Option<TaskSnapshots>, start: Moment) -> Option<Vec<FileChange>> {
    let snapshots = snapshots?;
    let compare =
        move || snapshots.differences(&snapshots.get(start)?, &snapshots.get(Moment::After)?);
    Some(off_thread(compare).await.ok()?.into_values().collect())
}

fn record_stage(
    checkpoint: &mut Checkpoint,
    workflow: &WorkflowMemory,
    ending: &Ending,
    changes: Option<Vec<FileChange>>,
) {
    // An earlier stage's check says nothing of files that have changed since.
    if checkpoint.finish.checked.is_none() && changes.as_ref().is_none_or(|files| !files.is_empty())
    {
        checkpoint.verified = None;
    }
    let cost_usd = ((checkpoint.tally.cost_usd - workflow.earlier_cost_usd) * 1e9).round() / 1e9;
    // A host that was killed at this point has recorded the stage already.
    checkpoint.stages.truncate(workflow.number - 1);
    let mut stage = StageOutcome::new(
        workflow.stage.name.clone(),
        ending.status,
        clip(&ending.summary, LONGEST_SUMMARY).into(),
    );
    stage.result = checkpoint.finish.answer.clone();
    stage.verified = checkpoint.finish.checked;
    stage.changes = changes.map(Changes::new);
    stage.cost_usd = (!checkpoint.is_cost_unknown).then_some(cost_usd);
    stage.model = checkpoint.model.clone();
    checkpoint.stages.push(stage);
}

/// Moves on to the next stage. `memory` still belongs to the stage that has ended.
fn go_on_to(
    stage: Stage,
    mut memory: WorkflowMemory,
    opened: &Opened,
    checkpoint: &Checkpoint,
) -> AfterStage {
    let cap = opened.spec.cost_cap_usd;
    memory.sessions.insert(memory.stage.name.clone(), checkpoint.session.clone());
    if memory.number >= MOST_STAGES {
        return broken(opened, &format!("asks for more than {MOST_STAGES} stages"));
    }
    if let Some(name) = stage.continues.as_ref().filter(|name| !memory.sessions.contains_key(*name))
    {
        return broken(
            opened,
            &format!("wants to continue {:?}, and no stage had that name", clip(name, 60)),
        );
    }
    if checkpoint.tally.cost_usd >= cap {
        let cause = format!(
            "Stopped before the stage {}: the task has used up its cost cap of ${cap:.2}.",
            stage.name
        );
        return AfterStage::End(Ending::because(ReasonCode::CostCap, cause));
    }
    let (number, earlier_cost_usd) = (memory.number + 1, checkpoint.tally.cost_usd);
    // Money and time carry over, but each stage has its own allowance of nudges.
    AfterStage::Next(Box::new(Checkpoint {
        workflow: Some(WorkflowMemory {
            stage,
            number,
            has_begun: false,
            earlier_cost_usd,
            ..memory
        }),
        model: None,
        tally: Tally { nudges: 0, ..checkpoint.tally },
        finish: checkpoint.finish.for_next_stage(),
        ..checkpoint.clone()
    }))
}

fn broken(opened: &Opened, fault: &str) -> AfterStage {
    AfterStage::End(Ending::because(
        ReasonCode::PatternBroken,
        format!("The pattern {} {fault}.", opened.plugin.name),
    ))
}

const LONGEST_SUMMARY: usize = 10_000;
