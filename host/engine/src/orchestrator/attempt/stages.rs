//! Handles the two ends of a workflow's stage: its approval and first snapshot, and the choice of
//! what follows.

use serde_json::Value;

use super::cleared::{Cleared, SessionEnd};
use super::site::Site;
use super::{Attempt, NoStart};
use crate::orchestrator::folder_view::FolderView;
use hermes_agents::RunSpec;
use hermes_core::changes::{Changes, FileChange, Warning};
use hermes_core::checkpoint::{Checkpoint, Tally};
use hermes_core::event::Progress;
use hermes_core::note::Note;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::record::Gated;
use hermes_core::remedy::Remedy;
use hermes_core::schema::parse_answer;
use hermes_core::state::{Step, Subject};
use hermes_core::task::{Ending, StageOutcome, Status};
use hermes_core::workflow::{MOST_STAGES, Sequel, Stage, StageReport, WorkflowMemory};
use hermes_git::{Moment, Snapshots, TaskSnapshots, off_thread};
use hermes_util::text::clip;
use hermes_wasm::Plugin;

pub enum AfterStage {
    /// The next stage starts from this checkpoint.
    Next(Box<Checkpoint>),
    End(Ending),
}

impl Attempt<'_> {
    pub(super) async fn await_approval(
        &mut self,
        plugin: &Plugin,
        workflow: &WorkflowMemory,
    ) -> Result<(), NoStart> {
        let Stage { name, approval, .. } = &workflow.stage;
        self.brief.set("stage", name);
        let Some(question) = approval.as_ref().filter(|_| !workflow.has_begun) else {
            return Ok(());
        };
        let text = format!("{} asks: {question}\nStart the stage {name}?", plugin.name);
        let answer = self.ask_before_start(Subject::Stage(workflow.number), text, Vec::new()).await;
        if self.unanswered.is_none() {
            let (action, reason) = (format!("stage {name}"), format!("{} asks first", plugin.name));
            self.recorder.report(Step::Gate(Gated::answered(&action, &reason, &answer)));
        }
        if answer.approved {
            return Ok(());
        }
        let cause = format!("The stage {name} needs approval, and {}.", answer.refusal());
        let reason = match answer.by.is_empty() {
            true => Reason::new(ReasonCode::NeedsApproval, cause).with(Remedy::RunAttended),
            false => Reason::new(ReasonCode::NotApproved, cause),
        };
        Err(reason.into())
    }

    /// Returns the snapshot from which the stage starts.
    pub(super) async fn begin_stage(
        &self,
        workflow: &mut WorkflowMemory,
        site: &Site,
        spec: &RunSpec,
    ) -> Moment {
        let start =
            if workflow.number == 1 { Moment::Before } else { Moment::Stage(workflow.number) };
        if std::mem::replace(&mut workflow.has_begun, true) {
            return start;
        }
        let (number, name) = (workflow.number, workflow.stage.name.clone());
        self.recorder.note(&Note::Stage { number, name, tools: spec.scoped_tools.clone() });
        if let Some(snapshots) = site.snapshots.clone().filter(|_| number > 1)
            && let Err(error) = off_thread(move || take_start(&snapshots, start)).await
        {
            let warning = format!("the folder was not recorded before this stage: {error:#}");
            self.recorder.show(Progress::Warning(&warning));
        }
        start
    }

    /// Records the stage, and asks the workflow what follows it.
    pub(super) async fn end_stage(
        &mut self,
        cleared: &mut Cleared,
        workflow: WorkflowMemory,
        SessionEnd { ending, gave_up_on_check }: SessionEnd,
    ) -> AfterStage {
        let warnings = self.record_folder(cleared).await;
        let changes = changes_since(cleared.site.snapshots.clone(), cleared.start).await;
        record_stage(&mut cleared.run, &workflow, &ending, changes.clone());
        if ending.status != Status::Completed && !gave_up_on_check {
            return AfterStage::End(ending);
        }
        let own_warnings = warnings.iter().skip(workflow.earlier_warnings).cloned().collect();
        let report =
            self.report(cleared, &workflow, ending, changes.unwrap_or_default(), own_warnings);
        self.see_changes().await;
        self.brief.workspace = self.view.clone().map(FolderView::shared);
        let sequel = async {
            cleared.plugin.pattern()?.after_stage(&self.brief, &report, &workflow.notes).await
        };
        let (ending, answer) = match sequel.await {
            Ok((Sequel::Next(stage), notes)) => {
                let memory = WorkflowMemory { notes, earlier_warnings: warnings.len(), ..workflow };
                return go_on_to(stage, memory, cleared);
            }
            Ok((Sequel::Finish(conclusion), _)) => {
                (Ending::completed(conclusion.summary), conclusion.answer)
            }
            Ok((Sequel::Fail(conclusion), _)) => {
                (Ending::because(ReasonCode::WorkflowFailed, conclusion.summary), conclusion.answer)
            }
            Ok(_) => return broken(cleared, "has made a decision that this host cannot follow"),
            Err(why) => {
                return broken(cleared, &format!("failed after the stage {}: {why}", report.name));
            }
        };
        cleared.run.result = answer.and_then(|text| parse_answer(&text).ok());
        AfterStage::End(ending)
    }

    /// Lets the pattern see what the stages so far have changed.
    pub(super) async fn see_changes(&mut self) {
        if let Some(view) = self.view.take() {
            let snapshots = Snapshots::new(&self.services.home).of(&self.state.id);
            self.view = Some(view.after_stage(snapshots).await);
        }
    }

    /// Takes a last snapshot, in case no stage follows. Returns all of the task's warnings.
    async fn record_folder(&self, cleared: &Cleared) -> Vec<Warning> {
        _ = self.recorder.step(Step::Found(self.last_snapshot(&cleared.site).await)).await;
        let stored = self.services.store.task(&self.state.id).await.ok().flatten();
        stored.map(|state| state.findings.warnings).unwrap_or_default()
    }

    fn report(
        &self,
        Cleared { run, site, plan, .. }: &Cleared,
        workflow: &WorkflowMemory,
        ending: Ending,
        changes: Vec<FileChange>,
        mut warnings: Vec<Warning>,
    ) -> StageReport {
        let notes = &run.finish;
        warnings.extend(notes.doubts(notes.lacks_changes && plan.expects_changes()));
        warnings.extend(notes.failed_as_before().filter(|_| notes.checked == Some(false)));
        let failure = notes.last_failure.clone().filter(|_| notes.checked == Some(false));
        let seen = self.view.as_ref().zip(site.snapshots.as_ref());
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

async fn changes_since(snapshots: Option<TaskSnapshots>, start: Moment) -> Option<Vec<FileChange>> {
    let snapshots = snapshots?;
    let compare =
        move || snapshots.differences(&snapshots.get(start)?, &snapshots.get(Moment::After)?);
    Some(off_thread(compare).await.ok()?.into_values().collect())
}

fn record_stage(
    run: &mut Checkpoint,
    workflow: &WorkflowMemory,
    ending: &Ending,
    changes: Option<Vec<FileChange>>,
) {
    // An earlier stage's check says nothing of files that have changed since.
    if run.finish.checked.is_none() && changes.as_ref().is_none_or(|files| !files.is_empty()) {
        run.verified = None;
    }
    let cost_usd = ((run.tally.cost_usd - workflow.earlier_cost_usd) * 1e9).round() / 1e9;
    // A host that was killed at this point has recorded the stage already.
    run.stages.truncate(workflow.number - 1);
    let mut stage = StageOutcome::new(
        workflow.stage.name.clone(),
        ending.status,
        clip(&ending.summary, LONGEST_SUMMARY).into(),
    );
    stage.result = run.finish.answer.clone();
    stage.verified = run.finish.checked;
    stage.changes = changes.map(Changes::new);
    stage.cost_usd = (!run.is_cost_unknown).then_some(cost_usd);
    stage.model = run.model.clone();
    run.stages.push(stage);
}

/// Moves on to the next stage. `memory` still belongs to the stage that has ended.
fn go_on_to(stage: Stage, mut memory: WorkflowMemory, cleared: &Cleared) -> AfterStage {
    let (run, cap) = (&cleared.run, cleared.spec.cost_cap_usd);
    memory.sessions.insert(memory.stage.name.clone(), run.session.clone());
    if memory.number >= MOST_STAGES {
        return broken(cleared, &format!("asks for more than {MOST_STAGES} stages"));
    }
    if let Some(name) = stage.continues.as_ref().filter(|name| !memory.sessions.contains_key(*name))
    {
        return broken(
            cleared,
            &format!("wants to continue {:?}, and no stage had that name", clip(name, 60)),
        );
    }
    if run.tally.cost_usd >= cap {
        let cause = format!(
            "Stopped before the stage {}: the task has used up its cost cap of ${cap:.2}.",
            stage.name
        );
        let reason = Reason::new(ReasonCode::CostCap, cause).with(Remedy::RaiseCostCap);
        return AfterStage::End(reason.into());
    }
    let (number, earlier_cost_usd) = (memory.number + 1, run.tally.cost_usd);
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
        tally: Tally { nudges: 0, ..run.tally },
        finish: run.finish.for_next_stage(),
        ..run.clone()
    }))
}

fn broken(cleared: &Cleared, fault: &str) -> AfterStage {
    AfterStage::End(Ending::because(
        ReasonCode::PatternBroken,
        format!("The pattern {} {fault}.", cleared.plugin.name),
    ))
}

const LONGEST_SUMMARY: usize = 10_000;
