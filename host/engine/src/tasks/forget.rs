//! Forgets a task or a lesson. The intention is stored first, so whoever comes next finishes the
//! erasing.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use super::{Refusal, Tasks};
use crate::orchestrator::KeptResults;
use hermes_core::record::{Forgotten, Record};
use hermes_git::Snapshots;
use hermes_memory::Imported;
use hermes_memory::{Index, Lesson};
use hermes_sandbox::remove_sessions;
use hermes_store::Selection;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Result};

impl Tasks {
    /// Takes an id or its start, and returns the whole id. To forget a task again is no error.
    pub async fn forget(&self, start: &str) -> Result<String, Refusal> {
        self.recover().await?;
        let id = match self.whole_id(start).await {
            Err(Refusal::NoSuchTask(start)) => return self.forgotten_id(start).await,
            found => found?,
        };
        let has_not_ended =
            || Refusal::Conflict(format!("the task {id} has not ended. Cancel it first"));
        let record = match self.store.task(&id).await? {
            Some(state) => state.record,
            None => self.record(&id).await?,
        };
        let spend = Forgotten { cost_usd: record.cost_usd, ended_at: record.occurred_at };
        if !self.store.forget(Record::Forgotten(spend).to_event(&id, Timestamp::now())).await? {
            return Err(has_not_ended());
        }
        self.catch_up().await?;
        self.finish_forgetting().await?;
        Ok(id)
    }

    /// Deletes the lesson whose id is or starts with `start`, and returns it.
    pub async fn unlearn(&self, start: &str) -> Result<Lesson> {
        self.flush().await;
        let (lesson, deletion) = self.memory.unlearning(start).await?;
        self.store.add_to_memory(&self.memory, vec![deletion]).await?;
        Ok(lesson)
    }

    /// Adds the events of another memory file, and erases the tasks that it says are forgotten.
    pub async fn import(&self, file: &Path) -> Result<Imported> {
        self.catch_up().await?;
        let imported = self.store.import(&self.memory, file).await?;
        self.finish_forgetting().await?;
        Ok(imported)
    }

    /// The lines in memory go last, since they are what shows that there is more to erase.
    pub(super) async fn finish_forgetting(&self) -> Result<()> {
        let ids = self.memory.ask(Index::unerased).await?;
        if !ids.is_empty() {
            self.erase_sessions_told_of(&ids).await?;
            KeptResults::new(&self.config.home).clear().at(&self.config.home.cache())?;
            self.delete_files(ids.clone()).await?;
            self.store.erase(ids.clone()).await?;
            self.memory.erase(ids).await?;
        }
        self.erase_postponed_sessions().await
    }

    /// Drops all that is kept of these ended tasks, except their states and their lines in memory.
    pub(super) async fn prune_tasks(&self, ids: Vec<String>) -> Result<()> {
        self.delete_files(ids.clone()).await?;
        self.store.prune(ids.clone(), Timestamp::now() - SHORTEST_KEY_LIFE).await?;
        // Nobody can retry or forget a trial's share of the budget, so its state goes now.
        let mut shares = self.store.tasks(Selection::Ids(ids)).await?;
        shares.retain(|state| state.is_off_record);
        if !shares.is_empty() {
            self.store.erase(shares.into_iter().map(|state| state.id).collect()).await?;
        }
        Ok(())
    }

    /// Deletes these tasks' prompts, sandboxed sessions and snapshots.
    async fn delete_files(&self, ids: Vec<String>) -> Result<()> {
        for id in &ids {
            self.delete_prompts(id).await?;
        }
        let home = self.config.home.clone();
        blocking(move || {
            for id in &ids {
                remove_sessions(home.root(), id).at(home.root())?;
            }
            let deleted = Snapshots::new(&home).delete(&ids);
            deleted
                .map_err(|error| std::io::Error::other(format!("{error:#}")))
                .at(&home.snapshots())
        })
        .await
    }

    async fn forgotten_id(&self, start: String) -> Result<String, Refusal> {
        let wanted = start.clone();
        match self.memory.ask(move |index| index.forgotten(&wanted)).await?.as_slice() {
            [id] => Ok(id.clone()),
            _ => Err(Refusal::NoSuchTask(start)),
        }
    }
}

/// A client may send its request again long after the first time, however soon the operator prunes.
const SHORTEST_KEY_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
