//! This module is the native side of the `memory`, `channel`, `approver` and `inbox` interfaces in
//! `wit/plugin.wit`.

use std::sync::Arc;

use async_trait::async_trait;

use crate::approver::{Answer, Question};
use crate::event::Event;
use crate::inbox::{Message, Receipt};
use crate::pattern::{Brief, MemoryHit};

/// A memory is a second home for events, and the source of a run's memory hits.
#[async_trait]
pub trait Memory: Send + Sync {
    /// Gets each event at least once, in order. An error means "again later", and holds back the rest.
    async fn remember(&self, event: &Event) -> Result<(), String>;

    /// Returns the pattern's earlier tasks that are most like this one, most relevant first.
    async fn retrieve(
        &self,
        pattern: &str,
        task: &Brief,
        limit: u32,
    ) -> Result<Vec<MemoryHit>, String>;
}

/// A channel is where an operator follows runs. Errors mean what they do for [`Memory`].
#[async_trait]
pub trait Channel: Send + Sync {
    /// Gets each significant event at least once, in order, with one line that describes it.
    async fn status(&self, event: &Event, line: &str) -> Result<(), String>;

    /// Gets everything, in batches. Under pressure, a `dropped` event stands for those left out.
    async fn firehose(&self, events: &[Event]) -> Result<(), String>;
}

/// A mailbox carries a channel's questions and answers. It has to be polled.
#[async_trait]
pub trait Mailbox: Send + Sync {
    /// `reply_to` is where in this channel the question's task came from.
    async fn ask(&self, question: &Question, reply_to: Option<String>) -> Result<(), String>;

    /// Returns the answers after a cursor, each with its question's id, and the next cursor.
    async fn answers(&self, cursor: &str) -> Result<(Vec<(String, Answer)>, String), String>;
}

/// An inbox holds the work that people send through a channel. It has to be polled.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Returns the messages after a cursor, and the next cursor.
    async fn messages(&self, cursor: &str) -> Result<(Vec<Message>, String), String>;

    async fn acknowledge(&self, message: &Message, receipt: &Receipt) -> Result<(), String>;
}

/// An adapter holds what one memory or channel plugin offers.
#[derive(Clone, Default)]
pub struct Adapter {
    pub memory: Option<Arc<dyn Memory>>,
    pub channel: Option<Arc<dyn Channel>>,
    /// A plugin has a mailbox only if the operator lets its answers count.
    pub mailbox: Option<Arc<dyn Mailbox>>,
    /// A plugin has an inbox only if the operator has given its tasks a place.
    pub inbox: Option<Arc<dyn Inbox>>,
}
