//! Pauses after an adapter has failed.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::context::AdapterContext;
use hermes_core::event::Progress;
use hermes_util::error::Result;

/// A backoff waits longer after each failure in a row, and warns only of the first.
pub struct Backoff {
    schedule: ExponentialBuilder,
    /// These are the pauses still to come, for as long as the adapter keeps failing.
    pauses: Option<ExponentialBackoff>,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(LONGEST_PAUSE)
    }
}

impl Backoff {
    pub fn up_to(longest_pause: Duration) -> Self {
        let schedule = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(longest_pause)
            .without_max_times();
        Self { schedule, pauses: None }
    }

    pub async fn after(
        &mut self,
        context: &AdapterContext,
        name: &str,
        result: Result<(), String>,
    ) {
        let Err(problem) = result else { return self.pauses = None };
        let problem = context.failed(name, &problem).await;
        if self.pauses.is_none() {
            (context.observer)(Progress::Warning(&format!(
                "plugin {name} will be tried again: {problem}"
            )));
        }
        let pauses = self.pauses.get_or_insert_with(|| self.schedule.build());
        tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);
