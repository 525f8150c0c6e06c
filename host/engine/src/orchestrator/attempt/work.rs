//! This module covers a task from the spawn to the ending: the agent's sessions, one for each
//! attempt, and what they left.

use std::sync::Arc;

use super::Attempt;
use super::cleared::{Cleared, SessionEnd};
use super::site::describe_changes;
use super::stages::AfterStage;
use crate::orchestrator::control::Control;
use crate::orchestrator::drive::{Drive, Evidence, Reviewer, Watch, passed_check};
use hermes_agents::{Abilities, Session};
use hermes_core::checkpoint::{CheckFailure, Checkpoint, FinishNotes, Tally};
use hermes_core::commands::note_try;
use hermes_core::event::Progress;
use hermes_core::note::Note;
use hermes_core::plan::CheckMode;
use hermes_core::state::Step;
use hermes_core::supervisor::Settings;
use hermes_git::{Moment, off_thread};
use hermes_sandbox::Sandbox;

impl Attempt<'_> {
    /// Returns the task's ending, or the step to its next stage.
    pub(super) async fn work(&mut self, mut cleared: Cleared, control: &Control) -> Step {
        let end = self.run_sessions(&mut cleared, control).await;
        // After an interruption, the next host goes on with this same stage.
        let workflow =
            cleared.run.workflow.clone().filter(|_| !control.is_interruption(&end.ending));
        let ending = match workflow {
            Some(workflow) => match self.end_stage(&mut cleared, workflow, end).await {
                AfterStage::Next(checkpoint) => return Step::Stage(checkpoint),
                AfterStage::End(ending) => ending,
            },
            None => {
                cleared.run.result = cleared.run.finish.answer.clone();
                end.ending
            }
        };
        let verified = cleared.run.verified;
        let ending = self.check_if_due(&mut cleared, ending, control).await;
        let has_learned = self.learn_check(&mut cleared);
        let run = &cleared.run;
        if run.workflow.is_some() || run.result.is_some() || run.verified != verified || has_learned
        {
            self.recorder.report(Step::Progress(Box::new(run.clone())));
        }
        Step::End(self.conclude(&mut cleared, ending, control).await)
    }

    /// Notes a check that has passed as a command that works. Returns whether there is such a
    /// check.
    fn learn_check(&self, Cleared { site, plugin, spec, run, .. }: &mut Cleared) -> bool {
        let check = self.check(site, plugin, spec).filter(|_| run.verified == Some(true));
        let passed = check.and_then(|check| passed_check(&check, &site.dir));
        passed.map(|tried| note_try(&mut run.commands, tried)).is_some()
    }

    /// Runs one session for each attempt.
    async fn run_sessions(&mut self, cleared: &mut Cleared, control: &Control) -> SessionEnd {
        if let Some(snapshots) = cleared.site.snapshots.clone() {
            cleared.spec.describe_changes =
                Some(Arc::new(move || Box::pin(describe_changes(snapshots.clone())) as _));
        }
        loop {
            let (settings, reviewer) = (self.settings(cleared), self.reviewer(cleared));
            let drive =
                Drive::new(settings, &cleared.run, reviewer, &*cleared.runner, &cleared.spec);
            let (ending, run) = drive.run(control).await;
            let own = run.interventions.iter().skip(cleared.run.interventions.len()).next_back();
            let end = SessionEnd {
                ending,
                gave_up_on_check: own.is_some_and(|it| it.stopped && it.is_verify()),
            };
            cleared.run = run;
            self.leave_watched_sandbox(cleared).await;
            let Some(failure) =
                self.room_for_another_attempt(cleared).filter(|_| end.gave_up_on_check)
            else {
                return end;
            };
            if let Err(error) = self.start_over(cleared, &failure).await {
                self.recorder
                    .show(Progress::Warning(&format!("no further attempt is made: {error:#}")));
                return end;
            }
        }
    }

    /// The commits that come out of a closing sandbox are the task's.
    pub(super) async fn leave_watched_sandbox(&mut self, cleared: &Cleared) {
        match self.sandbox.as_ref().is_some_and(Sandbox::has_used_git) {
            true => cleared.tracker.while_changing(Vec::new(), self.leave_sandbox()).await,
            false => self.leave_sandbox().await,
        }
    }

    /// Returns the check's failure, if another attempt could cure it and there is room for one.
    fn room_for_another_attempt(
        &self,
        Cleared { run, spec, .. }: &Cleared,
    ) -> Option<CheckFailure> {
        let has_room = run.failed_attempts + 1 < self.state.task.attempts.unwrap_or(1)
            && run.tally.cost_usd < spec.cost_cap_usd;
        run.finish.last_failure.clone().filter(|failure| has_room && !failure.cannot_start)
    }

    /// Keeps the failed attempt's changes, puts the folder back, and readies a fresh session.
    async fn start_over(
        &mut self,
        cleared: &mut Cleared,
        failure: &CheckFailure,
    ) -> anyhow::Result<()> {
        let snapshots = cleared.site.snapshots.clone();
        let snapshots = snapshots
            .ok_or_else(|| anyhow::anyhow!("without a snapshot, the folder cannot be put back"))?;
        let (number, start) = (cleared.run.failed_attempts + 1, cleared.start);
        let (changes, restoration) = off_thread(move || {
            let (changes, attempt) = snapshots.changes_until(Moment::Attempt(number))?;
            let has_lost = attempt.change.is_some_and(|change| !change.lost.is_empty());
            anyhow::ensure!(!has_lost, "this one has moved or destroyed what no snapshot holds");
            Ok((changes, snapshots.restoration(Moment::Attempt(number), start)?))
        })
        .await?;
        let paths = restoration.paths();
        cleared.tracker.while_changing(paths, off_thread(move || restoration.carry_out())).await?;
        self.recorder.note(&Note::AttemptUndone { number, changes: changes.lines(5) });
        let Cleared { spec, run, plugin, opening, .. } = cleared;
        (spec.session, spec.spent_usd) = (Session::fresh(), run.tally.cost_usd);
        spec.prompt = format!(
            "{opening}\n\nSupervisor: an earlier attempt at this task failed, and its changes have been \
             undone. Try another way. It had changed: {}. In the end, {}. Its output ends:\n{}",
            changes.lines(20).join(", "),
            failure.reason,
            failure.output
        );
        // Money, time and the interventions' numbers carry over, but each attempt has its own
        // allowance of nudges.
        *run = Checkpoint {
            session: run.session.as_ref().map(|_| spec.session.id().into()),
            failed_attempts: number,
            tally: Tally { nudges: 0, ..run.tally },
            finish: FinishNotes {
                failed_before: run.finish.failed_before.take(),
                ..FinishNotes::default()
            },
            watcher: Default::default(),
            ..run.clone()
        };
        _ = self.recorder.step(Step::Progress(Box::new(run.clone()))).await;
        self.enter_sandbox(plugin, spec)
            .await
            .map_err(|_| anyhow::anyhow!("the sandbox cannot be opened again"))
    }

    fn reviewer(&self, cleared: &Cleared) -> Reviewer {
        Reviewer {
            gate: cleared.gate.clone(),
            watch: Watch::new(&cleared.plugin, self.brief.clone(), cleared.run.watcher.clone()),
            evidence: self.evidence(cleared),
            operator: self.operator.clone(),
            recorder: self.recorder.clone(),
        }
    }

    pub(super) fn evidence(
        &self,
        Cleared { plugin, spec, site, run, plan, start, tracker, .. }: &Cleared,
    ) -> Evidence {
        Evidence {
            verify: self.check(site, plugin, spec).filter(|_| plan.check_mode() != CheckMode::None),
            snapshots: site.snapshots.clone(),
            tracker: tracker.clone(),
            scratch: spec.scratch.clone(),
            start: *start,
            expects_changes: plan.expects_changes(),
            check_mode: plan.check_mode(),
            // The plan has been validated.
            schema: plan.result_schema().ok().flatten().map(Arc::new),
            last_words: Default::default(),
            test_globs: site.project.tests.clone(),
            notes: run.finish.clone().into(),
            recorder: self.recorder.clone(),
        }
    }

    fn settings(&self, Cleared { spec, runner, run, loop_threshold, .. }: &Cleared) -> Settings {
        let (task, config, Abilities { live_cost, .. }) =
            (&self.state.task, &self.config, runner.abilities());
        let usual_limit = if live_cost { config.time_limit } else { config.unmetered_time_limit };
        Settings {
            tools: Some(spec.tools.clone()),
            cost_cap_usd: spec.cost_cap_usd,
            loop_threshold: *loop_threshold,
            max_interventions: task.max_interventions.unwrap_or(config.max_interventions),
            max_withheld: config.max_withheld,
            stuck_timeout: task.stuck_timeout.unwrap_or(config.stuck_timeout),
            tool_timeout: config.tool_timeout,
            max_calls: Some(config.unmetered_max_calls).filter(|most| !live_cost && *most > 0),
            time_limit: task.time_limit_or(usual_limit),
            park: task.park.unwrap_or(config.park),
            started_at: jiff::Timestamp::now().as_second(),
            earlier: run.tally,
        }
    }
}
