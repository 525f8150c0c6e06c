//! Turns an event into prose, and reads that prose back.

use hermes_plugin_sdk::adapter::Event;
use hermes_plugin_sdk::{Value, serde_json};

/// Returns prose that makes sense on its own, since the graph may return an episode without its
/// neighbours.
pub fn prose(event: &Event, fields: &Value) -> String {
    let text = |key: &str| {
        fields[key].as_str().unwrap_or("unknown").chars().take(1000).collect::<String>()
    };
    let dollars = |key: &str| {
        fields[key].as_f64().map_or("an unknown amount".into(), |usd| format!("${usd:.3}"))
    };
    let what = match event.kind.as_str() {
        "classified" => format!("was routed to that pattern. The reasoning: {}", text("reasoning")),
        "gated" => {
            format!("had the action {} judged {}. {}", text("action"), text("tier"), text("reason"))
        }
        "spawned" => format!(
            "was started on the runner {}, with a cap of {}",
            text("runner"),
            dollars("costCap")
        ),
        "intervened" => format!("needed an intervention: {}", text("reason")),
        kind @ ("completed" | "failed") => format!(
            "ended as {}. It cost {}, with {} interventions. The outcome: {}",
            fields["status"].as_str().unwrap_or(kind),
            dollars("costUsd"),
            fields["interventions"].as_u64().unwrap_or(0),
            text("summary"),
        ),
        kind => format!("was {kind}"),
    };
    let day = event.occurred_at.split('T').next().unwrap_or_default();
    format!(
        "On {day}, the task \"{}\" (pattern {}) {}.",
        text("taskText"),
        text("pattern"),
        what.trim_end_matches(['.', ' '])
    )
}

/// The service gives prose, JSON in a string, or an object.
pub fn content(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => match serde_json::from_str(text) {
            Ok(object @ Value::Object(_)) => content(&object),
            _ => Some(text.chars().take(LONGEST).collect())
                .filter(|text: &String| !text.trim().is_empty()),
        },
        Value::Object(fields) => {
            let known = ["content", "episode_body", "body", "text", "summary"]
                .iter()
                .find_map(|key| content(fields.get(*key)?));
            known.or_else(|| Some(value.to_string().chars().take(LONGEST).collect()))
        }
        _ => None,
    }
}

const LONGEST: usize = 2000;
