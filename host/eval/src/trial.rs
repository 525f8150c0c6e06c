//! This module runs one trial with a checkout, a memory and a host of its own, all of which go when
//! the trial is over.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::arm::Arm;
use super::design::{Design, EvalTask, Slot};
use super::ledger::{Start, TrialResult};
use super::past::Past;
use super::place::Place;
use super::verdict::{Verdict, judge};
use hermes_config::{Config, ConfigSource};
use hermes_core::reason::ReasonCode;
use hermes_core::state::{Phase, TaskState};
use hermes_core::task::{Ending, Task};
use hermes_engine::orchestrator::{Builder, Control, Services, TrialHost};
use hermes_git::{Baseline, off_thread};
use hermes_sandbox::{remove_caches, remove_sessions};
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::make_private_dir;
use hermes_util::text::one_line;
use hermes_util::tree::remove_tree;
use hermes_wasm::Plugin;

/// The bench holds what all trials of an eval are run with.
pub struct Bench<'a> {
    pub place: &'a Place,
    /// This source belongs to the real home.
    source: &'a ConfigSource,
    new_host: &'a dyn Fn() -> Builder,
    /// This folder holds the host's worktrees.
    worktrees: PathBuf,
}

impl<'a> Bench<'a> {
    pub fn new(
        place: &'a Place,
        source: &'a ConfigSource,
        new_host: &'a dyn Fn() -> Builder,
    ) -> Result<Self> {
        let worktrees = Baseline::parent_folder(&source.home, &source.load()?);
        let worktrees = worktrees.map_err(|error| Error::Config(format!("{error:#}")))?;
        Ok(Self { place, source, new_host, worktrees })
    }

    /// No two trials have the same path, so nothing that a tool keeps by path passes between them.
    pub fn checkout_for(&self, task: &EvalTask, id: &str) -> PathBuf {
        self.checkouts().join(id).join(&task.folder_name)
    }

    pub async fn run(
        &self,
        design: &Design,
        slot: Slot,
        start: &Start,
        past: Option<Arc<Past>>,
        stop: &CancellationToken,
    ) -> TrialResult {
        let host = match self.set_up(design, slot, &start.id, past).await {
            Ok(host) => host,
            Err(error) => {
                return TrialResult::unpaid(&start.id, Verdict::NotRun, format!("{error:#}"));
            }
        };
        let control = Control::for_task(start.id.clone());
        let stop_when_asked = async {
            stop.cancelled().await;
            control.end(Ending::because(ReasonCode::Cancelled, "The eval was stopped."));
            std::future::pending().await
        };
        let ran = tokio::select! {
            biased;
            never = stop_when_asked => never,
            ran = host.worker.run_directly(request(design, slot, start), &control) => ran,
        };
        match (host.store.task(&start.id).await, ran) {
            (Ok(Some(state)), _) => self.result(&host, &state, start).await,
            (Ok(None), Err(error)) => {
                TrialResult::unpaid(&start.id, Verdict::NotRun, error.to_string())
            }
            _ => cut_off(start, 0.0, "its record was lost"),
        }
    }

    /// Returns the result of a trial whose `eval` was killed. It waits until the trial's processes
    /// are gone.
    pub async fn salvage(&self, start: &Start) -> TrialResult {
        let look = async || {
            let host = self.host(Config::default(), Vec::new())?;
            let state = host.store.task(&start.id).await?;
            host.tasks.settle_lapsed().await?;
            Result::<_>::Ok((host, state))
        };
        match look().await {
            Ok((host, Some(state))) if was_ended_by_host(&state) => {
                self.result(&host, &state, start).await
            }
            Ok((_, Some(state))) if state.record.has_spawned => {
                cut_off(start, state.charge_usd(), KILLED)
            }
            Ok(_) => TrialResult::unpaid(&start.id, Verdict::Interrupted, KILLED.into()),
            Err(_) => cut_off(start, 0.0, KILLED),
        }
    }

    /// Keeps the trial's log, and removes all else that it has left.
    pub async fn clear_away(&self, start: &Start) -> Result<()> {
        let (state, logs, checkouts) =
            (self.place.trial_state(), self.place.logs(), self.checkouts());
        let (home, start) = (self.source.home.clone(), start.clone());
        blocking(move || {
            let log = home.clone().with_state_in(state.clone()).run_log(&start.id);
            if let Some(name) = log.file_name().filter(|_| log.exists()) {
                make_private_dir(&logs)
                    .and_then(|()| fs::rename(&log, logs.join(name)))
                    .at(&logs)?;
            }
            remove_tree(&checkouts).at(&checkouts)?;
            _ = checkouts.parent().map(fs::remove_dir);
            remove_sessions(home.root(), &start.id).at(home.root())?;
            remove_caches(home.root(), &start.dir).at(home.root())?;
            remove_tree(&state).at(&state)
        })
        .await
    }

    fn checkouts(&self) -> PathBuf {
        self.worktrees.join("trials").join(&self.place.name)
    }

    async fn set_up(
        &self,
        design: &Design,
        slot: Slot,
        id: &str,
        past: Option<Arc<Past>>,
    ) -> anyhow::Result<Services> {
        let (task, arm) = (&design.tasks[slot.task], &design.arms[slot.arm]);
        let (baseline, root) = (task.baseline.clone(), self.checkout_for(task, id));
        let plugins = [&arm.patterns[..], &arm.other_plugins].concat();
        let host = self.host(self.config(task, arm, &root), plugins)?;
        let remarks = off_thread(move || baseline.check_out(&root)).await;
        let remarks = remarks.map_err(|error| error.context("cannot check the task out"))?;
        anyhow::ensure!(remarks.is_empty(), remarks.join("; "));
        if let Some(past) = past {
            let (hidden, path) =
                (past.hidden_from(&task.entry, &self.source.redactor), host.memory.path());
            blocking(move || past.write_without(&hidden, &path).at(&path)).await?;
            host.memory.copy_vectors_from(&self.source.home).await;
        }
        Ok(host)
    }

    fn host(&self, config: Config, patterns: Vec<Plugin>) -> Result<Services> {
        let state = self.place.trial_state();
        make_private_dir(&state).at(&state)?;
        (self.new_host)()
            .for_trial(TrialHost { state, config: Arc::new(config), patterns })
            .services()
    }

    /// Outside the sandbox, only the gate stands between an agent and the places that hold the answer.
    fn config(&self, task: &EvalTask, arm: &Arm, checkout: &Path) -> Config {
        let mut config = arm.config.clone();
        for folder in task.baseline.source_folders() {
            if !checkout.starts_with(folder) {
                config.close_off(folder, "**", OFF_LIMITS);
            }
        }
        config.close_off(&self.worktrees, "{mirrors,*-*-*-*-*}", OFF_LIMITS);
        config
    }

    async fn result(&self, host: &Services, state: &TaskState, start: &Start) -> TrialResult {
        let (Some(outcome), Ok(events)) =
            (state.outcome(), host.store.agent_events(&state.id).await)
        else {
            return cut_off(start, state.charge_usd(), "its record was lost");
        };
        let events: Vec<_> = events.into_iter().map(|(_, event)| event).collect();
        let (verdict, reason) = judge(&outcome, &events);
        let mut warnings: BTreeSet<_> =
            outcome.warnings.iter().map(|it| it.kind.to_string()).collect();
        if verdict == Verdict::Passed && outcome.changes.is_some_and(|it| it.files.is_empty()) {
            warnings.insert("passed-unchanged".into());
        }
        TrialResult {
            id: start.id.clone(),
            verdict,
            reason: one_line(&self.source.redactor.text(&reason), 1000),
            cost_usd: state.charge_usd(),
            is_cost_known: outcome.cost_usd.is_some(),
            duration_ms: outcome.duration_ms,
            warnings: warnings.into_iter().collect(),
        }
    }
}

fn request(design: &Design, slot: Slot, start: &Start) -> Task {
    let (task, arm) = (&design.tasks[slot.task], &design.arms[slot.arm].entry);
    Task {
        pattern: design.pair(slot).pattern.clone(),
        params: task.entry.param.clone(),
        verify: Some(task.entry.check.clone()),
        trust_folder: task.is_trusted,
        model: arm.model.clone(),
        escalate: arm.escalate.clone(),
        runner: arm.runner.clone(),
        cost_cap_usd: Some(start.cost_cap_usd),
        time_limit: design.time_limit,
        // The file's limits can only lower the pattern's own.
        is_narrow: true,
        ..Task::new(&task.entry.text, &start.dir)
    }
}

/// Says whether the trial's host has ended the task. An ending from an earlier salvage does not
/// count.
fn was_ended_by_host(state: &TaskState) -> bool {
    let code = state.ending.as_ref().and_then(Ending::reason).map(|reason| reason.code);
    state.phase == Phase::Ended && code != Some(ReasonCode::HostKilled)
}

/// Makes the result of a trial that was cut off. What it spent after its last report is not known,
/// so it counts as its whole cap.
fn cut_off(start: &Start, reported_usd: f64, reason: &str) -> TrialResult {
    TrialResult {
        cost_usd: start.cost_cap_usd.max(reported_usd),
        is_cost_known: false,
        ..TrialResult::unpaid(&start.id, Verdict::Interrupted, reason.into())
    }
}

const KILLED: &str = "the eval was killed";
const OFF_LIMITS: &str = "a trial works only in its own checkout";
