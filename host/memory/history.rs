//! Joins a task's events into one record.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::event::Event;
use crate::model::task::{Intervention, Status};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRecord {
    pub task_id: String,
    pub task_text: String,
    pub dir: String,
    pub pattern: String,
    pub runner: String,
    /// `None` until it has ended.
    pub status: Option<Status>,
    pub duration_ms: u64,
    pub cost_usd: f64,
    pub cost_cap_usd: Option<f64>,
    pub summary: String,
    pub verified: Option<bool>,
    pub interventions: Vec<Intervention>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    /// The time of its last event.
    pub occurred_at: String,
    /// Records that hold only an ending still give the number of interventions.
    pub intervention_count: u32,
    pub cost_unknown: bool,
    pub queued: bool,
    /// Whether the operator chose its pattern.
    pub named: bool,
    /// The part of `memory.jsonl` that holds all its lines.
    pub span: Range<u64>,
}

impl TaskRecord {
    pub fn status_text(&self) -> String {
        self.status.map_or_else(
            || if self.queued { "queued" } else { "running" }.into(),
            |status| status.to_string(),
        )
    }

    pub fn has_spawned(&self) -> bool {
        self.cost_cap_usd.is_some()
    }

    pub fn known_cost(&self) -> Option<f64> {
        (!self.cost_unknown).then_some(self.cost_usd)
    }

    /// The outcome's fields and a few more, as commands and the API give them.
    pub fn view(&self) -> Value {
        json!({
            "taskId": self.task_id,
            "taskText": self.task_text,
            "dir": self.dir,
            "pattern": self.pattern,
            "runner": self.runner,
            "status": self.status_text(),
            "durationMs": self.duration_ms,
            "costUsd": self.known_cost(),
            "costCapUsd": self.cost_cap_usd,
            "summary": self.summary,
            "verified": self.verified,
            "interventions": self.interventions,
            "branch": self.branch,
            "worktree": self.worktree,
            "occurredAt": self.occurred_at,
        })
    }

    /// A run that failed before it did anything, such as for want of a login, says nothing about
    /// its task.
    pub(super) fn is_recallable(&self) -> bool {
        let did_something = self.cost_usd > 0.0 || self.intervention_count > 0;
        self.status.is_some_and(|status| status == Status::Completed || did_something)
    }

    pub(super) fn apply(&mut self, event: &Event) {
        self.occurred_at.clone_from(&event.occurred_at);
        let fields = [
            ("taskText", &mut self.task_text),
            ("dir", &mut self.dir),
            ("pattern", &mut self.pattern),
            ("runner", &mut self.runner),
        ];
        for (key, field) in fields.into_iter().filter(|(key, _)| !event.text(key).is_empty()) {
            *field = event.text(key).into();
        }
        let field = |key: &str| event.payload.get(key).unwrap_or(&Value::Null);
        match event.kind.as_str() {
            // A task that awaited confirmation goes on under the same id.
            kind @ ("queued" | "classified") => {
                (self.status, self.queued, self.named) =
                    (None, kind == "queued", field("named") == true);
                self.summary.clear();
            }
            "spawned" => {
                self.cost_cap_usd = number(field("costCap"));
                [self.branch, self.worktree] =
                    ["branch", "worktree"].map(|key| field(key).as_str().map(String::from));
            }
            "intervened" => {
                let mut fields = event.payload.clone();
                fields.insert("step".into(), json!(number(field("step")).unwrap_or(0.0) as u32));
                let parsed = Intervention::deserialize(fields).unwrap_or_default();
                let occurred_at = if parsed.occurred_at.is_empty() {
                    &event.occurred_at
                } else {
                    &parsed.occurred_at
                }
                .clone();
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
        self.duration_ms = number(field("durationMs")).unwrap_or(0.0) as u64;
        self.cost_unknown = event.payload.get("costUsd").is_some_and(Value::is_null);
        // A spend that is not known counts as all that was reserved for it.
        let assumed = self.cost_cap_usd.filter(|_| self.cost_unknown);
        self.cost_usd = number(field("costUsd")).or(assumed).unwrap_or(0.0).max(0.0);
        self.summary = field("summary").as_str().unwrap_or(event.text("reason")).into();
        self.verified = field("verified").as_bool();
        let counted =
            number(field("interventions")).map_or(self.interventions.len() as u64, |it| it as u64);
        self.intervention_count = counted.min(u16::MAX.into()) as u32;
        self.interventions.sort_by_key(|intervention| intervention.step);
        let recoveries = field("recovered").as_array().into_iter().flatten();
        for (intervention, recovered) in self.interventions.iter_mut().zip(recoveries) {
            intervention.recovered = recovered.as_bool();
        }
    }
}

/// A file that has been through a spreadsheet or a script may hold `2.0` or `"2"` for `2`.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|it: &f64| it.is_finite())
}
