//! This module carries word between hosts that something has changed. The word only saves waiting,
//! so it may be lost.
//!
//! A transaction that notifies keeps all others that do from committing. So word is gathered, and
//! sent after the change.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Notify;
use tokio_postgres::AsyncMessage;
use tokio_util::task::AbortOnDropHandle;

use super::connection::sql;
use super::database::Database;
use hermes_store::changes::{ChangeSignal, News};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Topic {
    Task,
    Log,
    /// Word of an errand carries the id of the host that has to run it, or the errand's id once it
    /// has a reply.
    Errand,
}

type Word = (Topic, String);

pub struct Grapevine {
    shared: Arc<Shared>,
    sender: OnceLock<AbortOnDropHandle<()>>,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

struct Shared {
    database: Database,
    /// A process knows its own word by this name.
    name: String,
    news: [News; 3],
    unsent: Mutex<BTreeSet<Word>>,
    has_unsent: Notify,
}

impl Grapevine {
    pub fn new(database: Database) -> Self {
        let shared = Shared {
            database,
            name: uuid::Uuid::new_v4().to_string(),
            news: std::array::from_fn(|_| News::new(LOOK_EVERY)),
            unsent: Mutex::default(),
            has_unsent: Notify::new(),
        };
        Self { shared: Arc::new(shared), sender: OnceLock::new(), listener: OnceLock::new() }
    }

    pub fn tell(&self, topic: Topic, id: &str) {
        self.shared.news[topic as usize].tell(id);
        self.shared.unsent.lock().insert((topic, id.into()));
        self.shared.has_unsent.notify_one();
        self.sender
            .get_or_init(|| AbortOnDropHandle::new(tokio::spawn(self.shared.clone().send())));
    }

    pub fn follow(&self, topic: Topic, id: Option<&str>) -> ChangeSignal {
        let listen = || AbortOnDropHandle::new(tokio::spawn(self.shared.clone().listen()));
        self.listener.get_or_init(listen);
        self.shared.news[topic as usize].follow(id)
    }
}

impl Shared {
    async fn send(self: Arc<Self>) {
        loop {
            self.has_unsent.notified().await;
            let words = Vec::from_iter(std::mem::take(&mut *self.unsent.lock()));
            for some in words.chunks(WORDS_IN_A_MESSAGE) {
                let message = json!((&self.name, some)).to_string();
                _ = self.database.rows(sql!("SELECT pg_notify('hermes', $1)", message)).await;
            }
            tokio::time::sleep(GATHER_TIME).await;
        }
    }

    async fn listen(self: Arc<Self>) {
        loop {
            _ = self.listen_while_connected().await;
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn listen_while_connected(&self) -> Result<(), tokio_postgres::Error> {
        // The pools report it if the database cannot be reached.
        let Ok((client, mut connection)) = self.database.address.connect().await else {
            return Ok(());
        };
        let subscribe = async {
            client.batch_execute("LISTEN hermes").await?;
            self.news.iter().for_each(News::tell_all);
            std::future::pending().await
        };
        let receive = async {
            while let Some(message) = std::future::poll_fn(|it| connection.poll_message(it)).await {
                if let AsyncMessage::Notification(message) = message? {
                    self.hear(message.payload());
                }
            }
            Ok(())
        };
        tokio::select! {
            failed = subscribe => failed,
            closed = receive => closed,
        }
    }

    fn hear(&self, message: &str) {
        let Ok((sender, words)) = serde_json::from_str::<(&str, Vec<Word>)>(message) else {
            return;
        };
        for (topic, id) in words.into_iter().filter(|_| sender != self.name) {
            self.news[topic as usize].tell(&id);
        }
    }
}

const LOOK_EVERY: Duration = Duration::from_secs(2);
const GATHER_TIME: Duration = Duration::from_millis(40);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// A message holds 8,000 bytes.
const WORDS_IN_A_MESSAGE: usize = 100;
