//! Gathers all that is known of one task, as `show` gives it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{FeedEvent, Refusal, StagePrompts, Tasks};
use hermes_core::event::Event;
use hermes_core::history::TaskView;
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
        let mut stream = Vec::new();
        for (at_ms, event) in self.store.agent_events(id).await? {
            if let Some((kind, payload)) = event.as_event() {
                stream.push(AgentStep { at_ms, kind: kind.into(), payload });
            }
        }
        Ok(Account {
            task,
            events,
            stream,
            notes: self.notes(id).await?,
            // A home that is read-only has no store to open, and the rest can still be shown.
            prompts: self.prompts(id).await.unwrap_or_default(),
        })
    }

    async fn notes(&self, task_id: &str) -> Result<Vec<String>> {
        let (mut notes, mut place) = (Vec::new(), 0);
        while let Some(page) =
            self.store.read_log(task_id, place).await?.filter(|it| it.next > place)
        {
            place = page.next;
            for (_, line) in page.lines {
                if let Line::Event { event } = line
                    && event.kind == "note"
                {
                    notes.extend(
                        event.payload.get("text").and_then(Value::as_str).map(String::from),
                    );
                }
            }
        }
        Ok(notes)
    }
}
