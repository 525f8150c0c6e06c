//! Writes one task's events to memory, and shows them to those who follow it.

use serde_json::{Value, json};

use crate::approver::Answer;
use crate::event::{Event, Observer, Progress};
use crate::gate::Verdict;
use crate::memory::FileMemory;
use crate::task::{Intervention, Outcome, Status};

#[derive(Clone)]
pub struct Recorder {
    pub task_id: String,
    pub memory: FileMemory,
    pub observers: Vec<Observer>,
}

impl Recorder {
    pub fn show(&self, progress: Progress<'_>) {
        self.observers.iter().for_each(|observer| observer(progress));
    }

    /// Whether the event was written. A full disk is no reason to fail a run.
    pub fn record(&self, kind: &str, payload: Value) -> bool {
        let event = Event::new(&self.task_id, kind, payload);
        let written = self.memory.append(&event);
        if let Err(error) = &written {
            self.show(Progress::Warning(&format!("a `{kind}` event was not remembered: {error}")));
        }
        self.show(Progress::Recorded(&event));
        written.is_ok()
    }

    /// `answer` is the operator's, if the verdict called for one.
    pub fn gated(&self, action: &str, verdict: &Verdict, answer: Option<&Answer>) {
        let mut payload =
            json!({ "action": action, "tier": verdict.tier, "reason": verdict.reason });
        payload["allowed"] = answer.map_or(verdict.is_auto(), |answer| answer.approved).into();
        if let Some(answer) = answer.filter(|answer| !answer.by.is_empty()) {
            payload["by"] = crate::text::one_line(&answer.by, 200).into();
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
