//! Runs one claimed task until its lease can be given back.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::control::Control;
use super::outage::patiently;
use super::plan::Planner;
use super::recorder::{self, NotTaken, Recorder};
use super::sandbox_check::SandboxCheck;
use super::way::{StageRun, take_stage};
use crate::delivery::Delivery;
use crate::routing::Routing;
use crate::tasks::KeptVersions;
use crate::tasks::{Intake, Tasks};
use hermes_agents::Runners;
use hermes_config::{Config, ConfigSource};
use hermes_core::approver::Approver;
use hermes_core::event::{Observer, Progress};
use hermes_core::reason::ReasonCode;
use hermes_core::state::{Phase, RunStep, Source, TaskState};
use hermes_core::task::{Ending, Outcome, Task};
use hermes_memory::FileMemory;
use hermes_sandbox::launch::{Deadline, Launcher};
use hermes_store::{ClaimedTask, Store};
use hermes_util::error::{Error, Result};

pub struct Worker {
    pub(super) store: Arc<dyn Store>,
    pub(super) tasks: Arc<Tasks>,
    pub(super) intake: Intake,
    pub(super) delivery: Arc<Delivery>,
    pub(super) config: ConfigSource,
    pub(super) observer: Observer,
    pub(super) memory: FileMemory,
    pub(super) routing: Routing,
    pub(super) planner: Planner,
    pub(super) runners: Arc<Runners>,
    /// These approvers are the terminal or an embedder's own.
    pub(super) approvers: Vec<Arc<dyn Approver>>,
    pub(super) sandbox_helper: Option<PathBuf>,
}

impl Worker {
    /// Runs a task for `run` or the library, without putting it in the queue.
    pub async fn run_directly(&self, task: Task, control: &Control) -> Result<Outcome> {
        let config = self.config.load()?;
        if task.host.is_some() {
            return Err(Error::Usage(ON_ANOTHER_HOST.into()));
        }
        let task = self.intake.accept(task, Some(&config)).await?;
        self.intake.check_config_for(&task, &config).await?;
        self.delivery.follow(&config).await?;
        self.tasks.settle_lapsed().await?;
        let state = TaskState::new(control.task_id(), task, Source::Direct);
        let is_used =
            || Error::Usage("this Control has had its task. Make a new one for each".into());
        let claim = self.store.begin(state).await?.ok_or_else(is_used)?;
        let state = Box::pin(self.work(claim, control)).await?;
        Ok(state.outcome().expect("a task that is in no queue always gets an ending"))
    }

    /// Returns all who are asked, beside whoever answers through the store.
    pub(super) fn approvers(&self, config: &Config) -> Vec<Arc<dyn Approver>> {
        self.approvers.iter().cloned().chain(self.delivery.approvers(config)).collect()
    }

    pub fn sandbox_check(&self) -> SandboxCheck {
        SandboxCheck { home: self.config.home.clone(), helper: self.sandbox_helper.clone() }
    }

    /// Returns the state in which the task was left. After an error, the task has ended as failed
    /// or is queued again.
    pub async fn work(&self, claim: ClaimedTask, control: &Control) -> Result<TaskState> {
        let ClaimedTask { state, lease } = claim;
        let span = tracing::info_span!(parent: None, "task", id = state.id);
        let deadline = lease.deadline();
        let launcher = Launcher {
            deadline: deadline.clone(),
            presence: lease.presence(),
            patience: if state.source == Source::Queue {
                Duration::from_hours(1)
            } else {
                SHORT_PATIENCE
            },
            cache: Some(self.config.home.cache()),
            ..Launcher::default()
        };
        let (recorder, mut writer) = recorder::open(recorder::Parts {
            store: self.store.clone(),
            tasks: self.tasks.clone(),
            delivery: self.delivery.clone(),
            host_observer: self.observer.clone(),
            own_observer: control.observer.clone(),
            state: state.clone(),
            has_deadline: deadline.is_some(),
        });
        let work = async {
            let taken = tokio::select! {
                biased;
                never = stop_at(deadline.as_ref(), control) => never,
                never = self.listen(&state, &recorder, control) => never,
                taken = self.take_stages(&state, &recorder, launcher, control) => taken,
            };
            let (last_step, result) = match taken {
                Ok(step) => (step, Ok(())),
                Err(error) => {
                    (self.after_error(&state, &error, &recorder, control).await, Err(error))
                }
            };
            let is_stored = recorder.step(last_step).await.is_ok();
            self.tasks.flush().await;
            (result, is_stored)
        };
        let work_and_write = async {
            tokio::select! {
                biased;
                result = work => result,
                never = writer.run() => never,
            }
        };
        let (result, is_stored) = work_and_write.instrument(span).await;
        lease.give_back();
        let mut state = writer.into_state();
        // An ending that the store has refused, as after a lost lease, lands nothing.
        let stored = if is_stored {
            Some(state.clone())
        } else {
            self.store.task(&state.id).await.ok().flatten()
        };
        if let Some(ended) =
            stored.filter(|it| it.phase == Phase::Ended && it.claims == state.claims)
        {
            self.tasks.close_snapshots(&ended).await;
            state.record.landed = Box::pin(self.tasks.land_as_wished(&ended)).await;
            if !ended.run.stages.is_empty() {
                // The next recovery clears any versions that this call leaves.
                _ = KeptVersions::new(&*self.store).clear_unneeded().await;
            }
        }
        result.map(|()| state)
    }

    /// Takes the task through its stages, and returns its last step under this lease.
    async fn take_stages(
        &self,
        state: &TaskState,
        recorder: &Recorder,
        launcher: Launcher,
        control: &Control,
    ) -> Result<RunStep> {
        if let Some(ending) = &state.stop {
            return Ok(RunStep::End(ending.clone()));
        }
        self.await_other_hosts(state, control).await?;
        let mut later = None;
        loop {
            let config = self.config.load()?;
            let state =
                self.tasks.placement.localised(later.take().unwrap_or_else(|| state.clone()))?;
            let briefed = || self.tasks.briefed(state.clone());
            let state = &Box::pin(patiently(launcher.deadline.as_ref(), briefed)).await?;
            let resume = config.serve.resume;
            let stage =
                StageRun::new(self, state, control, config, recorder.clone(), launcher.clone());
            let step = Box::pin(take_stage(&stage)).await?;
            self.share_changes(state, &step, launcher.deadline.as_ref()).await;
            match step {
                RunStep::End(ending) if control.is_interruption(&ending) => {
                    return Ok(RunStep::Release { resume, otherwise: ending });
                }
                step @ RunStep::Stage(_) => match recorder.step(step).await {
                    Ok(()) => {
                        later = patiently(launcher.deadline.as_ref(), || self.store.task(&state.id))
                            .await?
                    }
                    Err(NotTaken::Failed(error)) => return Err(error),
                    Err(NotTaken::Rejected(_)) => later = None,
                },
                step => return Ok(step),
            }
            if later.is_none() {
                return Ok(RunStep::End(Ending::because(ReasonCode::LeaseLost, LEASE_LOST)));
            }
        }
    }

    /// Holds a queued task back if the trouble is the machine's. Any other error ends the task.
    async fn after_error(
        &self,
        state: &TaskState,
        error: &Error,
        recorder: &Recorder,
        control: &Control,
    ) -> RunStep {
        let code = match error {
            Error::Usage(_) => ReasonCode::InvalidTask,
            _ => ReasonCode::HostFailed,
        };
        let ending = Ending::because(code, error.to_string());
        if state.source == Source::Direct
            || !(error.may_pass() || matches!(error, Error::Config(_)))
        {
            return RunStep::End(ending);
        }
        recorder.show(Progress::Warning(&format!("the task is held back: {error}")));
        let pause = Duration::from_secs(1 << state.claims.min(6)) / 2;
        _ = tokio::time::timeout(pause, control.stopped()).await;
        RunStep::Release { resume: false, otherwise: ending }
    }

    /// Passes on what others ask of the task through the store. It never returns.
    async fn listen<T>(&self, claimed: &TaskState, recorder: &Recorder, control: &Control) -> T {
        let lease_id = |state: &TaskState| state.lease.as_ref().map(|lease| lease.id.clone());
        let mut changes = self.store.changes(Some(&claimed.id));
        loop {
            changes.wait().await;
            let Ok(stored) = self.store.task(&claimed.id).await else { continue };
            let Some(state) = stored.filter(|state| lease_id(state) == lease_id(claimed)) else {
                control.end(Ending::because(ReasonCode::LeaseLost, LEASE_LOST));
                continue;
            };
            if let Some(ending) = state.stop {
                control.end(ending);
            }
            if state.phase == Phase::Running {
                let taken = state.nudges.into_iter().take_while(|text| control.nudge(text)).count();
                if taken > 0 {
                    _ = recorder.step(RunStep::TakeNudges(taken)).await;
                }
            }
        }
    }
}

/// Stops the agent when the lease's deadline passes, so that no more calls pass the gate. It never
/// returns.
async fn stop_at<T>(deadline: Option<&Deadline>, control: &Control) -> T {
    if let Some(deadline) = deadline {
        deadline.passed().await;
        control.end(Ending::because(ReasonCode::LeaseLost, NOT_RENEWED));
    }
    std::future::pending().await
}

/// Somebody is waiting for a `run`, and can mend what the system is short of.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
const LEASE_LOST: &str =
    "The host lost its hold on the task, because store.db or locks/ was removed.";
const NOT_RENEWED: &str = "The host could not renew its lease in the fleet's database.";
const ON_ANOTHER_HOST: &str = "the task's folder is on another host of the fleet. Pass any host's \
    address to --url, which queues it for that one";
