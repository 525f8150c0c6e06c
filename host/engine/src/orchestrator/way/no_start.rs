//! This module says why a stage's agent does not start, and what becomes of the task then.

use super::{StageRun, budget};
use crate::orchestrator::recorder::NotTaken;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::state::{OpenQuestion, Rejection, RunStep};
use hermes_core::task::{Ending, Status};
use hermes_util::error::{Error, Result};

pub enum NoStart {
    Error(Error),
    Ending(Ending),
    /// A queued task waits for the answer to this question, and has this ending if none comes.
    Unanswered(Box<OpenQuestion>, Ending),
    /// A queued task has to wait until the day's budget has this much room.
    OverBudget {
        needed_usd: f64,
    },
}

impl NoStart {
    pub fn because(code: ReasonCode, cause: impl Into<String>) -> Self {
        Self::Ending(Ending::because(code, cause))
    }

    /// Ends the task for lack of a yes, unless the question is still open.
    pub fn without_a_yes(open: Option<OpenQuestion>, reason: Reason) -> Self {
        let ending = Ending::from(reason);
        match open.filter(|_| ending.status == Status::AwaitingConfirm) {
            Some(question) => Self::Unanswered(Box::new(question), ending),
            None => Self::Ending(ending),
        }
    }

    pub async fn into_step(self, stage: &StageRun<'_>) -> Result<RunStep> {
        match self {
            Self::Error(error) => Err(error),
            Self::Ending(ending) => Ok(RunStep::End(ending)),
            Self::Unanswered(question, ending) => Ok(RunStep::Await(*question, ending)),
            Self::OverBudget { needed_usd } => Ok(budget::defer(stage, needed_usd).await),
        }
    }
}

impl From<Reason> for NoStart {
    fn from(reason: Reason) -> Self {
        Self::Ending(reason.into())
    }
}

impl From<Error> for NoStart {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<NotTaken> for NoStart {
    fn from(not_taken: NotTaken) -> Self {
        match not_taken {
            NotTaken::Failed(error) => Self::Error(error),
            NotTaken::Rejected(Rejection::Stopped(ending)) => Self::Ending(ending),
            NotTaken::Rejected(_) => {
                Self::because(ReasonCode::LeaseLost, "The host no longer has this task.")
            }
        }
    }
}
