//! Runs coding agents unattended.
//!
//! An [`Orchestrator`] routes a [`Task`] to a pattern, starts an agent with that pattern's prompt
//! and tools, puts every tool call through a gate, pulls the agent back when it loops or stalls,
//! and remembers the [`Outcome`].
//!
//! ```no_run
//! use hermes_host::{Orchestrator, Task};
//!
//! # async fn example() -> Result<(), hermes_host::Error> {
//! let host = Orchestrator::builder().build()?;
//! let outcome = host.run(Task::new("fix the bug in calc.py", ".")).await?;
//! println!("{}: {}", outcome.status, outcome.summary);
//! # Ok(())
//! # }
//! ```
//!
//! The defaults are those of the command line, so a task runs in the OS sandbox. That needs Linux,
//! bubblewrap, and the `hermes-host` binary of this version, on `PATH` or given to
//! [`Builder::sandbox_helper`]. The sandbox cannot hold a [`Runner`] of your own: set
//! [`Task::sandbox`] to `Some(false)` for one.
//!
//! Implement [`Pattern`], [`Runner`], [`Memory`], [`Channel`] or [`Approver`] to bring your own, and hand it to the
//! [`Builder`]. Everything needs a Tokio runtime.

#![warn(missing_docs)]

mod author;
mod cli;
mod config;
mod delivery;
mod distribution;
mod eval;
mod fleet;
mod gate;
mod launch;
mod memory;
mod model;
mod orchestrator;
mod plugin;
mod replay;
mod routing;
mod runner;
mod server;
mod skill;
mod store;
mod supervisor;
mod tasks;
mod util;
mod workspace;

pub use async_trait::async_trait;

#[doc(hidden)]
pub use self::cli::main as binary_main;
pub use self::config::Steer;
#[doc(hidden)]
pub use self::launch::sandbox::run_if_asked as sandbox_main;
pub use self::model::adapter::{Channel, Memory};
pub use self::model::agent::{AgentCommand, AgentEvent, ToolCall};
pub use self::model::approver::{Answer, Approver, Question};
pub use self::model::attachment::Attachment;
pub use self::model::changes::{Changes, FileChange, FileStatus, Landed, Warning, WarningKind};
pub use self::model::event::{Event, Progress};
pub use self::model::folder::{FolderEntry, Workspace};
pub use self::model::parameters::Parameter;
pub use self::model::pattern::{
    Advice, Brief, Claim, Manifest, MemoryHit, Pattern, Step, Watcher, Workflow,
};
pub use self::model::plan::Plan;
pub use self::model::task::{Intervention, Outcome, StageOutcome, Status, Task};
pub use self::model::workflow::{Conclusion, Sequel, Stage, StageReport};
pub use self::orchestrator::{Builder, Control, Orchestrator, Preview};
pub use self::routing::Route;
pub use self::runner::{Abilities, Link, Login, RunSpec, Runner, Session};
pub use self::util::error::Error;

/// Returns settings under which property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
