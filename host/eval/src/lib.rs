//! This crate runs the same tasks under several settings, called arms, and says which does better.
//!
//! An [`EvalFile`] becomes a [`Design`], with each name in it resolved. A [`Session`] runs the trials
//! that the `ledger` still lacks, each on a host of its own, and a [`Report`] sums them up.

mod arm;
mod daily_share;
mod design;
mod draft;
mod file;
mod ledger;
mod past;
mod place;
mod report;
mod session;
mod stats;
mod trial;
mod verdict;

pub use self::design::{Design, Slot};
pub use self::draft::draft;
pub use self::file::EvalFile;
pub use self::ledger::TrialResult;
pub use self::place::Place;
pub use self::report::{ArmReport, Comparison, Halt, Report};
pub use self::session::{Recollection, Session, Spectator};
pub use self::verdict::Verdict;
