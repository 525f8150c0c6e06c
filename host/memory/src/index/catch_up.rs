//! Reads into the index what the file has gained.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use rusqlite::{Result, Row, params};

use super::fault::Outdated;
use super::rows::{SCHEMA, VERSION};
use super::totals::TotalsChange;
use super::{Index, lessons};
use crate::journal::{Journal, Line};
use hermes_core::event::{Event, Observer, Progress};
use hermes_core::history::TaskRecord;
use hermes_core::record::{Forgotten, Record};

impl Index {
    pub(crate) fn catch_up(&self, journal: &Journal, observer: &Observer) -> anyhow::Result<()> {
        self.db.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -16000; BEGIN")?;
        match self.db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => self.db.execute_batch(&format!(
                "{SCHEMA} {} PRAGMA user_version = {VERSION}",
                lessons::SCHEMA
            ))?,
            VERSION => {}
            _ => return Err(Outdated::Format.into()),
        }
        let (length, changed) = journal.stamp()?;
        let read = |row: &Row| <(i64, String, i64, i64)>::try_from(row);
        let (offset, fingerprint, old_length, old_changed) =
            self.db.query_one("SELECT * FROM progress", [], read)?;
        let mut offset = offset as u64;
        let is_same_file = fingerprint == journal.fingerprint(offset)?;
        if !is_same_file || (length as i64, changed) != (old_length, old_changed) {
            let has_only_grown = is_same_file && length as i64 > old_length;
            anyhow::ensure!(offset == 0 || has_only_grown, Outdated::Journal);
            let (mut batch, mut next_note) = (Batch::default(), Instant::now() + FIRST_NOTE_AFTER);
            for line in journal.lines(offset)? {
                let line = line?;
                offset = line.span.end;
                batch.apply(self, line)?;
                if Instant::now() >= next_note {
                    next_note = Instant::now() + NOTE_EVERY;
                    let percent = (offset * 100 / length.max(1)).min(99);
                    observer(Progress::Note(&format!("building the index of memory: {percent}%")));
                }
            }
            batch.write(self)?;
            self.db.execute(
                "UPDATE progress SET position = ?, fingerprint = ?, length = ?, changed = ?",
                params![offset as i64, journal.fingerprint(offset)?, length as i64, changed],
            )?;
        }
        Ok(self.db.execute_batch("COMMIT")?)
    }

    /// Overwrites the lines of forgotten tasks in the file, and what is left of them in the index.
    pub(crate) fn erase(&self, journal: &Journal, task_ids: &[String]) -> anyhow::Result<()> {
        for id in task_ids {
            let select =
                "SELECT coalesce(first, 0), coalesce(last, 0) FROM forgotten WHERE task_id = ?";
            let (first, last) =
                self.db.query_one(select, [id], |row| <(i64, i64)>::try_from(row))?;
            journal.erase(id, first as u64..last as u64)?;
        }
        // This edit is known, so it need not cost a rebuild.
        let offset: i64 =
            self.db.query_one("SELECT position FROM progress", [], |row| row.get(0))?;
        let fingerprint = journal.fingerprint(offset as u64)?;
        self.db.execute("UPDATE progress SET fingerprint = ?, length = -1", [fingerprint])?;
        self.db.execute_batch("VACUUM")?;
        for id in task_ids {
            self.db.execute("UPDATE forgotten SET first = NULL WHERE task_id = ?", [id])?;
        }
        Ok(())
    }
}

/// A task has several lines close together, so they are joined before they are written.
#[derive(Default)]
struct Batch {
    tasks: HashMap<String, TaskRecord>,
    totals: TotalsChange,
}

impl Batch {
    fn apply(&mut self, index: &Index, Line { span, event, .. }: Line) -> Result<()> {
        let Some(event) = event else {
            index.db.execute("INSERT INTO malformed VALUES (?)", [span.start as i64])?;
            return Ok(());
        };
        let record = Record::read(&event);
        match &record {
            Record::Erased => return Ok(()),
            Record::Forgotten(forgotten) => return self.forget(index, &event, forgotten),
            Record::Unlearned(deletion) => return index.unlearn(deletion, &event.occurred_at),
            _ => {}
        }
        if self.tasks.len() >= BATCH_TASKS {
            self.write(index)?;
        }
        let task = match self.tasks.entry(event.task_id.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let stored = index.task(&event.task_id)?.inspect(|task| self.totals.subtract(task));
                let new = || TaskRecord { span: span.clone(), ..TaskRecord::new(&event.task_id) };
                slot.insert(stored.unwrap_or_else(new))
            }
        };
        task.span.end = span.end;
        task.apply(&event, record);
        Ok(())
    }

    fn forget(&mut self, index: &Index, event: &Event, forgotten: &Forgotten) -> Result<()> {
        self.write(index)?;
        let (db, id) = (&index.db, &event.task_id);
        let is_new = db.execute("INSERT OR IGNORE INTO forgotten (task_id) VALUES (?)", [id])? == 1;
        if is_new {
            let ended = forgotten.ended_at.parse().ok().map(jiff::Timestamp::as_millisecond);
            db.execute(
                "INSERT INTO tasks (ended, cost) VALUES (?, ?)",
                params![ended, forgotten.cost_usd],
            )?;
        }
        let Some(task) = index.task(id)? else { return Ok(()) };
        self.totals.subtract(&task);
        index.remove(&task)?;
        db.execute(
            "UPDATE forgotten SET first = coalesce(first, ?), last = ? WHERE task_id = ?",
            params![task.span.start as i64, task.span.end as i64, id],
        )?;
        Ok(())
    }

    fn write(&mut self, index: &Index) -> Result<()> {
        let mut tasks: Vec<TaskRecord> = std::mem::take(&mut self.tasks).into_values().collect();
        tasks.sort_by_key(|task| task.span.start);
        for task in &tasks {
            self.totals.add(task);
            index.store(task)?;
        }
        self.totals.write(&index.db)
    }
}

const BATCH_TASKS: usize = 500;
const FIRST_NOTE_AFTER: Duration = Duration::from_secs(1);
const NOTE_EVERY: Duration = Duration::from_secs(2);
