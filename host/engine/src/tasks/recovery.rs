//! Finishes what a process left undone when it died. Any process may do it, at any time.

use std::sync::mpsc;

use tokio::task::spawn_blocking;

use super::Tasks;
use crate::tasks::KeptVersions;
use hermes_core::changes::{Findings, WarningKind};
use hermes_core::event::Progress;
use hermes_core::history::TaskRecord;
use hermes_core::reason::ReasonCode;
use hermes_core::state::{Input, Phase, TaskState};
use hermes_core::task::Ending;
use hermes_git::{Snapshots, off_thread};
use hermes_memory::Index;
use hermes_sandbox::{Abandoned, News};
use hermes_store::Lapsed;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Result};

impl Tasks {
    /// Recovers for a command that only reads. Such a command goes on, whatever is wrong with the
    /// store.
    pub async fn recover_or_warn(&self) {
        if let Err(error) = self.recover().await
            && !error.is_read_only()
        {
            (self.observer)(Progress::Warning(&error.to_string()));
        }
    }

    pub async fn recover(&self) -> Result<()> {
        self.settle_lapsed().await?;
        self.catch_up().await?;
        let strays = self.store.unknown(self.memory.ask(Index::open_tasks).await?).await?;
        // An import may be between a task's first event and its last.
        let no_import = match strays.is_empty() {
            true => None,
            false => Some(self.store.lock("import").await?),
        };
        for id in strays {
            if let Some(record) = self.memory.task(&id).await?.filter(TaskRecord::is_open) {
                self.end_stray(record, Ending::because(ReasonCode::LeaseLost, NOT_IN_STORE))
                    .await?;
            }
        }
        drop(no_import);
        // Nothing depends on this clearing, and the next recovery tries it again.
        _ = KeptVersions::new(&*self.store).clear_unneeded().await;
        self.finish_forgetting().await
    }

    /// Ends, or queues again, each task whose host has died.
    pub async fn settle_lapsed(&self) -> Result<()> {
        for Lapsed { task_id, lease } in self.store.lapsed().await? {
            let Some(state) = self.store.task(&task_id).await? else { continue };
            let resume = self.config.load()?.serve.resume;
            self.placement.settle_lapse(self, state, lease, resume).await?;
        }
        Ok(())
    }

    /// Removes a lost run's temporary folder, carries over what git did in its sandbox, and takes
    /// its last snapshot.
    pub async fn clear_up_after(&self, state: &TaskState) -> Option<Findings> {
        if let Some(scratch) = state.scratch.clone() {
            _ = blocking(move || std::fs::remove_dir_all(&scratch).at(&scratch)).await;
        }
        let mut sandboxes = self.abandoned_sandboxes().await;
        sandboxes.retain(|sandbox| sandbox.task_id() == state.id);
        let (teller, heard) = mpsc::channel();
        let is_due = !sandboxes.is_empty();
        let carry_over = move || {
            sandboxes.into_iter().for_each(|it| it.finish(&|news| drop(teller.send(news))));
        };
        let mut findings = match Snapshots::new(&self.config.home).of(&state.id) {
            Some(snapshots) => Some(snapshots.salvage(is_due.then_some(carry_over)).await),
            None => {
                _ = spawn_blocking(carry_over).await;
                None
            }
        };
        for news in heard.try_iter() {
            (self.observer)(Progress::Note(&news.to_string()));
            if let News::Stranded(detail) = news {
                findings.get_or_insert_default().add(Findings::warning(WarningKind::Lost, detail));
            }
        }
        findings
    }

    /// Carries over the commits of all dead sandboxes, so that none turns up after an `undo`, and
    /// none is in a worktree that looks untouched.
    pub(super) async fn settle_sandboxes(&self) -> Result<()> {
        self.settle_lapsed().await?;
        for sandbox in self.abandoned_sandboxes().await {
            // A task that still has its lease is salvaged when that lapses.
            if self.store.task(sandbox.task_id()).await?.is_none_or(|it| it.lease.is_none()) {
                let observer = self.observer.clone();
                let tell = move |news: News| observer(Progress::Note(&news.to_string()));
                _ = spawn_blocking(move || sandbox.finish(&tell)).await;
            }
        }
        Ok(())
    }

    async fn abandoned_sandboxes(&self) -> Vec<Abandoned> {
        let home = self.config.home.clone();
        blocking(move || Ok(Abandoned::all(home.root()))).await.unwrap_or_default()
    }

    /// Once a task has ended, its folder need not be followed any more.
    pub async fn close_snapshots(&self, state: &TaskState) {
        let snapshots = Snapshots::new(&self.config.home).of(&state.id);
        if let Some(snapshots) = snapshots.filter(|_| state.phase == Phase::Ended) {
            // Whatever a failure leaves here is deleted with the snapshots themselves.
            _ = off_thread(move || snapshots.close()).await;
        }
    }

    /// Gives an ending to a task that memory has and the store has not. It is never run, because
    /// its check and its limits are not known.
    pub(super) async fn end_stray(&self, record: TaskRecord, ending: Ending) -> Result<()> {
        let state = TaskState { stop: Some(ending), ..TaskState::from_memory(record) };
        if let Some(claim) = self.store.begin(state).await? {
            let lease = claim.lease.id().into();
            self.apply(&claim.state.id, Input::Lapse { lease, resume: false }).await?;
            claim.lease.give_back();
        }
        Ok(())
    }
}

const NOT_IN_STORE: &str = "No host has this task: store.db was lost, its host was killed, or it was \
    imported unfinished. Submit it again.";
