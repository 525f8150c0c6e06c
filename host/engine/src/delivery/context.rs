//! Reaches an adapter by its name, and keeps its last failure.

use std::collections::BTreeMap;
use std::sync::Arc;

use hermes_config::ConfigSource;
use hermes_core::adapter::Adapter;
use hermes_core::event::Observer;
use hermes_memory::FileMemory;
use hermes_store::Store;
use hermes_util::error::Result;
use hermes_util::text::{clip, one_line};
use hermes_wasm::Registry;

/// The context holds all that it takes to reach an adapter by its name.
pub struct AdapterContext {
    pub config: ConfigSource,
    pub registry: Arc<Registry>,
    pub memory: FileMemory,
    pub store: Arc<dyn Store>,
    pub observer: Observer,
    /// An embedder's own adapters are always in use.
    pub native: BTreeMap<String, Adapter>,
}

impl AdapterContext {
    /// Opens the adapter with its current file and grant.
    pub(super) async fn open(&self, name: &str) -> Result<Adapter, String> {
        if let Some(adapter) = self.native.get(name) {
            return Ok(adapter.clone());
        }
        let config = self.config.load().map_err(|error| error.to_string())?;
        self.registry
            .find(name, &config)
            .await
            .map_err(|error| error.to_string())?
            .adapter(self.store.plugin_data(name))
    }

    /// Returns where in this channel a task came from, if it came from this channel.
    pub(super) async fn reply_to(&self, channel: &str, task_id: &str) -> Option<String> {
        let sender = self.store.task(task_id).await.ok()??.task.sender?;
        sender.reply_to.filter(|_| sender.channel == channel)
    }

    /// Keeps a problem for `plugin show`, and returns it fit to print.
    pub(super) async fn failed(&self, name: &str, problem: &str) -> String {
        let problem = one_line(&self.config.redactor.text(&clip(problem, 2000)), 500);
        let mark = format!("{}: {problem}", hermes_core::event::now_rfc3339());
        _ = self.store.plugin_data(name).set_mark(LAST_ERROR, mark).await;
        problem
    }
}

pub const LAST_ERROR: &str = "last-error";
