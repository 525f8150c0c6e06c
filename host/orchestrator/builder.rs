//! Wires an orchestrator's parts together.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Orchestrator;
use crate::config::Home;
use crate::config::Steer;
use crate::delivery::{AdapterContext, Delivery};
use crate::memory::FileMemory;
use crate::model::adapter::{Adapter, Channel, Memory};
use crate::model::approver::Approver;
use crate::model::event::{Observer, Progress};
use crate::model::pattern::{Manifest, Pattern};
use crate::plugin::{Compiler, Registry};
use crate::runner::Runner;
use crate::store::{Ledger, Store};
use crate::util::error::{Error, Result};
use crate::util::files::expand_tilde;

/// Sets up an [`Orchestrator`]. What is set here beats `config.toml`.
#[derive(Default)]
#[must_use]
pub struct Builder {
    home: Option<PathBuf>,
    plugins: Option<PathBuf>,
    claude_bin: Option<PathBuf>,
    steer: Option<Steer>,
    runners: BTreeMap<String, Arc<dyn Runner>>,
    patterns: Vec<(String, Manifest, Arc<dyn Pattern>)>,
    approvers: Vec<Arc<dyn Approver>>,
    adapters: BTreeMap<String, Adapter>,
    observer: Option<Observer>,
    compiler: Option<Compiler>,
}

impl Builder {
    /// The home folder, instead of `HERMES_HOST_HOME` or `~/.hermes-host`.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// A second plugin folder, under the same rules as the home's.
    pub fn plugins(self, folder: impl Into<PathBuf>) -> Self {
        Self { plugins: Some(folder.into()), ..self }
    }

    /// The `claude` CLI to start.
    pub fn claude_bin(self, path: impl Into<PathBuf>) -> Self {
        Self { claude_bin: Some(path.into()), ..self }
    }

    /// How the `claude` runner delivers a nudge.
    pub fn steer(self, steer: Steer) -> Self {
        Self { steer: Some(steer), ..self }
    }

    /// Adds a runner that a task can name.
    pub fn runner(mut self, name: impl Into<String>, runner: impl Runner + 'static) -> Self {
        self.runners.insert(name.into(), Arc::new(runner));
        self
    }

    /// Adds a native pattern. Like a bundled one, it is granted what its manifest asks for.
    pub fn pattern(
        mut self,
        name: impl Into<String>,
        manifest: Manifest,
        pattern: impl Pattern + 'static,
    ) -> Self {
        self.patterns.push((name.into(), manifest, Arc::new(pattern)));
        self
    }

    /// Uses a native memory. Its place in `memory.jsonl` is kept under this name.
    pub fn memory(mut self, name: impl Into<String>, memory: impl Memory + 'static) -> Self {
        self.adapters
            .insert(name.into(), Adapter { memory: Some(Arc::new(memory)), ..Adapter::default() });
        self
    }

    /// Adds a native channel. Its place in `memory.jsonl` is kept under this name.
    pub fn channel(mut self, name: impl Into<String>, channel: impl Channel + 'static) -> Self {
        self.adapters.insert(
            name.into(),
            Adapter { channel: Some(Arc::new(channel)), ..Adapter::default() },
        );
        self
    }

    /// Adds somebody to ask. With nobody, whatever needs approval is denied.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.approvers.push(Arc::new(approver));
        self
    }

    /// Follows all tasks and plugins. It is called on the run's own task, so it must not block.
    pub fn observer(self, observer: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    pub(crate) fn compiler(self, compiler: Compiler) -> Self {
        Self { compiler: Some(compiler), ..self }
    }

    /// Opens the home folder, making it if need be.
    pub fn build(self) -> Result<Orchestrator> {
        let home = Home::open(self.home)?;
        let real_folder = |folder: PathBuf| {
            expand_tilde(&folder).canonicalize().ok().filter(|real| real.is_dir()).ok_or_else(
                || {
                    Error::Usage(format!(
                        "{} is not a folder. Pass one to --plugins",
                        folder.display()
                    ))
                },
            )
        };
        let extra_plugins = self.plugins.map(real_folder).transpose()?;
        let observer = self.observer.unwrap_or_else(|| Arc::new(|_| {}));
        let compiler = self.compiler.unwrap_or(Compiler::Threads);
        let mut registry = Registry::new(&home, extra_plugins.clone(), compiler, observer.clone());
        for (name, manifest, pattern) in self.patterns {
            registry.add_native(name, manifest, pattern)?;
        }
        let (registry, memory, store) =
            (Arc::new(registry), FileMemory::new(&home), Store::new(&home));
        memory.check_encoding()?;
        let context = AdapterContext {
            home: home.clone(),
            registry: registry.clone(),
            memory: memory.clone(),
            store: store.clone(),
            observer: observer.clone(),
            native: self.adapters,
        };
        Ok(Orchestrator {
            ledger: Ledger::new(&home, &memory, &store),
            delivery: Arc::new(Delivery::new(context)),
            memory,
            store,
            home,
            registry,
            observer,
            extra_plugins,
            claude_bin: self.claude_bin,
            steer: self.steer,
            runners: self.runners,
            approvers: self.approvers,
        })
    }
}
