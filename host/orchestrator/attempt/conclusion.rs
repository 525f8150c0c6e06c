//! What comes between the agent's last words and the task's ending: the check, if that is still due,
//! the last snapshot, and the evidence's say.

use super::Attempt;
use super::cleared::Cleared;
use super::site::Site;
use crate::model::changes::Findings;
use crate::model::plan::CheckMode;
use crate::model::state::Step;
use crate::model::task::{Ending, Status};
use crate::orchestrator::control::Control;
use crate::orchestrator::drive::Evidence;
use crate::workspace::{Moment, off_thread};

impl Attempt<'_> {
    /// A plan can spare its agent the check, but it cannot make a task count as done without it.
    pub(super) async fn check_if_due(
        &mut self,
        cleared: &mut Cleared,
        ending: Ending,
        control: &Control,
    ) -> Ending {
        if ending.status != Status::Completed || !self.is_check_due(cleared).await {
            return ending;
        }
        if cleared.run.verified.is_none() {
            if cleared.spec.is_sandboxed()
                && self.enter_sandbox(&cleared.plugin, &mut cleared.spec).await.is_err()
            {
                return Ending::new(Status::Failed, "The sandbox cannot be opened for the check.");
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
            self.leave_sandbox().await;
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
            Some(failure) => Ending::new(
                Status::Failed,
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
        let changes = off_thread(move || snapshots.changes_until(Moment::Finish)).await;
        !changes.is_ok_and(|(changes, _)| changes.files.is_empty())
    }

    pub(super) async fn last_snapshot(&self, site: &Site) -> Findings {
        let Some(snapshots) = &site.snapshots else { return Findings::default() };
        let findings = snapshots.conclude().await;
        // A step is stored only once a full disk has room again, and then this may work too.
        if findings.changes.is_none()
            && self.recorder.step(Step::Found(Findings::default())).await.is_ok()
        {
            return snapshots.conclude().await;
        }
        findings
    }

    /// Takes the last snapshot, and lets the evidence have its say on the ending.
    pub(super) async fn conclude(
        &self,
        Cleared { site, run, .. }: &Cleared,
        ending: Ending,
    ) -> Ending {
        let mut findings = self.last_snapshot(site).await;
        // One stage may have had nothing to add to the work of the others.
        let has_other_work = run.workflow.is_some()
            && findings.changes.as_ref().is_some_and(|it| !it.files.is_empty());
        let doubts = match ending.status {
            Status::Completed => run.finish.doubts(run.finish.lacks_changes && !has_other_work),
            _ => Vec::new(),
        };
        findings.warnings.extend(run.finish.failed_as_before());
        let ending = match doubts.first() {
            Some(doubt) if self.state.task.strict.unwrap_or(self.config.strict) => Ending::new(
                Status::Failed,
                format!(
                    "Not accepted under `strict`: {}. The agent said:\n{}",
                    doubt.detail, ending.summary
                ),
            ),
            _ => ending,
        };
        findings.warnings.extend(doubts);
        self.recorder.report(Step::Found(findings));
        ending
    }
}
