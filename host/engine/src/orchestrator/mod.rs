//! Takes a task from its text to its outcome.
//!
//! Read `way/mod.rs` first, which has the whole way. A [`Worker`] holds a task's lease and sends each
//! stage along it. `drive` is the live run, `recorder` reports each step to the store, and
//! `scheduler` feeds a worker from the queue.

mod builder;
mod control;
mod drive;
mod facade;
mod folder_view;
mod granted;
mod logging;
mod operator;
mod other_hosts;
mod outage;
mod pick;
mod plan;
mod recorder;
mod sandbox_check;
mod scheduler;
#[cfg(test)]
mod simulation;
mod waiting;
mod way;
mod worker;

pub use self::builder::Builder;
pub use self::builder::{Services, Storage, TrialHost};
pub use self::control::Control;
pub(crate) use self::drive::KeptResults;
pub use self::drive::{Verify, Watch, Watched};
pub use self::facade::Orchestrator;
pub use self::folder_view::{ChangesSoFar, FolderView};
pub use self::plan::Planner;
pub use self::plan::Preview;
pub use self::sandbox_check::{SandboxCheck, way_out_of_sandbox};
pub use self::scheduler::{Roots, Scheduler};
pub use self::worker::Worker;
