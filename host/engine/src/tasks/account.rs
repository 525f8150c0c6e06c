//! Gathers all that is known of one task, as `show` gives it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{FeedEvent, Refusal, StagePrompts, Tasks};
use hermes_core::event::Event;
use hermes_core::history::TaskView;
use hermes_core::record::Record;
use hermes_core::supervisor::Input;
use hermes_store::Line;
use hermes_util::error::Result;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Account {
    #[serde(flatten)]
    pub task: TaskView,
    /// The events are the task's lines in memory.
    #[schema(value_type = Vec<FeedEvent>)]
    pub events: Vec<Event>,
    /// The stream shows what the task's agent did.
    pub stream: Vec<AgentStep>,
    /// This maps the number of each intervention to how many steps of the stream came before it.
    #[serde(default, rename = "interventionPlaces")]
    #[schema(required)]
    pub intervention_places: BTreeMap<String, usize>,
    /// The notes are what the host itself has put in the run's log, such as the hosts that a
    /// sandbox reached.
    pub notes: Vec<String>,
    /// Each stage's agent was told this first.
    #[serde(default)]
    #[schema(required)]
    pub prompts: Vec<StagePrompts>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentStep {
    /// The time is counted from the agent's start.
    pub at_ms: u64,
    pub kind: String,
    #[schema(value_type = Object)]
    pub payload: Value,
}

impl Tasks {
    pub async fn account(&self, id: &str) -> Result<Account, Refusal> {
        let task = self.view(id).await?;
        let events = self.memory.events_of(id).await?;
        // A home that is read-only has no store to open, and the rest can still be shown.
        let prompts = self.prompts(id).await.unwrap_or_default();
        let (stream, intervention_places, notes) = Default::default();
        let mut account = Account { task, events, stream, intervention_places, notes, prompts };
        let mut place = 0;
        while let Some(page) = self.store.read_log(id, place).await?.filter(|it| it.next > place) {
            place = page.next;
            page.lines.into_iter().for_each(|(_, line)| account.add(line));
        }
        Ok(account)
    }
}

impl Account {
    fn add(&mut self, line: Line) {
        match line {
            Line::Entry { at_ms, input: Input::Agent(event) } => {
                let step =
                    |(kind, payload): (&str, _)| AgentStep { at_ms, kind: kind.into(), payload };
                self.stream.extend(event.as_event().map(step));
            }
            Line::Event { event } if event.kind == "note" => {
                self.notes.push(event.text("text").into())
            }
            Line::Event { event } => {
                if let Record::Intervened(it) = Record::read(&event) {
                    self.intervention_places
                        .entry(it.step.to_string())
                        .or_insert(self.stream.len());
                }
            }
            _ => {}
        }
    }
}
