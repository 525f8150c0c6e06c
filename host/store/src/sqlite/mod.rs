//! The store of a single machine consists of `store.db`, the logs in `runs/`, and lock files as
//! leases.

mod database;
mod leases;
mod logs;
mod migration;
mod outbox;
mod plugin_data;
mod queue;
mod release_1_0;
mod rows;
#[cfg(test)]
mod tests;
mod tokens;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::Connection;

use self::database::{Database, Durability};
use self::leases::FileLease;
use self::outbox::Emptying;
use self::plugin_data::SqlitePluginData;
use self::tokens::SqliteTokens;
use super::changes::{ChangeSignal, News};
use super::run_log::{Line, LogPage, lines_of};
use super::{
    Accepted, Applied, Batching, ClaimedTask, Counts, HeldLease, HeldLock, Lapsed, Occasion,
    PluginData, Selection, Store, Tokens,
};
use hermes_config::Home;
use hermes_core::approver::Question;
use hermes_core::budget::Charge;
use hermes_core::event::Event;
use hermes_core::state::{Input, Phase, RunStep, TaskState, Transition};
use hermes_memory::{FileMemory, Imported};
use hermes_util::blocking::blocking;
use hermes_util::error::Result;
use hermes_util::redact::Redactor;

pub struct Sqlite {
    home: Home,
    database: Database,
    redactor: Redactor,
    news: News,
    log_news: News,
    emptying: Emptying,
}

impl Sqlite {
    /// The file is opened, and migrated, when it is first needed.
    pub fn new(home: &Home, redactor: Redactor) -> Self {
        Self {
            home: home.clone(),
            database: Database::new(home),
            redactor,
            news: News::new(LOOK_EVERY),
            log_news: News::new(LOOK_EVERY),
            emptying: Emptying::default(),
        }
    }

    /// Runs a transaction that may make a transition, and then shows the transition to those who
    /// follow the task.
    async fn change<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection, &Redactor) -> anyhow::Result<T> + Send + 'static,
        transition_in: fn(&T) -> Option<&Transition>,
    ) -> Result<T> {
        let (home, redactor) = (self.home.clone(), self.redactor.clone());
        let (news, log_news) = (self.news.clone(), self.log_news.clone());
        let announce = move |result: &T| {
            let Some(Transition { state, events }) = transition_in(result) else { return };
            // A reader takes from memory what the log lacks.
            _ = logs::append(&home, &state.id, &lines_of(events));
            news.tell(&state.id);
            log_news.tell(&state.id);
        };
        self.database.write_then(durability, move |db| work(db, &redactor), announce).await
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn submit(&self, task: TaskState, key: Option<String>, most: u32) -> Result<Accepted> {
        let work = move |db: &Connection, redactor: &Redactor| {
            queue::submit(db, redactor, task, key.as_deref(), most)
        };
        self.change(Durability::PowerCut, work, |accepted| match accepted {
            Accepted::New(transition) => Some(transition),
            _ => None,
        })
        .await
    }

    async fn begin(&self, task: TaskState) -> Result<Option<ClaimedTask>> {
        let home = self.home.clone();
        let work = move |db: &Connection, redactor: &Redactor| {
            let is_new = rows::load(db, &task.id)?.is_none();
            is_new.then(|| claim(db, redactor, &home, task)).transpose()
        };
        // The spawn is flushed to disk, and takes this write with it.
        self.change(Durability::Kill, work, |_| None).await
    }

    async fn adopt(&self, task: TaskState) -> Result<()> {
        let work = move |db: &Connection| match rows::load(db, &task.id)? {
            Some(_) => Ok(()),
            None => rows::save(db, &task),
        };
        self.database.write(Durability::Kill, work).await
    }

    async fn claim(&self, room_usd: f64) -> Result<Option<ClaimedTask>> {
        let home = self.home.clone();
        let work = move |db: &Connection, redactor: &Redactor| {
            queue::next(db, room_usd)?.map(|task| claim(db, redactor, &home, task)).transpose()
        };
        self.change(Durability::Kill, work, |_| None).await
    }

    async fn charges(&self, since: i64) -> Result<Vec<Charge>> {
        self.database.read(move |db| rows::charges(db, since)).await
    }

    async fn apply(&self, task_id: &str, input: Input) -> Result<Applied> {
        let durability = match input.step() {
            Some(
                RunStep::Progress(_)
                | RunStep::Found(_)
                | RunStep::TakeNudges(_)
                | RunStep::Reserve(_),
            ) => Durability::Kill,
            _ => Durability::PowerCut,
        };
        let task_id = task_id.to_owned();
        let work = move |db: &Connection, redactor: &Redactor| {
            rows::apply(db, redactor, rows::load(db, &task_id)?, &input)
        };
        self.change(durability, work, |applied| match applied {
            Applied::Done(transition) => Some(transition),
            Applied::Rejected(_) => None,
        })
        .await
    }

    async fn lapsed(&self) -> Result<Vec<Lapsed>> {
        leases::lapsed_among(&self.home, self.database.read(rows::leases).await?).await
    }

    async fn task(&self, task_id: &str) -> Result<Option<TaskState>> {
        let task_id = task_id.to_owned();
        self.database.read(move |db| rows::load(db, &task_id)).await
    }

    async fn tasks(&self, selection: Selection) -> Result<Vec<TaskState>> {
        self.database.read(move |db| rows::select(db, &selection)).await
    }

    async fn unknown(&self, task_ids: Vec<String>) -> Result<Vec<String>> {
        self.database.read(move |db| rows::unknown(db, &task_ids)).await
    }

    async fn idle_since(&self, time: SystemTime) -> Result<Vec<String>> {
        let home = self.home.clone();
        let read = move |db: &Connection| {
            Ok([rows::unpruned_before(db, time.try_into()?)?, logs::older_than(&home, time)]
                .concat())
        };
        self.database.read(read).await
    }

    async fn pruned(&self) -> Result<Vec<String>> {
        self.database.read(rows::pruned).await
    }

    async fn counts(&self) -> Result<Counts> {
        self.database.read(rows::counts).await
    }

    async fn questions(&self) -> Result<Vec<(Phase, Question)>> {
        self.database.read(rows::questions).await
    }

    async fn folder_holders(&self) -> Result<Vec<(String, PathBuf)>> {
        self.database.read(queue::folder_holders).await
    }

    fn changes(&self, task_id: Option<&str>) -> ChangeSignal {
        self.news.follow(task_id)
    }

    async fn outbox(&self) -> Result<Vec<(i64, Event)>> {
        self.database.read(rows::outbox).await
    }

    async fn clear_outbox(&self, last: i64) -> Result<()> {
        let clear = move |db: &Connection| {
            db.prepare_cached("DELETE FROM outbox WHERE number <= ?")?.execute([last])?;
            Ok(())
        };
        self.database.write(Durability::Kill, clear).await
    }

    async fn forget(&self, event: Event) -> Result<bool> {
        self.database.write(Durability::PowerCut, move |db| rows::forget(db, &event)).await
    }

    async fn append_log(&self, task_id: &str, lines: Vec<Line>) -> Result<()> {
        let (home, id) = (self.home.clone(), task_id.to_owned());
        blocking(move || logs::append(&home, &id, &lines)).await?;
        self.log_news.tell(task_id);
        Ok(())
    }

    async fn read_log(&self, task_id: &str, after: u64) -> Result<Option<LogPage>> {
        let (home, task_id) = (self.home.clone(), task_id.to_owned());
        blocking(move || logs::read(&home, &task_id, after)).await
    }

    fn log_changes(&self, task_id: &str) -> ChangeSignal {
        self.log_news.follow(Some(task_id))
    }

    async fn prune(&self, task_ids: Vec<String>, keys_before: Timestamp) -> Result<()> {
        // The logs go first, which makes room for the write on a full disk.
        let (home, ids) = (self.home.clone(), task_ids.clone());
        blocking(move || ids.iter().try_for_each(|id| logs::delete(&home, id))).await?;
        self.database
            .write(Durability::Kill, move |db| rows::mark_pruned(db, &task_ids, keys_before))
            .await
    }

    async fn erase(&self, task_ids: Vec<String>) -> Result<()> {
        let home = self.home.clone();
        let erase = move |db: &Connection| {
            for id in &task_ids {
                rows::delete_if_ended(db, id)?;
                logs::delete(&home, id)?;
            }
            rows::delete_keys(db, &task_ids)
        };
        self.database.write(Durability::Erasure, erase).await
    }

    async fn lock(&self, name: &str) -> Result<Box<dyn HeldLock>> {
        Ok(Box::new(self.home.wait_for_lock(name).await?))
    }

    async fn check(&self) -> Result<()> {
        self.database.check().await
    }

    fn plugin_data(&self, plugin: &str) -> Arc<dyn PluginData> {
        Arc::new(SqlitePluginData { database: self.database.clone(), plugin: plugin.into() })
    }

    fn batching(&self) -> Batching {
        // A log is a file of its own, and one that cannot be written must not hold a step up.
        Batching {
            before_run: Duration::ZERO,
            during_run: Duration::from_millis(5),
            joins_lines_to_steps: false,
        }
    }

    async fn update_memory(&self, memory: &FileMemory) -> Result<()> {
        self.empty_outbox(memory).await
    }

    /// Each writer updates memory, so a reader need not.
    fn is_memory_due(&self, occasion: Occasion) -> bool {
        occasion != Occasion::BeforeReading
    }

    async fn add_to_memory(&self, memory: &FileMemory, events: Vec<Event>) -> Result<()> {
        memory.append_once(events).await
    }

    async fn import(&self, memory: &FileMemory, file: &Path) -> Result<Imported> {
        let _only_importer = self.lock("import").await?;
        memory.import(file, self.redactor.clone()).await
    }

    fn schedule_marks(&self, name: &str, _timetable: &str) -> Arc<dyn PluginData> {
        // No plugin can have such a name.
        self.plugin_data(&format!("schedule {name}"))
    }

    fn tokens(&self) -> Arc<dyn Tokens> {
        Arc::new(SqliteTokens(self.database.clone()))
    }
}

fn claim(
    db: &Connection,
    redactor: &Redactor,
    home: &Home,
    task: TaskState,
) -> anyhow::Result<ClaimedTask> {
    let lease = FileLease::take(home)?;
    let owner = format!("process {}", std::process::id());
    let input = Input::Claim { lease: lease.id().into(), owner };
    match rows::apply(db, redactor, Some(task), &input)? {
        Applied::Done(transition) => {
            Ok(ClaimedTask { state: transition.state, lease: Box::new(lease) })
        }
        Applied::Rejected(why) => anyhow::bail!("a queued task cannot be claimed: {why:?}"),
    }
}

#[async_trait]
impl HeldLock for std::fs::File {
    async fn confirm(&self) -> Result<()> {
        Ok(())
    }
}

/// Other processes send no word of what they change.
const LOOK_EVERY: Duration = Duration::from_millis(250);
