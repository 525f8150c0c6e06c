//! This module puts tasks in the queue, and decides whose turn it is.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row};

use super::rows;
use crate::columns::{MOST_ROOM_USD, request_digest};
use crate::folders::TakenFolders;
use crate::{Accepted, Applied};
use hermes_core::state::{Input, TaskState};
use hermes_util::redact::Redactor;

pub fn submit(
    db: &Connection,
    redactor: &Redactor,
    task: TaskState,
    key: Option<&str>,
    most: u32,
) -> Result<Accepted> {
    let keyed = key.map(|key| (key, request_digest(&task.task)));
    if let Some((key, digest)) = &keyed {
        let select = "SELECT task_id, request_digest FROM submissions WHERE key = ?";
        match db.query_one(select, [key], |row| <(String, String)>::try_from(row)).optional()? {
            Some((task_id, same)) if same == *digest => return Ok(Accepted::Again(task_id)),
            Some(_) => return Ok(Accepted::Conflict),
            None => {}
        }
    }
    let counts = rows::counts(db)?;
    if counts.queued + counts.waiting >= most {
        return Ok(Accepted::Full);
    }
    if let Some((key, digest)) = keyed {
        db.execute("INSERT INTO submissions VALUES (?, ?, ?)", [key, &task.id, &digest])?;
    }
    match rows::apply(db, redactor, Some(task), &Input::Submit)? {
        Applied::Done(transition) => Ok(Accepted::New(transition)),
        Applied::Rejected(why) => anyhow::bail!("a new task cannot be queued: {why:?}"),
    }
}

/// Returns the most urgent queued task whose folder is free, and that waits for no more than
/// `room_usd`.
pub fn next(db: &Connection, room_usd: f64) -> Result<Option<TaskState>> {
    // A task that has kept its folder between two stages waits for nobody.
    let keeper = "SELECT task_id FROM tasks WHERE ticket IS NOT NULL AND +phase = 'queued' ORDER BY ticket LIMIT 1";
    if let Some(task_id) =
        db.prepare_cached(keeper)?.query_one([], |row| row.get::<_, String>(0)).optional()?
    {
        return rows::load(db, &task_id);
    }
    let mut taken = TakenFolders::default();
    for (_, folder) in folder_holders(db)? {
        taken.take(folder);
    }
    let mut select = db.prepare_cached(
        "SELECT task_id, queue_heads.folder, queue_heads.priority, queue_heads.position
             FROM queue_heads CROSS JOIN tasks USING (position)
         UNION ALL SELECT task_id, folder, priority, position FROM tasks WHERE awaited_usd <= ?
         ORDER BY 3 DESC, 4",
    )?;
    for head in select.query_map([room_usd.min(MOST_ROOM_USD)], task_and_folder)? {
        let (task_id, folder) = head?;
        if folder.as_os_str().is_empty() || taken.take(folder) {
            return rows::load(db, &task_id);
        }
    }
    Ok(None)
}

pub fn folder_holders(db: &Connection) -> Result<Vec<(String, PathBuf)>> {
    let select = "SELECT task_id, folder FROM tasks WHERE ticket IS NOT NULL ORDER BY ticket";
    rows::all(db, select, [], task_and_folder)
}

fn task_and_folder(row: &Row) -> rusqlite::Result<(String, PathBuf)> {
    Ok((row.get(0)?, OsString::from_vec(row.get(1)?).into()))
}
