//! What the host keeps beside its memory: who is spending now, and each run's event stream.

mod ledger;
mod run_log;

pub use self::ledger::{DailyLimits, Ledger, Reservation, Spending};
pub use self::run_log::{Entry, Header, RUN_LOG_VERSION, RunLog, run_log_path};
