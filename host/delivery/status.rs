//! The line that describes an event to an operator.

use crate::model::event::Event;
use crate::util::text::{dollars, one_line, short_id};

/// One line on an event that an operator would want to hear of; `None` for any other.
pub fn status_line(event: &Event) -> Option<String> {
    let id = short_id(&event.task_id);
    Some(one_line(&format!("[{id}] {}", describe(event)?), 1000))
}

/// The same, without the task's id.
pub fn describe(event: &Event) -> Option<String> {
    let text = |key| event.text(key);
    let amount = |key| dollars(event.payload.get(key).and_then(|usd| usd.as_f64()));
    let line = match event.kind.as_str() {
        "spawned" => format!(
            "started {} (cap {}): {}",
            text("pattern"),
            amount("costCap"),
            one_line(text("taskText"), 200)
        ),
        "gated" if text("tier") != "AUTO" => {
            let verdict = if event.payload.get("allowed").is_some_and(|it| it == true) {
                "approved"
            } else {
                "denied"
            };
            let by =
                if text("by").is_empty() { String::new() } else { format!(" by {}", text("by")) };
            format!("{verdict}{by}: {} ({})", text("action"), text("reason"))
        }
        "intervened" => format!("intervention: {}", text("reason")),
        kind @ ("completed" | "failed") => {
            let status = if text("status").is_empty() { kind } else { text("status") };
            format!("{status} ({}): {}", amount("costUsd"), text("summary"))
        }
        _ => return None,
    };
    Some(line.trim_end_matches([':', ' ']).into())
}
