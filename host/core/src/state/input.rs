//! This module lists all that can happen to a task, and all the reasons for which an input may be
//! rejected.

use std::path::PathBuf;

use super::types::{OpenQuestion, RoutedBy};
use crate::approver::Answer;
use crate::budget::{DailyLimits, Ledger, OverLimit};
use crate::changes::Findings;
use crate::checkpoint::Checkpoint;
use crate::history::TaskStatus;
use crate::record::{Gated, Record, Spawned};
use crate::task::Ending;
use crate::workflow::WorkflowMemory;

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "most inputs are steps, and none is kept")]
pub enum Input {
    /// A new task enters the queue.
    Submit,
    /// A host takes a queued task, or the new one of a `run`.
    Claim {
        lease: String,
        owner: String,
    },
    /// The task ends in this way. It ends at once if no host has it, and otherwise as soon as its
    /// agent is gone.
    Stop(Ending),
    Nudge(String),
    Answer {
        question_id: String,
        answer: Answer,
    },
    /// The lease has lapsed, because its host was killed or dropped the run.
    Lapse {
        lease: String,
        resume: bool,
    },
    /// Whoever has found a lease lapsed says what the run has left.
    Salvage {
        lease: String,
        findings: Findings,
    },
    /// The operator has done something with an ended task's changes.
    Review(Box<Record>),
    /// The landing that the task asked for is over, whether or not it worked.
    LandingTried,
    /// The tasks that this one comes after hold it back no longer.
    Unhold,
    /// The lease's holder reports. Steps are numbered, so that one that is sent twice counts once.
    Step {
        lease: String,
        number: u64,
        step: Box<RunStep>,
    },
}

#[derive(Clone, Debug)]
pub enum RunStep {
    Route(Route),
    Gate(Gated),
    Reserve(Reserve),
    /// The task goes back to the queue, with no worktree, until the day's budget has this much
    /// room.
    Defer {
        usd: f64,
    },
    /// The owner opens a question. An answer from an earlier claim closes it at once.
    Ask(OpenQuestion),
    /// The owner takes the answer to the open question, or withdraws the question.
    CloseQuestion,
    /// The owner gives up the lease until the operator has answered.
    Await(OpenQuestion, Ending),
    /// The agent may start once this step is stored.
    Spawn(Spawn),
    Progress(Box<Checkpoint>),
    /// A stage has ended and its agent is gone. The checkpoint has the next one.
    Stage(Box<Checkpoint>),
    Worktree {
        root: String,
        branch: String,
    },
    Found(Findings),
    /// The owner has taken this many of the operator's messages.
    TakeNudges(usize),
    /// The host cannot go on, through no fault of the task. The task is queued again if that is
    /// safe, and otherwise ends in this way.
    Release {
        resume: bool,
        otherwise: Ending,
    },
    End(Ending),
}

#[derive(Clone, Debug)]
pub struct Route {
    pub pattern: String,
    pub runner: String,
    pub confidence: f32,
    pub reasoning: String,
    pub by: RoutedBy,
    /// An agent's pick of the pattern has just cost this much.
    pub routing_usd: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Reserve {
    pub usd: f64,
    /// The reservation is for an agent's pick of the pattern, and not yet for the run.
    pub is_for_routing: bool,
    pub limits: DailyLimits,
    pub remembered: Ledger,
}

#[derive(Clone, Debug)]
pub struct Spawn {
    pub record: Spawned,
    /// This names the agent's conversation, if its runner can resume one.
    pub session: Option<String>,
    pub has_live_cost: bool,
    pub project: Option<String>,
    /// This stage begins, if the pattern has stages.
    pub workflow: Option<Box<WorkflowMemory>>,
    pub scratch: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    NoSuchTask,
    /// A task with this status cannot take that input.
    NotNow(TaskStatus),
    NoSuchQuestion,
    /// The answer picks none of these choices.
    NotOnOffer(Vec<String>),
    TooManyNudges,
    /// The sender does not hold the task's lease.
    LeaseLost,
    /// The task has been stopped, so nothing more may start.
    Stopped(Ending),
    OverLimit(OverLimit),
}

impl Input {
    pub fn step(&self) -> Option<&RunStep> {
        match self {
            Self::Step { step, .. } => Some(step),
            _ => None,
        }
    }
}
