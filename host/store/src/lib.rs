//! This crate is the one seam between the host and what it keeps: tasks, their events and logs, and
//! plugins' data. It also has the store of a single machine, on SQLite.
//!
//! [`Store`] is the seam, and `contract` is the test suite that every store must pass. A store
//! decides nothing about a task. It runs [`advance`](hermes_core::state::advance) in a transaction.

pub mod changes;
pub mod columns;
#[cfg(any(test, feature = "testing"))]
pub mod contract;
pub mod folders;
pub mod run_log;
mod sqlite;
mod tokens;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use self::changes::ChangeSignal;
pub use self::folders::overlap;
pub use self::run_log::{Line, LogPage, RUN_LOG_VERSION};
pub use self::sqlite::Sqlite;
pub use self::tokens::Tokens;
use hermes_core::agent::AgentEvent;
use hermes_core::approver::Question;
use hermes_core::budget::{Charge, DailyLimits};
use hermes_core::event::Event;
pub use hermes_core::plugin_data::{Asked, PluginData};
use hermes_core::state::{Input, Phase, Rejection, TaskState, Transition};
use hermes_memory::{FileMemory, Imported};
use hermes_sandbox::launch::Deadline;
use hermes_util::error::Result;

/// After an error a write has either happened whole or not at all, and the caller cannot tell which.
#[async_trait]
pub trait Store: Send + Sync {
    /// Queues a new task. With a key, the same request is accepted only once, for as long as the
    /// key is kept: see [`prune`](Self::prune) and [`erase`](Self::erase).
    async fn submit(&self, task: TaskState, key: Option<String>, most: u32) -> Result<Accepted>;

    /// Stores a new task, already claimed by the caller. Returns `None` if its id is taken.
    async fn begin(&self, task: TaskState) -> Result<Option<ClaimedTask>>;

    /// Stores an ended task that only memory had. It does nothing if the id is taken.
    async fn adopt(&self, task: TaskState) -> Result<()>;

    /// Claims the most urgent queued task whose folder is free. One that waits for its folder keeps later
    /// ones out of that folder, but not out of others. One that waits for more of the day's budget than
    /// `room_usd` is passed over, and keeps nobody out.
    async fn claim(&self, room_usd: f64) -> Result<Option<ClaimedTask>>;

    /// Says, after a quick look, whether a claim is worth trying.
    async fn has_queued(&self) -> Result<bool> {
        Ok(self.counts().await?.queued > 0)
    }

    /// Returns the limits that hold for a host whose own limits are `own`.
    async fn daily_limits(&self, own: DailyLimits) -> Result<DailyLimits> {
        Ok(own)
    }

    /// Returns what the tasks that have ended since this time have cost, and what the open ones
    /// have reserved.
    async fn charges(&self, since: i64) -> Result<Vec<Charge>>;

    /// Stores the next state and puts its events in the outbox, in one transaction.
    async fn apply(&self, task_id: &str, input: Input) -> Result<Applied>;

    /// Does what `apply` does for several steps under one lease, of which only the last may be a
    /// reservation. It says what became of each. Only a fleet applies them all in one transaction.
    async fn apply_all(&self, task_id: &str, entries: &[Entry]) -> Result<Vec<Applied>> {
        let mut applied = Vec::new();
        for Entry { lines, input } in entries.iter().cloned() {
            if !lines.is_empty() {
                self.append_log(task_id, lines).await?;
            }
            applied.push(self.apply(task_id, input).await?);
        }
        Ok(applied)
    }

    /// Returns the leases whose holders have gone, with all their processes.
    async fn lapsed(&self) -> Result<Vec<Lapsed>>;

    async fn task(&self, task_id: &str) -> Result<Option<TaskState>>;

    /// Returns the selected tasks in the order of their arrival.
    async fn tasks(&self, selection: Selection) -> Result<Vec<TaskState>>;

    /// Returns those of these ids that name no task here.
    async fn unknown(&self, task_ids: Vec<String>) -> Result<Vec<String>>;

    /// Returns the ids of the tasks that ended before this time and have not been pruned, and of
    /// the logs that nobody has written since.
    async fn idle_since(&self, time: SystemTime) -> Result<Vec<String>>;

    /// Returns the ids of the tasks that have been pruned.
    async fn pruned(&self) -> Result<Vec<String>>;

    async fn counts(&self) -> Result<Counts>;

    /// Returns the questions that can be answered, each with its task's phase.
    async fn questions(&self) -> Result<Vec<(Phase, Question)>>;

    /// Returns the tasks that hold a folder or have lined up for one, the earliest first.
    async fn folder_holders(&self) -> Result<Vec<(String, PathBuf)>>;

    /// Tells when a task, or with `None` any task, may have changed.
    fn changes(&self, task_id: Option<&str>) -> ChangeSignal;

    /// Returns the events that memory may not have yet, in order and numbered.
    async fn outbox(&self) -> Result<Vec<(i64, Event)>>;

    /// Drops the outbox's events up to this number.
    async fn clear_outbox(&self, last: i64) -> Result<()>;

    /// Puts an event in the outbox, in place of the state, the key and the events of its task.
    /// Returns false, and changes nothing, if the task has not ended.
    async fn forget(&self, event: Event) -> Result<bool>;

    /// Adds lines to a task's log. A transition's events get there by themselves.
    async fn append_log(&self, task_id: &str, lines: Vec<Line>) -> Result<()>;

    /// Returns some of the lines after a place in a task's log, or `None` if the task has no log.
    async fn read_log(&self, task_id: &str, after: u64) -> Result<Option<LogPage>>;

    /// Tells when a task's log may have grown.
    fn log_changes(&self, task_id: &str) -> ChangeSignal;

    /// Drops the logs and the shared changes of these ended tasks, and keeps their states. It also drops
    /// the key of every pruned task that ended before `keys_before`.
    async fn prune(&self, task_ids: Vec<String>, keys_before: Timestamp) -> Result<()>;

    /// Leaves no trace of these ended tasks, their logs and keys included.
    async fn erase(&self, task_ids: Vec<String>) -> Result<()>;

    /// Waits for a lock that only one of the store's users holds at a time. Once the caller has the
    /// lock, its memory holds all that the previous holder's memory did.
    async fn lock(&self, name: &str) -> Result<Box<dyn HeldLock>>;

    /// Looks for damage.
    async fn check(&self) -> Result<()>;

    fn plugin_data(&self, plugin: &str) -> Arc<dyn PluginData>;

    fn tokens(&self) -> Arc<dyn Tokens>;

    /// Says how a run should hand over its steps and the lines of its log.
    fn batching(&self) -> Batching;

    /// Gives memory all the events that it lacks.
    async fn update_memory(&self, memory: &FileMemory) -> Result<()>;

    /// Says whether memory should be updated on this occasion.
    fn is_memory_due(&self, occasion: Occasion) -> bool;

    /// Adds events that belong to no open task to memory.
    async fn add_to_memory(&self, memory: &FileMemory, events: Vec<Event>) -> Result<()>;

    /// Adds the events of another memory file that memory does not have yet.
    async fn import(&self, memory: &FileMemory, file: &Path) -> Result<Imported>;

    /// Says whether the event that ends at this place in memory is too old to be announced.
    async fn is_old_news(&self, _offset: u64) -> Result<bool> {
        Ok(false)
    }

    /// Returns the zone in which a schedule fires unless it names its own.
    async fn time_zone(&self) -> Result<TimeZone> {
        Ok(TimeZone::system())
    }

    /// Returns the `[schedules]` tables that the store's hosts have announced, as TOML.
    async fn announced_schedules(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Returns the place where a schedule's firings are noted.
    fn schedule_marks(&self, name: &str, timetable: &str) -> Arc<dyn PluginData>;
}

/// A write costs much the same however much it holds, so work on which nothing waits is gathered.
#[derive(Clone, Copy)]
pub struct Batching {
    /// Steps are gathered for this long before the agent runs.
    pub before_run: Duration,
    /// Steps are gathered for this long while it runs.
    pub during_run: Duration,
    /// Lines go into the transaction of the step that follows them, and fail with it.
    pub joins_lines_to_steps: bool,
}

/// An occasion is a reason to bring memory up to date. Each store knows which ones it can skip.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// This process has just stored events.
    AfterWriting,
    /// Memory is about to answer a question.
    BeforeReading,
    /// The caller comes by often, and can do with a memory that is a moment behind.
    Routine,
}

impl dyn Store + '_ {
    pub async fn whole_log(&self, task_id: &str) -> Result<Vec<Line>> {
        let (mut lines, mut place) = (Vec::new(), 0);
        while let Some(page) = self.read_log(task_id, place).await?.filter(|it| it.next > place) {
            place = page.next;
            lines.extend(page.lines.into_iter().map(|(_, line)| line));
        }
        Ok(lines)
    }

    /// Returns what the agent did in a stored run, each event with the milliseconds since the run's
    /// start.
    pub async fn agent_events(&self, task_id: &str) -> Result<Vec<(u64, AgentEvent)>> {
        let (mut events, mut place) = (Vec::new(), 0);
        while let Some(page) = self.read_log(task_id, place).await?.filter(|it| it.next > place) {
            place = page.next;
            events.extend(run_log::agent_events(page));
        }
        Ok(events)
    }
}

/// An entry of a plugin's storage counts for this many bytes beyond its key and value, so that
/// empty entries are not free.
pub const ENTRY_BYTES: usize = 32;
/// What the host keeps for itself in a plugin's kind of storage has this quota.
pub const NO_QUOTA: usize = usize::MAX / 2;

#[derive(Debug)]
pub enum Accepted {
    New(Box<Transition>),
    /// The key has been used for the same request, which became this task.
    Again(String),
    /// The key has been used for another request.
    Conflict,
    Full,
}

/// An entry holds an input, and the lines that come before the input's events in the task's log.
#[derive(Clone)]
pub struct Entry {
    pub lines: Vec<Line>,
    pub input: Input,
}

#[derive(Debug)]
pub enum Applied {
    Done(Box<Transition>),
    Rejected(Rejection),
}

/// A claim holds a task, and the right to work on it.
pub struct ClaimedTask {
    pub state: TaskState,
    pub lease: Box<dyn HeldLease>,
}

/// A lease holds for as long as this value and its process live. Dropping the value lets the lease
/// lapse.
pub trait HeldLease: Send + Sync {
    fn id(&self) -> &str;

    /// Returns a file for the task's processes to hold open. The lease does not lapse while one of
    /// them does.
    fn presence(&self) -> Option<Arc<File>>;

    /// For a lease that has to be renewed, returns the time at which work under it must stop unless
    /// it has been renewed.
    fn deadline(&self) -> Option<Deadline> {
        None
    }

    /// Gives the lease back. Call this once the task's state no longer names the lease.
    fn give_back(self: Box<Self>);
}

/// Dropping a held lock lets the next holder in.
#[async_trait]
pub trait HeldLock: Send + Sync {
    /// Fails if the lock has been taken away, as it is from a frozen host.
    async fn confirm(&self) -> Result<()>;
}

#[derive(Debug, PartialEq)]
pub struct Lapsed {
    pub task_id: String,
    pub lease: String,
}

pub enum Selection {
    Ids(Vec<String>),
    /// This selects up to two of the tasks whose ids start with this text.
    StartingWith(String),
    /// This selects the tasks that have not ended, and need this very folder.
    OpenIn(PathBuf),
    /// This selects the tasks of which memory may not know all: a host has them, or the outbox has
    /// their events.
    AheadOfMemory,
    /// This selects the tasks whose states hold any of these ids, for whatever reason. It reads
    /// every row.
    Mentioning(Vec<String>),
    /// This selects the queued tasks that wait for others.
    Held,
    /// This selects the tasks that their host has yet to land. It reads every row.
    Landing,
}

/// These counts cover the tasks that have not ended.
#[derive(Debug, Default, PartialEq)]
pub struct Counts {
    pub queued: u32,
    pub waiting: u32,
    pub running: u32,
}
