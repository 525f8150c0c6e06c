//! Pauses after an adapter has failed.

use std::time::Duration;

use super::context::AdapterContext;
use hermes_core::event::Progress;
use hermes_util::error::Result;

/// A backoff waits longer after each failure in a row, and warns only of the first.
#[derive(Default)]
pub struct Backoff {
    pub failures: u32,
}

impl Backoff {
    pub async fn after(
        &mut self,
        context: &AdapterContext,
        name: &str,
        result: Result<(), String>,
    ) {
        let Err(problem) = result else { return self.failures = 0 };
        let problem = context.failed(name, &problem).await;
        if self.failures == 0 {
            (context.observer)(Progress::Warning(&format!(
                "plugin {name} will be tried again: {problem}"
            )));
        }
        self.failures += 1;
        tokio::time::sleep(FIRST_PAUSE * (1 << (self.failures - 1).min(6))).await;
    }
}

const FIRST_PAUSE: Duration = Duration::from_millis(500);
