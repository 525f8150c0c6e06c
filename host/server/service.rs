//! The queue at work: accepting, starting, parking and ending tasks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::problem::Problem;
use super::questions::{Deferral, Desk};
use crate::agent::AgentEvent;
use crate::approver::Answer;
use crate::error::Result;
use crate::event::Progress;
use crate::gate::Verdict;
use crate::memory::TaskRecord;
use crate::orchestrator::{Control, Orchestrator, Recorder};
use crate::store::{Accepted, Job, JobState, overlap};
use crate::task::{Status, Task};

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
                task if task.cost_cap_usd.is_none()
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

    /// Starts tasks as places come free. It never returns.
    pub async fn schedule(self: &Arc<Self>) {
        let mut last_problem = String::new();
        loop {
            let problem = self
                .start_what_can()
                .await
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default();
            if !problem.is_empty() && problem != last_problem {
                (self.host.observer)(Progress::Warning(&format!(
                    "no task starts until this is mended: {problem}"
                )));
            }
            last_problem = problem;
            _ = tokio::time::timeout(Duration::from_millis(500), self.wake.notified()).await;
        }
    }

    pub async fn drain(&self, limit: Duration) {
        self.closing.cancel();
        self.runs.close();
        (self.host.observer)(Progress::Note(&format!(
            "shutting down; running tasks get {}",
            crate::clock::spoken(limit)
        )));
        _ = tokio::time::timeout(limit, self.runs.wait()).await;
        let summary = "The host was shut down before the task was done. Submit it again.";
        self.running().values().for_each(|run| run.control.end(Status::Failed, summary));
        self.runs.wait().await;
        self.host.flush(Duration::from_secs(3)).await;
    }

    async fn start_what_can(self: &Arc<Self>) -> Result<()> {
        let config = self.host.config()?;
        self.host.check(&config).await?;
        self.host.delivery.follow(&config)?;
        if self.running().len() >= self.concurrency {
            return Ok(());
        }
        // A task would otherwise hold a place while it waits for the folder of a `run`.
        let elsewhere = self.host.ledger.folders_in_use()?;
        loop {
            let mut running = self.running();
            let mut taken: Vec<PathBuf> = running
                .values()
                .filter_map(|run| run.dir.clone())
                .chain(elsewhere.clone())
                .collect();
            // A task that waits for its folder keeps later ones out of it, but not out of others.
            let can_start = |job: &Job| {
                let is_free =
                    job.task.worktree || !taken.iter().any(|dir| overlap(dir, &job.task.dir));
                if !is_free && !taken.contains(&job.task.dir) {
                    taken.push(job.task.dir.clone());
                }
                is_free
            };
            let job = if running.len() < self.concurrency {
                self.host.store.claim(can_start)?
            } else {
                None
            };
            let Some(job) = job else { return Ok(()) };

            let (cost, news) = (Arc::<AtomicU64>::default(), self.news.clone());
            let spent = cost.clone();
            let mut control = Control::for_task(job.task_id.clone()).observer(move |progress| {
                if let Progress::Agent(AgentEvent::Cost(usd)) = progress {
                    spent.store(usd.to_bits(), Ordering::Relaxed);
                }
                if !matches!(progress, Progress::Agent(AgentEvent::Alive)) {
                    news.send_replace(());
                }
            });
            control.approver = Some(self.desk.clone());
            let dir = (!job.task.worktree).then(|| job.task.dir.clone());
            running.insert(job.task_id.clone(), Running { control: control.clone(), dir, cost });
            self.runs.spawn(self.clone().run(job, control));
        }
    }

    async fn run(self: Arc<Self>, mut job: Job, mut control: Control) {
        let deferral = Arc::new(Deferral { answers: job.answers.clone(), asked: Mutex::default() });
        control.start_approver = Some(deferral.clone());
        // Since the task was accepted, the roots may have changed, or its folder become a link.
        let is_in_place = self.serves(&job.task.dir.canonicalize().unwrap_or(job.task.dir.clone()));
        let outcome = match is_in_place {
            true => self
                .host
                .run_with(job.task.clone(), &control)
                .await
                .map_err(|error| error.to_string()),
            false => {
                Err("The task's folder is no longer inside the host's roots. Check --root.".into())
            }
        };
        let awaits =
            outcome.as_ref().is_ok_and(|outcome| outcome.status == Status::AwaitingConfirm);
        outcome.err().into_iter().for_each(|why| self.end(&job.task_id, Status::Failed, &why));
        job.question =
            deferral.asked.lock().unwrap_or_else(PoisonError::into_inner).take().filter(|_| awaits);

        let mut running = self.running();
        let stored = match job.question {
            Some(_) => self.host.store.update(&job, JobState::Running, JobState::Waiting),
            None => self.host.store.remove(&job.task_id, JobState::Running),
        };
        self.warn_of(stored.map(drop));
        running.remove(&job.task_id);
        self.await_answer(job);
        self.changed();
    }

    fn await_answer(self: &Arc<Self>, job: Job) {
        let (Some(question), service) = (job.question.clone(), self.clone()) else { return };
        let config = self.host.config().unwrap_or_default();
        let operator =
            self.host.operator(&job.task_id, &config, Some(Arc::new(self.desk.post(&question))));
        tokio::spawn(async move {
            if let Some(answer) = service.closing.run_until_cancelled(operator.put(&question)).await
            {
                service.warn_of(service.answered(job, question.text, answer));
            }
        });
    }

    fn answered(&self, mut job: Job, question: String, answer: Answer) -> Result<()> {
        let (store, _running) = (&self.host.store, self.running());
        if !answer.approved {
            if store.remove(&job.task_id, JobState::Waiting)? {
                Recorder::new(&self.host, &job.task_id, None).gated(
                    "spawn",
                    &Verdict::confirm(question),
                    Some(&answer),
                );
                self.end(
                    &job.task_id,
                    Status::Aborted,
                    &format!("Not approved: {}.", answer.refusal()),
                );
            }
            return Ok(());
        }
        job.question = None;
        job.answers.push((question, answer));
        if store.update(&job, JobState::Waiting, JobState::Queued)? {
            self.note_queued(&job);
        }
        Ok(())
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

    fn warn_of(&self, result: Result<()>) {
        result
            .err()
            .into_iter()
            .for_each(|error| (self.host.observer)(Progress::Warning(&error.to_string())));
    }

    fn running(&self) -> MutexGuard<'_, HashMap<String, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

const CANCELLED: &str = "Cancelled by the operator.";
