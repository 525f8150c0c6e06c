//! Runs the agent's sessions, one for each attempt.

use anyhow::Context;

use super::{Opened, StageRun, escalation};
use crate::orchestrator::drive::{Drive, Judge, Serving, Watch};
use crate::reviewers::Reviewers;
use hermes_agents::{RunSpec, Session};
use hermes_core::changes::WarningKind;
use hermes_core::checkpoint::{CheckFailure, Checkpoint, FinishNotes, Tally};
use hermes_core::event::Progress;
use hermes_core::note::Note;
use hermes_core::state::RunStep;
use hermes_core::supervisor::{NEAR_CAP, Settings};
use hermes_core::task::{Ending, Status};
use hermes_core::tools::unique;
use hermes_git::{Moment, off_thread};

pub struct Worked {
    /// The last session has ended in this way. The evidence may still overrule it.
    pub ending: Ending,
    pub checkpoint: Checkpoint,
    /// The check still failed when the agent had had all its nudges.
    pub gave_up_on_check: bool,
}

pub async fn run(stage: &StageRun<'_>, opened: &Opened) -> Worked {
    let mut worked = run_session(stage, opened, &opened.spec, &opened.checkpoint).await;
    while let Some(failure) = worth_another_attempt(stage, opened, &worked) {
        match start_over(stage, opened, &mut worked.checkpoint, &failure).await {
            Ok(spec) => worked = run_session(stage, opened, &spec, &worked.checkpoint).await,
            Err(error) => {
                let warning = format!("no further attempt is made: {error:#}");
                stage.recorder.show(Progress::Warning(&warning));
                break;
            }
        }
    }
    worked
}

async fn run_session(
    stage: &StageRun<'_>,
    opened: &Opened,
    spec: &RunSpec,
    earlier: &Checkpoint,
) -> Worked {
    let judge = Judge {
        gate: opened.gate.clone(),
        watch: Watch::new(&opened.plugin, opened.brief.clone(), earlier.watcher.clone())
            .map(|watch| watch.looking_through(opened.view.clone())),
        evidence: opened.evidence(stage, earlier, &spec.launcher),
        operator: stage.operator.clone(),
        recorder: stage.recorder.clone(),
        serving: Serving::new(opened.served.clone(), stage.config.max_questions),
        reviewers: Reviewers::of(&stage.worker.planner.delivery, &stage.config),
        brief: stage.brief(),
        pattern: opened.plugin.name.clone(),
    };
    let settings = settings(stage, opened, earlier.tally);
    let drive = Drive::new(settings, earlier, judge, &*opened.runner, spec);
    let (ending, checkpoint) = Box::pin(drive.run(stage.control)).await;
    opened.close_sandbox(stage).await;
    let last = checkpoint.interventions.iter().skip(earlier.interventions.len()).next_back();
    let gave_up_on_check = last.is_some_and(|it| it.stopped && it.is_verify());
    Worked { ending, checkpoint, gave_up_on_check }
}

/// Returns what was wrong with an attempt, if another attempt could cure it and there is room for one.
fn worth_another_attempt(
    stage: &StageRun<'_>,
    opened: &Opened,
    worked: &Worked,
) -> Option<CheckFailure> {
    let Checkpoint { failed_attempts, tally, finish, .. } = &worked.checkpoint;
    let may_escalate = escalation::is_open(stage, &worked.checkpoint);
    // Work that has passed its check is not given up for an attempt that would run out of money.
    if may_escalate
        && worked.ending.status == Status::Completed
        && finish.checked.is_some()
        && tally.cost_usd < NEAR_CAP * opened.spec.cost_cap_usd
    {
        return lack_of_proof(finish);
    }
    let has_room = (may_escalate || failed_attempts + 1 < stage.state.task.attempts.unwrap_or(1))
        && tally.cost_usd < opened.spec.cost_cap_usd;
    finish
        .last_failure
        .clone()
        .filter(|failure| worked.gave_up_on_check && has_room && !failure.cannot_start)
}

fn lack_of_proof(finish: &FinishNotes) -> Option<CheckFailure> {
    let warnings = finish.remarks();
    let unproven = warnings.into_iter().find(|warning| warning.kind == WarningKind::Unproven)?;
    let reason = format!("nothing proved the change: {}", unproven.detail);
    Some(CheckFailure { reason, output: String::new(), cannot_start: false })
}

/// Keeps the failed attempt's changes, puts the folder back, and returns a fresh session's spec.
async fn start_over(
    stage: &StageRun<'_>,
    opened: &Opened,
    checkpoint: &mut Checkpoint,
    failure: &CheckFailure,
) -> anyhow::Result<RunSpec> {
    let snapshots =
        opened.snapshots.clone().context("without a snapshot, the folder cannot be put back")?;
    let (number, start) = (checkpoint.failed_attempts + 1, opened.start);
    let (changes, restoration) = off_thread(move || {
        let (changes, attempt) = snapshots.changes_until(Moment::Attempt(number))?;
        let has_lost = attempt.change.is_some_and(|change| !change.lost.is_empty());
        anyhow::ensure!(!has_lost, "this one has moved or destroyed what no snapshot holds");
        Ok((changes, snapshots.restoration(Moment::Attempt(number), start)?))
    })
    .await?;
    let paths = restoration.paths();
    opened.tracker.while_changing(paths, off_thread(move || restoration.carry_out())).await?;
    stage.recorder.note(&Note::AttemptUndone { number, changes: changes.lines(5) });
    let session = Session::fresh();
    // Money, time and the interventions' numbers run on. The allowance of nudges is the attempt's own.
    *checkpoint = Checkpoint {
        session: checkpoint.session.as_ref().map(|_| session.id().into()),
        failed_attempts: number,
        tally: Tally { nudges: 0, ..checkpoint.tally },
        finish: checkpoint.finish.for_next_attempt(),
        watcher: Default::default(),
        model: None,
        verified: Some(false).filter(|_| checkpoint.verified == Some(false)),
        ..checkpoint.clone()
    };
    _ = stage.recorder.step(RunStep::Progress(Box::new(checkpoint.clone()))).await;
    let model = escalation::model(stage, checkpoint);
    if let Some(model) = &model {
        stage.recorder.show(Progress::Note(&format!("the next attempt is made with {model}")));
    }
    let output = match failure.output.as_str() {
        "" => String::new(),
        output => format!(" Its output ends:\n{output}"),
    };
    let prompt = format!(
        "{}\n\nSupervisor: an earlier attempt at this task failed, and its changes have been \
         undone. Try another way. It had changed: {}. In the end, {}.{output}",
        opened.opening,
        changes.lines(20).join(", "),
        failure.reason,
    );
    let launcher =
        opened.reopen_sandbox(stage).await.context("the sandbox cannot be opened again")?;
    let spent_usd = checkpoint.tally.cost_usd;
    let model = model.or(opened.spec.model.clone());
    Ok(RunSpec { prompt, session, model, spent_usd, launcher, ..opened.spec.clone() })
}

fn settings(stage: &StageRun<'_>, opened: &Opened, earlier: Tally) -> Settings {
    let (task, config, spec) = (&stage.state.task, &stage.config, &opened.spec);
    let time_limit = task.time_limit_or(config.time_limit);
    let unmetered_time_limit = task.time_limit_or(config.unmetered_time_limit);
    Settings {
        tools: Some(unique(
            spec.tools.iter().cloned().chain(opened.served.approvals().into_keys()),
        )),
        cost_cap_usd: spec.cost_cap_usd,
        loop_threshold: opened.prepared.loop_threshold,
        max_interventions: task.max_interventions.unwrap_or(config.max_interventions),
        max_withheld: config.max_withheld,
        stuck_timeout: task.stuck_timeout.unwrap_or(config.stuck_timeout),
        tool_timeout: config.tool_timeout,
        max_calls: Some(config.unmetered_max_calls).filter(|most| *most > 0),
        request_timeout: Some(spec.request_timeout),
        time_limit,
        unmetered_time_limit: Some(unmetered_time_limit).filter(|limit| *limit != time_limit),
        is_metered: opened.runner.abilities().live_cost,
        park: task.park.unwrap_or(config.park),
        started_at: jiff::Timestamp::now().as_second(),
        earlier,
    }
}
