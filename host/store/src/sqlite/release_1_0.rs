//! Gathers the open tasks of release 1.0.0 from the places where it kept them: the `queue` table,
//! the reservations in `active/`, `memory.jsonl` and the run logs. These formats are frozen.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::Connection;
use serde::Deserialize;

use super::{logs, rows};
use crate::run_log::Line;
use hermes_config::Home;
use hermes_core::approver::{Answer, Question};
use hermes_core::history::{TaskRecord, TaskStatus};
use hermes_core::record::Record;
use hermes_core::state::{
    KeptAnswer, Lease, OpenQuestion, Phase, RoutedBy, Source, Subject, TaskState,
};
use hermes_core::task::{Task, UNKNOWN};
use hermes_memory::Journal;
use hermes_util::error::{AtPath, Error};

#[derive(Deserialize)]
struct Job {
    task: Task,
    question: Option<Question>,
    /// Each answer comes with the exact words of its question.
    answers: Vec<(String, Answer)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    task_id: String,
    reserved_usd: f64,
    spent_usd: Option<f64>,
    duration_ms: u64,
    #[serde(skip)]
    updated: Timestamp,
}

pub fn adopt_tasks(db: &Connection, home: &Home) -> Result<()> {
    refuse_if_locked(home, &home.lock_path("serve"))?;
    let mut reservations = reservations(home)?;
    let select = "SELECT task_id, state, CAST(job AS BLOB) FROM queue ORDER BY position";
    let jobs = rows::all(db, select, [], |row| <(String, String, Vec<u8>)>::try_from(row))?;
    let ids = jobs.iter().map(|(id, ..)| id).chain(reservations.keys());
    let mut records = records(home, ids)?;

    for (id, phase, job) in &jobs {
        let (record, reservation) =
            (records.remove(id).unwrap_or_default(), reservations.remove(id));
        // The host may have died between a task's ending and its removal from the queue.
        if record.status.ending().is_some() && record.status != TaskStatus::AwaitingConfirm {
            continue;
        }
        let mut state = match serde_json::from_slice(job) {
            Ok(job) => queued(id, job, record),
            Err(error) => TaskState { record, ..TaskState::unreadable(id, &error.to_string()) },
        };
        if phase == "running" {
            cut_off(&mut state, reservation, home);
        }
        rows::save(db, &state)?;
    }
    for (id, reservation) in reservations {
        let record = records.remove(&id).unwrap_or_default();
        if record.status.ending().is_none() {
            let mut state = TaskState::from_memory(record);
            cut_off(&mut state, Some(reservation), home);
            rows::save(db, &state)?;
        }
    }
    Ok(())
}

fn queued(id: &str, job: Job, record: TaskRecord) -> TaskState {
    let mut state = TaskState::new(id, job.task, Source::Queue);
    for (question, answer) in job.answers {
        state.answers.push(KeptAnswer { subject: subject(&question), answer, claim: 0 });
    }
    if let Some(question) = job.question {
        let subject = subject(&question.text);
        state.question = Some(OpenQuestion { question, subject, gated: None, answer: None });
        state.phase = Phase::Waiting;
    }
    // Before a spawn, only an agent's pick of the pattern costs anything.
    if record.cost_usd > 0.0 {
        state.routing_usd = Some(record.cost_usd);
        state.routed_by = (record.pattern != UNKNOWN && !record.named).then_some(RoutedBy::Agent);
    }
    TaskState { record, ..state }
}

/// Gives the task a lease that nobody holds, so that it is recovered like any other.
fn cut_off(state: &mut TaskState, reservation: Option<Reservation>, home: &Home) {
    // Memory may have been unwritable at the spawn.
    let log = logs::read(home, &state.id, 0).ok().flatten().unwrap_or_default();
    let has_started = log.lines.iter().any(|(_, line)| matches!(line, Line::Start { .. }));
    let spent = reservation.as_ref().and_then(|it| it.spent_usd);
    state.record.has_spawned |= has_started || spent > Some(state.routing_usd.unwrap_or(0.0));
    state.phase = if state.record.has_spawned { Phase::Running } else { Phase::Preparing };
    state.question = None;
    let last_heard = reservation.as_ref().map_or_else(Timestamp::now, |it| it.updated);
    state.lease = Some(Lease::new("of-1.0.0", "release 1.0.0", last_heard));
    if state.phase == Phase::Running {
        state.routing_usd = None;
        state.run.tally.cost_usd = spent.unwrap_or(0.0);
        state.run.is_cost_unknown = spent.is_none();
        state.run.interventions.clone_from(&state.record.interventions);
        state.run.settled = state.record.interventions.len();
    }
    if let Some(reservation) = reservation {
        (state.reserved_usd, state.held_ms) = (reservation.reserved_usd, reservation.duration_ms);
    }
}

/// Derives a question's subject from its words, which were all that release 1.0.0 knew it by.
fn subject(question: &str) -> Subject {
    let grant = question.strip_prefix("Allow this once: the pattern ");
    let grant =
        grant.and_then(|rest| rest.strip_suffix(", beyond its grant?")?.split_once(" asks for "));
    let spawn = question.strip_prefix("Start ").and_then(|rest| rest.split_once(" ("));
    match (grant, spawn) {
        (Some((pattern, tools)), _) => {
            let tools = tools.split(", ").map(String::from).collect();
            Subject::Grant { pattern: pattern.into(), tools }
        }
        (None, Some((pattern, _))) => Subject::Spawn { pattern: pattern.into() },
        (None, None) => Subject::Pattern,
    }
}

fn reservations(home: &Home) -> Result<HashMap<String, Reservation>> {
    let mut all = HashMap::new();
    for entry in fs::read_dir(home.active()).into_iter().flatten() {
        let path = entry.at(&home.active())?.path();
        refuse_if_locked(home, &path)?;
        if let Ok(mut reservation) =
            serde_json::from_slice::<Reservation>(&fs::read(&path).at(&path)?)
        {
            reservation.updated =
                path.metadata().and_then(|it| it.modified()).at(&path)?.try_into()?;
            all.insert(reservation.task_id.clone(), reservation);
        }
    }
    Ok(all)
}

fn records<'a>(
    home: &Home,
    ids: impl Iterator<Item = &'a String>,
) -> Result<HashMap<String, TaskRecord>> {
    let mut records: HashMap<_, _> = ids.map(|id| (id.clone(), TaskRecord::new(id))).collect();
    if records.is_empty() {
        return Ok(records);
    }
    let path = home.memory();
    for line in Journal::new(path.clone()).lines(0).at(&path)? {
        if let Some(event) = line.at(&path)?.event
            && let Some(record) = records.get_mut(&event.task_id)
        {
            record.apply(&event, Record::read(&event));
        }
    }
    Ok(records)
}

/// Refuses if the file is locked, since a running host of release 1.0.0 would find its tables gone.
fn refuse_if_locked(home: &Home, path: &Path) -> Result<(), Error> {
    if File::open(path).is_ok_and(|file| file.try_lock_shared().is_err()) {
        let home = home.root().display();
        return Err(Error::Usage(format!(
            "hermes-host 1.0.0 is still running on {home}, so the home cannot be upgraded. Stop \
             that host, or let its runs end, and try again"
        )));
    }
    Ok(())
}
