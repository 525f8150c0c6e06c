//! Keeps the version of its plugin that a staged task began with, until that task has ended.
//!
//! The versions are in the store, so they outlast a restart and reach every host of a fleet. Tasks
//! that have the same version share one copy of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use hermes_config::{Config, GrantRecord};
use hermes_core::state::Phase;
use hermes_store::{PluginData, Selection, Store};
use hermes_util::error::{Error, Result};
use hermes_wasm::Registry;
use hermes_wasm::grant::{BUNDLED_DIGEST, Grant};
use hermes_wasm::{Plugin, Source};

pub struct KeptVersions<'a> {
    store: &'a dyn Store,
    data: Arc<dyn PluginData>,
}

/// A hold keeps a version for one task.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hold {
    name: String,
    /// The digest is empty for a native pattern, which has no bytes to keep.
    digest: String,
    is_bundled: bool,
    /// The version had this grant when the task last saw it in place.
    grant: Option<GrantRecord>,
    /// This says whether the plugin has been removed, which takes its grant out of `config.toml`.
    is_removed: bool,
}

impl<'a> KeptVersions<'a> {
    pub fn new(store: &'a dyn Store) -> Self {
        Self { store, data: store.plugin_data(OWNER) }
    }

    pub async fn keep(&self, task_id: &str, plugin: &Plugin) -> Result<()> {
        let _no_clearing = self.store.lock(OWNER).await?;
        let key = code_key(&plugin.digest);
        if let Some(code) = plugin.loaded.as_ref().ok().and_then(|usable| usable.code.as_deref())
            && self.data.keys(key.clone()).await?.is_empty()
        {
            self.data.set(key, code.into(), NO_QUOTA).await?;
        }
        self.write(task_id, &Hold::on(plugin)).await
    }

    /// Returns the pattern of this name as the task is to have it, which is the task's kept version
    /// if there is one.
    pub async fn pattern_of(
        &self,
        task_id: &str,
        name: &str,
        registry: &Arc<Registry>,
        config: &Config,
    ) -> Result<Plugin> {
        let Some(hold) = self.read(task_id).await?.filter(|hold| hold.name == name) else {
            return registry.usable(name, config).await;
        };
        let installed = registry.usable(name, config).await.ok();
        let mut plugin = match installed.filter(|plugin| hold.is_on(plugin)) {
            Some(plugin) if plugin.current_record().is_some() => {
                // The operator may have granted the plugin more since the last stage.
                if Hold::on(&plugin) != hold {
                    self.write(task_id, &Hold::on(&plugin)).await?;
                }
                return Ok(plugin);
            }
            Some(plugin) => plugin,
            None => {
                let code = self.data.get(code_key(&hold.digest)).await?;
                Box::pin(registry.reopen(name, hold.is_bundled, code.as_deref(), config)).await?
            }
        };
        let for_these_bytes =
            |grant| GrantRecord { digest: Some(hold.pin()), signer: None, ..grant };
        plugin.config.set_grant(hold.grant_under(config).map(for_these_bytes).unwrap_or_default());
        Ok(Plugin { is_namesake: false, ..plugin })
    }

    /// Returns the grant of the pattern that `pattern_of` gives. It does not load a file's kept
    /// version, since loading is costly.
    pub async fn grant_of(
        &self,
        task_id: &str,
        name: &str,
        registry: &Arc<Registry>,
        config: &Config,
    ) -> Result<Grant> {
        let installed = registry.usable(name, config).await;
        match self.read(task_id).await? {
            Some(hold)
                if !hold.is_bundled && !installed.as_ref().is_ok_and(|it| hold.is_on(it)) =>
            {
                Ok(hold.grant_under(config).map_or_else(Grant::none, Grant::recorded))
            }
            _ => Ok(self.pattern_of(task_id, name, registry, config).await?.grant()),
        }
    }

    /// Lets the tasks that have begun with a plugin keep the grant that is about to be removed with
    /// it. Returns their ids.
    pub async fn outlast_removal(&self, name: &str, config: &Config) -> Result<Vec<String>> {
        let mut tasks = Vec::new();
        for (task_id, hold) in self.holds_on_file(name).await? {
            let grant = hold.grant_under(config);
            self.write(&task_id, &Hold { grant, is_removed: true, ..hold }).await?;
            tasks.push(task_id);
        }
        Ok(tasks)
    }

    /// Takes the grant from every kept version of a plugin. Returns whether any version is kept.
    pub async fn revoke(&self, name: &str) -> Result<bool> {
        let holds = self.holds_on_file(name).await?;
        let has_any = !holds.is_empty();
        for (task_id, hold) in holds {
            self.write(&task_id, &Hold { grant: None, is_removed: false, ..hold }).await?;
        }
        Ok(has_any)
    }

    /// Drops all that no open task needs.
    pub async fn clear_unneeded(&self) -> Result<()> {
        if self.unneeded().await?.is_empty() {
            return Ok(());
        }
        let _no_keeping = self.store.lock(OWNER).await?;
        for key in self.unneeded().await? {
            self.data.delete(key).await?;
        }
        Ok(())
    }

    async fn unneeded(&self) -> Result<BTreeSet<String>> {
        let mut keys = BTreeSet::from_iter(self.data.keys(String::new()).await?);
        if !keys.is_empty() {
            for (task_id, hold) in self.open_holds().await? {
                keys.remove(&task_key(&task_id));
                keys.remove(&code_key(&hold.digest));
            }
        }
        Ok(keys)
    }

    async fn holds_on_file(&self, name: &str) -> Result<Vec<(String, Hold)>> {
        let mut holds = self.open_holds().await?;
        holds.retain(|(_, hold)| hold.name == name && !hold.is_bundled);
        Ok(holds)
    }

    /// Returns the holds of the tasks that have not ended, each with its task's id.
    async fn open_holds(&self) -> Result<Vec<(String, Hold)>> {
        let keys = self.data.keys(task_key("")).await?;
        let ids = keys.iter().filter_map(|key| key.strip_prefix(&task_key("")).map(String::from));
        let mut holds = Vec::new();
        for state in self.store.tasks(Selection::Ids(ids.collect())).await? {
            if state.phase != Phase::Ended
                && let Some(hold) = self.read(&state.id).await?
            {
                holds.push((state.id, hold));
            }
        }
        Ok(holds)
    }

    async fn read(&self, task_id: &str) -> Result<Option<Hold>> {
        let Some(json) = self.data.get(task_key(task_id)).await? else { return Ok(None) };
        serde_json::from_slice(&json).map_err(|error| {
            Error::Damaged(format!(
                "the store's note of the plugin of {task_id} cannot be read ({error}). Retry that task"
            ))
        })
    }

    async fn write(&self, task_id: &str, hold: &Hold) -> Result<()> {
        let json = serde_json::json!(hold).to_string();
        self.data.set(task_key(task_id), json.into(), NO_QUOTA).await.map(drop)
    }
}

impl Hold {
    fn on(plugin: &Plugin) -> Self {
        Self {
            name: plugin.name.clone(),
            digest: plugin.digest.clone(),
            is_bundled: plugin.source == Source::Bundled,
            grant: Some(plugin.grant()).filter(|grant| grant.granted).map(Grant::into_record),
            is_removed: false,
        }
    }

    fn is_on(&self, plugin: &Plugin) -> bool {
        self.digest == plugin.digest && self.pin() == plugin.pin()
    }

    fn pin(&self) -> String {
        if self.is_bundled { BUNDLED_DIGEST.into() } else { self.digest.clone() }
    }

    /// A grant for a later version can take from what the kept one had, but cannot add to it.
    fn grant_under(&self, config: &Config) -> Option<GrantRecord> {
        if self.is_removed {
            return self.grant.clone();
        }
        let present = config.plugin(&self.name).grant()?;
        match &present.digest {
            Some(digest) if *digest == self.pin() => Some(present),
            None if self.is_bundled => Some(present),
            // The present grant belongs to a file that has taken the bundled plugin's name.
            Some(_) if self.is_bundled => self.grant.clone(),
            _ => {
                let own = Grant::recorded(self.grant.clone()?);
                Some(own.within(&Grant::recorded(present)).into_record())
            }
        }
    }
}

fn task_key(task_id: &str) -> String {
    format!("task/{task_id}")
}

fn code_key(digest: &str) -> String {
    format!("code/{digest}")
}

/// The versions are filed like a plugin's storage, under a name that no plugin can have.
const OWNER: &str = "+kept-versions";
/// `limits.file-bytes` has already bounded each version.
const NO_QUOTA: usize = isize::MAX as usize;
