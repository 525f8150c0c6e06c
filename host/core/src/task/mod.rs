//! This module defines the task that goes in, and the outcome that comes out.

mod outcome;
mod request;

pub use self::outcome::Ending;
pub use self::outcome::{Intervention, Outcome, StageOutcome, Status};
pub use self::request::Task;
pub use self::request::{
    Continuation, LONGEST_TASK, Placement, check_text, is_amount, new_task_id, too_long,
};

/// A route or an outcome gives this as the pattern's name when there is no pattern.
pub const UNKNOWN: &str = "unknown";
