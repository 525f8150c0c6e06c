//! Runs one claimed task until its lease can be given back.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::attempt::{Attempt, AttemptServices};
use super::control::Control;
use super::recorder::{self, NotTaken, Recorder};
use crate::config::ConfigSource;
use crate::delivery::Delivery;
use crate::launch::Launcher;
use crate::launch::sandbox::probe;
use crate::model::event::{Observer, Progress};
use crate::model::state::{Phase, Source, Step, TaskState};
use crate::model::task::{Ending, Outcome, Status, Task};
use crate::store::{Claim, Store};
use crate::tasks::{Intake, Tasks};
use crate::util::error::{Error, Result};

pub struct Worker {
    pub(super) store: Arc<dyn Store>,
    pub(super) tasks: Arc<Tasks>,
    pub(super) intake: Intake,
    pub(super) delivery: Arc<Delivery>,
    pub(super) config: ConfigSource,
    pub(super) observer: Observer,
    pub(super) for_attempts: AttemptServices,
}

impl Worker {
    /// For `run` and the library: the task never enters the queue.
    pub async fn run_directly(&self, task: Task, control: &Control) -> Result<Outcome> {
        let config = self.config.load()?;
        if task.sandbox.unwrap_or(config.sandbox) {
            // The sandbox's trial can run while the task is routed. A failure shows when it is opened.
            tokio::spawn(probe(self.for_attempts.sandbox_helper.clone()));
        }
        let task = self.intake.accept(task, Some(&config)).await?;
        self.intake.check_config_for(&task, &config).await?;
        self.delivery.follow(&config).await?;
        self.tasks.settle_lapsed().await?;
        let state = TaskState::new(control.task_id(), task, Source::Direct);
        let is_used =
            || Error::Usage("this Control has had its task. Make a new one for each".into());
        let claim = self.store.begin(state).await?.ok_or_else(is_used)?;
        let state = self.work(claim, control).await?;
        Ok(state.outcome().expect("a task that is in no queue always gets an ending"))
    }

    /// The state in which the task was left. After an error it has ended as failed, or is queued again.
    pub async fn work(&self, claim: Claim, control: &Control) -> Result<TaskState> {
        let Claim { state, lease } = claim;
        let span = tracing::info_span!(parent: None, "task", id = state.id);
        let launcher = Launcher {
            presence: lease.presence(),
            patience: if state.source == Source::Queue {
                Duration::from_hours(1)
            } else {
                SHORT_PATIENCE
            },
            ..Launcher::default()
        };
        let (recorder, mut writer) = recorder::open(recorder::Parts {
            store: self.store.clone(),
            tasks: self.tasks.clone(),
            delivery: self.delivery.clone(),
            host_observer: self.observer.clone(),
            own_observer: control.observer.clone(),
            state: state.clone(),
        });
        let work = async {
            let attempted = tokio::select! {
                biased;
                never = self.listen(&state, &recorder, control) => never,
                attempted = self.attempt(&state, &recorder, launcher, control) => attempted,
            };
            let (last_step, result) = match attempted {
                Ok(step) => (step, Ok(())),
                Err(error) => {
                    (self.after_error(&state, &error, &recorder, control).await, Err(error))
                }
            };
            _ = recorder.step(last_step).await;
            self.tasks.flush().await;
            result
        };
        let work_and_write = async {
            tokio::select! {
                biased;
                result = work => result,
                never = writer.run() => never,
            }
        };
        let result = work_and_write.instrument(span).await;
        lease.give_back();
        let mut state = writer.into_state();
        if state.phase == Phase::Ended {
            state.record.landed = self.tasks.land_as_wished(&state).await;
        }
        result.map(|()| state)
    }

    /// The last step of the task under this lease.
    async fn attempt(
        &self,
        state: &TaskState,
        recorder: &Recorder,
        launcher: Launcher,
        control: &Control,
    ) -> Result<Step> {
        if let Some(ending) = &state.stop {
            return Ok(Step::End(ending.clone()));
        }
        let mut later = None;
        loop {
            let (state, config) = (later.as_ref().unwrap_or(state), self.config.load()?);
            let resume = config.serve.resume;
            let attempt =
                Attempt::new(&self.for_attempts, state, config, recorder.clone(), launcher.clone());
            match attempt.run(control).await? {
                Step::End(ending) if control.is_interruption(&ending) => {
                    return Ok(Step::Release { resume, otherwise: ending });
                }
                step @ Step::Stage(_) => match recorder.step(step).await {
                    Ok(()) => later = self.store.task(&state.id).await?,
                    Err(NotTaken::Failed(error)) => return Err(error),
                    Err(NotTaken::Rejected(_)) => later = None,
                },
                step => return Ok(step),
            }
            if later.is_none() {
                return Ok(Step::End(Ending::new(Status::Failed, LEASE_LOST)));
            }
        }
    }

    /// The machine's trouble holds a queued task back. Anything else ends the task.
    async fn after_error(
        &self,
        state: &TaskState,
        error: &Error,
        recorder: &Recorder,
        control: &Control,
    ) -> Step {
        let ending = Ending::new(Status::Failed, error.to_string());
        if state.source == Source::Direct
            || !(error.may_pass() || matches!(error, Error::Config(_)))
        {
            return Step::End(ending);
        }
        recorder.show(Progress::Warning(&format!("the task is held back: {error}")));
        let pause = Duration::from_secs(1 << state.claims.min(6)) / 2;
        _ = tokio::time::timeout(pause, control.stopped()).await;
        Step::Release { resume: false, otherwise: ending }
    }

    /// Passes on what others ask of the task through the store. It never returns.
    async fn listen<T>(&self, claimed: &TaskState, recorder: &Recorder, control: &Control) -> T {
        let lease_id = |state: &TaskState| state.lease.as_ref().map(|lease| lease.id.clone());
        let mut changes = self.store.changes(Some(&claimed.id));
        loop {
            changes.wait().await;
            let Ok(stored) = self.store.task(&claimed.id).await else { continue };
            let Some(state) = stored.filter(|state| lease_id(state) == lease_id(claimed)) else {
                control.end(Ending::new(Status::Failed, LEASE_LOST));
                continue;
            };
            if let Some(ending) = state.stop {
                control.end(ending);
            }
            if state.phase == Phase::Running {
                let taken = state.nudges.into_iter().take_while(|text| control.nudge(text)).count();
                if taken > 0 {
                    _ = recorder.step(Step::TakeNudges(taken)).await;
                }
            }
        }
    }
}

/// Somebody is waiting for a `run`, and can mend what the system is short of.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
const LEASE_LOST: &str =
    "The host lost its hold on the task, because store.db or locks/ was removed.";
