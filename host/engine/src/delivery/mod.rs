//! Gets events and questions to memory and channel plugins, and messages from them, off the
//! path of any run.

mod backoff;
mod context;
mod courier;
mod firehose;
mod inbox;
mod questions;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use tokio_util::task::AbortOnDropHandle;

pub use self::context::AdapterContext;
use self::context::LAST_ERROR;
use self::courier::{Courier, Role};
use self::firehose::Firehose;
pub use self::inbox::Recipient;
use self::questions::ChannelApprover;
pub use self::status::describe;
use hermes_config::Config;
use hermes_core::approver::Approver;
use hermes_core::event::{Event, Progress};
use hermes_core::pattern::{Brief, MemoryHit};
use hermes_util::error::{Error, Result};
use hermes_util::text::{clip, one_line, printable};

pub struct Delivery {
    pub(crate) context: Arc<AdapterContext>,
    workers: Mutex<HashMap<(String, Role), Worker>>,
    /// This lock is held while workers are started, so that a new channel gets one starting point.
    following: tokio::sync::Mutex<()>,
}

struct Worker {
    courier: Arc<Courier>,
    firehose: Option<Arc<Firehose>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// The adapter has still to get this many events.
    pub backlog: usize,
    pub last_error: Option<String>,
}

impl Delivery {
    pub fn new(context: AdapterContext) -> Self {
        Self {
            context: Arc::new(context),
            workers: Mutex::default(),
            following: Default::default(),
        }
    }

    /// Starts delivering to the adapters that the config names, and stops for all others.
    pub async fn follow(&self, config: &Config) -> Result<()> {
        let wanted = self.in_use(config);
        let _following = self.following.lock().await;
        self.workers().retain(|key, _| wanted.contains(key));
        for key in wanted {
            if self.workers().contains_key(&key) {
                continue;
            }
            let courier = Arc::new(Courier::new(self.context.clone(), key.0.clone(), key.1).await?);
            let firehose = (key.1 == Role::Channel)
                .then(|| Arc::new(Firehose::new(self.context.clone(), key.0.clone())));
            let (own_courier, own_firehose) = (courier.clone(), firehose.clone());
            let task = tokio::spawn(async move {
                tokio::join!(own_courier.run(), join_all(own_firehose.iter().map(|it| it.run())));
            });
            self.workers()
                .insert(key, Worker { courier, firehose, _task: AbortOnDropHandle::new(task) });
        }
        Ok(())
    }

    /// Refuses a config that names a plugin which does not exist, or is of another kind.
    pub async fn check(&self, config: &Config) -> Result<()> {
        for (name, role) in self
            .in_use(config)
            .into_iter()
            .filter(|(name, _)| !self.context.native.contains_key(name))
        {
            let problem = match self.context.registry.find(&name, config).await {
                Ok(plugin)
                    if matches!(plugin.kind(), "pattern" | "reviewer" | "toolbox" | "forge") =>
                {
                    format!("{name} is a {}", plugin.kind())
                }
                Ok(_) => continue,
                Err(error) => error.to_string(),
            };
            return Err(Error::Config(format!("config.toml: `{}`: {problem}", role.config_key())));
        }
        Ok(())
    }

    /// Hands an event to each channel's firehose. It never waits.
    pub fn publish(&self, event: impl FnOnce() -> Option<Event>) {
        let firehoses: Vec<_> =
            self.workers().values().filter_map(|worker| worker.firehose.clone()).collect();
        if !firehoses.is_empty()
            && let Some(event) = event()
        {
            for firehose in firehoses {
                firehose.push(event.clone());
            }
        }
    }

    /// Delivers what is waiting, for up to `limit`. What is left goes out with a later command.
    pub async fn flush(&self, limit: Duration) {
        let workers: Vec<_> =
            self.workers().values().map(|it| (it.courier.clone(), it.firehose.clone())).collect();
        let all = workers.iter().map(|(courier, firehose)| async move {
            let (delivered, _) =
                tokio::join!(courier.deliver(), join_all(firehose.iter().map(|it| it.drain())));
            if let Err(problem) = delivered {
                self.context.failed(&courier.name, &problem).await;
            }
        });
        _ = tokio::time::timeout(limit, join_all(all)).await;
    }

    /// Returns the memory plugin's hits, made safe. There are none if there is no such plugin or it
    /// fails.
    pub async fn retrieve(
        &self,
        config: &Config,
        pattern: &str,
        task: &Brief,
        limit: usize,
    ) -> Vec<MemoryHit> {
        let Some((name, _)) =
            self.in_use(config).into_iter().find(|(_, role)| *role == Role::Memory)
        else {
            return Vec::new();
        };
        let mut task = task.clone();
        task.text = self.context.config.redactor.text(&task.text);
        let ask = async {
            let memory =
                self.context.open(&name).await?.memory.ok_or("it is not a memory plugin")?;
            let hits = hermes_util::clock::within(
                RECALL_TIME,
                memory.retrieve(pattern, &task, limit as u32),
            )
            .await;
            hits.unwrap_or_else(|| {
                Err(format!("it did not answer within {}", hermes_util::clock::spoken(RECALL_TIME)))
            })
        };
        let mut hits = match ask.await {
            Ok(hits) => hits,
            Err(problem) => {
                let problem = self.context.failed(&name, &problem).await;
                let warning = format!("recalling from the file instead of {name}: {problem}");
                (self.context.observer)(Progress::Warning(&warning));
                return Vec::new();
            }
        };
        hits.retain(|hit| hit.pattern == pattern && !hit.body.trim().is_empty());
        let safe = |mut hit: MemoryHit| {
            hit.task_id = one_line(&hit.task_id, 100);
            hit.body = printable(&clip(&hit.body, LONGEST_HIT));
            hit.score = if hit.score.is_finite() { hit.score } else { 0.0 };
            hit.occurred_at = one_line(&hit.occurred_at, 40);
            hit
        };
        hits.into_iter().take(limit).map(safe).collect()
    }

    pub fn approvers(&self, config: &Config) -> Vec<Arc<dyn Approver>> {
        let approving = config.channels.iter().filter(|name| config.plugin(name).approves);
        approving
            .map(|name| {
                Arc::new(ChannelApprover { context: self.context.clone(), name: name.clone() }) as _
            })
            .collect()
    }

    /// Returns an adapter's health, or `None` for a plugin that is not in use.
    pub async fn health(&self, config: &Config, name: &str) -> Result<Option<Health>> {
        let Some((_, role)) = self.in_use(config).into_iter().find(|(known, _)| known == name)
        else {
            return Ok(None);
        };
        let backlog =
            Courier::new(self.context.clone(), name.into(), role).await?.backlog().await?;
        Ok(Some(Health {
            backlog,
            last_error: self.context.store.plugin_data(name).mark(LAST_ERROR).await?,
        }))
    }

    /// Makes one real call, to prove the settings.
    pub async fn ping(&self, name: &str) -> Result<(), String> {
        let (adapter, line) =
            (self.context.open(name).await?, "hermes-host can reach this channel.");
        let result = match (adapter.channel, adapter.memory) {
            (Some(channel), _) => {
                channel.status(&Event::new("ping", "ping", serde_json::json!({})), line).await
            }
            (_, Some(memory)) => {
                memory.retrieve("ping", &Brief::new("ping", "ping"), 1).await.map(drop)
            }
            _ => Ok(()),
        };
        match result {
            Ok(()) => Ok(()),
            Err(problem) => Err(self.context.failed(name, &problem).await),
        }
    }

    fn in_use(&self, config: &Config) -> Vec<(String, Role)> {
        let native = self.context.native.iter().flat_map(|(name, adapter)| {
            let as_memory = adapter.memory.is_some().then_some(Role::Memory);
            let as_channel = adapter.channel.is_some().then_some(Role::Channel);
            as_memory.into_iter().chain(as_channel).map(|role| (name.clone(), role))
        });
        let memory = (config.memory != "file").then(|| (config.memory.clone(), Role::Memory));
        native
            .chain(memory)
            .chain(config.channels.iter().map(|name| (name.clone(), Role::Channel)))
            .collect()
    }

    fn workers(&self) -> MutexGuard<'_, HashMap<(String, Role), Worker>> {
        self.workers.lock()
    }
}

const RECALL_TIME: Duration = Duration::from_secs(5);
const LONGEST_HIT: usize = 2000;
