//! This module keeps a task's rows in the index.

use rusqlite::{OptionalExtension, Result, params};

use super::Index;
use crate::terms::{terms, text_key};
use hermes_core::history::{TaskRecord, job_digest};

impl Index {
    pub(super) fn store(&self, task: &TaskRecord) -> Result<()> {
        let mut upsert = self.db.prepare_cached(
            "INSERT OR REPLACE INTO tasks
             VALUES ((SELECT id FROM tasks WHERE task_id = ?1), ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)",
        )?;
        let id = upsert.insert(params![
            task.task_id,
            task.pattern,
            task.status.to_string(),
            ended_at(task),
            task.cost_usd,
            job_digest(&task.task_text, &task.dir),
            task.is_recallable(),
            task.named,
            task.is_native && task.is_open(),
            task.worktree.as_ref().filter(|_| !task.is_discarded),
            task.landed.as_ref().is_some_and(|landed| landed.pushed),
            task.is_recallable() && !task.is_set_aside(),
            weight(task),
            (!task.task_text.is_empty()).then(|| text_key(&task.task_text)),
            self.source_number(task)?,
        ])?;
        self.store_lessons(id, task)?;
        let record = serde_json::to_string(task).unwrap_or_default();
        let mut replace = self.db.prepare_cached("INSERT OR REPLACE INTO records VALUES (?, ?)")?;
        replace.execute(params![id, record])?;
        // A task's text never changes once it is known.
        if !task.task_text.is_empty() && !self.is_searchable(id)? {
            let mut insert =
                self.db.prepare_cached("INSERT INTO words (rowid, terms) VALUES (?, ?)")?;
            insert.execute(params![id, terms(&task.task_text).join(" ")])?;
        }
        Ok(())
    }

    /// Removes a task. Its row stays, with no name, so that no other task ever gets its number.
    pub(super) fn remove(&self, task: &TaskRecord) -> Result<()> {
        let hide = "UPDATE tasks SET task_id = NULL, ended = NULL, job = NULL, is_recallable = 0,
                        named = 0, is_open = 0, worktree = NULL, is_pushed = 0,
                        is_example = 0, text_key = NULL WHERE task_id = ? RETURNING id";
        let Some(id) = self.db.query_one(hide, [&task.task_id], |row| row.get(0)).optional()?
        else {
            return Ok(());
        };
        self.remove_lessons(id)?;
        self.db.execute("DELETE FROM records WHERE id = ?", [id])?;
        if self.is_searchable(id)? {
            let delete = "INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)";
            self.db.execute(delete, params![id, terms(&task.task_text).join(" ")])?;
        }
        Ok(())
    }

    fn is_searchable(&self, id: i64) -> Result<bool> {
        self.db.prepare_cached("SELECT 1 FROM words_docsize WHERE id = ?")?.exists([id])
    }
}

/// Returns the number by which a task's score is multiplied. Each factor outweighs recency, which
/// adds at most a fifth.
fn weight(task: &TaskRecord) -> f32 {
    let landed = if task.landed.is_some() { 1.4 } else { 1.0 };
    let proven = if task.proven() == Some(true) { 1.4 } else { 1.0 };
    landed * proven * if task.verified == Some(true) { 1.25 } else { 1.0 }
}

/// Returns when the task ended, in milliseconds since 1970, or `None` if it has not ended.
pub(super) fn ended_at(task: &TaskRecord) -> Option<i64> {
    task.status.ending()?;
    Some(task.occurred_at.parse().map_or(0, jiff::Timestamp::as_millisecond))
}

pub(super) const VERSION: i32 = 8;
pub(super) const SCHEMA: &str = "
    CREATE TABLE progress (position, fingerprint, length, changed);
    INSERT INTO progress VALUES (0, '', 0, 0);
    CREATE TABLE malformed (position INTEGER PRIMARY KEY);
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, task_id TEXT UNIQUE, pattern TEXT, status TEXT,
                        ended INTEGER, cost REAL, job BLOB, is_recallable, named, is_open, worktree, is_pushed,
                        is_example, weight REAL, text_key INTEGER, source INTEGER);
    CREATE TABLE sources (id INTEGER PRIMARY KEY, source TEXT UNIQUE);
    CREATE INDEX by_worktree ON tasks (worktree) WHERE worktree IS NOT NULL;
    CREATE INDEX pushed ON tasks (id) WHERE is_pushed;
    CREATE INDEX by_pattern ON tasks (pattern, ended) WHERE is_recallable;
    CREATE INDEX examples ON tasks (pattern, ended, id, weight, text_key, source, is_example) WHERE is_example;
    CREATE INDEX by_ending ON tasks (ended);
    CREATE INDEX by_job ON tasks (job, ended);
    CREATE INDEX open ON tasks (id) WHERE is_open;
    CREATE TABLE records (id INTEGER PRIMARY KEY, record TEXT);
    CREATE TABLE totals (grouping INTEGER, name TEXT, day INTEGER, runs, completed, nanodollars REAL,
                         interventions, nudges, recoveries, succeeded, landed, undone, discarded,
                         unchanged, weakened, not_started, unknown_costs, merged, closed,
                         merged_changes, closed_changes, proven,
                         PRIMARY KEY (grouping, name, day)) WITHOUT ROWID;
    -- `first` and `last` span the lines that are still to be erased.
    CREATE TABLE forgotten (task_id TEXT PRIMARY KEY, first INTEGER, last INTEGER) WITHOUT ROWID;
    CREATE VIRTUAL TABLE words USING fts5 (terms, content = '', tokenize = 'ascii');
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);";
