//! This module keeps a task's state as a row of `tasks`, and its events as rows of `outbox`.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Row, named_params, params};
use serde_json::json;

use crate::columns::{self, Columns, phase_name, phase_named};
use crate::{Applied, Counts, Lapsed, Selection};
use hermes_core::approver::Question;
use hermes_core::budget::{Charge, DailyLimits, Ledger, PaidAttempt};
use hermes_core::event::Event;
use hermes_core::state::{Facts, Input, Phase, Rejection, RunStep, TaskState, advance};
use hermes_memory::json_column::from_column;
use hermes_util::redact::Redactor;

pub fn apply(
    db: &Connection,
    redactor: &Redactor,
    state: Option<TaskState>,
    input: &Input,
) -> Result<Applied> {
    let Some(state) = state else { return Ok(Applied::Rejected(Rejection::NoSuchTask)) };
    let ledger = match input.step() {
        Some(RunStep::Reserve(reserve)) => ledger(db, &state, &reserve.limits)?,
        _ => Ledger::default(),
    };
    let question_id = |state: &TaskState| state.question.as_ref().map(|it| it.question.id.clone());
    let asked = question_id(&state);
    let transition = match advance(state, input, Facts { now: Timestamp::now(), redactor, ledger })
    {
        Ok(transition) => transition,
        Err(rejection) => return Ok(Applied::Rejected(rejection)),
    };
    save(db, &transition.state)?;
    for event in &transition.events {
        post(db, event)?;
    }
    if asked.is_some() && asked != question_id(&transition.state) {
        db.execute("DELETE FROM questions WHERE id = ?", [asked])?;
    }
    Ok(Applied::Done(Box::new(transition)))
}

pub fn save(db: &Connection, state: &TaskState) -> Result<()> {
    let before = phase_of(db, &state.id)?;
    let folder = state.folder().map_or(&[][..], |folder| folder.as_os_str().as_bytes());
    let (lease, columns) = (state.lease.as_ref(), Columns::of(state));
    let mut upsert = db.prepare_cached(
        "INSERT INTO tasks VALUES (NULL, :id, :phase, :owner, :lease, :folder,
             iif(:holds, (SELECT coalesce(max(ticket), 0) + 1 FROM tasks WHERE ticket IS NOT NULL), NULL),
             :charge, :job, :ended_at, :completed, :question, :state, :priority, :awaited, 0)
         ON CONFLICT (task_id) DO UPDATE SET phase = :phase, owner = :owner, lease = :lease,
             ticket = iif(:holds, coalesce(ticket, excluded.ticket), NULL), charge_usd = :charge,
             ended_at = :ended_at, completed = :completed, question = :question, state = :state,
             awaited_usd = :awaited",
    )?;
    upsert.execute(named_params! {
        ":id": state.id,
        ":phase": columns.phase,
        ":owner": lease.map(|lease| &lease.owner),
        ":lease": lease.map(|lease| &lease.id),
        ":folder": folder,
        ":priority": state.task.priority.unwrap_or(0),
        ":holds": state.holds_folder,
        ":charge": state.charge_usd(),
        ":awaited": columns::awaited_usd(state),
        ":job": state.job(),
        ":ended_at": columns.ended_at,
        ":completed": columns.completed,
        ":question": columns.question,
        ":state": serde_json::to_string(state)?,
    })?;
    let has_moved = before != Some(state.phase);
    if has_moved {
        before.map(|before| count(db, before, -1)).transpose()?;
        count(db, state.phase, 1)?;
    }
    // A task that comes after others joins the line while it stays queued.
    let is_about_queue = before == Some(Phase::Queued) || state.phase == Phase::Queued;
    if is_about_queue && (has_moved || !state.task.after.is_empty()) {
        find_queue_head(db, &state.id)?;
    }
    Ok(())
}

fn count(db: &Connection, phase: Phase, change: i32) -> Result<()> {
    let add =
        "INSERT INTO phase_counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET tasks = tasks + ?2";
    db.prepare_cached(add)?.execute(params![phase_name(phase), change])?;
    Ok(())
}

/// Notes which queued task comes first in the folder of this one.
fn find_queue_head(db: &Connection, task_id: &str) -> Result<()> {
    for statement in [
        "DELETE FROM queue_heads WHERE folder = (SELECT folder FROM tasks WHERE task_id = ?)",
        "INSERT INTO queue_heads SELECT folder, position, priority FROM tasks
         WHERE phase = 'queued' AND awaited_usd IS NULL
         AND folder = (SELECT folder FROM tasks WHERE task_id = ?) ORDER BY priority DESC, position LIMIT 1",
    ] {
        db.prepare_cached(statement)?.execute([task_id])?;
    }
    Ok(())
}

fn post(db: &Connection, event: &Event) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO outbox (task_id, event) VALUES (?, ?)")?;
    insert.execute([&event.task_id, &serde_json::to_string(event)?])?;
    Ok(())
}

pub fn forget(db: &Connection, event: &Event) -> Result<bool> {
    delete_if_ended(db, &event.task_id)?;
    if phase_of(db, &event.task_id)?.is_some() {
        return Ok(false);
    }
    delete_keys(db, std::slice::from_ref(&event.task_id))?;
    db.execute("DELETE FROM outbox WHERE task_id = ?", [&event.task_id])?;
    post(db, event)?;
    Ok(true)
}

pub fn delete_if_ended(db: &Connection, task_id: &str) -> Result<()> {
    let deleted =
        db.execute("DELETE FROM tasks WHERE task_id = ? AND phase = 'ended'", [task_id])?;
    count(db, Phase::Ended, -(deleted as i32))
}

/// Deletes the keys of those of these tasks that are no longer here.
pub fn delete_keys(db: &Connection, task_ids: &[String]) -> Result<()> {
    let delete = "DELETE FROM submissions WHERE task_id IN (SELECT value FROM json_each(?))
                  AND task_id NOT IN (SELECT task_id FROM tasks)";
    db.execute(delete, [json!(task_ids).to_string()])?;
    Ok(())
}

pub fn mark_pruned(db: &Connection, task_ids: &[String], keys_before: Timestamp) -> Result<()> {
    let mark = "UPDATE tasks SET is_pruned = 1
                WHERE task_id IN (SELECT value FROM json_each(?)) AND phase = 'ended'";
    db.execute(mark, [json!(task_ids).to_string()])?;
    let expire = "DELETE FROM submissions WHERE EXISTS
                  (SELECT 1 FROM tasks WHERE task_id = submissions.task_id AND is_pruned AND ended_at < ?)";
    db.execute(expire, [keys_before.as_millisecond()])?;
    Ok(())
}

pub fn pruned(db: &Connection) -> Result<Vec<String>> {
    all(db, "SELECT task_id FROM tasks WHERE is_pruned", [], |row| row.get(0))
}

pub fn unpruned_before(db: &Connection, time: Timestamp) -> Result<Vec<String>> {
    let select = "SELECT task_id FROM tasks WHERE ended_at < ? AND NOT is_pruned";
    all(db, select, [time.as_millisecond()], |row| row.get(0))
}

pub fn unknown(db: &Connection, task_ids: &[String]) -> Result<Vec<String>> {
    let select = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE task_id = value)";
    all(db, select, [json!(task_ids).to_string()], |row| row.get(0))
}

pub fn charges(db: &Connection, since: i64) -> Result<Vec<Charge>> {
    all(
        db,
        "SELECT task_id, charge_usd, 0 FROM tasks WHERE charge_usd > 0 AND ended_at >= ?
         UNION ALL SELECT task_id, charge_usd, 1 FROM tasks WHERE charge_usd > 0 AND ended_at IS NULL",
        [since],
        |row| Ok(Charge { task_id: row.get(0)?, usd: row.get(1)?, is_open: row.get(2)? }),
    )
}

fn ledger(db: &Connection, task: &TaskState, limits: &DailyLimits) -> Result<Ledger> {
    let mut ledger = Ledger::default();
    if limits.budget_usd.is_some() {
        ledger.charges = charges(db, limits.since)?;
    }
    ledger.attempts = all(
        db,
        "SELECT task_id, ended_at, completed FROM tasks
         WHERE completed IS NOT NULL AND job = ? AND ended_at >= ? ORDER BY ended_at DESC LIMIT ?",
        params![task.job(), limits.since, limits.attempts],
        |row| {
            Ok(PaidAttempt { task_id: row.get(0)?, ended_at: row.get(1)?, completed: row.get(2)? })
        },
    )?;
    Ok(ledger)
}

pub fn load(db: &Connection, task_id: &str) -> Result<Option<TaskState>> {
    let select = "SELECT task_id, phase, lease, state FROM tasks WHERE task_id = ?";
    Ok(all(db, select, [task_id], decode)?.pop())
}

pub fn select(db: &Connection, selection: &Selection) -> Result<Vec<TaskState>> {
    match selection {
        Selection::Ids(ids) => all(
            db,
            "SELECT task_id, phase, lease, state FROM tasks
             WHERE task_id IN (SELECT value FROM json_each(?)) ORDER BY position",
            [json!(ids).to_string()],
            decode,
        ),
        Selection::StartingWith(start) => all(
            db,
            "SELECT task_id, phase, lease, state FROM tasks
             WHERE task_id >= ?1 AND task_id < ?1 || char(1114111) LIMIT 2",
            [start],
            decode,
        ),
        Selection::OpenIn(folder) => all(
            db,
            "SELECT task_id, phase, lease, state FROM tasks WHERE folder = ?1 AND phase = 'queued'
             UNION SELECT task_id, phase, lease, state FROM tasks WHERE folder = ?1 AND lease IS NOT NULL
             UNION SELECT task_id, phase, lease, state FROM tasks WHERE folder = ?1 AND question IS NOT NULL",
            [folder.as_os_str().as_bytes()],
            decode,
        ),
        Selection::AheadOfMemory => all(
            db,
            "SELECT task_id, phase, lease, state FROM tasks WHERE task_id IN
             (SELECT task_id FROM tasks WHERE lease IS NOT NULL UNION SELECT task_id FROM outbox)
             ORDER BY position",
            [],
            decode,
        ),
        Selection::Held => all(
            db,
            "SELECT task_id, phase, lease, state FROM tasks WHERE awaited_usd = ?",
            [columns::HELD],
            decode,
        ),
        Selection::Landing => all(
            db,
            "SELECT task_id, phase, lease, state FROM tasks WHERE instr(state, ?) ORDER BY position",
            [columns::LANDING_MARK],
            decode,
        ),
        Selection::Mentioning(ids) => all(
            db,
            "SELECT task_id, phase, lease, state FROM tasks
             WHERE EXISTS (SELECT 1 FROM json_each(?) WHERE instr(state, value)) ORDER BY position",
            [json!(columns::as_written_in_states(ids)).to_string()],
            decode,
        ),
    }
}

fn decode(row: &Row) -> rusqlite::Result<TaskState> {
    let (id, phase, lease): (String, String, Option<String>) =
        (row.get(0)?, row.get(1)?, row.get(2)?);
    let json = row.get_ref(3)?.as_bytes().unwrap_or_default();
    Ok(columns::decode(&id, &phase, lease.as_deref(), json))
}

pub fn counts(db: &Connection) -> Result<Counts> {
    let mut counts = Counts::default();
    let read = |row: &Row| Ok((phase(row, 0)?, row.get::<_, u32>(1)?));
    for (phase, tasks) in all(db, "SELECT phase, tasks FROM phase_counts", [], read)? {
        match phase {
            Phase::Queued => counts.queued += tasks,
            Phase::Waiting => counts.waiting += tasks,
            Phase::Preparing | Phase::Running => counts.running += tasks,
            Phase::Ended => {}
        }
    }
    Ok(counts)
}

pub fn questions(db: &Connection) -> Result<Vec<(Phase, Question)>> {
    let select = "SELECT phase, question FROM tasks WHERE question IS NOT NULL ORDER BY position";
    all(db, select, [], |row| Ok((phase(row, 0)?, from_column(row, 1)?)))
}

pub fn leases(db: &Connection) -> Result<Vec<Lapsed>> {
    let select = "SELECT task_id, lease FROM tasks WHERE lease IS NOT NULL";
    all(db, select, [], |row| Ok(Lapsed { task_id: row.get(0)?, lease: row.get(1)? }))
}

pub fn outbox(db: &Connection) -> Result<Vec<(i64, Event)>> {
    let select = "SELECT number, event FROM outbox ORDER BY number";
    all(db, select, [], |row| Ok((row.get(0)?, from_column(row, 1)?)))
}

pub fn all<T>(
    db: &Connection,
    query: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(db.prepare_cached(query)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
}

fn phase_of(db: &Connection, task_id: &str) -> Result<Option<Phase>> {
    let mut select = db.prepare_cached("SELECT phase FROM tasks WHERE task_id = ?")?;
    Ok(select.query_one([task_id], |row| phase(row, 0)).optional()?)
}

fn phase(row: &Row, column: usize) -> rusqlite::Result<Phase> {
    Ok(phase_named(&row.get::<_, String>(column)?))
}
