//! A component as a [`Memory`] or a [`Channel`].

use std::sync::Arc;

use async_trait::async_trait;

use super::Plugin;
use super::bindings::exports::hermes::plugin::approver;
use super::bindings::hermes::plugin::types;
use super::guest::{Guest, call};
use super::network::{AdapterCapabilities, Network};
use super::sandbox::Reach;
use crate::model::adapter::{Adapter, Channel, Mailbox, Memory};
use crate::model::approver::{Answer, Question};
use crate::model::event::Event;
use crate::model::pattern::{Brief, MemoryHit};
use crate::store::Store;
use crate::util::text::one_line;

struct Component {
    guest: Arc<Guest>,
    reach: Reach,
}

impl Plugin {
    /// The plugin with its storage, origins and secrets, or why it cannot have them.
    pub fn adapter(&self, store: &dyn Store) -> Result<Adapter, String> {
        let guest = self.loaded.as_ref()?.guest.clone().filter(|guest| guest.pattern.is_none());
        let guest = guest.ok_or("it is a pattern")?;
        if self.has_changed() {
            return Err("its file has changed since it was granted. Grant it again".into());
        }
        let network = Network::new(
            &self.grant().origins,
            self.config.secrets()?,
            self.config.limits.http_bytes,
        );
        let (is_memory, is_channel) = (guest.memory.is_some(), guest.channel.is_some());
        let approves = guest.approver.is_some() && self.config.approves;
        let component = Arc::new(Component {
            guest,
            reach: Reach::Adapter(Arc::new(AdapterCapabilities {
                storage: store.plugin_data(&self.name),
                network,
            })),
        });
        Ok(Adapter {
            memory: is_memory.then(|| component.clone() as _),
            channel: is_channel.then(|| component.clone() as _),
            mailbox: approves.then_some(component as _),
        })
    }
}

#[async_trait]
impl Memory for Component {
    async fn remember(&self, event: &Event) -> Result<(), String> {
        call!(self.guest, self.reach.clone(), memory.call_remember(&event.into()))?
    }

    async fn retrieve(
        &self,
        pattern: &str,
        task: &Brief,
        limit: u32,
    ) -> Result<Vec<MemoryHit>, String> {
        let hits = call!(
            self.guest,
            self.reach.clone(),
            memory.call_retrieve(pattern, &task.into(), limit)
        )??;
        let native = |hit: types::MemoryHit| MemoryHit {
            score: hit.score.unwrap_or(0.0),
            occurred_at: hit.reference_time.unwrap_or_default(),
            ..MemoryHit::new(hit.name, hit.source_tag, hit.body)
        };
        Ok(hits.into_iter().map(native).collect())
    }
}

#[async_trait]
impl Channel for Component {
    async fn status(&self, event: &Event, line: &str) -> Result<(), String> {
        call!(self.guest, self.reach.clone(), channel.call_status(&event.into(), line))?
    }

    async fn firehose(&self, events: &[Event]) -> Result<(), String> {
        let events: Vec<_> = events.iter().map(Into::into).collect();
        call!(self.guest, self.reach.clone(), channel.call_firehose(&events))?
    }
}

#[async_trait]
impl Mailbox for Component {
    async fn ask(&self, question: &Question) -> Result<(), String> {
        let Question { id, task_id, text, choices, expires_at } = question.clone();
        let choices = choices.into_iter().map(|choice| ("choice".into(), choice));
        let context =
            expires_at.map(|time| ("expires-at".into(), time)).into_iter().chain(choices).collect();
        let question = approver::Question { id, task_id, text, context };
        call!(self.guest, self.reach.clone(), approver.call_ask(&question))?
    }

    async fn answers(&self, cursor: &str) -> Result<(Vec<(String, Answer)>, String), String> {
        let (answers, cursor) =
            call!(self.guest, self.reach.clone(), approver.call_answers(cursor))??;
        let native = |answer: approver::Answer| {
            let value = |key| {
                answer
                    .context
                    .iter()
                    .find(|(name, _)| name == key)
                    .map(|(_, value)| one_line(value, 1000))
            };
            let native = Answer {
                choice: value("choice"),
                reason: value("reason"),
                ..Answer::new(answer.approved, one_line(&answer.by, 100))
            };
            (answer.question_id, native)
        };
        Ok((answers.into_iter().map(native).collect(), cursor))
    }
}

impl From<&Event> for types::Event {
    fn from(event: &Event) -> Self {
        let Event { task_id, kind, payload, occurred_at } = event.clone();
        Self { task_id, kind, payload: serde_json::Value::from(payload).to_string(), occurred_at }
    }
}
