//! Lets a component serve as a [`Memory`] or a [`Channel`].

use std::sync::Arc;

use async_trait::async_trait;

use super::Plugin;
use super::bindings::exports::hermes::plugin::{approver, inbox};
use super::bindings::hermes::plugin::types;
use super::guest::{Guest, call};
use super::network::{AdapterCapabilities, Network};
use super::sandbox::Reach;
use hermes_core::adapter::{Adapter, Channel, Inbox, Mailbox, Memory};
use hermes_core::approver::{Answer, Question};
use hermes_core::event::Event;
use hermes_core::inbox::{Message, Receipt};
use hermes_core::pattern::{Brief, MemoryHit};
use hermes_core::plugin_data::PluginData;
use hermes_util::text::one_line;

struct Component {
    guest: Arc<Guest>,
    reach: Reach,
}

impl Plugin {
    /// Returns the plugin with its storage, origins and secrets, or why it cannot have them.
    pub fn adapter(&self, storage: Arc<dyn PluginData>) -> Result<Adapter, String> {
        let guest = self.loaded.as_ref()?.guest.clone().filter(|guest| !guest.has_folder());
        let guest = guest.ok_or_else(|| format!("it is a {}", self.kind()))?;
        let (is_memory, is_channel) = (guest.memory.is_some(), guest.channel.is_some());
        let approves = guest.approver.is_some() && self.config.approves;
        let takes_tasks = guest.inbox.is_some() && !self.config.inboxes().is_empty();
        let component = Arc::new(Component { guest, reach: self.service_reach(storage)? });
        Ok(Adapter {
            memory: is_memory.then(|| component.clone() as _),
            channel: is_channel.then(|| component.clone() as _),
            inbox: takes_tasks.then(|| component.clone() as _),
            mailbox: approves.then_some(component as _),
        })
    }

    pub(super) fn service_reach(&self, storage: Arc<dyn PluginData>) -> Result<Reach, String> {
        if self.has_changed() {
            return Err("its file has changed since it was granted. Grant it again".into());
        }
        let limit = self.config.limits.http_bytes;
        let network = match &self.canned_service {
            Some(service) => Network::canned(service.clone(), limit),
            None => Network::new(&self.grant().origins, self.config.secrets()?, limit),
        };
        Ok(Reach::Adapter(Arc::new(AdapterCapabilities { storage, network })))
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
        let native = |hit: types::MemoryHit| {
            let mut native = MemoryHit::new(hit.name, hit.source_tag, hit.body);
            native.score = hit.score.unwrap_or(0.0);
            native.occurred_at = hit.reference_time.unwrap_or_default();
            native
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
    async fn ask(&self, question: &Question, reply_to: Option<String>) -> Result<(), String> {
        let Question { id, task_id, text, choices, expires_at, from_agent, .. } = question.clone();
        let choices = choices.into_iter().map(|choice| ("choice".into(), choice));
        let facts = [
            ("expires-at", expires_at),
            ("reply-to", reply_to),
            ("from", from_agent.then(|| "agent".into())),
        ];
        let facts = facts.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        let context = facts.chain(choices).collect();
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
                choice: value("text").or(value("choice")),
                reason: value("reason"),
                ..Answer::new(answer.approved, one_line(&answer.by, 100))
            };
            (answer.question_id, native)
        };
        Ok((answers.into_iter().map(native).collect(), cursor))
    }
}

#[async_trait]
impl Inbox for Component {
    async fn messages(&self, cursor: &str) -> Result<(Vec<Message>, String), String> {
        let (messages, cursor) =
            call!(self.guest, self.reach.clone(), inbox.call_messages(cursor))??;
        let native = |inbox::Message { id, by, action, text, task_id, context }| Message {
            id,
            by,
            action,
            text,
            task_id,
            context,
        };
        Ok((messages.into_iter().map(native).collect(), cursor))
    }

    async fn acknowledge(&self, message: &Message, receipt: &Receipt) -> Result<(), String> {
        let Message { id, by, action, text, task_id, context } = message.clone();
        let message = inbox::Message { id, by, action, text, task_id, context };
        let receipt = inbox::Receipt {
            kind: receipt.kind().into(),
            task_id: receipt.task_id().map(String::from),
            line: receipt.line(),
            extra: Vec::new(),
        };
        call!(self.guest, self.reach.clone(), inbox.call_acknowledge(&message, &receipt))?
    }
}

impl From<&Event> for types::Event {
    fn from(event: &Event) -> Self {
        let Event { task_id, kind, payload, occurred_at, .. } = event.clone();
        Self { task_id, kind, payload: serde_json::Value::from(payload).to_string(), occurred_at }
    }
}
