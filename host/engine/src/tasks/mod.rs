//! This module is the service that the command line, the server and runs all call to read or change
//! a task.

mod account;
mod actions;
mod answers;
mod briefing;
mod chains;
mod chat;
mod default_worktree;
mod diff;
mod feed;
mod forges;
mod forget;
mod intake;
mod kept;
mod landing;
mod placement;
mod prompts;
mod prune;
mod queries;
mod recovery;
mod refusal;
mod review;
mod schedules;
mod situation;
mod spent;
mod successors;
mod told_sessions;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use self::account::{Account, AgentStep};
pub use self::actions::TaskAction;
pub use self::briefing::{
    Briefing, Confidence, Conflict, Entry as BriefingEntry, verdict_in_words,
};
pub use self::chat::Chat;
pub use self::default_worktree::{Unsuited, leaves_place_open, why_no_worktree};
pub use self::diff::Diff;
pub use self::feed::{Feed, FeedEvent};
pub use self::forges::{ForgeView, PullRequestView};
pub use self::intake::{Intake, check_project_file};
pub use self::kept::KeptVersions;
pub use self::landing::{CommitOrigin, LandOptions, Landing, LandingPreview};
pub(crate) use self::landing::{HookTrial, Resumed, ask_for_message, branch_name};
pub use self::placement::{Custody, OnThisHost, Placement, Work};
pub use self::prompts::StagePrompts;
pub use self::prune::{PruneOptions, Pruned};
pub use self::refusal::Refusal;
pub use self::review::{Discarded, Undone};
pub use self::schedules::ScheduleView;
pub use self::situation::{Situation, Turn};
use crate::delivery::Delivery;
use crate::workbench::Workshop;
use hermes_config::ConfigSource;
use hermes_core::event::{Event, Observer, Progress};
use hermes_core::reason::ReasonCode;
use hermes_core::state::{Input, Rejection, Source, TaskState};
use hermes_core::task::{Ending, Task, new_task_id};
use hermes_memory::FileMemory;
use hermes_store::{Accepted, Applied, Entry, Occasion, Store};
use hermes_util::error::Result;

pub struct Tasks {
    store: Arc<dyn Store>,
    memory: FileMemory,
    pub placement: Arc<dyn Placement>,
    delivery: Arc<Delivery>,
    pub workshop: Workshop,
    config: ConfigSource,
    observer: Observer,
    is_memory_behind: AtomicBool,
    known_merges: Arc<landing::KnownMerges>,
}

impl Tasks {
    pub fn new(
        store: Arc<dyn Store>,
        placement: Arc<dyn Placement>,
        memory: FileMemory,
        delivery: Arc<Delivery>,
        workshop: Workshop,
    ) -> Self {
        let (config, observer) = (workshop.config.clone(), workshop.observer.clone());
        let is_memory_behind = AtomicBool::new(false);
        Self {
            store,
            memory,
            placement,
            delivery,
            workshop,
            config,
            observer,
            is_memory_behind,
            known_merges: Arc::default(),
        }
    }

    /// Queues a task, and returns its id once it is on disk.
    pub async fn submit(
        &self,
        task: Task,
        key: Option<String>,
        most: u32,
    ) -> Result<String, Refusal> {
        self.submit_as(&new_task_id(), task, key, most).await
    }

    async fn submit_as(
        &self,
        id: &str,
        task: Task,
        key: Option<String>,
        most: u32,
    ) -> Result<String, Refusal> {
        let state = TaskState::new(id, task, Source::Queue);
        match self.store.submit(state, key, most).await? {
            Accepted::New(transition) => {
                self.publish(&transition.events).await;
                Ok(transition.state.id)
            }
            Accepted::Again(task_id) => Ok(task_id),
            Accepted::Conflict => Err(Refusal::Conflict(
                "that idempotency key was used for another task. Use a new one".into(),
            )),
            Accepted::Full => Err(Refusal::TooMany(format!(
                "the queue is full ({most} tasks). Submit later, or raise max-queue under [serve]"
            ))),
        }
    }

    /// Once this returns, the task ends as `aborted`, whatever becomes of its host.
    pub async fn cancel(&self, id: &str) -> Result<(), Refusal> {
        let ending = Ending::because(ReasonCode::Cancelled, "Cancelled by the operator.");
        match self.apply(id, Input::Stop(ending.clone())).await? {
            Applied::Done(transition) if transition.state.lease.is_none() => Ok(()),
            Applied::Done(_) => {
                // If the task's host has died, nobody else may be there to end the task.
                _ = self.settle_lapsed().await;
                Ok(())
            }
            // An imported task may have no ending, and nobody to give it one.
            Applied::Rejected(Rejection::NoSuchTask) => match self.record(id).await? {
                record if record.is_open() => Ok(self.end_stray(record, ending).await?),
                record => Err(Refusal::of(Rejection::NotNow(record.status), id, "cancelled")),
            },
            Applied::Rejected(rejection) => Err(Refusal::of(rejection, id, "cancelled")),
        }
    }

    pub async fn nudge(&self, id: &str, text: String) -> Result<(), Refusal> {
        if text.trim().is_empty() || text.len() > LONGEST_NUDGE {
            return Err(Refusal::Invalid(format!(
                "a nudge has 1 to {LONGEST_NUDGE} bytes of text"
            )));
        }
        _ = self.settle_lapsed().await;
        let rejection = match self.apply(id, Input::Nudge(text)).await? {
            Applied::Done(_) => return Ok(()),
            Applied::Rejected(Rejection::NoSuchTask) => {
                Rejection::NotNow(self.record(id).await?.status)
            }
            Applied::Rejected(rejection) => rejection,
        };
        Err(Refusal::of(rejection, id, "nudged"))
    }

    /// Returns the state of a task that must have ended for `action` to be done to it.
    pub async fn ended(&self, id: &str, action: &str) -> Result<TaskState, Refusal> {
        self.settle_lapsed().await?;
        let state = self.placement.localised(match self.store.task(id).await? {
            Some(state) => state,
            None => TaskState::from_memory(self.record(id).await?),
        })?;
        if state.lease.is_some() || state.record.is_open() {
            let status = if state.is_from_memory { state.record.status } else { state.status() };
            return Err(Refusal::Conflict(format!(
                "the task is {status}, so it cannot be {action}. Wait for its end, or cancel it"
            )));
        }
        Ok(state)
    }

    /// Makes a transition, and gets its events to memory and to all who follow.
    pub async fn apply(&self, id: &str, input: Input) -> Result<Applied> {
        let applied = self.store.apply(id, input).await?;
        if let Applied::Done(transition) = &applied {
            self.publish(&transition.events).await;
        }
        Ok(applied)
    }

    /// Makes the transitions for several steps of a run, and gets their events to memory and to all
    /// who follow.
    pub async fn apply_all(&self, id: &str, entries: &[Entry]) -> Result<Vec<Applied>> {
        let all = self.store.apply_all(id, entries).await?;
        for applied in &all {
            if let Applied::Done(transition) = applied {
                self.publish(&transition.events).await;
            }
        }
        Ok(all)
    }

    /// Appends to memory the events that it still lacks. If that fails, the store keeps them for
    /// the next time.
    pub async fn flush(&self) {
        self.update_memory_or_warn(Occasion::Routine).await;
    }

    /// Brings memory up to date with all that any host has stored.
    pub async fn catch_up(&self) -> Result<()> {
        self.store.update_memory(&self.memory).await
    }

    /// Gives memory what it needs before it answers a question.
    pub async fn before_reading(&self) -> Result<()> {
        if self.store.is_memory_due(Occasion::BeforeReading) {
            self.catch_up().await?;
        }
        Ok(())
    }

    /// Updates memory if that is due, and warns once for each spell of failure.
    async fn update_memory_or_warn(&self, occasion: Occasion) {
        if !self.store.is_memory_due(occasion) {
            return;
        }
        let updated = self.catch_up().await;
        let was_behind = self.is_memory_behind.swap(updated.is_err(), Ordering::Relaxed);
        if let Err(error) = updated
            && !was_behind
        {
            let warning = format!("events wait in the store until memory can take them: {error}");
            (self.observer)(Progress::Warning(&warning));
        }
    }

    async fn publish(&self, events: &[Event]) {
        if !events.is_empty() {
            self.update_memory_or_warn(Occasion::AfterWriting).await;
        }
        for event in events {
            self.delivery.publish(|| Some(event.clone()));
            (self.observer)(Progress::Recorded(event));
        }
    }
}

const LONGEST_NUDGE: usize = 10_000;
