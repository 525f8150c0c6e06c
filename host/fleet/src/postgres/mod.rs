//! The store of a fleet consists of the host's own tables in PostgreSQL, and Absurd's leases beside
//! them.

mod address;
mod connection;
mod database;
mod engine;
mod errands;
mod files;
mod folders;
mod hosts;
mod leases;
mod locks;
mod logs;
mod news;
mod parcels;
mod plugin_data;
mod queue;
mod record;
mod rows;
mod schema;
mod tokens;
mod transition;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::address::Address;
use self::connection::{Pool, sql};
use self::database::{Database, from_json, without_nul};
pub use self::errands::Errand;
use self::folders::Folders;
pub use self::hosts::{FleetHost, Member};
use self::leases::{Leases, Terms};
use self::locks::FleetLock;
use self::news::{Grapevine, Topic};
pub use self::parcels::{LARGEST_PATCH, Parcel};
use self::plugin_data::FleetPluginData;
use self::tokens::FleetTokens;
use hermes_config::Home;
use hermes_core::approver::Question;
use hermes_core::budget::{Charge, DailyLimits};
use hermes_core::event::Event;
use hermes_core::state::{Input, Phase, TaskState};
use hermes_memory::{FileMemory, Imported};
use hermes_store::columns::phase_named;
use hermes_store::{
    Accepted, Applied, Batching, ChangeSignal, ClaimedTask, Counts, Entry, HeldLock, Lapsed, Line,
    LogPage, Occasion, PluginData, Selection, Store, Tokens,
};
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{make_private_dir, read_or_empty, write_atomically};
use hermes_util::redact::Redactor;

pub struct Fleet {
    home: Home,
    url: String,
    host_id: String,
    machine: String,
    member: OnceLock<Member>,
    database: Database,
    folders: Folders,
    leases: Leases,
    /// A lock keeps its connection for as long as it is held.
    for_locks: Pool,
    grapevine: Grapevine,
    redactor: Redactor,
    copying: tokio::sync::Mutex<()>,
    last_batch: parking_lot::Mutex<Option<Instant>>,
}

impl Fleet {
    /// The database is reached, checked and migrated when it is first needed.
    pub fn new(home: &Home, url: &str, lease: Duration, redactor: Redactor) -> Result<Self> {
        let address = Address::parse(url, &redactor)?;
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let database = Database::new(address.clone());
        Ok(Self {
            home: home.clone(),
            url: address.whole_url(),
            host_id: host_id(home)?,
            member: OnceLock::new(),
            folders: Folders::on(&machine),
            machine,
            leases: Leases::new(&address, Terms { lease }),
            for_locks: Pool::new(&address, MOST_LOCKS, lease),
            grapevine: Grapevine::new(database.clone()),
            database,
            redactor,
            copying: Default::default(),
            last_batch: Default::default(),
        })
    }

    /// Returns the host's id, which belongs to the home and so outlasts a restart.
    pub fn host_id(&self) -> &str {
        &self.host_id
    }

    /// Returns the database's URL, which is a secret. The URL holds all that the environment has
    /// added, so it serves any process.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns the variable that has supplied the database's password, if one has.
    pub fn password_variable(&self) -> Option<&'static str> {
        self.database.address.password_variable()
    }

    /// Returns the id that tells one fleet from another.
    pub async fn id(&self) -> Result<&str> {
        self.database.fleet_id().await
    }

    /// Stores an ended task with its log. Returns false, and changes nothing, if the id is taken.
    pub async fn adopt_with_log(&self, task: TaskState, log: &[Line]) -> Result<bool> {
        let (mut db, task) = (self.database.connection().await?, self.placed(task));
        let is_new = !db.step(vec![rows::insert(&task, &self.folders)]).await?[0].is_empty();
        let lines = log.chunks(1000).filter(|_| is_new);
        db.commit(lines.map(|some| logs::append(&task.id, None, some)).collect()).await?;
        Ok(is_new)
    }
}

#[async_trait]
impl Store for Fleet {
    async fn submit(&self, task: TaskState, key: Option<String>, most: u32) -> Result<Accepted> {
        self.enqueue(task, key, most).await
    }

    async fn begin(&self, task: TaskState) -> Result<Option<ClaimedTask>> {
        self.claim_new(task).await
    }

    async fn adopt(&self, task: TaskState) -> Result<()> {
        self.adopt_with_log(task, &[]).await.map(drop)
    }

    async fn claim(&self, room_usd: f64) -> Result<Option<ClaimedTask>> {
        self.claim_next(room_usd).await
    }

    async fn has_queued(&self) -> Result<bool> {
        self.has_candidate().await
    }

    async fn daily_limits(&self, own: DailyLimits) -> Result<DailyLimits> {
        self.common_limits(own).await
    }

    async fn charges(&self, since: i64) -> Result<Vec<Charge>> {
        Ok(self.database.rows(rows::read_charges(since)).await?.iter().map(rows::charge).collect())
    }

    async fn apply(&self, task_id: &str, input: Input) -> Result<Applied> {
        Ok(self.transitions(task_id, &[Entry { lines: Vec::new(), input }]).await?.remove(0))
    }

    async fn apply_all(&self, task_id: &str, entries: &[Entry]) -> Result<Vec<Applied>> {
        self.transitions(task_id, entries).await
    }

    async fn lapsed(&self) -> Result<Vec<Lapsed>> {
        let rows = self.database.commit(engine::lapsed(&self.host_id)).await?.remove(1);
        Ok(rows.iter().map(|row| Lapsed { task_id: row.get(0), lease: row.get(1) }).collect())
    }

    async fn task(&self, task_id: &str) -> Result<Option<TaskState>> {
        let select = "SELECT task_id, phase, lease, state FROM hermes.tasks WHERE task_id = $1";
        Ok(self.database.rows(sql!(select, without_nul(task_id))).await?.first().map(rows::decode))
    }

    async fn tasks(&self, selection: Selection) -> Result<Vec<TaskState>> {
        let rows = self.database.rows(rows::select(&selection, &self.folders)).await?;
        Ok(rows.iter().map(rows::decode).collect())
    }

    async fn unknown(&self, mut task_ids: Vec<String>) -> Result<Vec<String>> {
        task_ids.retain(|id| !id.contains('\0'));
        let select = "SELECT id FROM unnest($1::text[]) id
                      WHERE NOT EXISTS (SELECT FROM hermes.tasks WHERE task_id = id)";
        self.database.column(sql!(select, task_ids)).await
    }

    async fn idle_since(&self, time: SystemTime) -> Result<Vec<String>> {
        let time = Timestamp::try_from(time).unwrap_or_default().as_millisecond();
        let select = "SELECT task_id FROM hermes.tasks WHERE ended_at < $1 AND NOT is_pruned";
        self.database.column(sql!(select, time)).await
    }

    async fn pruned(&self) -> Result<Vec<String>> {
        self.database.column(sql!("SELECT task_id FROM hermes.tasks WHERE is_pruned")).await
    }

    async fn counts(&self) -> Result<Counts> {
        let select = sql!(
            "SELECT count(*) FILTER (WHERE phase = 'queued'), count(*) FILTER (WHERE phase = 'waiting'),
                 count(lease) FROM hermes.tasks WHERE phase <> 'ended'"
        );
        let row = self.database.rows(select).await?.remove(0);
        let [queued, waiting, running] = [0, 1, 2].map(|column| row.get::<_, i64>(column) as u32);
        Ok(Counts { queued, waiting, running })
    }

    async fn questions(&self) -> Result<Vec<(Phase, Question)>> {
        let select =
            "SELECT phase, question FROM hermes.tasks WHERE question IS NOT NULL ORDER BY position";
        let rows = self.database.rows(sql!(select)).await?.into_iter();
        rows.map(|row| Ok((phase_named(row.get(0)), from_json(row.get::<_, &str>(1))?))).collect()
    }

    async fn folder_holders(&self) -> Result<Vec<(String, PathBuf)>> {
        let select =
            "SELECT task_id, folder FROM hermes.tasks WHERE ticket IS NOT NULL ORDER BY ticket";
        let rows = self.database.rows(sql!(select)).await?.into_iter();
        let local = |key| self.folders.local(&folders::from_bytes(key));
        let holders: Vec<(String, Vec<u8>)> = rows.map(|row| (row.get(0), row.get(1))).collect();
        Ok(holders.iter().filter_map(|(id, key)| Some((id.clone(), local(key)?))).collect())
    }

    fn changes(&self, task_id: Option<&str>) -> ChangeSignal {
        self.grapevine.follow(Topic::Task, task_id)
    }

    async fn outbox(&self) -> Result<Vec<(i64, Event)>> {
        let select = sql!("SELECT number, line FROM hermes.outbox ORDER BY number");
        let rows = self.database.rows(select).await?.into_iter();
        rows.map(|row| Ok((row.get(0), from_json(row.get::<_, &[u8]>(1))?))).collect()
    }

    async fn clear_outbox(&self, last: i64) -> Result<()> {
        self.database.commit(record::seal(last)).await.map(drop)
    }

    async fn forget(&self, event: Event) -> Result<bool> {
        let (mut db, id) = (self.database.connection().await?, event.task_id.as_str());
        let task = db.step(vec![rows::lock(id)]).await?.remove(0).first().map(rows::decode);
        if task.is_some_and(|task| task.phase != Phase::Ended) {
            return Ok(false);
        }
        // This moves nothing, and keeps any other host from moving the task's events meanwhile.
        let mut writes = record::seal(0);
        writes.push(sql!("DELETE FROM hermes.outbox WHERE task_id = $1", id.as_bytes()));
        writes.push(sql!("DELETE FROM hermes.tasks WHERE task_id = $1", without_nul(id)));
        writes.push(sql!("DELETE FROM hermes.submissions WHERE task_id = $1", without_nul(id)));
        db.step(writes).await?;
        record::erase(&mut db, id).await?;
        db.commit(vec![record::post(std::slice::from_ref(&event), false)]).await?;
        Ok(true)
    }

    async fn append_log(&self, task_id: &str, lines: Vec<Line>) -> Result<()> {
        let hold = self.leases.on(task_id);
        if hold.as_ref().is_some_and(|hold| hold.is_lost()) {
            return Ok(());
        }
        let lease = hold.as_ref().map(|hold| hold.lease.as_str());
        self.database.rows(logs::append(task_id, lease, &lines)).await?;
        self.grapevine.tell(Topic::Log, task_id);
        Ok(())
    }

    async fn read_log(&self, task_id: &str, after: u64) -> Result<Option<LogPage>> {
        Ok(logs::page(&self.database.rows(logs::read(task_id, after)).await?, after))
    }

    fn log_changes(&self, task_id: &str) -> ChangeSignal {
        self.grapevine.follow(Topic::Log, Some(task_id))
    }

    async fn prune(&self, task_ids: Vec<String>, keys_before: Timestamp) -> Result<()> {
        let ids: Vec<_> = task_ids.iter().map(|id| without_nul(id)).collect();
        let writes = vec![
            sql!(
                "UPDATE hermes.tasks SET is_pruned = true WHERE task_id = ANY($1) AND phase = 'ended'",
                &ids
            ),
            sql!("DELETE FROM hermes.logs WHERE task_id = ANY($1)", &ids),
            sql!("DELETE FROM hermes.parcels WHERE task_id = ANY($1)", &ids),
            sql!(DROP_UNUSED_WORKTREES, &ids),
            sql!(
                "DELETE FROM hermes.submissions USING hermes.tasks
                 WHERE tasks.task_id = submissions.task_id AND is_pruned AND ended_at < $1",
                keys_before.as_millisecond()
            ),
        ];
        self.database.commit(writes).await.map(drop)
    }

    async fn erase(&self, task_ids: Vec<String>) -> Result<()> {
        let ids: Vec<_> = task_ids.iter().map(|id| without_nul(id)).collect();
        let deletes = vec![
            sql!("DELETE FROM hermes.tasks WHERE task_id = ANY($1) AND phase = 'ended'", &ids),
            sql!("DELETE FROM hermes.logs WHERE task_id = ANY($1)", &ids),
            sql!(
                "DELETE FROM hermes.submissions own WHERE task_id = ANY($1)
                 AND NOT EXISTS (SELECT FROM hermes.tasks WHERE task_id = own.task_id)",
                &ids
            ),
            sql!(DROP_UNUSED_WORKTREES, &ids),
        ];
        self.database.commit(deletes).await.map(drop)
    }

    async fn lock(&self, name: &str) -> Result<Box<dyn HeldLock>> {
        let lock = FleetLock::take(&self.for_locks, name).await?;
        self.catch_up().await?;
        Ok(Box::new(lock))
    }

    async fn check(&self) -> Result<()> {
        self.database.rows(sql!("SELECT")).await.map(drop)
    }

    fn plugin_data(&self, plugin: &str) -> Arc<dyn PluginData> {
        Arc::new(FleetPluginData { database: self.database.clone(), plugin: plugin.into() })
    }

    fn tokens(&self) -> Arc<dyn Tokens> {
        Arc::new(FleetTokens(self.database.clone()))
    }

    fn batching(&self) -> Batching {
        Batching {
            before_run: Duration::from_millis(250),
            during_run: Duration::from_millis(50),
            joins_lines_to_steps: true,
        }
    }

    async fn update_memory(&self, memory: &FileMemory) -> Result<()> {
        if self.catch_up().await? {
            memory.note_growth();
        }
        Ok(())
    }

    /// Each reader updates its own copy of memory, so a writer need not.
    fn is_memory_due(&self, occasion: Occasion) -> bool {
        match occasion {
            Occasion::AfterWriting => false,
            Occasion::Routine => self.is_batch_due(),
            Occasion::BeforeReading => true,
        }
    }

    async fn add_to_memory(&self, _: &FileMemory, events: Vec<Event>) -> Result<()> {
        self.add_past(&events).await
    }

    async fn import(&self, memory: &FileMemory, file: &Path) -> Result<Imported> {
        self.import_by_copy(memory, file).await
    }

    async fn is_old_news(&self, offset: u64) -> Result<bool> {
        self.is_past(offset).await
    }

    async fn time_zone(&self) -> Result<TimeZone> {
        self.common_time_zone().await
    }

    async fn announced_schedules(&self) -> Result<Vec<String>> {
        self.schedules().await
    }

    fn schedule_marks(&self, name: &str, timetable: &str) -> Arc<dyn PluginData> {
        // No plugin can have such a name. Hosts that disagree on the times must not reset each other.
        self.plugin_data(&format!("schedule {name} {timetable}"))
    }
}

fn host_id(home: &Home) -> Result<String> {
    let (_one_at_a_time, path) = (home.lock()?, home.fleet().join("host"));
    let mut id = String::from_utf8_lossy(&read_or_empty(&path)?).trim().to_owned();
    if id.is_empty() {
        id = uuid::Uuid::new_v4().to_string();
        make_private_dir(&home.fleet())
            .and_then(|()| write_atomically(&path, id.as_bytes()))
            .at(&path)?;
    }
    Ok(id)
}

const MOST_LOCKS: usize = 32;
/// A worktree has the name of the task that made it.
const DROP_UNUSED_WORKTREES: &str = "DELETE FROM hermes.worktrees WHERE name = ANY($1)
    AND NOT EXISTS (SELECT FROM hermes.tasks WHERE worktree = name AND NOT is_pruned)";
