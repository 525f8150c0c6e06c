//! Joins a task's events into one account of it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::approver::Question;
use super::changes::{Changes, Landed, Warning, WarningKind};
use super::commands::TriedCommand;
use super::event::Event;
use super::record::{Ended, Record};
use super::task::{Intervention, StageOutcome, Status};
use super::verdict::Verdict;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TaskRecord {
    pub task_id: String,
    pub task_text: String,
    pub dir: String,
    pub repo: Option<String>,
    pub origin: Option<String>,
    pub parent_id: Option<String>,
    /// The name of the token that submitted it.
    pub token: Option<String>,
    pub pattern: String,
    pub runner: String,
    pub model: Option<String>,
    pub status: TaskStatus,
    pub duration_ms: u64,
    pub cost_usd: f64,
    pub cost_cap_usd: Option<f64>,
    pub summary: String,
    pub result: Option<Value>,
    pub stages: Vec<StageOutcome>,
    pub verified: Option<bool>,
    pub interventions: Vec<Intervention>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    pub changes: Option<Changes>,
    pub warnings: Vec<Warning>,
    pub landed: Option<Landed>,
    pub is_undone: bool,
    pub is_discarded: bool,
    /// The marks by which its repository is known in any checkout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repository: Vec<String>,
    pub has_added_pattern: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<TriedCommand>,
    /// The ids of the past tasks that its pattern was given.
    pub recalled: Vec<String>,
    /// The time of its last event.
    pub occurred_at: String,
    /// Records that hold only an ending still give the number of interventions.
    pub intervention_count: u32,
    pub cost_unknown: bool,
    pub has_spawned: bool,
    pub was_queued: bool,
    /// Its lines have ids, so a hermes-host wrote them, and not the original system.
    pub is_native: bool,
    /// Whether the operator chose its pattern.
    pub named: bool,
    /// The part of `memory.jsonl` that holds all its lines.
    pub span: Range<u64>,
}

/// Where a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TaskStatus {
    Queued,
    #[default]
    Running,
    Completed,
    Failed,
    Aborted,
    AwaitingConfirm,
}

/// A task as commands and the API give it: the outcome's fields and a few more.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Task)]
pub struct TaskView {
    pub task_id: String,
    pub task_text: String,
    pub dir: String,
    /// The repository's URL, for a task that named one. `dir` is then the host's mirror.
    pub repo: Option<String>,
    /// Such as `schedule nightly`, for a task that came by itself.
    pub origin: Option<String>,
    /// The task that this one retries or continues.
    pub parent_id: Option<String>,
    /// The name of the token that submitted it, if one did.
    pub token: Option<String>,
    pub pattern: String,
    pub runner: String,
    pub model: Option<String>,
    pub status: TaskStatus,
    pub duration_ms: u64,
    /// Null while it is not known.
    pub cost_usd: Option<f64>,
    pub cost_cap_usd: Option<f64>,
    pub summary: String,
    /// The pattern's answer, if it gives one.
    pub result: Option<Value>,
    /// Each stage that has ended.
    pub stages: Vec<StageOutcome>,
    /// The last result of the check, or null if none ran.
    pub verified: Option<bool>,
    pub interventions: Vec<Intervention>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    /// The time of its last event.
    pub occurred_at: String,
    /// Null where no snapshot could be taken.
    pub changes: Option<Changes>,
    pub warnings: Vec<Warning>,
    pub landed: Option<Landed>,
    /// Whether its host is about to land it, as it asked.
    pub landing: bool,
    pub undone: bool,
    /// Whether its worktree has been removed.
    pub discarded: bool,
    /// What became of its change. With any verdict but `landed`, it is no example for later runs.
    pub verdict: Option<Verdict>,
    /// What it is waiting for an answer to.
    pub question: Option<Question>,
    /// While it is queued for lack of room in the daily budget: the room that it needs.
    pub awaited_budget_usd: Option<f64>,
}

impl TaskRecord {
    pub fn new(task_id: &str) -> Self {
        Self { task_id: task_id.into(), ..Self::default() }
    }

    pub fn known_cost(&self) -> Option<f64> {
        (!self.cost_unknown).then_some(self.cost_usd)
    }

    pub fn view(&self) -> TaskView {
        let own = self.clone();
        TaskView {
            cost_usd: self.known_cost(),
            verdict: self.verdict(),
            task_id: own.task_id,
            task_text: own.task_text,
            dir: own.dir,
            repo: own.repo,
            origin: own.origin,
            parent_id: own.parent_id,
            token: own.token,
            pattern: own.pattern,
            runner: own.runner,
            model: own.model,
            status: own.status,
            duration_ms: own.duration_ms,
            cost_cap_usd: own.cost_cap_usd,
            summary: own.summary,
            result: own.result,
            stages: own.stages,
            verified: own.verified,
            interventions: own.interventions,
            branch: own.branch,
            worktree: own.worktree,
            occurred_at: own.occurred_at,
            changes: own.changes,
            warnings: own.warnings,
            landed: own.landed,
            landing: false,
            undone: own.is_undone,
            discarded: own.is_discarded,
            question: None,
            awaited_budget_usd: None,
        }
    }

    /// Whether a host owes it an ending. A task that `run` left at `awaiting-confirm` has had one.
    pub fn is_open(&self) -> bool {
        match self.status {
            TaskStatus::Queued | TaskStatus::Running => true,
            TaskStatus::AwaitingConfirm => self.was_queued,
            TaskStatus::Completed | TaskStatus::Failed | TaskStatus::Aborted => false,
        }
    }

    /// A run that failed before it did anything, such as for want of a login, says nothing about
    /// its task.
    pub fn is_recallable(&self) -> bool {
        let did_something = self.cost_usd > 0.0 || self.intervention_count > 0;
        self.status.ending().is_some_and(|status| status == Status::Completed || did_something)
    }

    pub fn verdict(&self) -> Option<Verdict> {
        let was_warned = |kind| self.warnings.iter().any(|warning| warning.kind == kind);
        // Clearing away a worktree that holds nothing rejects nothing.
        let is_empty = self.changes.as_ref().is_some_and(|changes| changes.files.is_empty());
        if self.is_undone {
            Some(Verdict::Undone)
        } else if was_warned(WarningKind::TestsWeakened) {
            Some(Verdict::TestsWeakened)
        } else if was_warned(WarningKind::NoChange) {
            Some(Verdict::Unchanged)
        } else if self.landed.is_some() {
            Some(Verdict::Landed)
        } else {
            (self.is_discarded && !is_empty).then_some(Verdict::Discarded)
        }
    }

    /// Whether its verdict speaks against it.
    pub fn is_set_aside(&self) -> bool {
        self.verdict().is_some_and(|verdict| verdict != Verdict::Landed)
    }

    /// `record` is the event as it has been read.
    pub fn apply(&mut self, event: &Event, record: Record) {
        // An ended task keeps the time of its ending, by which its cost is counted.
        if !record.is_review() {
            self.occurred_at.clone_from(&event.occurred_at);
        }
        self.is_native |= event.payload.contains_key("eventId");
        // Any kind of line may say what the task is.
        if self.task_text.is_empty() {
            self.task_text = event.text("taskText").into();
        }
        let facts =
            [("dir", &mut self.dir), ("pattern", &mut self.pattern), ("runner", &mut self.runner)];
        for (key, fact) in facts.into_iter().filter(|(key, _)| !event.text(key).is_empty()) {
            *fact = event.text(key).into();
        }
        let facts = [
            ("parentId", &mut self.parent_id),
            ("repo", &mut self.repo),
            ("origin", &mut self.origin),
        ];
        for (key, fact) in facts.into_iter().filter(|(key, _)| !event.text(key).is_empty()) {
            *fact = Some(event.text(key).into());
        }
        // A `gated` line names the token that answered, which is not the task's.
        if !matches!(record, Record::Gated(_)) && !event.text("token").is_empty() {
            self.token = Some(event.text("token").into());
        }
        match record {
            // A task that awaited confirmation goes on under the same id.
            Record::Queued(_) => {
                (self.status, self.was_queued) = (TaskStatus::Queued, true);
                self.summary.clear();
            }
            Record::Classified(classified) => {
                (self.status, self.named) = (TaskStatus::Running, classified.named);
                self.summary.clear();
            }
            Record::Spawned(spawned) => {
                self.has_spawned = true;
                self.cost_cap_usd = spawned.cost_cap;
                self.branch = spawned.branch;
                self.worktree = spawned.worktree;
                self.recalled = spawned.recalled;
                self.repository = spawned.repository;
                self.has_added_pattern = spawned.added_pattern;
            }
            Record::Resumed(_) => self.status = TaskStatus::Running,
            Record::Intervened(intervention) => self.interventions.push(intervention),
            Record::Ended(ended) => self.end(*ended),
            Record::Landed(landed) => self.landed = Some(landed),
            Record::Undone => self.is_undone = true,
            Record::Redone => self.is_undone = false,
            Record::Discarded => self.is_discarded = true,
            Record::Gated(_)
            | Record::Forgotten(_)
            | Record::Unlearned(_)
            | Record::Erased
            | Record::Unknown(_) => {}
        }
    }

    fn end(&mut self, ended: Ended) {
        self.status = ended.status.into();
        self.duration_ms = ended.duration_ms;
        self.cost_unknown = ended.cost_usd.is_none();
        // A spend that is not known counts as all that was reserved for it, and a second ending
        // refunds nothing.
        self.cost_usd = self.cost_usd.max(ended.cost_usd.or(self.cost_cap_usd).unwrap_or(0.0));
        (self.changes, self.warnings) = (ended.changes, ended.warnings);
        self.branch = ended.branch.or(self.branch.take());
        self.worktree = ended.worktree.or(self.worktree.take());
        self.commands = ended.commands;
        self.model = ended.model;
        self.summary = ended.summary;
        (self.result, self.stages) = (ended.result, ended.stages);
        self.verified = ended.verified;
        let count = ended.interventions.unwrap_or(self.interventions.len() as u32);
        self.intervention_count = count.min(u16::MAX.into());
        self.interventions.sort_by_key(|intervention| intervention.step);
        for (intervention, recovered) in self.interventions.iter_mut().zip(ended.recovered) {
            intervention.recovered = recovered;
        }
    }
}

impl TaskStatus {
    /// `None` while it is queued or running.
    pub fn ending(self) -> Option<Status> {
        match self {
            Self::Queued | Self::Running => None,
            Self::Completed => Some(Status::Completed),
            Self::Failed => Some(Status::Failed),
            Self::Aborted => Some(Status::Aborted),
            Self::AwaitingConfirm => Some(Status::AwaitingConfirm),
        }
    }
}

impl From<Status> for TaskStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Completed,
            Status::Failed => Self::Failed,
            Status::Aborted => Self::Aborted,
            Status::AwaitingConfirm => Self::AwaitingConfirm,
        }
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The same for each attempt at one task in one folder.
pub fn job_digest(text: &str, dir: &str) -> Vec<u8> {
    Sha256::new().chain_update(dir).chain_update([0]).chain_update(text).finalize()[..12].into()
}
