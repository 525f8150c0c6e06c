//! Gets one task's steps and log lines to the store, in order, and shows them to its followers.
//!
//! A run hands steps and lines to its [`Recorder`] without waiting. The [`Writer`] stores them, and
//! tries again for as long as the disk is full, so that a full disk delays the record but does not
//! change it.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::delivery::Delivery;
use crate::tasks::Tasks;
use hermes_core::budget::Ledger;
use hermes_core::event::{Event, Observer, Progress};
use hermes_core::note::Note;
use hermes_core::state::{Facts, Input, Phase, Rejection, RunStep, Source, TaskState, advance};
use hermes_store::{Applied, Batching, Entry, Line, Store};
use hermes_util::clock::every;
use hermes_util::error::Error;
use hermes_util::redact::Redactor;

pub struct Parts {
    pub store: Arc<dyn Store>,
    pub tasks: Arc<Tasks>,
    pub delivery: Arc<Delivery>,
    pub host_observer: Observer,
    /// This observer follows this task alone.
    pub own_observer: Option<Observer>,
    /// The state starts as it was when the host claimed the task.
    pub state: TaskState,
    pub has_deadline: bool,
}

#[derive(Clone)]
pub struct Recorder {
    task_id: String,
    delivery: Arc<Delivery>,
    observers: Vec<Observer>,
    queue: mpsc::UnboundedSender<Work>,
}

/// This says why a step was not taken.
pub enum NotTaken {
    Rejected(Rejection),
    Failed(Error),
}

enum Work {
    Log(Line),
    RunStep(RunStep, Option<oneshot::Sender<Result<(), NotTaken>>>),
}

pub struct Writer {
    parts: Parts,
    recorder: Recorder,
    queue: mpsc::UnboundedReceiver<Work>,
    lease: String,
    steps: u64,
    /// These steps will be stored together. The unwritten lines come after them.
    gathered: Vec<Entry>,
    unwritten: Vec<Line>,
    is_log_failing: bool,
    /// The store has been failing for this long.
    outage: Duration,
}

pub fn open(parts: Parts) -> (Recorder, Writer) {
    let (sender, queue) = mpsc::unbounded_channel();
    let recorder = Recorder {
        task_id: parts.state.id.clone(),
        delivery: parts.delivery.clone(),
        observers: [parts.host_observer.clone()]
            .into_iter()
            .chain(parts.own_observer.clone())
            .collect(),
        queue: sender,
    };
    let writer = Writer {
        lease: parts.state.lease.as_ref().map(|lease| lease.id.clone()).unwrap_or_default(),
        parts,
        recorder: recorder.clone(),
        queue,
        steps: 0,
        gathered: Vec::new(),
        unwritten: Vec::new(),
        is_log_failing: false,
        outage: Duration::ZERO,
    };
    (recorder, writer)
}

impl Recorder {
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    pub fn show(&self, progress: Progress<'_>) {
        for observer in &self.observers {
            observer(progress);
        }
        match progress {
            Progress::Agent(event) => self.delivery.publish(|| {
                event.as_event().map(|(kind, payload)| Event::new(&self.task_id, kind, payload))
            }),
            Progress::Note(text) => {
                self.keep(Event::new(&self.task_id, "note", json!({ "text": text })))
            }
            _ => {}
        }
    }

    /// Observers get the note's words, and the log gets its type as well.
    pub fn note(&self, note: &Note) {
        let text = note.to_string();
        for observer in &self.observers {
            observer(Progress::Note(&text));
        }
        self.keep(note.to_event(&self.task_id));
    }

    fn keep(&self, event: Event) {
        self.delivery.publish(|| Some(event.clone()));
        self.log(Line::Event { event });
    }

    pub fn log(&self, line: Line) {
        _ = self.queue.send(Work::Log(line));
    }

    /// Hands over a step without waiting for it to be stored.
    pub fn report(&self, step: RunStep) {
        _ = self.queue.send(Work::RunStep(step, None));
    }

    /// Returns once the step, and all before it, is stored.
    pub async fn step(&self, step: RunStep) -> Result<(), NotTaken> {
        let (sender, receiver) = oneshot::channel();
        _ = self.queue.send(Work::RunStep(step, Some(sender)));
        receiver.await.unwrap_or(Err(NotTaken::Rejected(Rejection::LeaseLost)))
    }
}

impl Writer {
    /// Stores steps and log lines as they come, and never returns.
    pub async fn run<T>(&mut self) -> T {
        loop {
            let batch = self.next_batch().await;
            let is_progress =
                |work: &Work| matches!(work, Work::RunStep(RunStep::Progress(_), None));
            let mut progress_left = batch.iter().filter(|work| is_progress(work)).count();
            for work in batch {
                progress_left -= usize::from(is_progress(&work));
                match work {
                    Work::Log(line) => self.unwritten.push(line),
                    // A later checkpoint holds all that this one does.
                    Work::RunStep(RunStep::Progress(checkpoint), None)
                        if progress_left > 0
                            && checkpoint.settled == self.parts.state.run.settled => {}
                    Work::RunStep(step, waiter) => {
                        self.gather(step).await;
                        if let Some(waiter) = waiter {
                            _ = waiter.send(self.store_gathered().await);
                        }
                    }
                }
            }
            _ = self.store_gathered().await;
            self.write_log().await;
        }
    }

    /// Returns the task's state after the last step, even if the store could not take that step.
    pub fn into_state(self) -> TaskState {
        self.parts.state
    }

    /// Work on which nothing waits stays a moment for more.
    async fn next_batch(&mut self) -> Vec<Work> {
        let mut batch = Vec::new();
        self.queue.recv_many(&mut batch, usize::MAX).await;
        let Batching { before_run, during_run, .. } = self.parts.store.batching();
        let stay = if self.parts.state.phase == Phase::Running { during_run } else { before_run };
        let end = Instant::now() + stay;
        let is_awaited = |work: &Work| matches!(work, Work::RunStep(_, Some(_)));
        while !batch.iter().any(is_awaited) && Instant::now() < end {
            _ = timeout_at(end, self.queue.recv_many(&mut batch, usize::MAX)).await;
        }
        batch
    }

    async fn gather(&mut self, step: RunStep) {
        let lines = if self.parts.store.batching().joins_lines_to_steps {
            std::mem::take(&mut self.unwritten)
        } else {
            _ = self.store_gathered().await;
            self.write_log().await;
            Vec::new()
        };
        self.steps += 1;
        let input =
            Input::Step { lease: self.lease.clone(), number: self.steps, step: Box::new(step) };
        self.gathered.push(Entry { lines, input });
    }

    /// Says what became of the last step.
    async fn store_gathered(&mut self) -> Result<(), NotTaken> {
        let entries = std::mem::take(&mut self.gathered);
        if entries.is_empty() {
            return Ok(());
        }
        let all = match self.apply_patiently(&entries).await {
            Ok(all) => all,
            Err(error) => {
                entries.iter().for_each(|entry| self.keep_unstored(&entry.input));
                return Err(NotTaken::Failed(error));
            }
        };
        let mut last = Ok(());
        for (entry, applied) in entries.iter().zip(all) {
            last = match applied {
                Applied::Done(transition) => {
                    if let Some(observer) = &self.parts.own_observer {
                        for event in &transition.events {
                            observer(Progress::Recorded(event));
                        }
                    }
                    self.parts.state = transition.state;
                    Ok(())
                }
                Applied::Rejected(rejection) => {
                    self.keep_unstored(&entry.input);
                    Err(NotTaken::Rejected(rejection))
                }
            };
        }
        last
    }

    /// Applies a step that was not stored to the writer's own state, since the outcome still has to
    /// say what the run did.
    fn keep_unstored(&mut self, input: &Input) {
        if let Some(
            RunStep::Progress(_) | RunStep::Found(_) | RunStep::End(_) | RunStep::Release { .. },
        ) = input.step()
        {
            let (now, redactor) = (Timestamp::now(), &Redactor::new());
            let facts = Facts { now, redactor, ledger: Ledger::default() };
            if let Ok(transition) = advance(self.parts.state.clone(), input, facts) {
                self.parts.state = transition.state;
            }
        }
    }

    async fn apply_patiently(&mut self, entries: &[Entry]) -> Result<Vec<Applied>, Error> {
        // A command has to end at some time. A server can wait, and a lease's deadline sets a limit.
        let can_wait = self.parts.state.source == Source::Queue || self.parts.has_deadline;
        // The outage goes on from one call to the next, until something is stored.
        let left =
            LONGEST_OUTAGE.saturating_sub(self.outage).div_duration_f32(RETRY_PAUSE) as usize;
        let pauses =
            if can_wait { every(RETRY_PAUSE) } else { every(RETRY_PAUSE).with_max_times(left) };
        let (tasks, recorder, outage) = (&self.parts.tasks, &self.recorder, &mut self.outage);
        let applied = (|| tasks.apply_all(&recorder.task_id, entries))
            .retry(pauses)
            .notify(|error, pause| {
                if outage.is_zero() {
                    let text =
                        format!("the task cannot be stored, and will be tried again: {error}");
                    recorder.show(Progress::Warning(&text));
                }
                *outage += pause;
            })
            .await?;
        self.outage = Duration::ZERO;
        Ok(applied)
    }

    /// Lines that cannot be written wait for the next try.
    async fn write_log(&mut self) {
        if self.unwritten.is_empty() {
            return;
        }
        let (store, id, lines) = (&self.parts.store, &self.recorder.task_id, &self.unwritten);
        // A fleet's database may be out of reach. The retries end with the lease at the latest.
        let written = (|| store.append_log(id, lines.clone()))
            .retry(every(RETRY_PAUSE))
            .when(|error| matches!(error, Error::Busy(_)))
            .await;
        let was_failing = std::mem::replace(&mut self.is_log_failing, written.is_err());
        match written {
            Ok(()) => self.unwritten.clear(),
            Err(error) => {
                self.unwritten.truncate(MOST_UNWRITTEN);
                if !was_failing {
                    self.warn(&format!("the run's log may be incomplete: {error}"));
                }
            }
        }
    }

    fn warn(&self, text: &str) {
        self.recorder.show(Progress::Warning(text));
    }
}

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const MOST_UNWRITTEN: usize = 1000;
