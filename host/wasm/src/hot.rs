//! Keeps a long-running host's plugins fresh in the background, so that no task waits for one.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::entry::{Plugin, Source};
use super::registry::{DISABLED, Found, Registry};
use hermes_config::{Config, Home, SandboxLimits};
use hermes_core::event::Progress;
use hermes_util::error::{Error, is_shortage};

type Loads = HashMap<String, (Stamp, AbortOnDropHandle<()>)>;

/// A stamp holds everything whose change means that a plugin must be loaded again.
#[derive(PartialEq)]
struct Stamp {
    file: Option<(PathBuf, [i64; 4])>,
    limits: SandboxLimits,
    settings: BTreeMap<String, String>,
    disabled: bool,
    follows_updates: bool,
}

impl Registry {
    /// Loads every plugin, and returns the work of following their changes.
    pub async fn keep_fresh(
        self: Arc<Self>,
        home: Home,
        config: &Config,
    ) -> hermes_util::error::Result<impl Future<Output = ()> + use<>> {
        self.hold(self.scan(config).await?);
        Ok(async move {
            let (mut loads, mut known_problems) = (HashMap::new(), Vec::new());
            loop {
                // Looking at a folder costs little, and works on every file system.
                let (found, errors) = self.discover_readable();
                // A host that is short of descriptors has not lost its plugins.
                if !errors.iter().any(is_passing) {
                    let problems: Vec<_> = errors.iter().map(Error::to_string).collect();
                    for problem in problems.iter().filter(|it| !known_problems.contains(*it)) {
                        let warning = format!("the plugins of a folder are out of use: {problem}");
                        (self.observer)(Progress::Warning(&warning));
                    }
                    known_problems = problems;
                    self.drop_all_but(&found, &mut loads);
                    if let Ok(config) = Config::load(&home) {
                        self.refresh(&config, found, &mut loads);
                    }
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        })
    }

    /// Makes these the registry's plugins from now on, whatever the folders hold.
    pub fn hold(&self, plugins: Vec<Plugin>) {
        *self.current() =
            Some(plugins.into_iter().map(|plugin| (plugin.name.clone(), plugin)).collect());
    }

    /// Grants take effect at once, so they come from the caller's config.
    pub(super) fn with_snapshot(
        &self,
        config: &Config,
        wanted: &impl Fn(&str, bool) -> bool,
    ) -> Option<Vec<Plugin>> {
        let granted_now = |plugin: &Plugin| {
            let config = config.plugin(&plugin.name);
            let loaded = if config.disabled { Err(DISABLED.into()) } else { plugin.loaded.clone() };
            let plugin = Plugin { config, loaded, ..plugin.clone() };
            Plugin { is_namesake: self.is_namesake(&plugin), ..plugin }
        };
        let current = self.current();
        let plugins =
            current.as_ref()?.values().filter(|it| wanted(&it.name, it.source != Source::Bundled));
        Some(plugins.map(granted_now).collect())
    }

    /// Returns once this very plugin is the one that serves under its name.
    pub async fn until_serving(&self, plugin: &Plugin) {
        let is_same = |it: &Plugin| {
            (&it.digest, it.config.disabled) == (&plugin.digest, plugin.config.disabled)
        };
        while self.current().as_ref().is_some_and(|all| !all.get(&plugin.name).is_some_and(is_same))
        {
            tokio::time::sleep(LOOK_EVERY / 4).await;
        }
    }

    /// Returns once no file serves under any of these names.
    pub async fn until_gone(&self, names: &[String]) {
        let is_left = |it: &Plugin| it.source != Source::Bundled && names.contains(&it.name);
        while self.current().as_ref().is_some_and(|all| all.values().any(is_left)) {
            tokio::time::sleep(LOOK_EVERY / 4).await;
        }
    }

    fn drop_all_but(&self, all: &BTreeMap<String, Found>, loads: &mut Loads) {
        loads.retain(|name, _| all.contains_key(name));
        self.loaded.lock().retain(|name, _| all.contains_key(name));
        let gone: Vec<_> = self
            .current()
            .iter_mut()
            .flat_map(|it| it.extract_if(.., |name, _| !all.contains_key(name)))
            .collect();
        for (name, _) in gone {
            (self.observer)(Progress::Note(&format!("plugin {name} is removed")));
        }
    }

    fn refresh(self: &Arc<Self>, config: &Config, all: BTreeMap<String, Found>, loads: &mut Loads) {
        for (name, found) in all {
            let config = config.plugin(&name);
            let file = match &found {
                Found::File(path) => path.metadata().ok().map(|it| {
                    (path.clone(), [it.ino() as i64, it.len() as i64, it.ctime(), it.ctime_nsec()])
                }),
                _ => None,
            };
            let stamp = Stamp {
                file,
                limits: config.limits,
                settings: config.settings(),
                disabled: config.disabled,
                follows_updates: config.follows_updates(),
            };
            if loads.get(&name).is_none_or(|(known, _)| *known != stamp) {
                let (registry, key) = (self.clone(), name.clone());
                let load = tokio::spawn(async move {
                    registry.adopt(registry.open(name, found, config).await)
                });
                loads.insert(key, (stamp, AbortOnDropHandle::new(load)));
            }
        }
    }

    fn adopt(&self, new: Plugin) {
        let mut current = self.current();
        let Some(plugins) = current.as_mut() else { return };
        let (name, old) = (new.name.clone(), plugins.get_mut(&new.name));
        let is_news = old.as_ref().is_none_or(|old| old.digest != new.digest);
        match (&new.loaded, old) {
            (Err(reason), Some(old)) if old.loaded.is_ok() && !new.config.disabled => {
                let warning = old.warning.insert(format!(
                    "its replacement is broken, so the old version goes on serving: {reason}"
                ));
                (self.observer)(Progress::Warning(&format!("plugin {name}: {warning}")));
            }
            _ => {
                if is_news {
                    let (status, reason) = new.status();
                    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                    (self.observer)(Progress::Note(&format!("plugin {name} is {status}{reason}")));
                }
                plugins.insert(name, new);
            }
        }
    }

    fn current(&self) -> MutexGuard<'_, Option<BTreeMap<String, Plugin>>> {
        self.snapshot.lock()
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if is_shortage(cause))
}

const LOOK_EVERY: Duration = Duration::from_millis(100);
