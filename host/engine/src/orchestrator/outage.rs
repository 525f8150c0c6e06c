//! Waits out an outage of a fleet's database, for as long as the task's lease lasts.

use std::time::Duration;

use backon::Retryable;

use hermes_sandbox::launch::Deadline;
use hermes_util::clock::every;
use hermes_util::error::{Error, Result};

/// A host that works alone has no deadline, and tries once.
pub async fn patiently<T, F: Future<Output = Result<T>>>(
    deadline: Option<&Deadline>,
    ask: impl Fn() -> F,
) -> Result<T> {
    let can_wait = || deadline.is_some_and(|it| !it.has_passed());
    ask.retry(every(PAUSE)).when(|error| matches!(error, Error::Busy(_)) && can_wait()).await
}

const PAUSE: Duration = Duration::from_millis(250);
