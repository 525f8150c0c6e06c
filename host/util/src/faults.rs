//! This module makes faults for simulations. Every operation on the store or on memory passes
//! through `blocking`. On a thread that simulates, `blocking` runs each operation in place, counts
//! it, and lets one of them go wrong.

use std::cell::Cell;

use super::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The host dies as the operation is about to start.
    Crash,
    /// This many operations in a row fail, with no effect.
    Failure(u32),
    /// The operation takes effect, and is reported as failed.
    LostReply,
}

#[derive(Clone, Copy, Default)]
struct Plan {
    count: u32,
    fault: Option<(u32, Fault)>,
}

thread_local! {
    static PLAN: Cell<Option<Plan>> = const { Cell::new(None) };
}

/// Counts from 0 again. `fault` has the number of the operation that it hits.
pub fn simulate(fault: Option<(u32, Fault)>) {
    PLAN.set(Some(Plan { count: 0, fault }));
}

pub fn are_simulated() -> bool {
    PLAN.get().is_some()
}

pub fn operations() -> u32 {
    PLAN.get().unwrap_or_default().count
}

pub fn has_crashed() -> bool {
    let Plan { count, fault } = PLAN.get().unwrap_or_default();
    matches!(fault, Some((at, Fault::Crash)) if count > at)
}

pub async fn perform<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // Other tasks get their turn, as they would while a real operation waits.
    tokio::task::yield_now().await;
    let Plan { count, fault } = PLAN.get().unwrap_or_default();
    PLAN.set(Some(Plan { count: count + 1, fault }));
    let full =
        || Error::Io { path: "simulated".into(), cause: std::io::ErrorKind::StorageFull.into() };
    match fault {
        Some((at, Fault::Crash)) if count >= at => std::future::pending().await,
        Some((at, Fault::Failure(times))) if (at..at + times).contains(&count) => Err(full()),
        Some((at, Fault::LostReply)) if count == at => work().and(Err(full())),
        _ => work(),
    }
}
