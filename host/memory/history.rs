//! Joins events into one record for each task.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::Event;
use crate::task::{Intervention, Status};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRecord {
    pub task_id: String,
    pub task_text: String,
    pub dir: String,
    pub pattern: String,
    pub runner: String,
    /// `None` until it has ended; shown as `running`.
    #[serde(serialize_with = "status_or_running")]
    pub status: Option<Status>,
    pub duration_ms: u64,
    pub cost_usd: f64,
    pub summary: String,
    pub verified: Option<bool>,
    pub interventions: Vec<Intervention>,
    /// The time of its last event.
    pub occurred_at: String,
    /// Records that hold only an ending still give the number of interventions.
    #[serde(skip)]
    pub intervention_count: usize,
}

pub fn join(events: &[Event]) -> Vec<TaskRecord> {
    let mut positions: HashMap<&str, usize> = HashMap::new();
    let mut tasks: Vec<TaskRecord> = Vec::new();
    for event in events {
        let position = *positions.entry(&event.task_id).or_insert_with(|| {
            tasks.push(TaskRecord { task_id: event.task_id.clone(), ..TaskRecord::default() });
            tasks.len() - 1
        });
        tasks[position].apply(event);
    }
    for event in events.iter().filter(|event| event.kind == "forgotten") {
        let forgotten = &mut tasks[positions[&*event.task_id]];
        forgotten.task_id.clear();
    }
    tasks.retain(|task| !task.task_id.is_empty());
    tasks
}

impl TaskRecord {
    pub fn status_text(&self) -> String {
        self.status.map_or_else(|| RUNNING.into(), |status| status.to_string())
    }

    fn apply(&mut self, event: &Event) {
        self.occurred_at.clone_from(&event.occurred_at);
        for (key, field) in [
            ("taskText", &mut self.task_text),
            ("dir", &mut self.dir),
            ("pattern", &mut self.pattern),
        ] {
            if field.is_empty() {
                *field = event.text(key).into();
            }
        }
        if !event.text("runner").is_empty() {
            self.runner = event.text("runner").into();
        }
        match event.kind.as_str() {
            "intervened" => {
                let parsed = Intervention::deserialize(&event.payload).unwrap_or_default();
                let occurred_at = event.occurred_at.clone();
                self.interventions.push(Intervention { occurred_at, ..parsed });
            }
            "completed" | "failed" => self.end(event),
            _ => {}
        }
    }

    fn end(&mut self, event: &Event) {
        let field = |key: &str| event.payload.get(key).unwrap_or(&Value::Null);
        // The original system wrote no status, and marked an unclaimed task with a reason.
        let implied = match (event.kind.as_str(), event.text("reason")) {
            ("completed", _) => Status::Completed,
            (_, "unknown-pattern") => Status::AwaitingConfirm,
            _ if event.text("summary").starts_with("killed by supervisor") => Status::Aborted,
            _ => Status::Failed,
        };
        self.status = Some(Status::deserialize(field("status")).unwrap_or(implied));
        self.duration_ms = field("durationMs").as_u64().unwrap_or(0);
        self.cost_usd = field("costUsd").as_f64().unwrap_or(0.0).max(0.0);
        self.summary = field("summary").as_str().unwrap_or(event.text("reason")).into();
        self.verified = field("verified").as_bool();
        self.intervention_count = field("interventions").as_u64().unwrap_or(0) as usize;
        self.interventions.sort_by_key(|intervention| intervention.step);
        let recoveries = field("recovered").as_array().into_iter().flatten();
        for (intervention, recovered) in self.interventions.iter_mut().zip(recoveries) {
            intervention.recovered = recovered.as_bool();
        }
    }
}

fn status_or_running<S: serde::Serializer>(
    status: &Option<Status>,
    to: S,
) -> Result<S::Ok, S::Error> {
    match status {
        Some(status) => status.serialize(to),
        None => to.serialize_str(RUNNING),
    }
}

const RUNNING: &str = "running";
