//! Finds plugins and keeps them loaded. Each scan looks afresh, so a running host sees changes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::abridged::Abridged;
use super::bundled::{BUNDLED_OTHERS, BUNDLED_PATTERNS};
use super::cache::Cache;
use super::compile::Compiler;
use super::entry::{Plugin, Source, Usable, check_name};
use super::file::{check_header, plugin_files, stem};
use super::grantee::Grantee;
use super::guard::{Guarded, valid_manifest};
use super::guest::Guest;
use super::health::Health;
use super::markdown::SharedCode;
use super::receipt::Receipt;
use super::runtime::Runtime;
use super::sandbox::Environment;
use crate::skill::Package;
use hermes_config::{Config, Home, PluginConfig, SandboxLimits};
use hermes_core::event::{Observer, Progress};
use hermes_core::pattern::{Manifest, Pattern};
use hermes_core::toolbox::check_server_name;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::text::one_line;

pub struct Registry {
    /// A later folder's file replaces an earlier one's of the same name.
    folders: Vec<PathBuf>,
    native: BTreeMap<String, Usable>,
    cache: Cache,
    shared_code: SharedCode,
    installs: PathBuf,
    failures: PathBuf,
    pub(super) observer: Observer,
    /// Once a host keeps its plugins fresh in the background, they come from here.
    pub(super) snapshot: Mutex<Option<BTreeMap<String, Plugin>>>,
    runtime: OnceLock<Result<Runtime, String>>,
    pub(super) loaded: Mutex<HashMap<String, (Version, Usable)>>,
}

/// A version holds all that a loaded pattern depends on.
pub(super) type Version = (String, SandboxLimits, BTreeMap<String, String>);

pub(super) enum Found {
    Native(Box<Usable>),
    Embedded(&'static [u8]),
    File(PathBuf),
}

impl Registry {
    pub fn new(home: &Home, compiler: Compiler, observer: Observer) -> Self {
        Self {
            folders: [home.plugins()]
                .into_iter()
                .chain(home.extra_plugins().map(PathBuf::from))
                .collect(),
            native: BTreeMap::new(),
            cache: Cache::new(home.cache(), compiler),
            shared_code: SharedCode::default(),
            installs: home.installs(),
            failures: home.cache().join("failures"),
            observer,
            snapshot: Mutex::default(),
            runtime: OnceLock::new(),
            loaded: Mutex::default(),
        }
    }

    pub fn add_native(
        &mut self,
        name: String,
        manifest: Manifest,
        pattern: Arc<dyn Pattern>,
    ) -> Result<()> {
        let manifest = check_name(&name).and_then(|()| valid_manifest(manifest));
        let manifest = manifest.map_err(|why| Error::Usage(format!("pattern {name:?}: {why}")))?;
        self.native.insert(
            name,
            Usable {
                manifest,
                pattern: Some(Arc::new(Guarded::new(pattern))),
                guest: None,
                card: None,
                document: None,
                code: None,
                tools: Vec::new(),
            },
        );
        Ok(())
    }

    /// Returns every plugin, in the order of their names.
    pub async fn scan(self: &Arc<Self>, config: &Config) -> Result<Vec<Plugin>> {
        self.select(config, |_, _| true).await
    }

    /// Returns all plugins that may be patterns. It spares a run the compiling of the other
    /// bundled plugins.
    pub async fn patterns(self: &Arc<Self>, config: &Config) -> Result<Vec<Plugin>> {
        let is_other = |name: &str| BUNDLED_OTHERS.iter().any(|(known, _)| *known == name);
        let mut plugins = self.select(config, |name, is_file| is_file || !is_other(name)).await?;
        plugins.retain(|plugin| plugin.loaded.is_err() || plugin.pattern().is_ok());
        Ok(plugins)
    }

    /// Returns the Markdown patterns that have a grant.
    pub async fn granted_skills(self: &Arc<Self>, config: &Config) -> Result<Vec<Plugin>> {
        let has_record = |name: &str, is_file| is_file && config.plugin(name).grant().is_some();
        let mut plugins = self.select(config, has_record).await?;
        plugins.retain(|plugin| plugin.card().is_some() && plugin.grant().granted);
        Ok(plugins)
    }

    /// Returns one plugin, without loading the others.
    pub async fn find(self: &Arc<Self>, name: &str, config: &Config) -> Result<Plugin> {
        if let Some(plugin) = self.select(config, |known, _| known == name).await?.pop() {
            return Ok(plugin);
        }
        let (all, _) = self.discover_readable();
        if all.contains_key(name) {
            return Err(Error::Usage(format!(
                "the plugin {name} is still being compiled. Try again in a moment"
            )));
        }
        Err(unknown(name, &all))
    }

    /// Returns one plugin as its file is now, even if a serving host still has an earlier version.
    pub async fn find_on_disk(&self, name: &str, config: &Config) -> Result<Plugin> {
        let (mut all, _) = self.discover_readable();
        let found = all.remove(name).ok_or_else(|| unknown(name, &all))?;
        Ok(self.open(name.into(), found, config.plugin(name)).await)
    }

    /// Returns every plugin as its file is now.
    pub async fn scan_on_disk(&self, config: &Config) -> Vec<Plugin> {
        self.open_from_disk(config, |_| true).await
    }

    /// Returns a collection's members as their files are now, without loading the other plugins.
    pub async fn members_on_disk(&self, collection: &str, config: &Config) -> Vec<Plugin> {
        let is_member =
            |it: &Receipt| it.collection.as_ref().is_some_and(|it| it.name == collection);
        let may_be_member =
            |name: &str| Receipt::all_in(&self.installs.join(name)).any(|it| is_member(&it));
        let mut members = self.open_from_disk(config, may_be_member).await;
        members.retain(|plugin| is_member(&plugin.receipt));
        members
    }

    async fn open_from_disk(&self, config: &Config, wanted: impl Fn(&str) -> bool) -> Vec<Plugin> {
        let mut plugins = Vec::new();
        for (name, found) in self.discover_readable().0 {
            if wanted(&name) {
                let config = config.plugin(&name);
                plugins.push(self.open(name, found, config).await);
            }
        }
        plugins
    }

    /// Returns an error for each of the plugins' folders that cannot be read.
    pub fn unreadable_folders(&self) -> Vec<Error> {
        self.discover_readable().1
    }

    /// Returns the pattern of this name, if it works.
    pub async fn usable(self: &Arc<Self>, name: &str, config: &Config) -> Result<Plugin> {
        as_pattern(self.find(name, config).await?)
    }

    /// Opens a pattern in a version that may no longer be installed. A native pattern has no
    /// `code`.
    pub async fn reopen(
        &self,
        name: &str,
        is_bundled: bool,
        code: Option<&[u8]>,
        config: &Config,
    ) -> Result<Plugin> {
        let source = match is_bundled {
            true => Source::Bundled,
            false => Source::File(self.folders[0].join(format!("{name}.wasm"))),
        };
        let (name, config) = (name.to_owned(), config.plugin(name));
        as_pattern(match (code, self.native.get(&name).filter(|_| is_bundled)) {
            (Some(code), _) => {
                self.open_wasm(name, source, Ok(Abridged::whole(code)), config).await
            }
            (None, Some(native)) => {
                self.open(name, Found::Native(native.clone().into()), config).await
            }
            (None, None) => {
                let reason = "this host lacks the version that the task began with. Retry the task";
                Plugin::new(name, source, config, Err(reason.into()))
            }
        })
    }

    /// Loads bytes from anywhere as they would be if installed under this name.
    pub async fn inspect(
        &self,
        name: &str,
        origin: &Path,
        wasm: Result<&[u8], &String>,
        config: &Config,
    ) -> Plugin {
        let mut config = config.plugin(name);
        config.disabled = false;
        let file = wasm.map(Abridged::whole).map_err(String::clone);
        self.open_wasm(name.into(), Source::File(origin.into()), file, config).await
    }

    /// Returns the plugins that `wanted` accepts. `wanted` gets each plugin's name, and whether the
    /// plugin is a file.
    async fn select(
        self: &Arc<Self>,
        config: &Config,
        wanted: impl Fn(&str, bool) -> bool,
    ) -> Result<Vec<Plugin>> {
        if let Some(plugins) = self.with_snapshot(config, &wanted) {
            return Ok(plugins);
        }
        let found = self
            .discover()?
            .into_iter()
            .filter(|(name, found)| wanted(name, matches!(found, Found::File(_))));
        // Each plugin opens on a tokio task of its own, so that all cores check and link.
        let open = |(name, found): (String, Found)| {
            let (registry, config) = (self.clone(), config.plugin(&name));
            AbortOnDropHandle::new(tokio::spawn(
                async move { registry.open(name, found, config).await },
            ))
        };
        let plugins = try_join_all(found.map(open)).await;
        plugins.map_err(|error| Error::Usage(format!("cannot load the plugins: {error}")))
    }

    fn discover(&self) -> Result<BTreeMap<String, Found>> {
        let (all, errors) = self.discover_readable();
        errors.into_iter().next().map_or(Ok(all), Err)
    }

    /// A folder that cannot be read gives an error in place of its plugins.
    pub(super) fn discover_readable(&self) -> (BTreeMap<String, Found>, Vec<Error>) {
        let mut all: BTreeMap<String, Found> = BUNDLED_PATTERNS
            .iter()
            .chain(&BUNDLED_OTHERS)
            .map(|(name, wasm)| ((*name).into(), Found::Embedded(wasm)))
            .collect();
        all.extend(
            self.native.iter().map(|(name, it)| (name.clone(), Found::Native(it.clone().into()))),
        );
        let mut errors = Vec::new();
        for folder in &self.folders {
            match plugin_files(folder).at(folder) {
                Ok(paths) => all.extend(paths.into_iter().map(|it| (stem(&it), Found::File(it)))),
                Err(error) => errors.push(error),
            }
        }
        self.notice_deletions(&all);
        (all, errors)
    }

    fn notice_deletions(&self, all: &BTreeMap<String, Found>) {
        for entry in std::fs::read_dir(&self.installs).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !matches!(all.get(&name), Some(Found::File(_))) {
                // If this fails, the next look at the folders tries again.
                _ = Grantee::of(&self.installs, &name).notice_deletion();
            }
        }
    }

    /// Says whether a file in one of the folders has the name of another plugin, for which the
    /// grant was made.
    pub(super) fn is_namesake(&self, plugin: &Plugin) -> bool {
        let Source::File(path) = &plugin.source else { return false };
        plugin.config.follows_updates()
            && self.folders.iter().any(|folder| path.parent() == Some(folder))
            && Grantee::of(&self.installs, &plugin.name).is_other_than(plugin)
    }

    /// Notes which file has a grant that follows updates, so that no later plugin inherits it.
    fn follow_grantee(&self, plugin: &Plugin) {
        let has_grant = plugin.config.follows_updates() && !plugin.is_namesake;
        if has_grant
            && check_name(&plugin.name).is_ok()
            && let Err(error) = Grantee::of(&self.installs, &plugin.name).follow(plugin)
            && !error.is_read_only()
        {
            let warning = format!("plugin {}: its grant is not tied to it: {error}", plugin.name);
            (self.observer)(Progress::Warning(&warning));
        }
    }

    pub(super) async fn open(&self, name: String, found: Found, config: PluginConfig) -> Plugin {
        let (source, file) = match found {
            Found::Native(usable) => {
                let loaded = if config.disabled { Err(DISABLED.into()) } else { Ok(*usable) };
                return Plugin::new(name, Source::Bundled, config, loaded);
            }
            Found::Embedded(wasm) => (Source::Bundled, Ok(Abridged::whole(wasm))),
            Found::File(path) => {
                let file = Abridged::read(&path, &name, &config.limits, &self.cache);
                (Source::File(path), file)
            }
        };
        let mut plugin = self.open_wasm(name, source, file, config).await;
        if plugin.source != Source::Bundled {
            plugin.receipt = Receipt::read(&self.installs.join(&plugin.name), &plugin.digest);
            plugin.is_namesake = self.is_namesake(&plugin);
            self.follow_grantee(&plugin);
        }
        plugin
    }

    async fn open_wasm(
        &self,
        name: String,
        source: Source,
        file: Result<Abridged<'_>, String>,
        config: PluginConfig,
    ) -> Plugin {
        let loaded = match &file {
            _ if config.disabled => Err(DISABLED.into()),
            Ok(file) => self.load(&name, &file.wasm, &file.digest, &config).await,
            Err(reason) => Err(reason.clone()),
        };
        let loaded = loaded.map_err(|reason| one_line(&reason, 600));
        let (digest, size) = file.map(|file| (file.digest, file.size)).unwrap_or_default();
        Plugin { digest, size, ..Plugin::new(name, source, config, loaded) }
    }

    async fn load(
        &self,
        name: &str,
        wasm: &[u8],
        digest: &str,
        config: &PluginConfig,
    ) -> Result<Usable, String> {
        let loaded = || self.loaded.lock();
        let version = (digest.to_owned(), config.limits, config.settings());
        if let Some((_, usable)) = loaded().get(name).filter(|(known, _)| *known == version) {
            return Ok(usable.clone());
        }

        check_header(wasm)?;
        let start = || Runtime::new().map_err(|error| format!("cannot start wasmtime: {error:#}"));
        let runtime = self.runtime.get_or_init(start).as_ref()?;
        let mut environment = Environment {
            name: name.into(),
            limits: config.limits,
            settings: version.2.clone(),
            observer: self.observer.clone(),
            health: Health::of(&self.failures, name, &format!("{version:?}")),
        };
        let limit = config.limits.compile_timeout;
        let (guest, card, document) = match Package::open(wasm)? {
            None => {
                let component = self.cache.component(runtime, wasm, digest, limit).await?;
                (Guest::link(runtime, &component, environment)?, None, None)
            }
            Some(Package { code, card, document, .. }) => {
                let link = async || {
                    let digest = super::file::digest(code);
                    let component = self.cache.component(runtime, code, &digest, limit).await?;
                    Guest::link(runtime, &component, environment.clone())
                };
                let place = self.shared_code.place_of(code);
                let shared = place.get_or_try_init(link).await?;
                environment.settings.extend(card.settings(document, name));
                (shared.with_environment(environment), Some(Arc::new(card)), Some(document.into()))
            }
        };
        let guest = Arc::new(guest);
        let manifest = valid_manifest(guest.describe().await?)?;
        let pattern = guest
            .pattern
            .is_some()
            .then(|| Arc::new(Guarded::new(guest.clone()).reporting_to(guest.health().clone())));
        if guest.toolbox.is_some() {
            check_server_name(name)?;
        }
        let tools = guest.tools().await?;
        let code = guest.workflow.is_some().then(|| wasm.into());
        let usable = Usable { manifest, pattern, guest: Some(guest), card, document, code, tools };
        loaded().insert(name.into(), (version, usable.clone()));
        Ok(usable)
    }
}

fn as_pattern(plugin: Plugin) -> Result<Plugin> {
    if let Err(reason) = plugin.pattern() {
        return Err(Error::Usage(format!("the pattern {} cannot be used: {reason}", plugin.name)));
    }
    Ok(plugin)
}

fn unknown(name: &str, all: &BTreeMap<String, Found>) -> Error {
    let names = || all.keys().map(String::as_str);
    let (guess, names) =
        (hermes_util::text::suggestion(name, names()), names().collect::<Vec<_>>().join(", "));
    Error::Usage(format!("no plugin is named {name:?}.{guess} There are: {names}"))
}

pub(super) const DISABLED: &str = "it is disabled in config.toml";
