//! A task's log holds all that happened in the task, including all that the supervisor was told.

use serde::{Deserialize, Serialize};

use hermes_core::agent::AgentEvent;
use hermes_core::event::Event;
use hermes_core::supervisor::{Input, Settings};

pub const RUN_LOG_VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Line {
    /// An entry holds an input of the supervisor's, and the time since the supervisor's start.
    Entry { at_ms: u64, input: Input },
    /// The line holds an event as memory has it, or one that is only for those who follow the task.
    Event { event: Event },
    /// The supervisor starts.
    Start { settings: Settings },
    /// The header is the first line, and gives the version of this format.
    Header { hermes_run: u32, task_id: String },
}

#[derive(Default)]
pub struct LogPage {
    /// Each line comes with the place after it.
    pub lines: Vec<(u64, Line)>,
    /// Reading goes on from this place. At the log's end, it is the place that was asked for.
    pub next: u64,
}

pub fn lines_of(events: &[Event]) -> Vec<Line> {
    events.iter().cloned().map(|event| Line::Event { event }).collect()
}

/// Returns what the agent did in these lines, each event with the milliseconds since the run's
/// start.
pub fn agent_events(page: LogPage) -> impl Iterator<Item = (u64, AgentEvent)> {
    page.lines.into_iter().filter_map(|(_, line)| match line {
        Line::Entry { at_ms, input: Input::Agent(event) } => Some((at_ms, event)),
        _ => None,
    })
}
