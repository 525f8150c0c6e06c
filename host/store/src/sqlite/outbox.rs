//! Moves events from the outbox to `memory.jsonl`, in order and each of them once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;

use super::Sqlite;
use crate::Store;
use hermes_memory::FileMemory;
use hermes_util::clock::within;
use hermes_util::error::{Error, Result};

#[derive(Default)]
pub struct Emptying {
    turn: Mutex<()>,
    is_failing: AtomicBool,
}

impl Sqlite {
    pub(super) async fn empty_outbox(&self, memory: &FileMemory) -> Result<()> {
        let _turn = self.emptying.turn.lock().await;
        let emptied = self.move_events(memory).await;
        self.emptying.is_failing.store(emptied.is_err(), Ordering::Relaxed);
        emptied
    }

    async fn move_events(&self, memory: &FileMemory) -> Result<()> {
        let patience = match self.emptying.is_failing.load(Ordering::Relaxed) {
            true => Duration::from_millis(50),
            false => Duration::from_secs(5),
        };
        // With two processes at work, one could append what the other has appended and cleared.
        let lock = within(patience, self.home.wait_for_lock("outbox")).await;
        let lock = lock.ok_or_else(|| Error::Busy("another process is writing to it".into()))??;
        let (numbers, events): (Vec<_>, Vec<_>) = self.outbox().await?.into_iter().unzip();
        if let Some(last) = numbers.last() {
            memory.append_once(events).await?;
            self.clear_outbox(*last).await?;
        }
        // A child that is being started would otherwise share the lock for a moment.
        _ = lock.unlock();
        Ok(())
    }
}
