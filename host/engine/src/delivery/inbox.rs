//! Collects the messages of the channels that have an inbox, and returns a receipt for each.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::Delivery;
use super::backoff::Backoff;
use super::context::AdapterContext;
use super::questions::{POLL_PAUSE, poller_lock};
use hermes_core::adapter::Inbox;
use hermes_core::event::Progress;
use hermes_core::inbox::{Message, Receipt};
use hermes_util::text::one_line;

/// A recipient acts on messages. After a restart, it may get the last ones again.
#[async_trait]
pub trait Recipient: Send + Sync {
    async fn receive(&self, channel: &str, message: &Message) -> Receipt;
}

impl Delivery {
    /// Reads the inboxes and follows the config as it changes, until the future is dropped.
    pub async fn read_inboxes(&self, recipient: Arc<dyn Recipient>) {
        let mut readers = HashMap::new();
        loop {
            // The scheduler warns of a broken config.
            if let Ok(config) = self.context.config.load() {
                let has_inbox = |name: &&String| !config.plugin(name).inboxes().is_empty();
                let wanted: Vec<&String> = config.channels.iter().filter(has_inbox).collect();
                readers.retain(|name, _| wanted.contains(&name));
                for name in wanted {
                    readers.entry(name.clone()).or_insert_with(|| {
                        let (context, recipient) = (self.context.clone(), recipient.clone());
                        let reader = Reader { context, name: name.clone(), recipient };
                        AbortOnDropHandle::new(tokio::spawn(reader.run()))
                    });
                }
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
    }
}

struct Reader {
    context: Arc<AdapterContext>,
    name: String,
    recipient: Arc<dyn Recipient>,
}

impl Reader {
    async fn run(self) {
        let mut backoff = Backoff::default();
        loop {
            let result = self.read_batch().await.map_err(|error| format!("{error:#}"));
            backoff.after(&self.context, &self.name, result).await;
        }
    }

    async fn read_batch(&self) -> anyhow::Result<()> {
        let data = self.context.store.plugin_data(&self.name);
        let adapter = self.context.open(&self.name).await.map_err(anyhow::Error::msg)?;
        let inbox =
            adapter.inbox.context("it takes no tasks. Remove its inbox from config.toml")?;
        // In a fleet, a second reader would get the same messages before the cursor has moved.
        let only_reader = self.context.store.lock(&format!("{}.{CURSOR}", self.name)).await?;
        let cursor = data.mark(CURSOR).await?.unwrap_or_default();
        // During this pause a question gets its turn to poll.
        tokio::time::sleep(POLL_PAUSE).await;
        let only_poller = self.context.store.lock(&poller_lock(&self.name)).await?;
        let (messages, next) = inbox.messages(&cursor).await.map_err(anyhow::Error::msg)?;
        drop(only_poller);
        only_reader.confirm().await?;

        let mut receipts = Vec::new();
        for message in &messages {
            receipts.push(self.receive(message).await);
        }
        // The cursor moves before the receipts go out, so that a chat which takes no receipts
        // cannot make a nudge come twice.
        if next != cursor {
            data.set_mark(CURSOR, next).await?;
        }
        for (message, receipt) in messages.iter().zip(&receipts) {
            self.acknowledge(&*inbox, message, receipt).await;
        }
        Ok(())
    }

    async fn receive(&self, message: &Message) -> Receipt {
        let receipt = match self.recipient.receive(&self.name, message).await {
            Receipt::Refused(reason) => {
                Receipt::Refused(self.context.config.redactor.text(&reason))
            }
            receipt => receipt,
        };
        let by = one_line(&message.by, 100);
        let note = format!("a message from {}:{by}: {}", self.name, receipt.line());
        (self.context.observer)(Progress::Note(&note));
        receipt
    }

    async fn acknowledge(&self, inbox: &dyn Inbox, message: &Message, receipt: &Receipt) {
        let mut backoff = Backoff::default();
        for _ in 0..RECEIPT_TRIES {
            let Err(problem) = inbox.acknowledge(message, receipt).await else { return };
            backoff.after(&self.context, &self.name, Err(problem)).await;
        }
    }
}

const CURSOR: &str = "inbox";
const FOLLOW_EVERY: std::time::Duration = std::time::Duration::from_secs(1);
const RECEIPT_TRIES: u32 = 5;
