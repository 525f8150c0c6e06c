//! A task's log: all that happened in it, including all that the supervisor was told.

use serde::{Deserialize, Serialize};

use crate::model::agent::AgentEvent;
use crate::model::event::Event;
use crate::supervisor::{Input, Settings};

pub const RUN_LOG_VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Line {
    /// An input of the supervisor's, and the time since its start.
    Entry { at_ms: u64, input: Input },
    /// An event as in memory, or one that is only for those who follow the task.
    Event { event: Event },
    /// The supervisor starts.
    Start { settings: Settings },
    /// The first line, with the version of this format.
    Header { hermes_run: u32, task_id: String },
}

#[derive(Default)]
pub struct LogPage {
    /// Each with the place after it.
    pub lines: Vec<(u64, Line)>,
    /// Where to read on. At the log's end, it is the place that was asked for.
    pub next: u64,
}

pub fn lines_of(events: &[Event]) -> Vec<Line> {
    events.iter().cloned().map(|event| Line::Event { event }).collect()
}

/// What the agent did in these lines, each with the milliseconds since its start.
pub fn agent_events(page: LogPage) -> impl Iterator<Item = (u64, AgentEvent)> {
    page.lines.into_iter().filter_map(|(_, line)| match line {
        Line::Entry { at_ms, input: Input::Agent(event) } => Some((at_ms, event)),
        _ => None,
    })
}
