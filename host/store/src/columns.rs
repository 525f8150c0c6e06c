//! This module holds the columns that every store derives from a task, to find the task by.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use hermes_core::history::TaskStatus;
use hermes_core::state::{Lease, Phase, TaskState};
use hermes_core::task::{Task, WorktreeChoice};

pub struct Columns {
    pub phase: String,
    /// The time is in milliseconds since 1970.
    pub ended_at: Option<i64>,
    /// This is `None` unless the task has ended as a paid attempt.
    pub completed: Option<bool>,
    pub question: Option<String>,
}

impl Columns {
    pub fn of(state: &TaskState) -> Self {
        let (record, has_ended) = (&state.record, state.phase == Phase::Ended);
        let ended_at = record.occurred_at.parse().ok().map(Timestamp::as_millisecond);
        let completed = record.is_recallable().then_some(record.status == TaskStatus::Completed);
        Self {
            phase: phase_name(state.phase),
            ended_at: ended_at.filter(|_| has_ended),
            completed: completed.filter(|_| has_ended),
            question: state.open_question().map(|question| json!(question).to_string()),
        }
    }
}

pub fn phase_name(phase: Phase) -> String {
    json!(phase).as_str().unwrap_or_default().into()
}

pub fn phase_named(name: &str) -> Phase {
    Phase::deserialize(json!(name)).unwrap_or(Phase::Ended)
}

/// A row that cannot be read becomes a task that fails, so that it holds up no other.
pub fn decode(task_id: &str, phase: &str, lease: Option<&str>, json: &[u8]) -> TaskState {
    serde_json::from_slice(json).unwrap_or_else(|error| TaskState {
        phase: phase_named(phase),
        lease: lease.map(|id| Lease::new(id, "", Timestamp::now())),
        ..TaskState::unreadable(task_id, &error.to_string())
    })
}

/// Returns the room in the day's budget without which a queued task is passed over. No budget has
/// room for a task that is held.
pub fn awaited_usd(state: &TaskState) -> Option<f64> {
    if state.is_held { Some(HELD) } else { state.awaited_usd }
}

pub const HELD: f64 = f64::MAX;
/// A claim offers at most this much room, even with no budget.
pub const MOST_ROOM_USD: f64 = HELD / 2.0;

/// A state's JSON holds this text while its task waits to be landed.
pub const LANDING_MARK: &str = r#""isLanding":true"#;

/// Returns each id as a state's JSON has it, quotes included.
pub fn as_written_in_states(task_ids: &[String]) -> Vec<String> {
    task_ids.iter().map(|id| json!(id).to_string()).collect()
}

/// Returns a digest of only the options that are set, so that an option added in a later release
/// does not change the digest.
pub fn request_digest(task: &Task) -> String {
    // The repository may have moved on between two submissions, and each host has its own mirror.
    let dir = if task.repo.is_some() { Default::default() } else { task.dir.clone() };
    // A worktree that the queue gave the task is no part of the request.
    let worktree = task.worktree && task.placement != WorktreeChoice::WorktreeByDefault;
    let placement = WorktreeChoice::AsAsked;
    let request = task.clone().without_sender();
    let task =
        Task { start: None, base_branch: None, reach: None, dir, worktree, placement, ..request };
    let (task, unset) = (json!(task), json!(Task::new("", "")));
    let fields = task.as_object().into_iter().flatten();
    let set: BTreeMap<_, _> = fields.filter(|(key, value)| **value != unset[key]).collect();
    hex::encode(Sha256::digest(json!(set).to_string()))
}
