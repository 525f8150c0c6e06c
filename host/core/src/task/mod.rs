//! This module defines the task that goes in, and the outcome that comes out.

#[cfg(feature = "clap")]
pub mod arguments;
mod options;
mod outcome;
mod question;
mod request;
mod spelling;

pub use self::options::TaskOptions;
pub use self::outcome::Ending;
pub use self::outcome::{Intervention, Outcome, StageOutcome, Status};
pub use self::question::only_asks;
pub use self::request::Task;
pub use self::request::{
    Continuation, LONGEST_TASK, WorktreeChoice, check_text, is_amount, new_task_id, too_long,
};
pub use self::spelling::Spelling;

/// A route or an outcome gives this as the pattern's name when there is no pattern.
pub const UNKNOWN: &str = "unknown";
