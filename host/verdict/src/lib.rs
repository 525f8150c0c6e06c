//! This crate says what a passed check shows about a change: that the change does something, that
//! tests had to change with it, or that they were weakened.
//!
//! A [`Change`] is taken apart into code, tests and the check's settings. A [`Judge`] then has the
//! check run on mixes of their old and new sides. The crate starts no process; a [`Bench`] does.

mod cases;
mod change;
mod definitions;
mod inline;
mod judge;
mod proving;
mod reach;
mod report;
mod rewrites;
mod run;
mod settings;
mod weakening;

pub use self::change::{Change, Context, Swap, Swaps};
pub use self::judge::{Bench, Judge};
pub use self::proving::Showing;
pub use self::report::Report;
pub use self::run::CheckRun;
pub use self::weakening::OldTests;
