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

pub use async_trait::async_trait;

pub use hermes_agents::{Abilities, Link, Login, RunSpec, Runner, Session};
pub use hermes_config::Steer;
pub use hermes_core::adapter::{Channel, Memory};
pub use hermes_core::agent::{AgentCommand, AgentEvent, ToolCall};
pub use hermes_core::approver::{Answer, Approver, Question};
pub use hermes_core::attachment::Attachment;
pub use hermes_core::changes::{Changes, FileChange, FileStatus, Warning, WarningKind};
pub use hermes_core::event::{Event, Progress};
pub use hermes_core::folder::{FolderEntry, Workspace};
pub use hermes_core::landing::Landed;
pub use hermes_core::parameters::Parameter;
pub use hermes_core::pattern::{
    Advice, Brief, Claim, Manifest, MemoryHit, Pattern, Step, Watcher, Workflow,
};
pub use hermes_core::plan::Plan;
pub use hermes_core::proof::{Proof, TestDifferences};
pub use hermes_core::reason::{Reason, ReasonCode};
pub use hermes_core::remedy::Remedy;
pub use hermes_core::review::{Review, ReviewAdvice, ReviewFinding};
pub use hermes_core::task::{Intervention, Outcome, StageOutcome, Status, Task};
pub use hermes_core::workflow::{Conclusion, Sequel, Stage, StageReport};
pub use hermes_engine::orchestrator::{Builder, Control, Orchestrator, Preview};
pub use hermes_engine::routing::Route;
pub use hermes_util::error::Error;
