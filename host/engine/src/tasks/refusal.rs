//! This module says why the service does not do what it was asked.

use hermes_core::reason::Reason;
use hermes_core::remedy::Remedy;
use hermes_core::state::Rejection;
use hermes_util::error::Error;
use hermes_util::text::one_line;

/// Each message names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{} {}", Self::unknown_id(.0), Remedy::FindTask)]
    NoSuchTask(String),
    /// The request itself is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The request itself is wrong, and the remedy would put it right.
    #[error("{0} {1}")]
    Mistaken(String, Remedy),
    /// The task that is asked for cannot be run.
    #[error("{0}")]
    Unusable(Reason),
    /// The request does not fit the task as it is now.
    #[error("{0}")]
    Conflict(String),
    /// The request does not fit the task, and the remedy is what would.
    #[error("{0} {1}")]
    Barred(String, Remedy),
    #[error("{0}")]
    TooMany(String),
    #[error(transparent)]
    Failed(#[from] Error),
}

impl Refusal {
    pub fn unknown_id(id: &str) -> String {
        format!("no task has the id \"{}\".", one_line(id, 60))
    }

    pub fn misfit() -> Self {
        Self::Conflict("another host's reply does not fit. Run the same release on all".into())
    }

    /// `action` is what was to be done to the task, such as `cancelled`.
    pub(super) fn of(rejection: Rejection, id: &str, action: &str) -> Self {
        match rejection {
            Rejection::NoSuchTask => Self::NoSuchTask(id.into()),
            Rejection::NotNow(status) => {
                Self::Conflict(format!("the task is {status}, so it cannot be {action}"))
            }
            Rejection::NoSuchQuestion => Self::Conflict(
                "the task has no such open question. It may have been answered already".into(),
            ),
            Rejection::NotOnOffer(choices) => {
                Self::Invalid(format!("the patterns on offer for this question are {choices:?}"))
            }
            Rejection::TooManyNudges => {
                Self::TooMany("earlier nudges are still on their way. Wait a moment".into())
            }
            Rejection::LeaseLost | Rejection::Stopped(_) | Rejection::OverLimit(_) => {
                Self::Conflict(format!("the task cannot be {action} now"))
            }
        }
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self::Unusable(reason)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Failed(error) => error,
            other => Self::Usage(other.to_string()),
        }
    }
}

pub(super) fn cannot(what: &str, error: &anyhow::Error) -> Refusal {
    Refusal::Conflict(format!("cannot {what}: {error:#}"))
}
