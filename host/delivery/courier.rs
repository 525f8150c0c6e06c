//! Takes the events of `memory.jsonl` to one adapter, from a cursor that moves only after success.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::status::status_line;
use super::{AdapterContext, Backoff};
use crate::memory::Cursor;
use crate::model::event::Event;
use crate::util::error::{AtPath, Result};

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
    pub name: String,
    role: Role,
    /// Keeps a flush and the worker from delivering at once.
    turn: tokio::sync::Mutex<()>,
}

impl Courier {
    /// A new memory starts with the whole past; a new channel starts now.
    pub fn new(context: Arc<AdapterContext>, name: String, role: Role) -> Result<Self> {
        if role == Role::Channel && context.store.mark(&name, role.config_key())?.is_none() {
            let end = context.memory.journal.end().at(&context.home.memory())?;
            context.store.set_mark(&name, role.config_key(), &end.0)?;
        }
        Ok(Self { context, name, role, turn: Default::default() })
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

    pub fn backlog(&self) -> Result<usize> {
        Ok(self.waiting()?.count())
    }

    /// Delivers until nothing is left, or something fails.
    pub async fn deliver(&self) -> Result<(), String> {
        let _turn = self.turn.lock().await;
        let (context, key) = (&self.context, self.role.config_key());
        let _only_courier = context
            .home
            .wait_for_lock(&format!("{}.{key}", self.name))
            .await
            .map_err(|e| e.to_string())?;
        let mut adapter = None;
        for (event, cursor) in self.waiting().map_err(|error| error.to_string())? {
            let adapter = match &adapter {
                Some(adapter) => adapter,
                None => adapter.insert(context.open(&self.name).await?),
            };
            let event = context.completed(event);
            match (self.role, &adapter.memory, &adapter.channel) {
                (Role::Memory, Some(memory), _) => memory.remember(&event).await?,
                (Role::Channel, _, Some(channel)) => {
                    channel.status(&event, &status_line(&event).unwrap_or_default()).await?
                }
                _ => return Err(format!("it is not the kind of plugin that `{key}` takes")),
            }
            context
                .store
                .set_mark(&self.name, key, &cursor.0)
                .map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn waiting(&self) -> Result<impl Iterator<Item = (Event, Cursor)> + use<>> {
        let (context, role) = (&self.context, self.role);
        let cursor = Cursor(context.store.mark(&self.name, role.config_key())?.unwrap_or_default());
        let (is_in_place, events) =
            context.memory.journal.after(&cursor).at(&context.home.memory())?;
        // After the file was replaced a memory may get duplicates, but a chat is not flooded.
        let since = cursor
            .time()
            .filter(|_| !is_in_place && role == Role::Channel)
            .unwrap_or_default()
            .to_owned();
        Ok(events.filter(move |(event, _)| {
            role == Role::Memory || (event.occurred_at > since && status_line(event).is_some())
        }))
    }
}

impl AdapterContext {
    /// The event as a plugin gets it: with its id and its task's facts, and with no secret.
    pub(super) fn completed(&self, mut event: Event) -> Event {
        if !event.payload.contains_key("eventId") {
            let id = hex::encode(&Sha256::digest(json!(event).to_string())[..16]);
            event.payload.insert("eventId".into(), id.into());
        }
        let task = self.memory.task(&event.task_id).ok().flatten().unwrap_or_default();
        for (key, value) in [("pattern", task.pattern), ("taskText", task.task_text)] {
            if !value.is_empty() {
                event.payload.entry(key).or_insert(value.into());
            }
        }
        self.memory.redactor.payload(&mut event.payload);
        event
    }
}

const LOOK_EVERY: Duration = Duration::from_secs(2);
