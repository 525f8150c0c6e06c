//! `memory.index` is a SQLite file with a row and the search terms of each task. It holds nothing
//! that is not in `memory.jsonl`, so the cure for a corrupt one is to build it again.

mod candidates;
mod catch_up;
mod fault;
mod finding;
mod lessons;
mod rows;
mod sources;
mod totals;

use rusqlite::{Connection, Params, Result, Row, params};

pub(super) use self::candidates::{Among, Candidate};
pub(super) use self::fault::Fault;
pub use self::finding::Spend;
pub(super) use self::lessons::Told;
pub use self::totals::{GroupStats, Grouping, PatternStats, Verdicts, Worth};
use crate::json_column::from_column;
use hermes_core::budget::{Charge, DailyLimits, Ledger, PaidAttempt};
use hermes_core::history::TaskRecord;

pub struct Index {
    pub(super) db: Connection,
}

/// A listing says which tasks to list. They come newest first.
#[derive(Clone, Default)]
pub struct Listing {
    pub pattern: Option<String>,
    pub status: Option<String>,
    pub text: Option<String>,
    /// Only the tasks before the one with this id are listed.
    pub before: Option<String>,
    pub limit: usize,
}

impl Index {
    pub(super) fn new(db: Connection) -> Self {
        db.set_prepared_statement_cache_capacity(64);
        Self { db }
    }

    pub fn task(&self, id: &str) -> Result<Option<TaskRecord>> {
        Ok(self.select("WHERE task_id = ?", [id])?.pop())
    }

    /// Returns up to two of the tasks whose ids begin with `start`.
    pub fn starting_with(&self, start: &str) -> Result<Vec<TaskRecord>> {
        self.select(
            "WHERE task_id >= ?1 AND task_id < ?1 || char(1114111) ORDER BY task_id LIMIT 2",
            [start],
        )
    }

    /// Returns what memory knows of the day. `job` is the digest of the task whose attempts count.
    pub fn ledger(&self, limits: &DailyLimits, job: &[u8]) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        if limits.budget_usd.is_some() {
            let select = "SELECT task_id, cost FROM tasks WHERE ended >= ? AND cost > 0";
            let read =
                |row: &Row| Ok(Charge { task_id: row.get(0)?, usd: row.get(1)?, is_open: false });
            ledger.charges = self.all(select, [limits.since], read)?;
        }
        ledger.attempts = self.all(
            "SELECT task_id, ended, status = 'completed' FROM tasks
             WHERE job = ? AND ended >= ? AND is_recallable ORDER BY ended DESC LIMIT ?",
            params![job, limits.since, limits.attempts],
            |row| {
                Ok(PaidAttempt {
                    task_id: row.get(0)?,
                    ended_at: row.get(1)?,
                    completed: row.get(2)?,
                })
            },
        )?;
        Ok(ledger)
    }

    /// Returns those of the ids that name no task in the index.
    pub fn lacking(&self, task_ids: &[String]) -> Result<Vec<String>> {
        let select = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE task_id = value)";
        self.all(select, [serde_json::json!(task_ids).to_string()], |row| row.get(0))
    }

    /// Returns the ids of the tasks to which a hermes-host owes an ending.
    pub fn open_tasks(&self) -> Result<Vec<String>> {
        self.all("SELECT task_id FROM tasks WHERE is_open", [], |row| row.get(0))
    }

    /// Returns the folders of the worktrees that have not been removed.
    pub fn worktrees(&self) -> Result<Vec<String>> {
        self.all("SELECT DISTINCT worktree FROM tasks WHERE worktree IS NOT NULL", [], |row| {
            row.get(0)
        })
    }

    /// Returns the tasks that have worked in a worktree that has not been removed, oldest first.
    pub fn in_worktree(&self, root: &str) -> Result<Vec<TaskRecord>> {
        self.select("WHERE worktree = ? ORDER BY id", [root])
    }

    /// Returns the tasks whose landed branch has been pushed.
    pub fn pushed(&self) -> Result<Vec<TaskRecord>> {
        self.select("WHERE is_pushed", [])
    }

    /// Returns the ids of forgotten tasks whose lines are still in the file.
    pub fn unerased(&self) -> Result<Vec<String>> {
        self.all("SELECT task_id FROM forgotten WHERE first IS NOT NULL", [], |row| row.get(0))
    }

    /// Returns up to two of the forgotten ids that begin with `start`.
    pub fn forgotten(&self, start: &str) -> Result<Vec<String>> {
        let select = "SELECT task_id FROM forgotten WHERE task_id >= ?1 AND task_id < ?1 || char(1114111) LIMIT 2";
        self.all(select, [start], |row| row.get(0))
    }

    /// Returns the number of malformed lines, the offset of the first, and the offset up to which
    /// the file has been read.
    pub(super) fn malformed(&self) -> Result<(u32, Option<i64>, i64)> {
        let select =
            "SELECT count(*), min(position), (SELECT position FROM progress) FROM malformed";
        self.db.query_one(select, [], |row| row.try_into())
    }

    pub(super) fn select(&self, filter: &str, parameters: impl Params) -> Result<Vec<TaskRecord>> {
        let query = format!("SELECT record FROM tasks JOIN records USING (id) {filter}");
        self.all(&query, parameters, |row| from_column(row, 0))
    }

    pub(super) fn all<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.db.prepare_cached(query)?.query_map(parameters, read)?.collect()
    }
}

pub(super) fn limit(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
