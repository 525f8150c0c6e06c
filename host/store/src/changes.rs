//! This module waits for a task to change, whichever process changes it.

use std::time::Duration;

use tokio::sync::broadcast::{Receiver, Sender, channel};

/// A store uses this to name each task that is known to have changed.
#[derive(Clone)]
pub struct News {
    sender: Sender<String>,
    look_every: Duration,
}

pub struct ChangeSignal {
    news: Receiver<String>,
    task_id: Option<String>,
    look_every: Duration,
}

impl News {
    /// Followers look every `look_every`, even when they get no word of a change.
    pub fn new(look_every: Duration) -> Self {
        Self { sender: channel(256).0, look_every }
    }

    pub fn tell(&self, task_id: &str) {
        _ = self.sender.send(task_id.into());
    }

    /// Wakes every follower, for when word of some changes may have been missed.
    pub fn tell_all(&self) {
        self.tell("");
    }

    pub fn follow(&self, task_id: Option<&str>) -> ChangeSignal {
        let (news, task_id) = (self.sender.subscribe(), task_id.map(String::from));
        ChangeSignal { news, task_id, look_every: self.look_every }
    }
}

impl ChangeSignal {
    /// Returns at once after word of a change. Not every change sends word, so it also
    /// returns after a short while. It is safe to cancel.
    pub async fn wait(&mut self) {
        let word = async {
            while let Ok(changed) = self.news.recv().await {
                if changed.is_empty() || self.task_id.as_ref().is_none_or(|id| *id == changed) {
                    break;
                }
            }
        };
        _ = tokio::time::timeout(self.look_every, word).await;
        // The caller looks now, and so sees all the changes so far.
        self.news = self.news.resubscribe();
    }
}
