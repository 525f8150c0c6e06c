//! Sends everything that happens to one channel, in batches. The firehose is not durable, and drops
//! events under pressure.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::backoff::Backoff;
use super::context::AdapterContext;
use hermes_core::event::Event;
use hermes_util::text::clip;

pub struct Firehose {
    context: Arc<AdapterContext>,
    name: String,
    queue: Mutex<Queue>,
    /// A batch stays here until it has been delivered.
    batch: tokio::sync::Mutex<Vec<Event>>,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    dropped: u64,
}

impl Firehose {
    pub fn new(context: Arc<AdapterContext>, name: String) -> Self {
        Self { context, name, queue: Mutex::default(), batch: Default::default() }
    }

    pub fn push(&self, mut event: Event) {
        // Secrets are redacted before the cut, which could leave half a key that does not look like
        // one.
        self.context.config.redactor.payload(&mut event.payload);
        event.payload.values_mut().for_each(shorten);
        let mut queue = self.queue();
        if queue.events.len() == LONGEST_QUEUE {
            queue.events.pop_front();
            queue.dropped += 1;
        }
        queue.events.push_back(event);
    }

    pub async fn run(&self) {
        let mut backoff = Backoff::default();
        loop {
            tokio::time::sleep(BATCH_EVERY).await;
            backoff.after(&self.context, &self.name, self.send().await.map(drop)).await;
        }
    }

    pub async fn drain(&self) {
        while self.send().await == Ok(true) {}
    }

    /// Sends one batch, and returns whether there was anything to send.
    async fn send(&self) -> Result<bool, String> {
        let mut batch = self.batch.lock().await;
        if batch.is_empty() {
            let mut queue = self.queue();
            let (dropped, length) =
                (std::mem::take(&mut queue.dropped), queue.events.len().min(LONGEST_BATCH));
            batch.extend(
                (dropped > 0).then(|| Event::new("", "dropped", json!({ "count": dropped }))),
            );
            batch.extend(queue.events.drain(..length));
        }
        if batch.is_empty() {
            return Ok(false);
        }
        let channel = self.context.open(&self.name).await?.channel.ok_or("it is not a channel")?;
        channel.firehose(&batch).await?;
        batch.clear();
        Ok(true)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock()
    }
}

fn shorten(value: &mut Value) {
    match value {
        Value::String(text) => *text = clip(text, LONGEST_TEXT).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(shorten),
        Value::Object(fields) => fields.values_mut().for_each(shorten),
        _ => {}
    }
}

/// A chat group takes about 20 messages a minute.
const BATCH_EVERY: Duration = Duration::from_secs(3);
const LONGEST_QUEUE: usize = 1000;
const LONGEST_BATCH: usize = 100;
const LONGEST_TEXT: usize = 1000;
