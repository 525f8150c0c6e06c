//! Starts queued tasks as places come free, and parks those that await an answer.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Running, Service};
use crate::gate::Verdict;
use crate::model::agent::AgentEvent;
use crate::model::approver::Answer;
use crate::model::event::Progress;
use crate::model::task::Status;
use crate::orchestrator::{Control, Recorder};
use crate::server::questions::Deferral;
use crate::store::{Job, JobState, overlap};
use crate::util::error::Result;

impl Service {
    /// It never returns.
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
            crate::util::clock::spoken(limit)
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
        job.question = deferral.asked.lock().take().filter(|_| awaits);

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

    pub(super) fn await_answer(self: &Arc<Self>, job: Job) {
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

    fn warn_of(&self, result: Result<()>) {
        result
            .err()
            .into_iter()
            .for_each(|error| (self.host.observer)(Progress::Warning(&error.to_string())));
    }
}
