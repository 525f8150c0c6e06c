//! Sends all that the host says to `tracing` too, in a span with the task's id.

use std::sync::Arc;

use crate::delivery::describe;
use hermes_core::event::{Observer, Progress};
use hermes_util::text::one_line;

pub fn with_logging(observer: Option<Observer>) -> Observer {
    Arc::new(move |progress| {
        log(progress);
        if let Some(observer) = &observer {
            observer(progress);
        }
    })
}

fn log(progress: Progress<'_>) {
    // Text that is kept on one line cannot pass for a log entry of its own.
    let line = |text: &str| one_line(text, 2000);
    match progress {
        Progress::Recorded(event) => {
            let _task = tracing::info_span!(parent: None, "task", id = event.task_id).entered();
            match describe(event) {
                Some(text) => tracing::info!(kind = event.kind, "{}", line(&text)),
                None => tracing::debug!(kind = event.kind, "recorded"),
            }
        }
        Progress::Note(text) => tracing::info!("{}", line(text)),
        Progress::Warning(text) => tracing::warn!("{}", line(text)),
        Progress::Debug(text) => tracing::debug!("{}", line(text)),
        _ => {}
    }
}
