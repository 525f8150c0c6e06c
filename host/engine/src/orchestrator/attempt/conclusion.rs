//! Does what comes between the agent's last words and the task's ending: it runs the check if that
//! is still due, takes the last snapshot, and weighs the evidence.

use super::Attempt;
use super::cleared::Cleared;
use super::site::Site;
use crate::orchestrator::control::Control;
use crate::orchestrator::drive::Evidence;
use hermes_core::changes::{Findings, Warning, WarningKind};
use hermes_core::event::Progress;
use hermes_core::plan::CheckMode;
use hermes_core::reason::ReasonCode;
use hermes_core::state::Step;
use hermes_core::task::{Ending, Status};
use hermes_git::{Moment, named, off_thread};

impl Attempt<'_> {
    /// Runs the check if it is still due. A plan can spare its agent the check, but the task cannot
    /// count as done without one.
    pub(super) async fn check_if_due(
        &mut self,
        cleared: &mut Cleared,
        ending: Ending,
        control: &Control,
    ) -> Ending {
        if ending.status != Status::Completed {
            return ending;
        }
        if cleared.run.verified == Some(true) && has_changed_since_check(cleared).await {
            cleared.run.verified = None;
        }
        if !self.is_check_due(cleared).await {
            return ending;
        }
        if cleared.run.verified.is_none() {
            if cleared.spec.is_sandboxed()
                && self.enter_sandbox(&cleared.plugin, &mut cleared.spec).await.is_err()
            {
                return Ending::because(
                    ReasonCode::NoSandbox,
                    "The sandbox cannot be opened for the check.",
                );
            }
            let evidence = Evidence {
                verify: self.check(&cleared.site, &cleared.plugin, &cleared.spec),
                expects_changes: false,
                check_mode: CheckMode::Once,
                schema: None,
                ..self.evidence(cleared)
            };
            let judged = tokio::select! {
                biased;
                stopped = control.stopped() => Err(stopped),
                (_, verified) = evidence.judge() => Ok(verified),
            };
            self.leave_watched_sandbox(cleared).await;
            match judged {
                Ok(verified) => {
                    (cleared.run.verified, cleared.run.finish) =
                        (verified, evidence.notes.into_inner())
                }
                Err(stopped) => return stopped,
            }
        }
        match cleared
            .run
            .finish
            .last_failure
            .as_ref()
            .filter(|_| cleared.run.verified == Some(false))
        {
            Some(failure) => Ending::because(
                ReasonCode::CheckFailed,
                format!(
                    "{}\n\nBut {}. Its output ends:\n{}",
                    ending.summary.trim_end(),
                    failure.reason,
                    failure.output
                ),
            ),
            None => ending,
        }
    }

    /// The repository's own check has nothing to say about a task that has changed nothing.
    async fn is_check_due(&self, Cleared { site, plugin, spec, run, .. }: &Cleared) -> bool {
        if run.verified == Some(true) || self.check(site, plugin, spec).is_none() {
            return false;
        }
        let Some(snapshots) = site.snapshots.clone().filter(|_| site.project.verify.is_some())
        else {
            return true;
        };
        let changes = off_thread(move || snapshots.changes_until(Moment::Latest)).await;
        !changes.is_ok_and(|(changes, _)| changes.files.is_empty())
    }

    pub(super) async fn last_snapshot(&self, site: &Site) -> Findings {
        let Some(snapshots) = &site.snapshots else { return Findings::default() };
        let findings = snapshots.conclude().await;
        // A step is stored only once a full disk has room again, and then the snapshot may work
        // too.
        if findings.changes.is_none()
            && self.recorder.step(Step::Found(Findings::default())).await.is_ok()
        {
            return snapshots.conclude().await;
        }
        findings
    }

    /// Takes the last snapshot, and lets the evidence have its say on the ending.
    pub(super) async fn conclude(
        &mut self,
        cleared: &mut Cleared,
        ending: Ending,
        control: &Control,
    ) -> Ending {
        let Cleared { site, run, .. } = &*cleared;
        let mut findings = self.last_snapshot(site).await;
        // One stage may have had nothing to add to the work of the others.
        let has_other_work = run.workflow.is_some()
            && findings.changes.as_ref().is_some_and(|it| !it.files.is_empty());
        let mut doubts = Vec::new();
        if ending.status == Status::Completed {
            doubts = run.finish.doubts(run.finish.lacks_changes && !has_other_work);
            if findings.changes.is_none() {
                // The last snapshot has failed, so nothing shows that the change is sound.
                doubts.append(&mut findings.warnings);
            }
            findings.warnings.extend(run.finish.tests_unchecked());
            if findings.changes.as_ref().is_none_or(|it| !it.files.is_empty()) {
                let skipped = site.skipped_check.as_ref();
                findings
                    .warnings
                    .extend(skipped.map(|why| Warning::new(WarningKind::Unchecked, why)));
            }
        }
        findings.warnings.extend(run.finish.failed_as_before());
        let ending = match doubts.first() {
            Some(doubt) if self.is_strict() => Ending::because(
                ReasonCode::NotAccepted,
                format!(
                    "Not accepted under `strict`: {}. The agent said:\n{}",
                    doubt.detail, ending.summary
                ),
            ),
            _ => ending,
        };
        findings.warnings.extend(doubts);
        self.name_others_files(site).await;
        if ending.status == Status::Completed && findings.warnings.is_empty() {
            findings.warnings.extend(self.check_landing(cleared, control).await);
        }
        self.recorder.report(Step::Found(findings));
        ending
    }

    async fn name_others_files(&self, site: &Site) {
        let Some(snapshots) = site.snapshots.clone() else { return };
        let files = off_thread(move || Ok(snapshots.others_files())).await.unwrap_or_default();
        if !files.is_empty() {
            let note = format!("changed meanwhile, and not by the task: {}", named(&files));
            self.recorder.show(Progress::Note(&note));
        }
    }
}

/// A command in the background may go on writing after the check has passed.
async fn has_changed_since_check(Cleared { site, tracker, .. }: &Cleared) -> bool {
    let Some(snapshots) = site.snapshots.clone().filter(|_| tracker.has_worked_since_check())
    else {
        return false;
    };
    let compare =
        move || Ok(snapshots.get(Moment::Finish)?.tree != snapshots.take(Moment::Latest)?.tree);
    off_thread(compare).await.unwrap_or(false)
}
