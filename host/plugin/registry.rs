//! Finds plugins and keeps them loaded. Each scan looks afresh, so a running host sees changes.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use futures_util::future::join_all;

use super::cache::{Cache, digest};
use super::compile::Compiler;
use super::component::WasmPattern;
use super::entry::{Plugin, Source, Usable, check_name};
use super::guard::{Guarded, valid_manifest};
use super::runtime::Runtime;
use super::sandbox::Environment;
use crate::config::{Config, PluginConfig, SandboxLimits};
use crate::error::{AtPath, Error, Result};
use crate::event::Observer;
use crate::home::Home;
use crate::pattern::{Manifest, Pattern};
use crate::text::one_line;

const BUNDLED: [(&str, &[u8]); 4] = [
    ("general-task", include_bytes!("../../plugins/general-task.wasm")),
    ("hermes-bug-fix", include_bytes!("../../plugins/hermes-bug-fix.wasm")),
    ("meeting-capture", include_bytes!("../../plugins/meeting-capture.wasm")),
    ("research-doc", include_bytes!("../../plugins/research-doc.wasm")),
];

pub struct Registry {
    /// A later folder's file replaces an earlier one's of the same name.
    folders: Vec<PathBuf>,
    native: BTreeMap<String, Usable>,
    cache: Cache,
    observer: Observer,
    runtime: OnceLock<Result<Runtime, String>>,
    loaded: Mutex<HashMap<String, (Version, Usable)>>,
    /// Compilations share the cores, so running many at once would eat into each one's limit.
    compile_slots: tokio::sync::Semaphore,
}

/// All that a loaded pattern depends on.
type Version = (String, SandboxLimits, BTreeMap<String, String>);

enum Found {
    Native(Usable),
    Embedded(&'static [u8]),
    File(PathBuf),
}

impl Registry {
    pub fn new(
        home: &Home,
        extra: Option<PathBuf>,
        compiler: Compiler,
        observer: Observer,
    ) -> Self {
        Self {
            folders: [home.plugins()].into_iter().chain(extra).collect(),
            native: BTreeMap::new(),
            cache: Cache { dir: home.cache(), compiler },
            observer,
            runtime: OnceLock::new(),
            loaded: Mutex::default(),
            compile_slots: tokio::sync::Semaphore::new(2),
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
        self.native.insert(name, Usable { manifest, pattern: Arc::new(Guarded::new(pattern)) });
        Ok(())
    }

    /// Every plugin, by name.
    pub async fn scan(&self, config: &Config) -> Result<Vec<Plugin>> {
        let open = |(name, found): (String, Found)| {
            let config = config.plugin(&name);
            self.open(name, found, config)
        };
        Ok(join_all(self.discover()?.into_iter().map(open)).await)
    }

    /// One plugin, without loading the others.
    pub async fn find(&self, name: &str, config: &Config) -> Result<Plugin> {
        let mut all = self.discover()?;
        let Some(found) = all.remove(name) else {
            let names = || all.keys().map(String::as_str);
            let guess = crate::text::suggestion(name, names());
            let names = names().collect::<Vec<_>>().join(", ");
            return Err(Error::Usage(format!(
                "no plugin is named {name:?}.{guess} There are: {names}"
            )));
        };
        Ok(self.open(name.into(), found, config.plugin(name)).await)
    }

    /// A file from anywhere as it would be if installed, and the very bytes that were tried.
    pub async fn inspect(&self, path: &Path, config: &Config) -> (Plugin, Vec<u8>) {
        let name = stem(path);
        let mut config = config.plugin(&name);
        config.disabled = false;
        let wasm = read_file(path, &name, &config.limits);
        let plugin = self.open_wasm(name, Source::File(path.into()), wasm.as_deref(), config).await;
        (plugin, wasm.unwrap_or_default())
    }

    fn discover(&self) -> Result<BTreeMap<String, Found>> {
        let mut all: BTreeMap<String, Found> =
            BUNDLED.iter().map(|(name, wasm)| ((*name).into(), Found::Embedded(wasm))).collect();
        all.extend(self.native.iter().map(|(name, it)| (name.clone(), Found::Native(it.clone()))));
        for folder in &self.folders {
            for entry in fs::read_dir(folder).at(folder)? {
                let path = entry.at(folder)?.path();
                let name = stem(&path);
                // Hidden files are editors' and file systems' companions, such as `._a.wasm`.
                if path.extension().is_some_and(|end| end == "wasm") && !name.starts_with('.') {
                    all.insert(name, Found::File(path));
                }
            }
        }
        Ok(all)
    }

    async fn open(&self, name: String, found: Found, config: PluginConfig) -> Plugin {
        let (source, wasm) = match found {
            Found::Native(usable) => {
                let loaded = if config.disabled { Err(DISABLED.into()) } else { Ok(usable) };
                let (source, digest) = (Source::Bundled, String::new());
                return Plugin { name, source, digest, config, loaded };
            }
            Found::Embedded(wasm) => (Source::Bundled, Ok(Cow::from(wasm))),
            Found::File(path) => {
                let wasm = read_file(&path, &name, &config.limits).map(Cow::from);
                (Source::File(path), wasm)
            }
        };
        self.open_wasm(name, source, wasm.as_deref(), config).await
    }

    async fn open_wasm(
        &self,
        name: String,
        source: Source,
        wasm: Result<&[u8], &String>,
        config: PluginConfig,
    ) -> Plugin {
        let digest = wasm.map(digest).unwrap_or_default();
        let loaded = match wasm {
            _ if config.disabled => Err(DISABLED.into()),
            Ok(wasm) => self.load(&name, wasm, &digest, &config).await,
            Err(reason) => Err(reason.clone()),
        };
        let loaded = loaded.map_err(|reason| one_line(&reason, 600));
        Plugin { name, source, digest, config, loaded }
    }

    async fn load(
        &self,
        name: &str,
        wasm: &[u8],
        digest: &str,
        config: &PluginConfig,
    ) -> Result<Usable, String> {
        let loaded = || self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let version = (digest.to_owned(), config.limits, config.settings());
        if let Some((_, usable)) = loaded().get(name).filter(|(known, _)| *known == version) {
            return Ok(usable.clone());
        }

        check_header(wasm)?;
        let start = || Runtime::new().map_err(|error| format!("cannot start wasmtime: {error:#}"));
        let runtime = self.runtime.get_or_init(start).as_ref()?;
        let component = {
            let _slot = self.compile_slots.acquire().await;
            self.cache
                .component(&runtime.engine, wasm, digest, config.limits.compile_timeout)
                .await?
        };
        let environment = Environment {
            name: name.into(),
            limits: config.limits,
            settings: version.2.clone(),
            observer: self.observer.clone(),
        };
        let pattern = WasmPattern::link(runtime, &component, environment)?;
        let manifest = valid_manifest(pattern.describe().await?)?;
        let usable = Usable { manifest, pattern: Arc::new(Guarded::new(Arc::new(pattern))) };
        loaded().insert(name.into(), (version, usable.clone()));
        Ok(usable)
    }
}

fn stem(path: &Path) -> String {
    one_line(&path.file_stem().unwrap_or_default().to_string_lossy(), 100)
}

fn read_file(path: &Path, name: &str, limits: &SandboxLimits) -> Result<Vec<u8>, String> {
    check_name(name)?;
    let unreadable = |error: std::io::Error| format!("it cannot be read: {error}");
    // Opening a pipe would wait for ever, so look first.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    let (size, limit) = (metadata.len(), limits.file_bytes);
    if size > limit {
        return Err(format!("it is {size} bytes, more than {limit} (limits.file-bytes)"));
    }
    let mut wasm = Vec::new();
    let file = fs::File::open(path).map_err(unreadable)?;
    file.take(limit).read_to_end(&mut wasm).map_err(unreadable)?;
    Ok(wasm)
}

fn check_header(wasm: &[u8]) -> Result<(), &'static str> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            Err("it is a core module, not a component. Build it for wasm32-wasip2")
        }
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err("it is not a WebAssembly file"),
    }
}

const DISABLED: &str = "it is disabled in config.toml";
