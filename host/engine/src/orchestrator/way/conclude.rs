//! Takes a task from the agent's last words to its ending: the workflow's sequel, the check if that
//! is still due, the last snapshot, and the evidence's say.

use super::landing_check::check_landing;
use super::run::Worked;
use super::sequel::{AfterStage, after_stage};
use super::{Opened, StageRun};
use crate::orchestrator::drive::{Evidence, passed_check};
use hermes_core::changes::{Findings, Warning, WarningKind};
use hermes_core::checkpoint::Checkpoint;
use hermes_core::commands::note_try;
use hermes_core::event::Progress;
use hermes_core::plan::CheckMode;
use hermes_core::proof::Proof;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::review::Review;
use hermes_core::state::RunStep;
use hermes_core::task::{Ending, Status};
use hermes_git::{Moment, named, off_thread};

/// Returns the task's ending, or the step to its next stage.
pub async fn conclude(stage: &StageRun<'_>, opened: &Opened, mut worked: Worked) -> RunStep {
    if let Some(ending) = open_question(stage, opened, &worked).await {
        return RunStep::End(weigh_evidence(stage, opened, &worked.checkpoint, ending).await);
    }
    let ending = match after_stage(stage, opened, &mut worked).await {
        AfterStage::Next(checkpoint) => return RunStep::Stage(checkpoint),
        AfterStage::End(ending) => ending,
    };
    let (verified, mut checkpoint) = (worked.checkpoint.verified, worked.checkpoint);
    let ending = match ending.status {
        Status::Completed => check_if_due(stage, opened, &mut checkpoint, ending).await,
        _ => ending,
    };
    // A check that has passed is a command that works.
    let passed = opened.commands.check.as_ref().filter(|_| checkpoint.verified == Some(true));
    let lesson = passed.and_then(|check| passed_check(check, &opened.site.dir));
    let has_news = lesson.is_some()
        || checkpoint.workflow.is_some()
        || checkpoint.result.is_some()
        || checkpoint.verified != verified;
    if let Some(tried) = lesson {
        note_try(&mut checkpoint.commands, tried);
    }
    if has_news {
        stage.recorder.report(RunStep::Progress(Box::new(checkpoint.clone())));
    }
    RunStep::End(weigh_evidence(stage, opened, &checkpoint, ending).await)
}

/// An agent that has had no answer, and has changed nothing, has not failed. Its task ends with the
/// question.
async fn open_question(stage: &StageRun<'_>, opened: &Opened, worked: &Worked) -> Option<Ending> {
    let is_completed = worked.ending.status == Status::Completed;
    let question = worked.checkpoint.finish.unanswered.as_ref().filter(|_| is_completed)?;
    let snapshots = opened.snapshots.clone()?;
    let (changes, _) = off_thread(move || snapshots.changes_until(Moment::Latest)).await.ok()?;
    let command = format!("{} continue {}", stage.worker.config.home.command(), stage.state.id);
    let cause =
        format!("The agent asks: {question}\n\nIt then said: {}", worked.ending.summary.trim());
    let reason = Reason::new(ReasonCode::NeedsAnswer, cause);
    changes.is_empty().then(|| reason.with(Remedy::AnswerInFollowUp { command }).into())
}

/// A plan can spare its agent the check, but it cannot make a task count as done without it.
async fn check_if_due(
    stage: &StageRun<'_>,
    opened: &Opened,
    checkpoint: &mut Checkpoint,
    ending: Ending,
) -> Ending {
    if is_accepted(checkpoint) && has_changed_since_check(opened).await {
        checkpoint.verified = None;
    }
    if is_accepted(checkpoint) || !needs_check(opened).await {
        return ending;
    }
    if checkpoint.verified.is_none() {
        let Some(launcher) = opened.reopen_sandbox(stage).await else {
            let cause = "The sandbox cannot be opened for the check.";
            return Ending::because(ReasonCode::NoSandbox, cause);
        };
        let evidence = Evidence {
            checker: opened.checker(&launcher),
            expects_changes: false,
            check_mode: CheckMode::Once,
            schema: None,
            hooks: None,
            ..opened.evidence(stage, checkpoint, &launcher)
        };
        let judged = tokio::select! {
            biased;
            stopped = stage.control.stopped() => Err(stopped),
            (_, verified) = evidence.judge() => Ok(verified),
        };
        opened.close_sandbox(stage).await;
        checkpoint.verified = match judged {
            Ok(verified) => verified,
            Err(stopped) => return stopped,
        };
        checkpoint.finish = evidence.notes.into_inner();
    }
    let failure = checkpoint.finish.last_failure.as_ref();
    let Some(failure) =
        failure.filter(|_| checkpoint.verified.is_some() && !is_accepted(checkpoint))
    else {
        return ending;
    };
    let said = ending.summary.trim_end();
    let cause = format!("{said}\n\nBut {}. Its output ends:\n{}", failure.reason, failure.output);
    Ending::because(ReasonCode::CheckFailed, cause)
}

/// Says whether the check has passed, or has only failures that are not the task's.
fn is_accepted(checkpoint: &Checkpoint) -> bool {
    checkpoint.verified.is_some_and(|has_passed| has_passed || checkpoint.finish.adds_no_failure)
}

/// The repository's own check has nothing to say about a task that has changed nothing.
async fn needs_check(opened: &Opened) -> bool {
    let Some(snapshots) = opened.snapshots.clone().filter(|_| opened.commands.is_projects_check)
    else {
        return opened.commands.check.is_some();
    };
    let changes = off_thread(move || snapshots.changes_until(Moment::Latest)).await;
    !changes.is_ok_and(|(changes, _)| changes.is_empty())
}

/// A command in the background may go on writing after the check has passed.
async fn has_changed_since_check(Opened { snapshots, tracker, .. }: &Opened) -> bool {
    let Some(snapshots) = snapshots.clone().filter(|_| tracker.has_worked_since_check()) else {
        return false;
    };
    let compare =
        move || Ok(snapshots.get(Moment::Finish)?.tree != snapshots.take(Moment::Latest)?.tree);
    off_thread(compare).await.unwrap_or(false)
}

pub async fn last_snapshot(stage: &StageRun<'_>, opened: &Opened) -> Findings {
    let Some(snapshots) = &opened.snapshots else { return Findings::default() };
    let has_seen_all = opened.tracker.stop_watching().await;
    let findings = match has_seen_all {
        true => snapshots.conclude_as_last_seen().await,
        false => snapshots.conclude().await,
    };
    // A step is stored only once a full disk has room again, and then the snapshot may work
    // too.
    if findings.changes.is_none()
        && stage.recorder.step(RunStep::Found(Findings::default())).await.is_ok()
    {
        return snapshots.conclude().await;
    }
    findings
}

/// Takes the last snapshot, and lets the evidence have its say on the ending.
async fn weigh_evidence(
    stage: &StageRun<'_>,
    opened: &Opened,
    checkpoint: &Checkpoint,
    ending: Ending,
) -> Ending {
    let mut findings = last_snapshot(stage, opened).await;
    // One stage may have had nothing to add to the work of the others, and commits come out of the
    // sandbox only after the finish.
    let has_other_work = findings.changes.as_ref().is_some_and(|changes| {
        changes.has_moved || (checkpoint.workflow.is_some() && !changes.is_empty())
    });
    let mut doubts = Vec::new();
    if ending.status == Status::Completed {
        doubts = checkpoint.finish.doubts(checkpoint.finish.lacks_changes && !has_other_work);
        if findings.changes.is_none() {
            // The last snapshot has failed, so nothing shows that the change is sound.
            doubts.append(&mut findings.warnings);
        }
        findings.warnings.extend(checkpoint.finish.tests_unchecked());
        if findings.changes.as_ref().is_none_or(|it| !it.is_empty()) {
            let skipped = opened.commands.skipped_check.as_ref();
            findings.warnings.extend(skipped.map(|why| Warning::new(WarningKind::Unchecked, why)));
        }
    }
    findings.warnings.extend(checkpoint.finish.failed_as_before());
    findings.skills.clone_from(&opened.skills);
    findings.reviews.clone_from(&checkpoint.finish.reviews);
    findings.warnings.extend(checkpoint.finish.reviews.iter().filter_map(Review::warning));
    // After any other ending, the agent may have changed files since the verdict.
    let code = ending.reason().map(|reason| reason.code);
    if checkpoint.verified.is_some() && matches!(code, None | Some(ReasonCode::CheckFailed)) {
        findings.warnings.extend(checkpoint.finish.remarks());
        findings.proof = checkpoint.finish.proof.clone().filter(|it| *it != Proof::default());
    }
    let ending = match doubts.first() {
        Some(doubt) if stage.is_strict() => Ending::because(
            ReasonCode::NotAccepted,
            format!(
                "Not accepted under `strict`: {}. The agent said:\n{}",
                doubt.detail, ending.summary
            ),
        ),
        _ => ending,
    };
    findings.warnings.extend(doubts);
    name_others_files(stage, opened).await;
    if ending.status == Status::Completed
        && findings.warnings.iter().all(|it| it.kind.is_for_reviewer())
    {
        findings.warnings.extend(check_landing(stage, opened, checkpoint).await);
    }
    stage.recorder.report(RunStep::Found(findings));
    ending
}

async fn name_others_files(stage: &StageRun<'_>, opened: &Opened) {
    let Some(snapshots) = opened.snapshots.clone() else { return };
    let files = off_thread(move || Ok(snapshots.others_files())).await.unwrap_or_default();
    if !files.is_empty() {
        let note = format!("changed meanwhile, and not by the task: {}", named(&files));
        stage.recorder.show(Progress::Note(&note));
    }
}
