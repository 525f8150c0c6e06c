//! This module gives each test a home with one plugin, which is named `odd`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hermes_config::{Config, Home};
use hermes_wasm::{Compiler, Plugin, PluginStatus, Registry};

pub struct Rig {
    pub home: Home,
    _scratch: tempfile::TempDir,
}

impl Rig {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let rig =
            Self { home: Home::open(Some(scratch.path().into())).unwrap(), _scratch: scratch };
        rig.configure("");
        rig
    }

    /// Writes the plugin's table. The bundled plugins are disabled, so that none is compiled.
    pub fn configure(&self, table: &str) {
        let mut config = format!("[plugins.odd]\n{table}\n");
        for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("bundled")).unwrap() {
            let name = hermes_wasm::stem(&file.unwrap().path());
            config += &format!("[plugins.{name}]\ndisabled = true\n");
        }
        fs::write(self.home.config(), config).unwrap();
    }

    pub fn config(&self) -> Config {
        Config::load(&self.home).unwrap()
    }

    pub fn file(&self) -> PathBuf {
        self.home.plugins().join("odd.wasm")
    }

    pub fn registry(&self) -> Registry {
        Registry::new(&self.home, Compiler::Threads, Arc::new(|_| {}))
    }

    /// Loads the plugin as a new process would.
    pub async fn load(&self) -> Plugin {
        Arc::new(self.registry()).find("odd", &self.config()).await.unwrap()
    }

    pub async fn install(&self, wasm: &[u8]) -> Plugin {
        fs::write(self.file(), wasm).unwrap();
        self.load().await
    }
}

/// Asserts that a plugin has loaded, and lacks only a grant.
#[track_caller]
pub fn assert_works(plugin: &Plugin) {
    let (status, reason) = plugin.status();
    assert_eq!(status, PluginStatus::NeedsGrant, "{reason:?}");
}

#[track_caller]
pub fn assert_broken(plugin: &Plugin, parts: &[&str]) {
    let (status, reason) = plugin.status();
    assert_eq!(status, PluginStatus::Broken, "{parts:?}");
    holds(&reason.unwrap(), parts);
}

#[track_caller]
pub fn holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
