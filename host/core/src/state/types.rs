//! This module defines what is stored of a task. A field may be added with a default, but none may
//! change its meaning.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::approver::{Answer, Question};
use crate::changes::Findings;
use crate::checkpoint::Checkpoint;
use crate::history::{TaskRecord, TaskStatus, TaskView, job_digest};
use crate::reason::ReasonCode;
use crate::task::{Ending, Outcome, Task, UNKNOWN};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskState {
    pub id: String,
    /// The task is kept as it was submitted, and so is not redacted.
    pub task: Task,
    /// If this is true, `task` holds only what memory had of the task.
    pub is_from_memory: bool,
    /// A task that is off the record only holds a trial's share of the day's budget. It has no
    /// events, and is in no list.
    #[serde(default)]
    pub is_off_record: bool,
    pub source: Source,
    pub phase: Phase,
    /// A lease is held in the phases `Preparing` and `Running`, and in no other.
    pub lease: Option<Lease>,
    /// This many hosts have held the task.
    pub claims: u32,
    /// The task has this share of the day's budget.
    pub reserved_usd: f64,
    /// The task needs this much room in the day's budget in order to start. It is set only while
    /// the task is queued.
    #[serde(default)]
    pub awaited_usd: Option<f64>,
    /// A queued task is held until the tasks that it comes after have ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held: bool,
    /// A task that holds its folder keeps other tasks out of it.
    pub holds_folder: bool,
    pub question: Option<OpenQuestion>,
    pub answers: Vec<KeptAnswer>,
    /// The task is to end in this way, whatever its owner reports afterwards.
    pub stop: Option<Ending>,
    /// The task's owner has not yet taken these messages from the operator.
    pub nudges: Vec<String>,
    pub routed_by: Option<RoutedBy>,
    /// An agent's pick of the pattern cost this much, if one was asked for.
    pub routing_usd: Option<f64>,
    pub run: Checkpoint,
    /// The run's temporary folder is noted for whoever has to clear up after a kill.
    pub scratch: Option<PathBuf>,
    pub findings: Findings,
    /// The task has ended, and its host has yet to land it as the task asked.
    #[serde(default)]
    pub is_landing: bool,
    pub resumes: u32,
    /// Hosts have held the task for this long, not counting the present lease.
    pub held_ms: u64,
    /// The last ending is kept with its summary as it was said.
    pub ending: Option<Ending>,
    /// The record joins the task's events so far, as memory joins them.
    pub record: TaskRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// Any serving host may take the task, and the task outlasts that host.
    Queue,
    /// The task belongs to the `run` command or library call that made it.
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Queued,
    /// The task awaits an answer before its start, between two stages or since a restart, and holds
    /// no place.
    Waiting,
    /// A host has the task, and has not yet started the agent of its present stage.
    Preparing,
    Running,
    Ended,
}

/// A lease is one host's right to work on a task. The store knows whether it has lapsed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub id: String,
    /// This names the holder, for people.
    pub owner: String,
    pub since: Timestamp,
    /// These two fields give the number of the last step taken, and its time.
    pub last_step: u64,
    pub last_heard: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RoutedBy {
    Vote,
    Agent,
    Operator,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenQuestion {
    pub question: Question,
    pub subject: Subject,
    /// If the answer makes a `gated` record, that record gets this action and this reason.
    pub gated: Option<(String, String)>,
    /// The first answer stays here until the task's owner has taken it.
    pub answer: Option<Answer>,
}

/// A subject is what a question is about. An answer holds for its subject, however the question is
/// worded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    /// The question is which pattern takes an unclaimed task.
    Pattern,
    Grant {
        pattern: String,
        tools: Vec<String>,
    },
    Spawn {
        pattern: String,
    },
    /// The question is about a call, which is known by a digest of its tool and input.
    Call(String),
    /// The question is about a host that the sandbox does not list.
    Host(String),
    /// The question is about the start of the stage with this number.
    Stage(usize),
    Finish,
    /// The question is whether to accept a reviewer's findings, which are known by a digest.
    Review(String),
    /// The agent itself asks this.
    Agent(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptAnswer {
    pub subject: Subject,
    pub answer: Answer,
    /// The answer was given under this claim.
    pub claim: u32,
}

impl Lease {
    pub fn new(id: &str, owner: &str, now: Timestamp) -> Self {
        Self { id: id.into(), owner: owner.into(), since: now, last_step: 0, last_heard: now }
    }
}

impl TaskState {
    pub fn new(id: &str, task: Task, source: Source) -> Self {
        Self {
            id: id.into(),
            task,
            is_from_memory: false,
            is_off_record: false,
            source,
            phase: Phase::Queued,
            lease: None,
            claims: 0,
            reserved_usd: 0.0,
            awaited_usd: None,
            is_held: false,
            holds_folder: false,
            question: None,
            answers: Vec::new(),
            stop: None,
            nudges: Vec::new(),
            routed_by: None,
            routing_usd: None,
            run: Checkpoint::default(),
            scratch: None,
            findings: Findings::default(),
            is_landing: false,
            resumes: 0,
            held_ms: 0,
            ending: None,
            record: TaskRecord::new(id),
        }
    }

    /// Makes the state of a task that only memory knows. Its text is redacted, and most of its
    /// options are lost.
    pub fn from_memory(record: TaskRecord) -> Self {
        let task = Task {
            pattern: record.named.then(|| record.pattern.clone()),
            worktree: record.worktree.is_some(),
            repo: record.repo.clone(),
            parent_id: record.parent_id.clone(),
            ..Task::new(&record.task_text, &record.dir)
        };
        let run = Checkpoint {
            is_cost_unknown: record.has_spawned,
            interventions: record.interventions.clone(),
            settled: record.interventions.len(),
            ..Checkpoint::default()
        };
        let new = Self::new(&record.task_id, task, Source::Direct);
        Self { is_from_memory: true, run, record, ..new }
    }

    /// Stands in for a stored task that cannot be read, so that it ends and holds up no other.
    pub fn unreadable(id: &str, cause: &str) -> Self {
        let summary = format!("The stored task cannot be read ({cause}). Submit it again.");
        let stop = Some(Ending::because(ReasonCode::HostFailed, summary));
        Self { stop, ..Self::new(id, Task::new("", ""), Source::Queue) }
    }

    /// Returns the folder that the task needs for itself. A new worktree is nobody else's anyway.
    pub fn folder(&self) -> Option<&Path> {
        let inherited = self.task.continuation.as_ref().and_then(|it| it.worktree.as_deref());
        let own = self.task.reach.as_deref().map_or(&*self.task.dir, Path::new);
        inherited.map(Path::new).or((!self.task.worktree).then_some(own))
    }

    /// Returns what the task's worktree is called on any host, if the task has one or has inherited
    /// one.
    pub fn worktree_name(&self) -> Option<&str> {
        let inherited = self.task.continuation.as_ref().and_then(|it| it.worktree.as_deref());
        self.record.worktree.as_deref().or(inherited)?.rsplit('/').next()
    }

    pub fn job(&self) -> Vec<u8> {
        // Each host of a fleet has a mirror of its own.
        let dir = self.task.dir.to_string_lossy();
        job_digest(&self.task.text, self.task.repo.as_deref().unwrap_or(&dir))
    }

    /// Returns what the task has cost, or `None` if its runner has not said.
    pub fn cost_usd(&self) -> Option<f64> {
        let sum = self.run.tally.cost_usd + self.routing_usd.unwrap_or(0.0);
        (!self.run.is_cost_unknown).then(|| (sum * 1e9).round() / 1e9)
    }

    /// Returns what the task counts for in the day's budget.
    pub fn charge_usd(&self) -> f64 {
        match self.phase {
            Phase::Ended => self.record.cost_usd,
            _ => self.reserved_usd.max(self.cost_usd().unwrap_or(0.0)),
        }
    }

    /// A task takes a nudge only while a host has it.
    pub fn takes_nudges(&self) -> bool {
        self.lease.is_some()
    }

    /// Returns the question that can still be answered.
    pub fn open_question(&self) -> Option<&Question> {
        self.question.as_ref().filter(|open| open.answer.is_none()).map(|open| &open.question)
    }

    pub fn awaits_answer_for_agent(&self) -> bool {
        self.open_question().is_some_and(|question| question.from_agent)
    }

    /// Returns the answer that was given under an earlier claim, and so need not be asked for
    /// again.
    pub fn kept_answer(&self, subject: &Subject) -> Option<&Answer> {
        let kept = self.answers.iter().rfind(|kept| kept.subject == *subject)?;
        (kept.claim < self.claims).then_some(&kept.answer)
    }

    pub fn status(&self) -> TaskStatus {
        match self.phase {
            Phase::Queued => TaskStatus::Queued,
            Phase::Waiting if self.run.workflow.is_none() && !self.record.has_spawned => {
                TaskStatus::AwaitingConfirm
            }
            Phase::Waiting | Phase::Preparing | Phase::Running => TaskStatus::Running,
            Phase::Ended => self.record.status,
        }
    }

    pub fn view(&self) -> TaskView {
        let mut view = self.record.view();
        (view.status, view.landing) = (self.status(), self.is_landing_now());
        view.model = self.run.model.clone().or(view.model);
        view.awaited_budget_usd = self.awaited_usd;
        view.after.clone_from(&self.task.after);
        view.question = self.open_question().cloned();
        if self.lease.is_some() {
            view.cost_usd = self.cost_usd().filter(|usd| *usd > 0.0);
        } else if self.phase == Phase::Queued
            || self.awaits_answer_for_agent()
            || self.run.workflow.is_some()
        {
            view.cost_usd = self.cost_usd();
        }
        if self.run.workflow.is_some() {
            view.stages.clone_from(&self.run.stages);
            view.changes.clone_from(&self.findings.changes);
        }
        view
    }

    /// Says whether the task is being landed. A host that dies during a landing leaves the mark
    /// until the next `serve` starts, so the mark counts only for a while.
    fn is_landing_now(&self) -> bool {
        let is_recent = |ended: Timestamp| Timestamp::now().duration_since(ended) < LANDING_TIME;
        self.is_landing && self.record.occurred_at.parse().is_ok_and(is_recent)
    }

    /// Returns the id of the task whose work this one goes on with in the same folder, unless that work
    /// was merged first.
    pub fn lands_after(&self) -> Option<&str> {
        let is_afresh = self.run.branch_start.as_ref().is_some_and(|start| start.is_afresh);
        let continued =
            self.task.continuation.as_ref().filter(|_| !is_afresh).map(|it| &it.task_id);
        continued.or(self.run.shares_folder_with.as_ref()).map(String::as_str)
    }

    /// Returns the ids of the tasks that it has come after, and that would land with it.
    pub fn builds_on(&self) -> Vec<&str> {
        let in_worktrees = self.run.foundation.iter().flat_map(|foundation| &foundation.tasks);
        in_worktrees.chain(&self.run.shares_folder_with).map(String::as_str).collect()
    }

    /// Says why an ended task is not landed without a person's look.
    pub fn bar_to_landing(&self) -> Option<&'static str> {
        if self.record.status != TaskStatus::Completed {
            Some("it is not completed")
        } else if self.run.verified != Some(true) {
            Some("no check has passed")
        } else if self.findings.warnings.iter().any(|it| !it.kind.is_for_reviewer()) {
            Some("it has a warning")
        } else if self.findings.changes.as_ref().is_none_or(|it| it.is_empty()) {
            Some("it has changed nothing")
        } else {
            None
        }
    }

    /// Returns the pattern that has taken the task, or `unknown`.
    pub fn pattern(&self) -> &str {
        if self.record.pattern.is_empty() { UNKNOWN } else { &self.record.pattern }
    }

    /// Returns the outcome, or `None` until the task has had an ending.
    pub fn outcome(&self) -> Option<Outcome> {
        let ending = self.ending.as_ref()?;
        Some(Outcome {
            task_id: self.id.clone(),
            pattern: self.pattern().into(),
            runner: self.record.runner.clone(),
            model: self.run.model.clone(),
            status: ending.status,
            duration_ms: self.held_ms,
            cost_usd: self.cost_usd(),
            summary: ending.summary.clone(),
            reason: ending.reason(),
            result: self.run.result.clone(),
            stages: self.run.stages.clone(),
            verified: self.run.verified,
            proven: self.findings.proof.as_ref().and_then(|it| it.proven),
            proof: self.findings.proof.clone(),
            reviews: self.findings.reviews.clone(),
            skills: self.findings.skills.clone(),
            changes: self.findings.changes.clone(),
            warnings: self.findings.warnings.clone(),
            interventions: self.run.interventions.clone(),
            branch: self.record.branch.clone(),
            worktree: self.record.worktree.clone(),
            landed: self.record.landed.clone(),
            parent_id: self.task.parent_id.clone(),
        })
    }
}

const LANDING_TIME: SignedDuration = SignedDuration::from_mins(2);
