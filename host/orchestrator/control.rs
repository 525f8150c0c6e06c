//! Following, nudging and stopping one task from outside.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

use crate::model::approver::Approver;
use crate::model::event::{Observer, Progress};
use crate::model::task::Status;
use crate::supervisor::Ending;
use crate::util::error::{Error, Result};

/// A handle on one task. Clones control the same task; use a new one for each.
#[derive(Clone)]
pub struct Control {
    task_id: String,
    is_used: Arc<AtomicBool>,
    stop: CancellationToken,
    ending: Arc<OnceLock<Ending>>,
    nudges: mpsc::Sender<String>,
    waiting_nudges: Arc<Mutex<mpsc::Receiver<String>>>,
    pub(super) observer: Option<Observer>,
    /// Somebody more to ask about this task.
    pub(crate) approver: Option<Arc<dyn Approver>>,
    /// If set, the only one to ask before the agent starts.
    pub(crate) start_approver: Option<Arc<dyn Approver>>,
}

impl Control {
    /// A handle with a new task id.
    pub fn new() -> Self {
        Self::for_task(uuid::Uuid::new_v4().to_string())
    }

    pub(crate) fn for_task(task_id: String) -> Self {
        let (nudges, waiting) = mpsc::channel(16);
        let (stop, ending, waiting_nudges) =
            (Default::default(), Arc::default(), Arc::new(waiting.into()));
        Self {
            task_id,
            is_used: Arc::default(),
            stop,
            ending,
            nudges,
            waiting_nudges,
            observer: None,
            approver: None,
            start_approver: None,
        }
    }

    /// Follows this task alone. It is called on the run's own task, so it must not block.
    #[must_use]
    pub fn observer(self, observer: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// The id that the task's events and outcome will carry.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// Ends the task as `aborted`.
    pub fn stop(&self) {
        self.end(Status::Aborted, "Stopped by the operator.");
    }

    /// Interrupts the agent with a message. False if too many are already waiting.
    pub fn nudge(&self, message: impl Into<String>) -> bool {
        self.nudges.try_send(message.into()).is_ok()
    }

    /// Two tasks under one id would share a record and a reservation.
    pub(super) fn claim(&self) -> Result<()> {
        match self.is_used.swap(true, Ordering::Relaxed) {
            true => {
                Err(Error::Usage("this Control has had its task. Make a new one for each".into()))
            }
            false => Ok(()),
        }
    }

    pub(crate) fn end(&self, status: Status, summary: &str) {
        _ = self.ending.set(Ending { status, summary: summary.into() });
        self.stop.cancel();
    }

    pub(crate) async fn stopped(&self) -> Ending {
        self.stop.cancelled().await;
        self.ending.wait().clone()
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
