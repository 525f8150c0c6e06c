//! Joins a task's events into one account of it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::approver::Question;
use super::changes::{Changes, Warning, WarningKind};
use super::commands::TriedCommand;
use super::event::Event;
use super::forge::Fate;
use super::landing::Landed;
use super::proof::Proof;
use super::reason::Reason;
use super::record::{Decided, Ended, Record};
use super::review::Review;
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
    /// The token of this name submitted the task.
    pub token: Option<String>,
    pub pattern: String,
    pub runner: String,
    pub model: Option<String>,
    pub status: TaskStatus,
    pub duration_ms: u64,
    pub cost_usd: f64,
    pub cost_cap_usd: Option<f64>,
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub result: Option<Value>,
    pub stages: Vec<StageOutcome>,
    pub verified: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reviews: Vec<Review>,
    /// These skills were offered to the agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    pub interventions: Vec<Intervention>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    pub changes: Option<Changes>,
    pub warnings: Vec<Warning>,
    pub landed: Option<Landed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided: Option<Decided>,
    pub is_undone: bool,
    pub is_discarded: bool,
    /// The task's repository is known by these marks in any checkout.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repository: Vec<String>,
    pub has_added_pattern: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<TriedCommand>,
    /// The task's pattern was given the past tasks with these ids.
    pub recalled: Vec<String>,
    /// The task's last event occurred at this time.
    pub occurred_at: String,
    /// Records that hold only an ending still give the number of interventions.
    pub intervention_count: u32,
    pub cost_unknown: bool,
    pub has_spawned: bool,
    pub was_sandboxed: bool,
    pub was_queued: bool,
    /// The task's lines have ids, so a hermes-host wrote them, and not the original system.
    pub is_native: bool,
    /// This is true if the operator chose the task's pattern.
    pub named: bool,
    /// This part of `memory.jsonl` holds all the task's lines.
    pub span: Range<u64>,
}

/// A status says where a task stands.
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

/// Commands and the API give a task in this form, which has the outcome's fields and a few more.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Task)]
pub struct TaskView {
    pub task_id: String,
    pub task_text: String,
    pub dir: String,
    /// This is the repository's URL, for a task that named one. `dir` is then the host's mirror.
    pub repo: Option<String>,
    /// A task that came by itself has an origin, such as `schedule nightly`.
    pub origin: Option<String>,
    /// This task retries or continues the one with this id.
    pub parent_id: Option<String>,
    /// The token of this name submitted the task, if any token did.
    pub token: Option<String>,
    pub pattern: String,
    pub runner: String,
    pub model: Option<String>,
    pub status: TaskStatus,
    pub duration_ms: u64,
    /// The cost is null while it is not known.
    pub cost_usd: Option<f64>,
    pub cost_cap_usd: Option<f64>,
    pub summary: String,
    /// The reason says why the task did not complete. It is null if the task did, or has not ended.
    pub reason: Option<Reason>,
    /// The result is the pattern's answer, if it gives one.
    pub result: Option<Value>,
    /// These stages have ended.
    pub stages: Vec<StageOutcome>,
    /// This is the last result of the check, or null if none ran.
    pub verified: Option<bool>,
    /// This is true if a test shows that the change does something, false if the host has looked
    /// for that in vain, and null if it has not looked.
    pub proven: Option<bool>,
    /// The proof says what the check has shown.
    pub proof: Option<Proof>,
    /// The reviewer plugins have said this of the change.
    #[serde(default)]
    #[schema(required)]
    pub reviews: Vec<Review>,
    /// These skills were offered to the agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    pub interventions: Vec<Intervention>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    /// The task's last event occurred at this time.
    pub occurred_at: String,
    /// The changes are null where no snapshot could be taken.
    pub changes: Option<Changes>,
    pub warnings: Vec<Warning>,
    pub landed: Option<Landed>,
    /// This is true if the host is about to land the task, as the task asked.
    pub landing: bool,
    pub undone: bool,
    /// This is true if the task's worktree has been removed.
    pub discarded: bool,
    /// The verdict says what became of the task's change. With any verdict but `landed` or
    /// `merged`, the task is no example for later runs.
    pub verdict: Option<Verdict>,
    /// The task is waiting for an answer to this question.
    pub question: Option<Question>,
    /// The task needs this much room in the daily budget. It is set while the task is queued for
    /// lack of that room.
    pub awaited_budget_usd: Option<f64>,
    /// The task starts from the changes of the tasks with these ids, once they have completed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
}

impl TaskRecord {
    pub fn new(task_id: &str) -> Self {
        Self { task_id: task_id.into(), ..Self::default() }
    }

    pub fn known_cost(&self) -> Option<f64> {
        (!self.cost_unknown).then_some(self.cost_usd)
    }

    pub fn proven(&self) -> Option<bool> {
        self.proof.as_ref()?.proven
    }

    pub fn view(&self) -> TaskView {
        let own = self.clone();
        TaskView {
            cost_usd: self.known_cost(),
            verdict: self.verdict(),
            reason: own.reason.or_else(|| Reason::unrecorded(self.status.ending()?, &self.summary)),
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
            proven: self.proven(),
            proof: own.proof,
            reviews: own.reviews,
            skills: own.skills,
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
            after: Vec::new(),
        }
    }

    /// Says whether a host owes the task an ending. A task that `run` left at `awaiting-confirm`
    /// has had one.
    pub fn is_open(&self) -> bool {
        match self.status {
            TaskStatus::Queued | TaskStatus::Running => true,
            TaskStatus::AwaitingConfirm => self.was_queued && !self.has_spawned,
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
        let is_empty = self.changes.as_ref().is_some_and(Changes::is_empty);
        if let Some(Decided { fate, .. }) = self.decided {
            Some(if fate == Fate::Merged { Verdict::Merged } else { Verdict::Closed })
        } else if self.is_undone {
            Some(Verdict::Undone)
        } else if self.landed.as_ref().is_some_and(|it| !it.is_complete() && !it.pushed) {
            Some(Verdict::NotPushed)
        } else if self.landed.is_some() && !is_empty {
            // No task with one of the warnings below lands by itself, so the operator has
            // overruled it.
            Some(Verdict::Landed)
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

    /// Says whether the task's verdict speaks against it.
    pub fn is_set_aside(&self) -> bool {
        self.verdict().is_some_and(|verdict| !matches!(verdict, Verdict::Landed | Verdict::Merged))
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
                (self.summary, self.reason) = (String::new(), None);
            }
            Record::Classified(classified) => {
                (self.status, self.named) = (TaskStatus::Running, classified.named);
                (self.summary, self.reason) = (String::new(), None);
            }
            Record::Spawned(spawned) => {
                (self.has_spawned, self.was_sandboxed) = (true, spawned.sandboxed);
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
            Record::Decided(decided) => self.decided = Some(decided),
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
        (self.model, self.skills) = (ended.model, ended.skills);
        (self.summary, self.reason) = (ended.summary, ended.reason);
        (self.result, self.stages) = (ended.result, ended.stages);
        (self.verified, self.proof, self.reviews) = (ended.verified, ended.proof, ended.reviews);
        let count = ended.interventions.unwrap_or(self.interventions.len() as u32);
        self.intervention_count = count.min(u16::MAX.into());
        self.interventions.sort_by_key(|intervention| intervention.step);
        for (intervention, recovered) in self.interventions.iter_mut().zip(ended.recovered) {
            intervention.recovered = recovered;
        }
    }
}

impl TaskStatus {
    /// Returns how the task ended, or `None` while it is queued or running.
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

/// Returns a digest that is the same for each attempt at one task in one folder.
pub fn job_digest(text: &str, dir: &str) -> Vec<u8> {
    Sha256::new().chain_update(dir).chain_update([0]).chain_update(text).finalize()[..12].into()
}
