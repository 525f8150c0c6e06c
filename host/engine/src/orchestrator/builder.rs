//! Wires an orchestrator's parts together.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::logging::with_logging;
use super::plan::Planner;
use super::worker::Worker;
use crate::delivery::{AdapterContext, Delivery};
use crate::routing::Routing;
use crate::tasks::{Intake, OnThisHost, Placement, Tasks};
use crate::workbench::Workshop;
use hermes_agents::{Runner, Runners};
use hermes_config::{Config, ConfigSource, Home, Steer};
use hermes_core::adapter::{Adapter, Channel, Memory};
use hermes_core::approver::Approver;
use hermes_core::event::{Observer, Progress};
use hermes_core::pattern::{Manifest, Pattern};
use hermes_memory::FileMemory;
use hermes_sandbox::installed_helper;
use hermes_store::{Sqlite, Store};
use hermes_util::error::Result;
use hermes_util::redact::Redactor;
use hermes_wasm::{Compiler, Plugin, Registry};

/// A builder sets up an [`Orchestrator`](super::Orchestrator). What is set here beats
/// `config.toml`.
#[derive(Default)]
#[must_use]
pub struct Builder {
    home: Option<PathBuf>,
    plugins: Option<PathBuf>,
    runners: Runners,
    patterns: Vec<(String, Manifest, Arc<dyn Pattern>)>,
    approvers: Vec<Arc<dyn Approver>>,
    adapters: BTreeMap<String, Adapter>,
    observer: Option<Observer>,
    compiler: Option<Compiler>,
    sandbox_helper: Option<PathBuf>,
    trial: Option<TrialHost>,
}

/// These settings make a host serve a single trial of `eval`.
pub struct TrialHost {
    /// The trial keeps its own memory, store, logs and snapshots in this folder.
    pub state: PathBuf,
    pub config: Arc<Config>,
    pub patterns: Vec<Plugin>,
}

impl Builder {
    /// Sets the home folder, instead of `HERMES_HOST_HOME` or `~/.hermes-host`.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Sets a second plugin folder, which is under the same rules as the home's.
    pub fn plugins(self, folder: impl Into<PathBuf>) -> Self {
        Self { plugins: Some(folder.into()), ..self }
    }

    /// Sets the `claude` CLI to start.
    pub fn claude_bin(mut self, path: impl Into<PathBuf>) -> Self {
        self.runners.claude_bin = Some(path.into());
        self
    }

    /// Sets how the `claude` runner delivers a nudge.
    pub fn steer(mut self, steer: Steer) -> Self {
        self.runners.steer = Some(steer);
        self
    }

    /// Adds a runner that a task can name.
    pub fn runner(mut self, name: impl Into<String>, runner: impl Runner + 'static) -> Self {
        self.runners.native.insert(name.into(), Arc::new(runner));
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
        self.adapters.entry(name.into()).or_default().memory = Some(Arc::new(memory));
        self
    }

    /// Adds a native channel. Its place in `memory.jsonl` is kept under this name, which the memory
    /// may have too.
    pub fn channel(mut self, name: impl Into<String>, channel: impl Channel + 'static) -> Self {
        self.adapters.entry(name.into()).or_default().channel = Some(Arc::new(channel));
        self
    }

    /// Adds somebody to ask. If there is nobody, whatever needs approval is denied.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.approvers.push(Arc::new(approver));
        self
    }

    /// Sets an observer that follows all tasks and plugins. It is called on the run's own task, so
    /// it must not block.
    pub fn observer(self, observer: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Sets the path of the `hermes-host` binary of this version. That binary runs inside the OS
    /// sandbox, so without it a sandboxed task fails. By default it is looked for on `PATH`.
    pub fn sandbox_helper(self, path: impl Into<PathBuf>) -> Self {
        Self { sandbox_helper: Some(path.into()), ..self }
    }

    #[doc(hidden)]
    pub fn compiler(self, compiler: Compiler) -> Self {
        Self { compiler: Some(compiler), ..self }
    }

    #[doc(hidden)]
    pub fn for_trial(self, trial: TrialHost) -> Self {
        Self { trial: Some(trial), ..self }
    }

    /// Opens the home folder with its own store, making both if need be.
    #[doc(hidden)]
    pub fn services(self) -> Result<Services> {
        self.services_on(|config, _| Ok(Storage::alone(config)))
    }

    /// Opens the home folder with the store that `open` chooses.
    #[doc(hidden)]
    pub fn services_on(
        self,
        open: impl FnOnce(ConfigSource, &Observer) -> Result<Storage>,
    ) -> Result<Services> {
        let mut home = Home::open(self.home)?;
        if let Some(folder) = &self.plugins {
            home = home.with_extra_plugins(folder)?;
        }
        let observer = with_logging(self.observer);
        let compiler = self.compiler.unwrap_or(Compiler::Threads);
        let mut registry = Registry::new(&home, compiler, observer.clone());
        for (name, manifest, pattern) in self.patterns {
            registry.add_native(name, manifest, pattern)?;
        }
        let mut fixed = None;
        if let Some(TrialHost { state, config, patterns }) = self.trial {
            (home, fixed) = (home.with_state_in(state), Some(config));
            registry.hold(patterns);
        }
        let (registry, runners) = (Arc::new(registry), Arc::new(self.runners));
        let config =
            ConfigSource { home, redactor: Redactor::new(), fixed, password_variable: None };
        let Storage { config, store, placement } = open(config, &observer)?;
        let home = config.home.clone();
        let memory = FileMemory::new(&home, observer.clone());
        memory.check_encoding()?;
        let delivery = Arc::new(Delivery::new(AdapterContext {
            config: config.clone(),
            registry: registry.clone(),
            memory: memory.clone(),
            store: store.clone(),
            observer: observer.clone(),
            native: self.adapters,
        }));
        let sandbox_helper = self.sandbox_helper.or_else(installed_helper);
        let workshop = Workshop {
            config: config.clone(),
            sandbox_helper: sandbox_helper.clone(),
            observer: observer.clone(),
        };
        let tasks =
            Tasks::new(store.clone(), placement, memory.clone(), delivery.clone(), workshop);
        let tasks = Arc::new(tasks);
        let routing = Routing {
            registry: registry.clone(),
            memory: memory.clone(),
            config: config.clone(),
            observer: observer.clone(),
        };
        let intake = Intake {
            routing: routing.clone(),
            runners: runners.clone(),
            delivery: delivery.clone(),
        };
        let planner = Planner {
            config: config.clone(),
            memory: memory.clone(),
            delivery: delivery.clone(),
            runners: runners.clone(),
            observer: observer.clone(),
        };
        let worker = Arc::new(Worker {
            store: store.clone(),
            tasks: tasks.clone(),
            intake: intake.clone(),
            delivery: delivery.clone(),
            config: config.clone(),
            observer,
            memory: memory.clone(),
            routing: routing.clone(),
            planner: planner.clone(),
            runners,
            approvers: self.approvers,
            sandbox_helper,
        });
        Ok(Services {
            config,
            store,
            memory,
            registry,
            delivery,
            tasks,
            intake,
            routing,
            planner,
            worker,
        })
    }
}

/// This says where a host keeps its tasks and their files.
pub struct Storage {
    pub config: ConfigSource,
    pub store: Arc<dyn Store>,
    pub placement: Arc<dyn Placement>,
}

impl Storage {
    pub fn alone(config: ConfigSource) -> Self {
        let store = Arc::new(Sqlite::new(&config.home, config.redactor.clone()));
        Self { config, store, placement: Arc::new(OnThisHost) }
    }
}

/// The services are all the parts of a host. Only an entry point holds them all, and it hands on
/// the parts that are needed.
pub struct Services {
    pub config: ConfigSource,
    pub store: Arc<dyn Store>,
    pub memory: FileMemory,
    pub registry: Arc<Registry>,
    pub delivery: Arc<Delivery>,
    pub tasks: Arc<Tasks>,
    pub intake: Intake,
    pub routing: Routing,
    pub planner: Planner,
    pub worker: Arc<Worker>,
}
