//! Waiting for a task to change, whichever process changes it.

use std::time::Duration;

use tokio::sync::broadcast::{Receiver, Sender, channel};

/// A store's side: it names each task that this process has changed.
#[derive(Clone)]
pub struct News(Sender<String>);

pub struct Changes {
    news: Receiver<String>,
    task_id: Option<String>,
}

impl News {
    pub fn new() -> Self {
        Self(channel(256).0)
    }

    pub fn tell(&self, task_id: &str) {
        _ = self.0.send(task_id.into());
    }

    pub fn follow(&self, task_id: Option<&str>) -> Changes {
        Changes { news: self.0.subscribe(), task_id: task_id.map(String::from) }
    }
}

impl Changes {
    /// Returns at once after a change by this process. Other processes send no word, so it also
    /// returns after a short while. It is safe to cancel.
    pub async fn wait(&mut self) {
        let word = async {
            while let Ok(changed) = self.news.recv().await {
                if self.task_id.as_ref().is_none_or(|id| *id == changed) {
                    break;
                }
            }
        };
        _ = tokio::time::timeout(LOOK_EVERY, word).await;
        // The caller looks now, and so sees all the changes so far.
        self.news = self.news.resubscribe();
    }
}

const LOOK_EVERY: Duration = Duration::from_millis(250);
