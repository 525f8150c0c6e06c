//! A session file may hold earlier messages a second time, under the same ids.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use hermes_core::agent::AgentEvent;

/// This remembers at least the last `GENERATION` events, in a fixed amount of memory.
#[derive(Default)]
pub struct Repeats {
    newer: HashSet<u64, FixedState>,
    older: HashSet<u64, FixedState>,
}

impl Repeats {
    /// Says whether the event has come before. `message_id` is the id of the message that holds the
    /// event.
    pub fn is_repeat(&mut self, event: &AgentEvent, message_id: &str) -> bool {
        match event {
            AgentEvent::Call(call) => self.has_seen(&call.id, "call"),
            AgentEvent::Result { id, .. } => self.has_seen(id, "result"),
            AgentEvent::Text { text, .. } => self.has_seen(message_id, ("text", text)),
            _ => false,
        }
    }

    fn has_seen(&mut self, id: &str, what: impl Hash) -> bool {
        if id.is_empty() {
            return false;
        }
        if self.newer.len() >= GENERATION {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        let key = FixedState::default().hash_one((id, what));
        !self.newer.insert(key) || self.older.contains(&key)
    }
}

const GENERATION: usize = 100_000;
