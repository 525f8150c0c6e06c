//! Writes one task's events to memory, and shows them to those who follow it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Orchestrator;
use crate::config::Home;
use crate::delivery::Delivery;
use crate::gate::Verdict;
use crate::memory::FileMemory;
use crate::model::approver::Answer;
use crate::model::event::{Event, Observer, Progress};
use crate::model::task::{Intervention, Outcome, Status};
use crate::store::{Line, RunLog};
use crate::supervisor::{Input, Settings};
use crate::util::error::Result;

#[derive(Clone)]
pub struct Recorder {
    task_id: String,
    home: Home,
    memory: FileMemory,
    delivery: Arc<Delivery>,
    observers: Vec<Observer>,
    log: Arc<Mutex<Log>>,
}

#[derive(Default)]
enum Log {
    #[default]
    Unopened,
    Open(RunLog),
    Failed,
}

impl Recorder {
    pub fn new(host: &Orchestrator, task_id: &str, observer: Option<Observer>) -> Self {
        Self {
            task_id: task_id.into(),
            home: host.home.clone(),
            memory: host.memory.clone(),
            delivery: host.delivery.clone(),
            observers: [host.observer.clone()].into_iter().chain(observer).collect(),
            log: Arc::default(),
        }
    }

    pub fn show(&self, progress: Progress<'_>) {
        self.observers.iter().for_each(|observer| observer(progress));
        match progress {
            Progress::Agent(event) => self.delivery.publish(|| {
                event.as_event().map(|(kind, payload)| Event::new(&self.task_id, kind, payload))
            }),
            Progress::Note(text) => {
                self.pass_on(Event::new(&self.task_id, "note", json!({ "text": text })))
            }
            _ => {}
        }
    }

    /// Whether the event was written. A full disk is no reason to fail a run.
    pub fn record(&self, kind: &str, payload: Value) -> bool {
        let mut event = Event::new(&self.task_id, kind, payload);
        let written = self.memory.append(&mut event);
        if let Err(error) = &written {
            self.show(Progress::Warning(&format!("a `{kind}` event was not remembered: {error}")));
        }
        self.pass_on(event.clone());
        self.show(Progress::Recorded(&event));
        written.is_ok()
    }

    /// To the run's log and the channels' firehoses, but not to memory.
    pub fn pass_on(&self, event: Event) {
        self.delivery.publish(|| Some(event.clone()));
        self.log(|log| log.write(&Line::Event { event }));
    }

    pub fn supervisor_started(&self, settings: &Settings) {
        self.log(|log| log.write(&Line::Start { settings: settings.clone() }));
    }

    pub fn supervisor_told(&self, now: Duration, input: &Input) {
        self.log(|log| log.input(now, input));
    }

    fn log(&self, write: impl FnOnce(&mut RunLog) -> Result<()>) {
        let mut slot = self.log.lock();
        let log = match std::mem::replace(&mut *slot, Log::Failed) {
            Log::Unopened => RunLog::open(&self.home, &self.task_id),
            Log::Open(log) => Ok(log),
            Log::Failed => return,
        };
        match log.and_then(|mut log| write(&mut log).map(|()| log)) {
            Ok(log) => *slot = Log::Open(log),
            Err(error) => {
                self.show(Progress::Warning(&format!("the rest of the run is not stored: {error}")))
            }
        }
    }

    /// `answer` is the operator's, if the verdict called for one.
    pub fn gated(&self, action: &str, verdict: &Verdict, answer: Option<&Answer>) {
        let mut payload =
            json!({ "action": action, "tier": verdict.tier, "reason": verdict.reason });
        payload["allowed"] = answer.map_or(verdict.is_auto(), |answer| answer.approved).into();
        if let Some(answer) = answer.filter(|answer| !answer.by.is_empty()) {
            payload["by"] = crate::util::text::one_line(&answer.by, 200).into();
        }
        self.record("gated", payload);
    }

    pub fn intervened(&self, intervention: &Intervention) {
        let mut payload = json!(intervention);
        // This is known only later, and goes into the ending.
        payload.as_object_mut().map(|fields| fields.remove("recovered"));
        self.record("intervened", payload);
    }

    pub fn ended(&self, outcome: &Outcome) -> bool {
        let recovered: Vec<_> = outcome.interventions.iter().map(|it| it.recovered).collect();
        let payload = json!({
            "runner": outcome.runner,
            "pattern": outcome.pattern,
            "status": outcome.status,
            "durationMs": outcome.duration_ms,
            "costUsd": outcome.cost_usd,
            "summary": outcome.summary,
            "verified": outcome.verified,
            "interventions": outcome.interventions.len(),
            "recovered": recovered,
        });
        self.record(
            if outcome.status == Status::Completed { "completed" } else { "failed" },
            payload,
        )
    }
}
