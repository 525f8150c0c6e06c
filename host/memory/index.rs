//! `memory.index`: a SQLite file with a row and the search terms of each task. It holds nothing that
//! is not in `memory.jsonl`, so whatever is wrong with it, the cure is to build it again.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::TaskRecord;
use super::journal::{ERASED, Journal, Line};
use super::terms::terms;
use crate::config::Home;
use crate::util::error::AtPath;
use crate::util::files::private_file;
use crate::util::json::from_column;

pub struct Index {
    pub(super) db: Connection,
}

/// Which tasks to list, newest first.
#[derive(Default)]
pub struct Listing<'a> {
    pub pattern: Option<&'a str>,
    pub status: Option<&'a str>,
    pub text: Option<&'a str>,
    /// Only those before the task with this id.
    pub before: Option<&'a str>,
    pub limit: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PatternStats {
    pub pattern: String,
    /// In UTC; only when the figures are by day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<String>,
    pub runs: u32,
    pub completed: u32,
    pub success_rate: f64,
    pub cost_usd: f64,
    pub interventions: u32,
    /// The interventions whose effect is known, and those of them after which the agent recovered.
    pub nudges: u32,
    pub recoveries: u32,
}

pub fn ask<T>(
    home: &Home,
    journal: &Journal,
    question: impl Fn(&Index) -> Result<T>,
) -> crate::util::error::Result<T> {
    let attempt = |db: Result<Connection>| {
        let mut index = Index { db: db? };
        index.catch_up(journal)?;
        anyhow::Ok(question(&index)?)
    };
    let path = home.index();
    if let Ok(_lock) = lock(home) {
        // The second try is on a new file.
        for _ in 0..2 {
            _ = private_file().append(true).open(&path);
            match attempt(Connection::open(&path)) {
                Ok(answer) => return Ok(answer),
                Err(error) if error.is::<std::io::Error>() => break,
                Err(_) => _ = std::fs::remove_file(&path),
            }
        }
    }
    // A full or read-only disk makes this slow, but not wrong.
    attempt(Connection::open_in_memory()).map_err(std::io::Error::other).at(&home.memory())
}

pub fn delete(home: &Home) -> crate::util::error::Result<()> {
    let _lock = lock(home)?;
    std::fs::remove_file(home.index())
        .or_else(|error| if home.index().exists() { Err(error) } else { Ok(()) })
        .at(&home.index())
}

fn lock(home: &Home) -> crate::util::error::Result<File> {
    let file = home.lock_file("index")?;
    file.lock().at(&home.index())?;
    Ok(file)
}

impl Index {
    pub fn task(&self, id: &str) -> Result<Option<TaskRecord>> {
        Ok(self.select("WHERE task_id = ?", [id])?.pop())
    }

    /// Up to two of the tasks whose ids start like this.
    pub fn starting_with(&self, start: &str) -> Result<Vec<TaskRecord>> {
        self.select("WHERE task_id >= ?1 AND task_id < ?1 || char(1114111) LIMIT 2", [start])
    }

    pub fn list(&self, listing: &Listing) -> Result<Vec<TaskRecord>> {
        let words = listing.text.map(terms).filter(|words| !words.is_empty());
        let words =
            words.map(|words| words.iter().map(|word| format!("\"{word}\"* ")).collect::<String>());
        self.select(
            "WHERE (?1 IS NULL OR pattern = ?1) AND (?2 IS NULL OR status = ?2)
             AND (?3 IS NULL OR id IN (SELECT rowid FROM words WHERE words MATCH ?3))
             AND id < coalesce((SELECT id FROM tasks WHERE task_id = ?4), 1 << 62) ORDER BY id DESC LIMIT ?5",
            params![listing.pattern, listing.status, words, listing.before, limit(listing.limit)],
        )
    }

    /// What the tasks that ended since this time cost. Times are milliseconds since 1970.
    pub fn spent_since(&self, time: i64) -> Result<f64> {
        self.db
            .query_one("SELECT total(cost) FROM tasks WHERE ended >= ?", [time], |row| row.get(0))
    }

    /// The attempts at one task that ended since this time, newest first.
    pub fn attempts_since(
        &self,
        time: i64,
        text: &str,
        dir: &str,
        most: usize,
    ) -> Result<Vec<TaskRecord>> {
        let filter = "WHERE job = ? AND ended >= ? AND is_recallable ORDER BY ended DESC LIMIT ?";
        self.select(filter, params![job(text, dir), time, limit(most)])
    }

    pub fn stats(&self, by_day: bool) -> Result<Vec<PatternStats>> {
        let mut statement = self.db.prepare(
            "SELECT pattern, iif(?, date(ended / 1000, 'unixepoch'), NULL) AS day, count(*), sum(status = 'completed'),
                    total(iif(cost_known, cost, 0)), sum(interventions), sum(nudges), sum(recoveries)
             FROM tasks WHERE ended IS NOT NULL AND status != 'awaiting-confirm' GROUP BY pattern, day ORDER BY pattern, day",
        )?;
        let read = |row: &Row| {
            let (runs, completed): (u32, u32) = (row.get(2)?, row.get(3)?);
            Ok(PatternStats {
                pattern: row.get(0)?,
                day: row.get(1)?,
                runs,
                completed,
                success_rate: f64::from(completed) / f64::from(runs),
                cost_usd: row.get(4)?,
                interventions: row.get(5)?,
                nudges: row.get(6)?,
                recoveries: row.get(7)?,
            })
        };
        statement.query_map([by_day], read)?.collect()
    }

    /// How many lines are malformed, the offset of the first, and the offset that has been read to.
    pub(super) fn malformed(&self) -> Result<(u32, Option<i64>, i64)> {
        let select =
            "SELECT count(*), min(position), (SELECT position FROM progress) FROM malformed";
        self.db.query_one(select, [], |row| row.try_into())
    }

    pub(super) fn select(&self, filter: &str, parameters: impl Params) -> Result<Vec<TaskRecord>> {
        let mut statement = self.db.prepare_cached(&format!(
            "SELECT record FROM tasks JOIN records USING (id) {filter}"
        ))?;
        statement.query_map(parameters, |row| from_column(row, 0))?.collect()
    }

    fn catch_up(&mut self, journal: &Journal) -> anyhow::Result<()> {
        self.db.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -16000; BEGIN")?;
        match self.db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => self.db.execute_batch(&format!("{SCHEMA} PRAGMA user_version = {VERSION}"))?,
            VERSION => {}
            other => anyhow::bail!("the index has format {other}"),
        }
        let (length, changed) = journal.stamp()?;
        let read = |row: &Row| <(i64, String, i64, i64)>::try_from(row);
        let (offset, fingerprint, old_length, old_changed) =
            self.db.query_one("SELECT * FROM progress", [], read)?;
        let mut offset = offset as u64;
        if (length as i64, changed) != (old_length, old_changed)
            || fingerprint != journal.fingerprint(offset)?
        {
            let has_only_grown =
                length as i64 > old_length && fingerprint == journal.fingerprint(offset)?;
            anyhow::ensure!(offset == 0 || has_only_grown, "the file was replaced, edited or cut");
            let mut batch = Batch::default();
            for line in journal.lines(offset)? {
                let line = line?;
                offset = line.span.end;
                batch.apply(self, line)?;
            }
            batch.write(self)?;
            let progress =
                params![offset as i64, journal.fingerprint(offset)?, length as i64, changed];
            self.db.execute(
                "UPDATE progress SET position = ?, fingerprint = ?, length = ?, changed = ?",
                progress,
            )?;
        }
        Ok(self.db.execute_batch("COMMIT")?)
    }

    fn store(&self, task: &TaskRecord) -> Result<()> {
        let known = |recovered| {
            task.interventions.iter().filter(|it| it.recovered == Some(recovered)).count() as u32
        };
        let ended = task.status.map(|_| {
            task.occurred_at.parse::<jiff::Timestamp>().map_or(0, |it| it.as_millisecond())
        });
        let mut upsert = self.db.prepare_cached(
            "INSERT OR REPLACE INTO tasks VALUES ((SELECT id FROM tasks WHERE task_id = ?1), ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
        )?;
        let id = upsert.insert(params![
            task.task_id,
            task.pattern,
            task.status_text(),
            ended,
            task.cost_usd,
            job(&task.task_text, &task.dir),
            task.is_recallable(),
            task.named,
            task.intervention_count,
            known(true) + known(false),
            known(true),
            !task.cost_unknown,
        ])?;
        let record = serde_json::to_string(task).unwrap_or_default();
        self.db
            .prepare_cached("INSERT OR REPLACE INTO records VALUES (?, ?)")?
            .execute(params![id, record])?;
        // A task's text never changes once it is known.
        let is_searchable = self
            .db
            .prepare_cached("SELECT 1 FROM words_docsize WHERE id = ?")?
            .query_one([id], |_| Ok(()))
            .optional()?;
        if is_searchable.is_none() && !task.task_text.is_empty() {
            let words = terms(&task.task_text).join(" ");
            self.db
                .prepare_cached("INSERT INTO words (rowid, terms) VALUES (?, ?)")?
                .execute(params![id, words])?;
        }
        Ok(())
    }
}

/// A task has several lines close together, so they are joined before they are written.
#[derive(Default)]
struct Batch(HashMap<String, TaskRecord>);

impl Batch {
    fn apply(&mut self, index: &Index, line: Line) -> Result<()> {
        let event = match line.event {
            Some(event) if event.kind == ERASED => return Ok(()),
            Some(event) => event,
            None => {
                return index
                    .db
                    .execute("INSERT INTO malformed VALUES (?)", [line.span.start as i64])
                    .map(drop);
            }
        };
        if event.kind == "forgotten" {
            self.0.remove(&event.task_id);
            // The row stays, under no name, so that its number and its words are never another's.
            let hide = "UPDATE tasks SET task_id = NULL, ended = NULL, is_recallable = 0, named = 0 WHERE task_id = ?";
            index.db.execute(
                "DELETE FROM records WHERE id = (SELECT id FROM tasks WHERE task_id = ?)",
                [&event.task_id],
            )?;
            index.db.execute(hide, [&event.task_id])?;
            let ended = event.text("endedAt").parse().ok().map(jiff::Timestamp::as_millisecond);
            let spend = params![ended, event.payload.get("costUsd").and_then(|usd| usd.as_f64())];
            return index
                .db
                .execute("INSERT INTO tasks (ended, cost) VALUES (?, ?)", spend)
                .map(drop);
        }
        if self.0.len() >= 2000 {
            self.write(index)?;
        }
        let task = match self.0.entry(event.task_id.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let new = || TaskRecord {
                    task_id: event.task_id.clone(),
                    span: line.span.clone(),
                    ..Default::default()
                };
                slot.insert(index.task(&event.task_id)?.unwrap_or_else(new))
            }
        };
        task.span.end = line.span.end;
        task.apply(&event);
        Ok(())
    }

    fn write(&mut self, index: &Index) -> Result<()> {
        let mut tasks: Vec<TaskRecord> = std::mem::take(&mut self.0).into_values().collect();
        tasks.sort_by_key(|task| task.span.start);
        tasks.iter().try_for_each(|task| index.store(task))
    }
}

/// The same for each attempt at one task in one folder.
fn job(text: &str, dir: &str) -> Vec<u8> {
    Sha256::new().chain_update(dir).chain_update([0]).chain_update(text).finalize()[..12].into()
}

pub(super) fn limit(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

const VERSION: i32 = 2;
const SCHEMA: &str = "
    CREATE TABLE progress (position, fingerprint, length, changed);
    INSERT INTO progress VALUES (0, '', 0, 0);
    CREATE TABLE malformed (position INTEGER PRIMARY KEY);
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, task_id TEXT UNIQUE, pattern TEXT, status TEXT, ended INTEGER,
                        cost REAL, job BLOB, is_recallable, named, interventions, nudges, recoveries, cost_known);
    CREATE INDEX by_pattern ON tasks (pattern, ended) WHERE is_recallable;
    CREATE INDEX by_ending ON tasks (ended, cost);
    CREATE INDEX by_job ON tasks (job, ended);
    CREATE TABLE records (id INTEGER PRIMARY KEY, record TEXT);
    CREATE VIRTUAL TABLE words USING fts5 (terms, content = '', tokenize = 'ascii');";
