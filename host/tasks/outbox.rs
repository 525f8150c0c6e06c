//! Moves events from the store's outbox to `memory.jsonl`, in order and each of them once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::config::Home;
use crate::memory::FileMemory;
use crate::model::event::{Observer, Progress};
use crate::store::Store;
use crate::util::clock::within;
use crate::util::error::{Error, Result};

pub struct Outbox {
    home: Home,
    store: Arc<dyn Store>,
    memory: FileMemory,
    observer: Observer,
    turn: Mutex<()>,
    is_failing: AtomicBool,
    last_batch: parking_lot::Mutex<Option<Instant>>,
}

impl Outbox {
    pub fn new(home: &Home, store: Arc<dyn Store>, memory: FileMemory, observer: Observer) -> Self {
        let (turn, is_failing, last_batch) = Default::default();
        Self { home: home.clone(), store, memory, observer, turn, is_failing, last_batch }
    }

    /// Warns once for each spell of failure.
    pub async fn flush_or_warn(&self) {
        // A busy fleet has new events all the time, and they are far cheaper in batches.
        if self.store.fleet().is_some() {
            let mut last = self.last_batch.lock();
            if last.is_some_and(|time| time.elapsed() < BATCH_TIME) {
                return;
            }
            *last = Some(Instant::now());
        }
        let flushed = self.flush().await;
        let was_failing = self.is_failing.swap(flushed.is_err(), Ordering::Relaxed);
        if let Err(error) = flushed
            && !was_failing
        {
            let warning = format!("events wait in the store until memory can take them: {error}");
            (self.observer)(Progress::Warning(&warning));
        }
    }

    pub async fn flush(&self) -> Result<()> {
        if let Some(fleet) = self.store.fleet() {
            if fleet.catch_up().await? {
                self.memory.note_growth();
            }
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        let patience = match self.is_failing.load(Ordering::Relaxed) {
            true => Duration::from_millis(50),
            false => Duration::from_secs(5),
        };
        // With two at work, one could append what the other has appended and cleared long since.
        let lock = within(patience, self.home.wait_for_lock("outbox")).await;
        let lock = lock.ok_or_else(|| Error::Busy("another process is writing to it".into()))??;
        let (numbers, events): (Vec<_>, Vec<_>) = self.store.outbox().await?.into_iter().unzip();
        if let Some(last) = numbers.last() {
            self.memory.append_once(events).await?;
            self.store.clear_outbox(*last).await?;
        }
        // A child that is being started would otherwise share the lock for a moment.
        _ = lock.unlock();
        Ok(())
    }
}

const BATCH_TIME: Duration = Duration::from_millis(100);
