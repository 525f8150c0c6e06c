//! Gathers all that is known of one task, as `show` gives it.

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
    /// The stream shows what the task's agent did, and each `intervention` in its place.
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
        let (stream, notes) = self.steps_and_notes(id).await?;
        // A home that is read-only has no store to open, and the rest can still be shown.
        let prompts = self.prompts(id).await.unwrap_or_default();
        Ok(Account { task, events, stream, notes, prompts })
    }

    async fn steps_and_notes(&self, task_id: &str) -> Result<(Vec<AgentStep>, Vec<String>)> {
        let (mut steps, mut notes, mut place) = (Vec::<AgentStep>::new(), Vec::new(), 0);
        // A supervisor counts from its own start, and a task may have had several.
        let (mut now_ms, mut start_ms) = (0, 0);
        while let Some(page) =
            self.store.read_log(task_id, place).await?.filter(|it| it.next > place)
        {
            place = page.next;
            for (_, line) in page.lines {
                match line {
                    Line::Start { .. } => start_ms = now_ms,
                    Line::Entry { at_ms, input } => {
                        now_ms = start_ms + at_ms;
                        if let Input::Agent(event) = input
                            && let Some((kind, payload)) = event.as_event()
                        {
                            steps.push(AgentStep { at_ms: now_ms, kind: kind.into(), payload });
                        }
                    }
                    Line::Event { event } if event.kind == "note" => {
                        notes.push(event.text("text").into())
                    }
                    Line::Event { event } => {
                        if let Record::Intervened(it) = Record::read(&event) {
                            let (kind, payload) = ("intervention".into(), serde_json::json!(it));
                            steps.push(AgentStep { at_ms: now_ms, kind, payload });
                        }
                    }
                    Line::Header { .. } => {}
                }
            }
        }
        Ok((steps, notes))
    }
}
