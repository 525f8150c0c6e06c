//! From the spawn to the ending: the agent's sessions, one for each attempt, and what they left.

use std::sync::Arc;

use tempfile::TempDir;

use super::Attempt;
use super::site::{Site, describe_changes};
use crate::gate::Gate;
use crate::model::changes::{Findings, Warning, WarningKind};
use crate::model::checkpoint::{CheckFailure, Checkpoint, FinishNotes, Tally};
use crate::model::event::Progress;
use crate::model::state::Step;
use crate::model::task::{Ending, Status};
use crate::orchestrator::control::Control;
use crate::orchestrator::drive::{Drive, Evidence, Reviewer, Watch};
use crate::plugin::Plugin;
use crate::runner::{Abilities, RunSpec, Runner, Session};
use crate::supervisor::Settings;
use crate::workspace::{Moment, off_thread};

/// All that is needed to start the agent.
pub struct Cleared {
    pub plugin: Plugin,
    pub runner: Arc<dyn Runner>,
    pub spec: RunSpec,
    pub site: Site,
    pub gate: Arc<Gate>,
    pub run: Checkpoint,
    pub loop_threshold: u32,
    pub expects_changes: bool,
    pub _scratch: TempDir,
}

impl Attempt<'_> {
    pub(super) async fn work(&mut self, mut cleared: Cleared, control: &Control) -> Ending {
        if let Some(snapshots) = cleared.site.snapshots.clone() {
            cleared.spec.describe_changes =
                Some(Arc::new(move || Box::pin(describe_changes(snapshots.clone())) as _));
        }
        let first_prompt = cleared.spec.prompt.clone();
        let ending = loop {
            let (settings, reviewer) = (self.settings(&cleared), self.reviewer(&cleared));
            let drive =
                Drive::new(settings, &cleared.run, reviewer, &*cleared.runner, &cleared.spec);
            let (ending, run) = drive.run(control).await;
            cleared.run = run;
            self.leave_sandbox().await;
            let Some(failure) = self.calls_for_another_attempt(&cleared) else { break ending };
            if let Err(error) = self.start_over(&mut cleared, &first_prompt, &failure).await {
                self.recorder
                    .show(Progress::Warning(&format!("no further attempt is made: {error:#}")));
                break ending;
            }
        };
        self.conclude(&cleared, ending).await
    }

    /// The check's failure, if that is what stopped the last attempt and there is room for another.
    fn calls_for_another_attempt(
        &self,
        Cleared { run, spec, .. }: &Cleared,
    ) -> Option<CheckFailure> {
        let was_stopped_by_check =
            run.interventions.last().is_some_and(|it| it.stopped && it.is_verify());
        let has_room = run.failed_attempts + 1 < self.state.task.attempts.unwrap_or(1)
            && run.tally.cost_usd < spec.cost_cap_usd;
        run.finish
            .last_failure
            .clone()
            .filter(|failure| was_stopped_by_check && has_room && !failure.cannot_start)
    }

    /// Keeps the failed attempt's changes, puts the folder back, and readies a fresh session.
    async fn start_over(
        &mut self,
        cleared: &mut Cleared,
        prompt: &str,
        failure: &CheckFailure,
    ) -> anyhow::Result<()> {
        let snapshots = cleared.site.snapshots.clone();
        let snapshots = snapshots
            .ok_or_else(|| anyhow::anyhow!("without a snapshot, the folder cannot be put back"))?;
        let number = cleared.run.failed_attempts + 1;
        let changes = off_thread(move || {
            snapshots.swap_back()?;
            let (changes, _) = snapshots.changes_until(Moment::Attempt(number))?;
            snapshots.restore(Moment::Attempt(number), Moment::Before)?;
            Ok(changes)
        })
        .await?;
        self.recorder.show(Progress::Note(&format!(
            "attempt {number} has failed, and is undone: {}. `diff --attempt {number}` shows it. Starting afresh",
            changes.lines(5).join(", ")
        )));
        let Cleared { spec, run, plugin, .. } = cleared;
        (spec.session, spec.spent_usd) = (Session::fresh(), run.tally.cost_usd);
        spec.prompt = format!(
            "{prompt}\n\nSupervisor: an earlier attempt at this task failed, and its changes have been \
             undone. Try another way. It had changed: {}. In the end, {}. Its output ends:\n{}",
            changes.lines(20).join(", "),
            failure.reason,
            failure.output
        );
        // Money, time and the interventions' numbers run on. The allowance of nudges is the attempt's own.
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

    /// Takes the last snapshot, and lets the evidence have its say on the ending.
    async fn conclude(&self, Cleared { site, run, .. }: &Cleared, ending: Ending) -> Ending {
        let mut findings = Findings::default();
        if let Some(snapshots) = &site.snapshots {
            findings = snapshots.conclude().await;
            // A step is stored only once a full disk has room again, and then this may work too.
            if findings.changes.is_none()
                && self.recorder.step(Step::Found(Findings::default())).await.is_ok()
            {
                findings = snapshots.conclude().await;
            }
        }
        let (notes, mut doubts) = (&run.finish, Vec::new());
        if ending.status == Status::Completed {
            if notes.lacks_changes {
                doubts.push(Warning::new(
                    WarningKind::NoChange,
                    "the agent finished without changing a file",
                ));
            }
            if let Some(files) = &notes.weakened_tests {
                let detail =
                    format!("the check fails with these as they were before the task: {files}");
                doubts.push(Warning::new(WarningKind::TestsWeakened, detail));
            }
        }
        if let (Some(before), Some(now)) = (&notes.failed_before, &notes.last_failure)
            && before.is_like(now)
        {
            let detail = format!("before the agent started, {} in the same way", before.reason);
            findings.warnings.push(Warning::new(WarningKind::CheckFailedBefore, detail));
        }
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

    fn reviewer(
        &self,
        Cleared { plugin, spec, site, gate, run, expects_changes, .. }: &Cleared,
    ) -> Reviewer {
        Reviewer {
            gate: gate.clone(),
            watch: Watch::new(plugin, self.brief.clone(), run.watcher.clone()),
            evidence: Evidence {
                verify: self.check(site, plugin, spec),
                snapshots: site.snapshots.clone(),
                expects_changes: *expects_changes,
                test_globs: site.project.tests.clone(),
                notes: run.finish.clone().into(),
                recorder: self.recorder.clone(),
            },
            operator: self.operator.clone(),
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
            time_limit: task.time_limit.unwrap_or(usual_limit),
            park: task.park.unwrap_or(config.park),
            started_at: jiff::Timestamp::now().as_second(),
            earlier: run.tally,
        }
    }
}
