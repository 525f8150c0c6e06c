//! What goes in, and what comes out.

mod outcome;
mod request;

pub(crate) use self::outcome::Ending;
pub use self::outcome::{Intervention, Outcome, StageOutcome, Status};
pub use self::request::Task;
pub(crate) use self::request::{
    Continuation, LONGEST_TASK, Placement, check_text, is_amount, new_task_id, too_long,
};

/// The pattern's name in a route or an outcome when there is no pattern.
pub(crate) const UNKNOWN: &str = "unknown";
