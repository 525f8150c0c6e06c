//! This module keeps the fleet's memory, and each host's copy of it.
//!
//! A copy has the same bytes at the same offsets on every host. So its length says how far it has
//! come, and a courier's cursor holds wherever the courier runs.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use super::Fleet;
use super::connection::{Connection, Statement, sql};
use super::database::{from_json, to_json};
use hermes_core::event::Event;
use hermes_core::record::{Record, erased_line};
use hermes_memory::{FileMemory, Imported, Journal};
use hermes_store::Store;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{private_file, read_or_empty, write_atomically};

pub fn post(events: &[Event], is_imported: bool) -> Statement<'_> {
    sql!(
        "INSERT INTO hermes.outbox (task_id, line, is_imported)
         SELECT task_id, line, $3 FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY events (task_id, line, number)
         ORDER BY number",
        events.iter().map(|event| event.task_id.as_bytes()).collect::<Vec<_>>(),
        events.iter().map(line).collect::<Vec<_>>(),
        is_imported
    )
}

/// Returns an event as it stands in `memory.jsonl`.
pub fn line(event: &Event) -> Vec<u8> {
    format!("{}\n", to_json(event)).into_bytes()
}

/// Moves the outbox's events to the record. One host does so at a time, which gives them one order.
pub fn seal(last: i64) -> Vec<Statement<'static>> {
    vec![
        sql!("SELECT pg_advisory_xact_lock(hashtext('hermes record'))"),
        sql!(
            "WITH moved AS (DELETE FROM hermes.outbox WHERE number <= $1 RETURNING *)
             INSERT INTO hermes.record
             SELECT (SELECT coalesce(max(finish), 0) FROM hermes.record)
                 + sum(length(line)) OVER (ORDER BY number), task_id, line, is_imported
             FROM moved",
            last
        ),
    ]
}

/// Overwrites a task's lines in the record as a host does in its copy, within the open transaction.
pub async fn erase(db: &mut Connection, task_id: &str) -> Result<()> {
    let read =
        sql!("SELECT finish, line FROM hermes.record WHERE task_id = $1", task_id.as_bytes());
    let mut writes = Vec::new();
    for row in db.rows(read).await? {
        let line: &[u8] = row.get(1);
        let Ok(event) = from_json::<Event>(line) else { continue };
        if !matches!(Record::read(&event), Record::Forgotten(_)) {
            let (finish, stub) = (row.get::<_, i64>(0), erased_line(event, line.len()));
            writes.push(sql!("UPDATE hermes.record SET line = $2 WHERE finish = $1", finish, stub));
        }
    }
    db.step(writes).await?;
    Ok(())
}

impl Fleet {
    /// A busy fleet has new events all the time, and they are far cheaper to copy in batches.
    pub(super) fn is_batch_due(&self) -> bool {
        let mut last = self.last_batch.lock();
        let is_due = last.is_none_or(|time| time.elapsed() >= BATCH_TIME);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }

    /// Imports a file into a fleet. This host's memory is only a copy of the fleet's, so the import
    /// is made on a scratch copy of it, and the added events go to the fleet.
    pub(super) async fn import_by_copy(&self, own: &FileMemory, file: &Path) -> Result<Imported> {
        let only_importer = self.lock("import").await?;
        let (copy, folder) = (own.path(), self.home.fleet());
        let trial = tempfile::NamedTempFile::new_in(&folder).at(&folder)?;
        let known = if copy.exists() { fs::copy(&copy, &trial).at(&folder)? } else { 0 };
        let mut memory = own.clone();
        memory.journal = Journal::new(trial.path().into());
        let imported = memory.import(file, self.redactor.clone()).await?;
        let mut added = memory.journal.lines(known).at(&folder)?.peekable();
        while added.peek().is_some() {
            let lines = added.by_ref().take(BATCH).collect::<Result<Vec<_>, _>>().at(&folder)?;
            only_importer.confirm().await?;
            self.add_past(&Vec::from_iter(lines.into_iter().filter_map(|line| line.event))).await?;
        }
        self.update_memory(own).await?;
        Ok(imported)
    }

    /// Brings this home's copy up to date with all that any host has stored. Returns true if the
    /// copy has grown.
    pub async fn catch_up(&self) -> Result<bool> {
        let _turn = self.copying.lock().await;
        let _among_processes = self.home.wait_for_lock("copy").await?;
        self.drop_copy_of_another_fleet().await?;
        let (mut db, path) = (self.database.connection().await?, self.home.memory());
        let (mut has_grown, mut is_sealed) = (false, false);
        loop {
            let length = fs::metadata(&path).map_or(0, |file| file.len() as i64);
            let look = sql!(
                "SELECT EXISTS (SELECT FROM hermes.outbox), coalesce(max(finish), 0) FROM hermes.record"
            );
            let state = db.rows(look).await?.remove(0);
            let (has_unsealed, end): (bool, i64) = (state.get(0), state.get(1));
            if has_unsealed && !std::mem::replace(&mut is_sealed, true) {
                db.commit(seal(i64::MAX)).await?;
                continue;
            }
            if length == end {
                return Ok(has_grown);
            }
            let read = sql!(
                "SELECT finish - length(line), line FROM hermes.record WHERE finish > $1
                 ORDER BY finish LIMIT $2",
                length,
                BATCH as i64
            );
            let lines = db.rows(read).await?;
            // After a torn write, or a database that was restored from a backup, the copy starts over.
            let fits = lines.first().is_some_and(|line| line.get::<_, i64>(0) == length);
            let bytes = lines.iter().map(|line| line.get(1)).collect::<Vec<&[u8]>>().concat();
            let path = path.clone();
            blocking(
                move || if fits { append(&path, &bytes) } else { fs::remove_file(&path).at(&path) },
            )
            .await?;
            has_grown = true;
            if fits && lines.len() < BATCH {
                return Ok(true);
            }
        }
    }

    /// Adds events that are no news, so that no channel announces them.
    pub async fn add_past(&self, events: &[Event]) -> Result<()> {
        let mut writes = vec![post(events, true)];
        writes.extend(seal(i64::MAX));
        self.database.commit(writes).await.map(drop)
    }

    /// Says whether the line that starts at this offset came from [`add_past`](Self::add_past).
    pub async fn is_past(&self, offset: u64) -> Result<bool> {
        let read = sql!(
            "SELECT is_imported FROM hermes.record WHERE finish > $1 ORDER BY finish LIMIT 1",
            offset as i64
        );
        Ok(self.database.column(read).await?.pop().unwrap_or(false))
    }

    async fn drop_copy_of_another_fleet(&self) -> Result<()> {
        let (id, note) = (self.database.fleet_id().await?, self.home.fleet().join("copy-of"));
        if read_or_empty(&note)? != id.as_bytes() {
            _ = fs::remove_file(self.home.memory());
            write_atomically(&note, id.as_bytes()).at(&note)?;
        }
        Ok(())
    }
}

fn append(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = private_file().append(true).open(path).at(path)?;
    let length = file.metadata().at(path)?.len();
    let written = file.write_all(bytes).and_then(|()| file.sync_data());
    written.inspect_err(|_| _ = file.set_len(length)).at(path)
}

const BATCH: usize = 2000;
const BATCH_TIME: Duration = Duration::from_millis(100);
