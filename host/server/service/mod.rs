//! The queue as the API sees it: accepting, showing, nudging and cancelling tasks.

mod scheduler;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::StatusCode;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::problem::Problem;
use super::questions::Desk;
use crate::memory::TaskRecord;
use crate::model::approver::Answer;
use crate::model::task::{Status, Task};
use crate::orchestrator::{Control, Orchestrator, Recorder};
use crate::store::{Accepted, Job, JobState};
use crate::util::error::Result;

pub struct Service {
    pub host: Orchestrator,
    pub desk: Arc<Desk>,
    pub roots: Vec<PathBuf>,
    /// Changes whenever any task has news.
    pub news: Arc<watch::Sender<()>>,
    concurrency: usize,
    longest_queue: u32,
    /// Held across each change of a job's state, so that the store and this map agree.
    running: Mutex<HashMap<String, Running>>,
    runs: TaskTracker,
    wake: Notify,
    closing: CancellationToken,
}

struct Running {
    control: Control,
    /// The folder that it has to itself.
    dir: Option<PathBuf>,
    /// The bits of its cost so far.
    cost: Arc<AtomicU64>,
}

impl Service {
    /// Ends what was running when the last host died, and asks its open questions again.
    pub fn recover(
        host: Orchestrator,
        roots: Vec<PathBuf>,
        concurrency: u32,
        longest_queue: u32,
    ) -> Result<Arc<Self>> {
        host.ledger.settle_orphans()?;
        let (desk, news, running, runs, wake, closing) = Default::default();
        let concurrency = concurrency as usize;
        let service = Arc::new(Self {
            host,
            desk,
            roots,
            news,
            concurrency,
            longest_queue,
            running,
            runs,
            wake,
            closing,
        });
        let store = &service.host.store;
        for job in store.jobs(JobState::Running)? {
            match service.host.memory.task(&job.task_id)?.unwrap_or_default() {
                // No agent has been started for it, so it is safe to take it from the top.
                task if !task.has_spawned()
                    && task.status.is_none_or(|it| it == Status::AwaitingConfirm) =>
                {
                    store.update(&job, JobState::Running, JobState::Queued)?;
                    continue;
                }
                task if task.status.is_none() => {
                    service.end(&job.task_id, Status::Failed, "The host was killed during the run.")
                }
                _ => {}
            }
            store.remove(&job.task_id, JobState::Running)?;
        }
        store.jobs(JobState::Waiting)?.into_iter().for_each(|job| service.await_answer(job));
        Ok(service)
    }

    /// The task's id, once it is on disk.
    pub fn submit(&self, task: Task, key: Option<&str>) -> Result<String, Problem> {
        if self.closing.is_cancelled() {
            return Err(Problem(
                StatusCode::SERVICE_UNAVAILABLE,
                "the host is shutting down. Submit again later".into(),
            ));
        }
        let job = Job {
            task_id: Control::new().task_id().into(),
            task,
            question: None,
            answers: Vec::new(),
        };
        let _running = self.running();
        match self.host.store.accept(&job, key, self.longest_queue)? {
            Accepted::New => self.note_queued(&job),
            Accepted::Again(task_id) => return Ok(task_id),
            Accepted::Conflict => {
                return Err(Problem::conflict(
                    "that idempotency key was used for another task. Use a new one",
                ));
            }
            Accepted::Full => {
                let text = format!(
                    "the queue is full ({} tasks). Submit later, or raise max-queue under [serve]",
                    self.longest_queue
                );
                return Err(Problem(StatusCode::TOO_MANY_REQUESTS, text));
            }
        }
        Ok(job.task_id)
    }

    pub fn cancel(&self, id: &str) -> Result<(), Problem> {
        let running = self.running();
        if let Some(run) = running.get(id) {
            run.control.stop();
            return Ok(());
        }
        let Some((state, job)) = self.host.store.job(id)? else {
            // An imported task may have no ending, and nobody to give it one.
            self.host.ledger.settle_orphans()?;
            let is_stray = self.task(id)?.is_some_and(|task| task.status.is_none())
                && !self.host.ledger.is_live(id);
            return is_stray
                .then(|| self.end(id, Status::Aborted, CANCELLED))
                .ok_or_else(|| self.not_now(id, "cancelled"));
        };
        self.host.store.remove(id, state)?;
        self.end(&job.task_id, Status::Aborted, CANCELLED);
        job.question
            .iter()
            .for_each(|question| _ = self.desk.reply(question, Answer::none("cancelled")));
        Ok(())
    }

    pub fn nudge(&self, id: &str, message: String) -> Result<(), Problem> {
        let control = self.running().get(id).map(|run| run.control.clone());
        match control.ok_or_else(|| self.not_now(id, "nudged"))?.nudge(message) {
            true => Ok(()),
            false => Err(Problem(
                StatusCode::TOO_MANY_REQUESTS,
                "earlier nudges are still on their way. Wait a moment".into(),
            )),
        }
    }

    pub fn task(&self, id: &str) -> Result<Option<TaskRecord>> {
        if let Some(task) = self.host.memory.task(id)? {
            return Ok(Some(task));
        }
        // Memory may have missed it, on a full disk say.
        let record = |(_, job): (_, Job)| TaskRecord {
            task_id: job.task_id,
            task_text: job.task.text,
            queued: true,
            ..Default::default()
        };
        Ok(self.host.store.job(id)?.map(record))
    }

    /// Whether tasks may work in a folder, given by its real path.
    pub fn serves(&self, dir: &std::path::Path) -> bool {
        self.roots.iter().any(|root| dir.starts_with(root))
    }

    /// A task as the API gives it.
    pub fn view(&self, task: &TaskRecord) -> Value {
        let mut view = task.view();
        view["question"] = json!(self.desk.question(&task.task_id));
        if let Some(run) = self.running().get(&task.task_id) {
            // A task counts as awaiting an answer only once it can take one.
            if task.status.is_none_or(|status| status == Status::AwaitingConfirm) {
                view["status"] = "running".into();
                view["costUsd"] = json!(
                    Some(f64::from_bits(run.cost.load(Ordering::Relaxed))).filter(|usd| *usd > 0.0)
                );
            }
        }
        view
    }

    /// Whether more may yet happen to a task.
    pub fn is_open(&self, id: &str) -> bool {
        let has_not_ended = || {
            self.host
                .memory
                .task(id)
                .is_ok_and(|task| task.is_some_and(|task| task.status.is_none()))
        };
        let is_running = self.running().contains_key(id);
        is_running || self.host.store.job(id).is_ok_and(|job| job.is_some()) || has_not_ended()
    }

    fn note_queued(&self, job: &Job) {
        let payload = json!({ "taskText": job.task.text, "dir": job.task.dir.to_string_lossy(), "pattern": job.task.pattern });
        Recorder::new(&self.host, &job.task_id, None).record("queued", payload);
        self.changed();
    }

    fn end(&self, id: &str, status: Status, summary: &str) {
        let spent = self.host.memory.task(id).ok().flatten().map_or(0.0, |task| task.cost_usd);
        let payload = json!({ "status": status, "summary": summary, "costUsd": spent });
        Recorder::new(&self.host, id, None).record("failed", payload);
        self.changed();
    }

    fn not_now(&self, id: &str, action: &str) -> Problem {
        match self.task(id) {
            Ok(Some(task)) if task.status.is_none() && !task.queued => {
                Problem::conflict("another process runs that task")
            }
            Ok(Some(task)) => Problem::conflict(format!(
                "the task is {}, so it cannot be {action}",
                task.status_text()
            )),
            Ok(None) => Problem::no_task(id),
            Err(error) => error.into(),
        }
    }

    fn changed(&self) {
        self.wake.notify_one();
        self.news.send_replace(());
    }

    fn running(&self) -> MutexGuard<'_, HashMap<String, Running>> {
        self.running.lock()
    }
}

const CANCELLED: &str = "Cancelled by the operator.";
