//! Makes it harmless to send a nudge again after a lost reply.

use std::collections::VecDeque;

use tokio::sync::Mutex;

use hermes_engine::tasks::Refusal;

/// The keys of the latest nudges are kept here. They need not outlast the host, whose agents end
/// with it.
#[derive(Default)]
pub struct RecentKeys(Mutex<VecDeque<String>>);

impl RecentKeys {
    /// Does the work, unless it has succeeded under this key and this subject before.
    pub async fn once(
        &self,
        key: Option<String>,
        subject: &str,
        work: impl Future<Output = Result<(), Refusal>>,
    ) -> Result<(), Refusal> {
        let Some(key) = key else { return work.await };
        let (key, mut keys) = (format!("{subject}\n{key}"), self.0.lock().await);
        if !keys.contains(&key) {
            work.await?;
            keys.truncate(KEPT - 1);
            keys.push_front(key);
        }
        Ok(())
    }
}

const KEPT: usize = 1000;
