//! Forgetting a task or a lesson. The intention is stored first, so whoever comes next finishes the
//! erasing.

use jiff::Timestamp;

use super::{Refusal, Tasks};
use crate::launch::sandbox::remove_sessions;
use crate::memory::{Index, Lesson};
use crate::model::record::{Forgotten, Record};
use crate::util::blocking::blocking;
use crate::util::error::{AtPath, Result};
use crate::workspace::Snapshots;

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
        self.outbox.flush().await?;
        self.finish_forgetting().await?;
        Ok(id)
    }

    /// Deletes the lesson with this id or start of one, and returns it.
    pub async fn unlearn(&self, start: &str) -> Result<Lesson> {
        self.flush().await;
        let (lesson, deletion) = self.memory.unlearning(start).await?;
        match self.store.fleet() {
            Some(fleet) => fleet.add_past(&[deletion]).await?,
            None => self.memory.append_once(vec![deletion]).await?,
        }
        Ok(lesson)
    }

    /// The lines in memory go last, since they are what shows that there is more to erase.
    pub(super) async fn finish_forgetting(&self) -> Result<()> {
        let ids = self.memory.ask(Index::unerased).await?;
        if !ids.is_empty() {
            self.erase_files(ids.clone()).await?;
            self.memory.erase(ids).await?;
        }
        Ok(())
    }

    /// All that is kept of these tasks beside their lines in memory.
    pub(super) async fn erase_files(&self, ids: Vec<String>) -> Result<()> {
        let (home, own) = (self.config.home.clone(), ids.clone());
        blocking(move || {
            for id in &own {
                remove_sessions(home.root(), id).at(home.root())?;
            }
            let deleted = Snapshots::new(&home).delete(&own);
            deleted
                .map_err(|error| std::io::Error::other(format!("{error:#}")))
                .at(&home.snapshots())
        })
        .await?;
        self.store.erase(ids).await
    }

    async fn forgotten_id(&self, start: String) -> Result<String, Refusal> {
        let wanted = start.clone();
        match self.memory.ask(move |index| index.forgotten(&wanted)).await?.as_slice() {
            [id] => Ok(id.clone()),
            _ => Err(Refusal::NoSuchTask(start)),
        }
    }
}
