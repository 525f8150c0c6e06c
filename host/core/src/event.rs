//! This module defines what the host says about a task while it runs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::agent::AgentEvent;
use crate::task::Intervention;

/// An event is one line of `memory.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event {
    /// The event belongs to this task.
    pub task_id: String,
    /// The kind is `classified`, `gated`, `spawned`, `intervened`, `completed`, `failed`, or one
    /// that a later release adds.
    pub kind: String,
    /// The payload holds the details, which depend on the kind.
    pub payload: Map<String, Value>,
    /// The time is in RFC 3339.
    pub occurred_at: String,
}

impl Event {
    /// Makes an event that happens now. `payload` is a JSON object.
    #[doc(hidden)]
    pub fn new(task_id: &str, kind: &str, payload: Value) -> Self {
        let mut payload = match payload {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        payload.insert("eventId".into(), uuid::Uuid::new_v4().to_string().into());
        Self { task_id: task_id.into(), kind: kind.into(), payload, occurred_at: now_rfc3339() }
    }

    /// Returns a text field of the payload, or an empty string if there is none.
    #[doc(hidden)]
    pub fn text(&self, key: &str) -> &str {
        self.payload.get(key).and_then(Value::as_str).unwrap_or_default()
    }
}

/// Progress is something to show a person. Its text is untrusted, so escape it for wherever it
/// goes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// An event went into memory.
    Recorded(&'a Event),
    /// The agent did something.
    Agent(&'a AgentEvent),
    /// The supervisor or a watcher is stepping in.
    Intervening(&'a Intervention),
    /// The host is doing something that takes time.
    Note(&'a str),
    /// Something went wrong that does not end the task.
    Warning(&'a str),
    /// A plugin logged a line below the level of a warning.
    Debug(&'a str),
}

pub type Observer = Arc<dyn Fn(Progress<'_>) + Send + Sync>;

pub fn now_rfc3339() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
