//! Takes the events of `memory.jsonl` to one adapter, from a cursor that moves only after success.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::backoff::Backoff;
use super::context::AdapterContext;
use super::status::status_line;
use hermes_core::event::Event;
use hermes_memory::{Cursor, Journal};
use hermes_store::PluginData;
use hermes_util::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Memory,
    Channel,
}

impl Role {
    pub fn config_key(self) -> &'static str {
        if self == Self::Memory { "memory" } else { "channels" }
    }
}

pub struct Courier {
    context: Arc<AdapterContext>,
    data: Arc<dyn PluginData>,
    pub name: String,
    role: Role,
    /// This lock keeps a flush and the worker from delivering at once.
    turn: tokio::sync::Mutex<()>,
}

impl Courier {
    /// Makes a courier. A new memory starts with the whole past, and a new channel starts at the
    /// present.
    pub async fn new(context: Arc<AdapterContext>, name: String, role: Role) -> Result<Self> {
        let data = context.store.plugin_data(&name);
        if role == Role::Channel && data.mark(role.config_key()).await?.is_none() {
            let end = context.memory.with_journal(Journal::end).await?;
            data.set_mark(role.config_key(), end.0).await?;
        }
        Ok(Self { context, data, name, role, turn: Default::default() })
    }

    pub async fn run(&self) {
        let (mut changes, mut backoff) = (self.context.memory.changes(), Backoff::default());
        loop {
            changes.mark_unchanged();
            let result = self.deliver().await;
            if result.is_ok() {
                // Other processes append too, and may leave before they have delivered.
                _ = tokio::time::timeout(LOOK_EVERY, changes.changed()).await;
            }
            backoff.after(&self.context, &self.name, result).await;
        }
    }

    pub async fn backlog(&self) -> Result<usize> {
        self.with_waiting(|events| events.count()).await
    }

    /// Delivers until nothing is left, or something fails.
    pub async fn deliver(&self) -> Result<(), String> {
        let _turn = self.turn.lock().await;
        let (lock, key) =
            (format!("{}.{}", self.name, self.role.config_key()), self.role.config_key());
        let as_text = |error: Error| error.to_string();
        let only_courier = self.context.store.lock(&lock).await.map_err(as_text)?;
        loop {
            let batch = self.with_waiting(|events| events.take(BATCH).collect::<Vec<_>>());
            let batch = batch.await.map_err(as_text)?;
            if batch.is_empty() {
                return Ok(());
            }
            let adapter = self.context.open(&self.name).await?;
            for (event, cursor) in batch {
                only_courier.confirm().await.map_err(as_text)?;
                let is_stale = self.role == Role::Channel
                    && self.context.store.is_old_news(cursor.offset()).await.map_err(as_text)?;
                let mut event = self.context.completed(event).await;
                match (self.role, &adapter.memory, &adapter.channel) {
                    _ if is_stale => {}
                    (Role::Memory, Some(memory), _) => memory.remember(&event).await?,
                    (Role::Channel, _, Some(channel)) => {
                        if let Some(place) = self.context.reply_to(&self.name, &event.task_id).await
                        {
                            event.payload.insert("replyTo".into(), place.into());
                        }
                        channel.status(&event, &status_line(&event).unwrap_or_default()).await?
                    }
                    _ => return Err(format!("it is not the kind of plugin that `{key}` takes")),
                }
                self.data.set_mark(key, cursor.0).await.map_err(as_text)?;
            }
        }
    }

    /// Reads the events that the adapter has still to get.
    async fn with_waiting<T: Send + 'static>(
        &self,
        read: fn(&mut dyn Iterator<Item = (Event, Cursor)>) -> T,
    ) -> Result<T> {
        let role = self.role;
        let cursor = Cursor(self.data.mark(role.config_key()).await?.unwrap_or_default());
        let work = move |journal: &Journal| {
            let (is_in_place, events) = journal.after(&cursor)?;
            // After the file was replaced a memory may get duplicates, but a chat is not flooded.
            let since = cursor.time().filter(|_| !is_in_place).unwrap_or_default();
            let is_news =
                |event: &Event| *event.occurred_at > *since && status_line(event).is_some();
            Ok(read(&mut events.filter(|(event, _)| role == Role::Memory || is_news(event))))
        };
        self.context.memory.with_journal(work).await
    }
}

impl AdapterContext {
    /// Returns the event as a plugin gets it: with its id and its task's facts, and with no secret.
    async fn completed(&self, mut event: Event) -> Event {
        if !event.payload.contains_key("eventId") {
            let id = hex::encode(&Sha256::digest(json!(event).to_string())[..16]);
            event.payload.insert("eventId".into(), id.into());
        }
        let task = match self.store.task(&event.task_id).await {
            Ok(Some(state)) => state.record,
            _ => self.memory.task(&event.task_id).await.ok().flatten().unwrap_or_default(),
        };
        for (key, value) in [("pattern", task.pattern), ("taskText", task.task_text)] {
            if !value.is_empty() {
                event.payload.entry(key).or_insert(value.into());
            }
        }
        self.config.redactor.payload(&mut event.payload);
        event
    }
}

const BATCH: usize = 100;
const LOOK_EVERY: Duration = Duration::from_secs(2);
