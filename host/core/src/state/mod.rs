//! This module holds a task's state, and the one function that changes it.
//!
//! [`advance`] takes a state and an [`Input`] to the next state and its events. It does no I/O and
//! reads no clock. A store applies it in one transaction, for `run`, `serve` and the library alike.
//!
//! ```text
//! Queued ──claim──▶ Preparing ──spawn──▶ Running ──▶ Ended
//!   ▲ ▲                │  │                 │
//!   │ └──yes── Waiting ◀┘  └─host lost─┐    └─host lost, and resuming is on─┐
//!   └──────────────────────────────────┴────────────────────────────────────┘
//! ```

#[cfg(any(test, feature = "testing"))]
pub mod fixtures;
mod input;
mod machine;
mod owner;
#[cfg(test)]
mod tests;
mod types;

pub use self::input::{Input, Rejection, Reserve, Route, RunStep, Spawn};
pub use self::machine::{Facts, Transition, advance};
pub use self::types::{
    KeptAnswer, Lease, OpenQuestion, Phase, RoutedBy, Source, Subject, TaskState,
};
