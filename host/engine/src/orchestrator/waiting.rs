//! Tracks whether a running task waits for a person, so that the scheduler can give its place to
//! another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Clones belong to the same task.
#[derive(Clone, Default)]
pub struct Waiting(Arc<AtomicBool>);

/// The task waits until this is dropped.
pub struct Wait<'a>(&'a Waiting);

impl Waiting {
    pub fn begin(&self) -> Wait<'_> {
        self.0.store(true, Ordering::Relaxed);
        Wait(self)
    }

    pub fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.0.0.store(false, Ordering::Relaxed);
    }
}
