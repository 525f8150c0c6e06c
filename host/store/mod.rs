//! What the host keeps beside its memory: the queue, the budget, plugins' data and each run's log.

mod ledger;
mod plugin_data;
mod queue;
mod run_log;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};

pub use self::ledger::{DailyLimits, Ledger, Reservation, Spending, overlap};
pub use self::queue::{Accepted, Job, JobState};
pub use self::run_log::{Line, RUN_LOG_VERSION, RunLog, agent_events, run_log_path};
use crate::config::Home;
use crate::util::error::{AtPath, Result};
use crate::util::files::private_file;

/// `store.db`, which is opened when it is first needed. Unlike the index, it cannot be rebuilt.
#[derive(Clone)]
pub struct Store {
    path: PathBuf,
    db: Arc<Mutex<Option<Connection>>>,
}

impl Store {
    pub fn new(home: &Home) -> Self {
        Self { path: home.store(), db: Arc::default() }
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// What it writes is on disk when it returns.
    fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut slot = self.db.lock();
        let attempt = || {
            let db = match &mut *slot {
                Some(db) => db,
                empty => empty.insert(self.open()?),
            };
            let transaction = db.transaction_with_behavior(behavior)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            anyhow::Ok(value)
        };
        attempt().map_err(std::io::Error::other).at(&self.path)
    }

    fn open(&self) -> anyhow::Result<Connection> {
        // Closing a second handle on an open database would drop this process's locks on it.
        _ = private_file().write(true).create_new(true).open(&self.path);
        let mut db = Connection::open(&self.path)?;
        db.busy_timeout(Duration::from_secs(30))?;
        db.execute_batch(
            "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
        )?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let version: u32 =
            transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let due = MIGRATIONS.get(version as usize..);
        let due =
            due.ok_or_else(|| anyhow::anyhow!("a newer hermes-host wrote it, so update this one"))?;
        if !due.is_empty() {
            transaction.execute_batch(&format!(
                "{} PRAGMA user_version = {}",
                due.concat(),
                MIGRATIONS.len()
            ))?;
        }
        transaction.commit()?;
        Ok(db)
    }
}

/// A released step never changes. Add another.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE queue (position INTEGER PRIMARY KEY AUTOINCREMENT, task_id TEXT UNIQUE NOT NULL, state TEXT NOT NULL, job TEXT NOT NULL);
    CREATE INDEX queue_by_state ON queue (state, position);
    CREATE TABLE submissions (key TEXT PRIMARY KEY, task_id TEXT NOT NULL, request_digest TEXT NOT NULL);
    CREATE TABLE storage (plugin TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (plugin, key));
    CREATE TABLE marks (plugin TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (plugin, name));
    CREATE TABLE questions (plugin TEXT, id TEXT, answer TEXT, PRIMARY KEY (plugin, id));
"];
