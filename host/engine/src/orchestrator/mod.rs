//! Takes a task from its text to its outcome.
//!
//! A [`Worker`] runs one claimed task. `attempt` is its way from routing to the spawn, `drive` is the
//! live run, and `recorder` reports each step to the store. `scheduler` feeds a worker from the queue.

mod attempt;
mod builder;
mod control;
mod drive;
mod facade;
mod folder_view;
mod granted;
mod in_fleet;
mod logging;
mod operator;
mod outage;
mod pick;
mod plan;
mod recorder;
mod sandbox_check;
mod scheduler;
#[cfg(test)]
mod simulation;
mod waiting;
mod worker;

pub use self::builder::Builder;
pub use self::builder::{Services, Storage, TrialHost};
pub use self::control::Control;
pub use self::drive::{Subject, Watch};
pub use self::facade::Orchestrator;
pub use self::folder_view::{ChangesSoFar, FolderView};
pub use self::plan::Planner;
pub use self::plan::Preview;
pub use self::sandbox_check::{SandboxCheck, way_out_of_sandbox};
pub use self::scheduler::{Roots, Scheduler};
pub use self::worker::Worker;
