//! This module lets a caller follow, nudge and stop one task from outside.

use std::sync::{Arc, OnceLock};

use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

use super::waiting::Waiting;
use hermes_core::event::{Observer, Progress};
use hermes_core::reason::ReasonCode;
use hermes_core::task::{Ending, new_task_id};

/// A control is a handle on one task. Clones control the same task, so use a new control for each
/// task.
#[derive(Clone)]
pub struct Control {
    task_id: String,
    stop: CancellationToken,
    halt: Arc<OnceLock<Halt>>,
    nudges: mpsc::Sender<String>,
    waiting_nudges: Arc<Mutex<mpsc::Receiver<String>>>,
    pub(super) observer: Option<Observer>,
    pub(super) waiting: Waiting,
}

struct Halt {
    ending: Ending,
    is_interruption: bool,
}

impl Control {
    /// Makes a handle with a new task id.
    pub fn new() -> Self {
        Self::for_task(new_task_id())
    }

    #[doc(hidden)]
    pub fn for_task(task_id: String) -> Self {
        let (nudges, waiting) = mpsc::channel(16);
        let (stop, halt, waiting_nudges) =
            (Default::default(), Arc::default(), Arc::new(waiting.into()));
        Self {
            task_id,
            stop,
            halt,
            nudges,
            waiting_nudges,
            observer: None,
            waiting: Waiting::default(),
        }
    }

    /// Sets an observer that follows this task alone. It is called on the run's own task, so it
    /// must not block.
    #[must_use]
    pub fn observer(self, observer: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Returns the id that the task's events and outcome will carry.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// Ends the task as `aborted`.
    pub fn stop(&self) {
        self.end(Ending::because(ReasonCode::Cancelled, "Stopped by the operator."));
    }

    /// Interrupts the agent with a message. It returns false if too many messages are already
    /// waiting.
    pub fn nudge(&self, message: impl Into<String>) -> bool {
        self.nudges.try_send(message.into()).is_ok()
    }

    /// The first ending holds.
    #[doc(hidden)]
    pub fn end(&self, ending: Ending) {
        self.halt(Halt { ending, is_interruption: false });
    }

    /// The host is shutting down. The task gets this ending unless a later host can go on with it.
    pub(super) fn interrupt(&self, ending: Ending) {
        self.halt(Halt { ending, is_interruption: true });
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.halt.get().is_some_and(|halt| halt.is_interruption)
    }

    pub(super) fn is_interruption(&self, ending: &Ending) -> bool {
        self.halt.get().is_some_and(|halt| halt.is_interruption && halt.ending == *ending)
    }

    #[doc(hidden)]
    pub async fn stopped(&self) -> Ending {
        self.stop.cancelled().await;
        self.halt.wait().ending.clone()
    }

    fn halt(&self, halt: Halt) {
        _ = self.halt.set(halt);
        self.stop.cancel();
    }

    pub(super) async fn next_nudge(&self) -> Option<String> {
        self.waiting_nudges.lock().await.recv().await
    }
}

impl Default for Control {
    fn default() -> Self {
        Self::new()
    }
}
