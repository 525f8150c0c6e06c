//! Feeds a task's events to one follower. They are read from the task's log, so a slow reader slows
//! only itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{Refusal, Tasks};
use hermes_core::event::Event;
use hermes_core::record::Record;
use hermes_core::state::Phase;
use hermes_core::supervisor::Input;
use hermes_store::{ChangeSignal, Line};
use hermes_util::error::Result;

/// A feed event is either an event from memory or one that only followers get, such as `call` or
/// `text`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Event)]
pub struct FeedEvent {
    pub task_id: String,
    pub kind: String,
    #[schema(value_type = Object)]
    pub payload: Map<String, Value>,
    /// The agent's events lack this time. They have `atMs` in their payload instead, which is the
    /// time since the agent's start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occurred_at: Option<String>,
    /// A later feed can go on from this place.
    #[serde(skip)]
    pub place: Option<u64>,
}

pub struct Feed {
    tasks: Arc<Tasks>,
    task_id: String,
    changes: ChangeSignal,
    place: u64,
    ready: VecDeque<FeedEvent>,
    /// The feed owes an ending if, as far as it can tell, the follower has yet to get one.
    owes_ending: bool,
    is_over: bool,
}

impl Tasks {
    /// Opens a feed from a place in the task's log, where 0 is the start.
    pub async fn feed(self: &Arc<Self>, id: &str, place: u64) -> Result<Feed, Refusal> {
        self.view(id).await?;
        Ok(Feed {
            tasks: self.clone(),
            task_id: id.into(),
            changes: self.store.log_changes(id),
            place,
            ready: VecDeque::new(),
            owes_ending: place == 0,
            is_over: false,
        })
    }
}

impl Feed {
    /// Returns the next event, or `None` once the task has ended. The call is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<FeedEvent>> {
        while self.ready.is_empty() && !self.is_over {
            if self.read().await? {
                continue;
            }
            let is_open = self.is_open().await?;
            // The pause gathers a burst of lines, and lets another process write a task's last
            // lines.
            tokio::time::sleep(Duration::from_millis(30)).await;
            if is_open {
                self.changes.wait().await;
            } else if !self.read().await? {
                self.finish().await?;
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Returns the next events that are there already, with no waiting, and the place after them.
    pub async fn page(mut self, enough: usize) -> Result<(Vec<FeedEvent>, u64)> {
        while self.ready.len() < enough && self.read().await? {}
        if self.place == 0 && !self.is_open().await? {
            self.finish().await?;
        }
        Ok((self.ready.into(), self.place))
    }

    /// Reads the next page of the log, and returns false at the log's end.
    async fn read(&mut self) -> Result<bool> {
        let Some(page) = self.tasks.store.read_log(&self.task_id, self.place).await? else {
            return Ok(false);
        };
        for (place, line) in page.lines {
            let event = match line {
                Line::Event { event } => {
                    self.owes_ending = match Record::read(&event) {
                        Record::Ended(_) => false,
                        record if record.is_review() => self.owes_ending,
                        _ => true,
                    };
                    FeedEvent::from(event)
                }
                Line::Entry { at_ms, input: Input::Agent(event) } => {
                    let Some((kind, Value::Object(mut payload))) = event.as_event() else {
                        continue;
                    };
                    payload.insert("atMs".into(), at_ms.into());
                    let task_id = self.task_id.clone();
                    FeedEvent {
                        task_id,
                        kind: kind.into(),
                        payload,
                        occurred_at: None,
                        place: None,
                    }
                }
                _ => continue,
            };
            self.ready.push_back(FeedEvent { place: Some(place), ..event });
        }
        Ok(std::mem::replace(&mut self.place, page.next) < page.next)
    }

    async fn is_open(&self) -> Result<bool> {
        Ok(match self.tasks.store.task(&self.task_id).await? {
            Some(state) => state.phase != Phase::Ended,
            None => self.tasks.memory.task(&self.task_id).await?.is_some_and(|task| task.is_open()),
        })
    }

    /// Ends the feed, and takes from memory what the log lacks. An imported task has no log, and a
    /// full disk may have kept the ending out of a log.
    async fn finish(&mut self) -> Result<()> {
        if self.owes_ending {
            let events = self.tasks.memory.events_of(&self.task_id).await?;
            let known = if self.place == 0 { 0 } else { events.len().saturating_sub(1) };
            self.ready.extend(events.into_iter().skip(known).map(FeedEvent::from));
        }
        self.is_over = true;
        Ok(())
    }
}

impl From<Event> for FeedEvent {
    fn from(Event { task_id, kind, payload, occurred_at, .. }: Event) -> Self {
        Self { task_id, kind, payload, occurred_at: Some(occurred_at), place: None }
    }
}
