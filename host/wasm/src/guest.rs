//! This module holds a linked component, and the one way of calling it: in a fresh instance, under
//! its limits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::component::{Component, Instance, InstancePre};
use wasmtime::{Engine, Store, Trap, WasmBacktrace};

use super::bindings::exports::hermes::plugin::{
    about, approver, channel, forge, inbox, memory, pattern, reviewer, toolbox, watcher, workflow,
};
use super::health::Health;
use super::runtime::{Runtime, SHARE, places_for};
use super::sandbox::{Environment, Reach, Sandbox};
use hermes_config::SandboxLimits;
use hermes_core::credits::Credits;
use hermes_core::event::Progress;
use hermes_core::parameters::Parameter;
use hermes_core::pattern::Manifest;
use hermes_util::clock::{spoken, within};
use hermes_util::text::one_line;

/// The host has this version of `wit/plugin.wit`.
const HOST_VERSION: &str = "1.2.0";

pub struct Guest {
    linked: InstancePre<Sandbox>,
    environment: Arc<Environment>,
    usage: Mutex<Usage>,
    pool: Arc<Semaphore>,
    /// Each plugin has its own share of the pool, so that its slow calls leave room for other
    /// plugins.
    share: Semaphore,
    places: u32,
    about: about::GuestIndices,
    pub(super) pattern: Option<pattern::GuestIndices>,
    pub(super) watcher: Option<watcher::GuestIndices>,
    pub(super) workflow: Option<workflow::GuestIndices>,
    pub(super) imports_workspace: bool,
    pub(super) memory: Option<memory::GuestIndices>,
    pub(super) channel: Option<channel::GuestIndices>,
    pub(super) approver: Option<approver::GuestIndices>,
    pub(super) inbox: Option<inbox::GuestIndices>,
    pub(super) toolbox: Option<toolbox::GuestIndices>,
    pub(super) reviewer: Option<reviewer::GuestIndices>,
    pub(super) forge: Option<forge::GuestIndices>,
}

/// Usage records the most that any one call has used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub time: Duration,
    pub memory_bytes: usize,
    pub log_bytes: usize,
}

/// A visit is one call's sandbox. The store comes first, so that it has left the pool when its
/// places are freed.
pub(super) struct Visit<'a> {
    pub store: Store<Sandbox>,
    started: Instant,
    _places: [Option<SemaphorePermit<'a>>; 2],
}

/// `call!(guest, reach, interface.function(arguments))` calls an export in a fresh instance.
macro_rules! call {
    ($guest:expr, $reach:expr, $interface:ident . $function:ident ( $($argument:expr),* )) => {{
        let mut visit = $guest.enter($reach).await?;
        let store = &mut visit.store;
        let work = async {
            let instance = $guest.instantiate(store).await?;
            let indices = $guest.$interface.as_ref();
            let indices = indices.ok_or_else(|| wasmtime::Error::msg("it lacks that interface"))?;
            indices.load(&mut *store, &instance)?.$function(store, $($argument),*).await
        };
        // One deadline covers both steps, since a start function can loop too.
        let result = hermes_util::clock::within($guest.time_limit(), work).await;
        let result = $guest.leave(visit, result);
        $guest.health().note(stringify!($function), &result);
        result
    }};
}
pub(super) use call;

impl Guest {
    pub fn link(
        runtime: &Runtime,
        component: &Component,
        environment: Environment,
    ) -> Result<Self, String> {
        let exports = our_exports(&runtime.engine, component);
        check_world(&exports)?;
        let has = |wanted| exports.iter().any(|(interface, _)| interface == wanted);
        let link = || {
            let linked = runtime.linker.instantiate_pre(component)?;
            macro_rules! if_exported {
                ($interface:ident) => {
                    has(stringify!($interface))
                        .then(|| $interface::GuestIndices::new(&linked))
                        .transpose()?
                };
            }
            wasmtime::Result::<_>::Ok(Self {
                about: about::GuestIndices::new(&linked)?,
                pattern: if_exported!(pattern),
                watcher: if_exported!(watcher),
                workflow: if_exported!(workflow),
                memory: if_exported!(memory),
                channel: if_exported!(channel),
                approver: if_exported!(approver),
                inbox: if_exported!(inbox),
                toolbox: if_exported!(toolbox),
                reviewer: if_exported!(reviewer),
                forge: if_exported!(forge),
                imports_workspace: imports(&linked, "hermes:plugin/workspace"),
                environment: Arc::new(environment),
                usage: Mutex::default(),
                pool: runtime.places.clone(),
                share: Semaphore::new(SHARE as usize),
                places: places_for(component),
                linked,
            })
        };
        link().map_err(|error| misfit(&error, &exports))
    }

    /// Returns a guest that runs the same code as another plugin, with its own limits and its own
    /// part of the pool.
    pub fn with_environment(&self, environment: Environment) -> Self {
        Self {
            linked: self.linked.clone(),
            environment: Arc::new(environment),
            usage: Mutex::default(),
            pool: self.pool.clone(),
            share: Semaphore::new(SHARE as usize),
            about: self.about.clone(),
            pattern: self.pattern.clone(),
            watcher: self.watcher.clone(),
            workflow: self.workflow.clone(),
            memory: self.memory.clone(),
            channel: self.channel.clone(),
            approver: self.approver.clone(),
            inbox: self.inbox.clone(),
            toolbox: self.toolbox.clone(),
            reviewer: self.reviewer.clone(),
            forge: self.forge.clone(),
            ..*self
        }
    }

    /// Returns the manifest, and proves that the types of all exports fit, which only an instance
    /// shows.
    pub async fn describe(&self) -> Result<Manifest, String> {
        let mut visit = self.enter(Reach::Nothing).await?;
        let store = &mut visit.store;
        let work = async {
            let instance = self.instantiate(store).await?;
            let about = self.load_all(store, &instance).map_err(|error| {
                wasmtime::Error::msg(misfit(
                    &error,
                    &our_exports(self.linked.engine(), self.linked.component()),
                ))
            })?;
            about.call_describe(store).await
        };
        let result = within(self.time_limit(), work).await;
        let about::Manifest {
            name,
            version,
            description,
            tools,
            max_cost_usd,
            http_origins,
            secrets,
            extra,
        } = self.leave(visit, result)?;
        let models = extra.iter().filter(|(key, _)| key == "model").map(|(_, name)| name.clone());
        Ok(Manifest {
            version,
            description,
            tools,
            max_cost_usd,
            origins: http_origins,
            secrets,
            models: models.collect(),
            params: Parameter::declared(&extra),
            own_name: name,
            credits: Credits::declared(&extra),
        })
    }

    /// Says whether the component is of a kind that reads the task's folder, and so reaches no service.
    pub(super) fn has_folder(&self) -> bool {
        self.pattern.is_some() || self.reviewer.is_some()
    }

    pub(super) fn imports(&self, interface: &str) -> bool {
        imports(&self.linked, interface)
    }

    pub(super) fn health(&self) -> &Health {
        &self.environment.health
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    pub fn time_limit(&self) -> Duration {
        self.environment.limits.call_timeout(self.pattern.is_some())
    }

    /// Waits for places, and starts a visit. Waiting behind its own calls is the plugin's fault,
    /// and has a limit. Waiting for the pool is not its fault, and has none.
    pub(super) async fn enter(&self, reach: Reach) -> Result<Visit<'_>, String> {
        let own = tokio::time::timeout(self.time_limit(), self.share.acquire_many(self.places));
        let _places = [
            own.await.map_err(|_| self.timed_out())?.ok(),
            self.pool.acquire_many(self.places).await.ok(),
        ];
        let store = Sandbox::store(self.linked.engine(), self.environment.clone(), reach);
        Ok(Visit { store, started: Instant::now(), _places })
    }

    pub(super) async fn instantiate(
        &self,
        store: &mut Store<Sandbox>,
    ) -> wasmtime::Result<Instance> {
        self.linked.instantiate_async(store).await
    }

    /// `result` is `None` if the time ran out.
    pub(super) fn leave<T>(
        &self,
        visit: Visit<'_>,
        result: Option<wasmtime::Result<T>>,
    ) -> Result<T, String> {
        let (sandbox, mut usage) = (visit.store.data(), self.usage.lock());
        usage.time = usage.time.max(visit.started.elapsed());
        usage.memory_bytes = usage.memory_bytes.max(sandbox.memory_used);
        usage.log_bytes = usage.log_bytes.max(sandbox.logged);
        drop(usage);
        result.ok_or_else(|| self.timed_out())?.map_err(|error| {
            let (Environment { name, limits, observer, .. }, printed) =
                (&*self.environment, sandbox.printed());
            if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
                observer(Progress::Debug(&format!(
                    "plugin {name} printed:\n{printed}\n{backtrace}"
                )));
            }
            explain(&error, limits, &printed)
        })
    }

    fn timed_out(&self) -> String {
        format!("it timed out after {} (limits.call-timeout)", spoken(self.time_limit()))
    }

    fn load_all(
        &self,
        store: &mut Store<Sandbox>,
        instance: &Instance,
    ) -> wasmtime::Result<about::Guest> {
        self.pattern.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.watcher.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.workflow.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.memory.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.channel.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.approver.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.inbox.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.toolbox.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.reviewer.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.forge.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
        self.about.load(store, instance)
    }
}

fn imports(linked: &InstancePre<Sandbox>, interface: &str) -> bool {
    let component = linked.component().component_type();
    component.imports(linked.engine()).any(|(name, _)| name.split('@').next() == Some(interface))
}

/// Returns the interface and version of each export from our package.
fn our_exports(engine: &Engine, component: &Component) -> Vec<(String, String)> {
    let split = |name: &str| {
        let name = name.strip_prefix("hermes:plugin/")?;
        let (interface, version) = name.split_once('@').unwrap_or((name, "(no version)"));
        Some((interface.into(), version.into()))
    };
    component.component_type().exports(engine).filter_map(|(name, _)| split(name)).collect()
}

fn check_world(exports: &[(String, String)]) -> Result<(), String> {
    let has = |wanted: &str| exports.iter().any(|(interface, _)| interface == wanted);
    let major = |version: &str| version.split('.').next().map(String::from);
    if let Some((_, version)) = exports.iter().find(|(_, v)| major(v) != major(HOST_VERSION)) {
        return Err(format!(
            "it was built for hermes:plugin@{version}, and this host has \
             hermes:plugin@{HOST_VERSION}. Rebuild it against this host's wit/"
        ));
    }
    match (
        ["pattern", "reviewer"].into_iter().any(has),
        ["memory", "channel", "toolbox", "forge"].into_iter().any(has),
    ) {
        (true, false) | (false, true) => Ok(()),
        (true, true) => Err(
            "a pattern or a reviewer may not also export `memory`, `channel`, `toolbox` or `forge`"
                .into(),
        ),
        (false, false) => Err(format!(
            "it was built for another world: it does not export hermes:plugin/pattern@{HOST_VERSION}, \
             nor the interface of another kind of plugin"
        )),
    }
}

fn misfit(error: &wasmtime::Error, exports: &[(String, String)]) -> String {
    let version = exports.first().map_or("?", |(_, version)| version);
    format!(
        "it was built for a hermes:plugin@{version} that does not fit this host's \
         hermes:plugin@{HOST_VERSION}: {error:#}"
    )
}

/// Returns the cause of a failed call, and names the limit that the operator could raise.
fn explain(error: &wasmtime::Error, limits: &SandboxLimits, printed: &str) -> String {
    let cause = error.root_cause().to_string();
    if printed.len() >= limits.log_bytes {
        format!("it printed more than {} bytes (limits.log-bytes)", limits.log_bytes)
    } else if cause.contains("fuel") {
        format!("it handed over more than {} bytes (limits.return-bytes)", limits.return_bytes)
    } else if cause.contains("handles") || cause.contains("no free keys") {
        format!("it holds more than {} handles (limits.handles)", limits.handles)
    } else if let Some(trap) = error.downcast_ref::<Trap>() {
        let trap = trap.to_string();
        let trap = trap.trim_start_matches("wasm trap: ");
        match one_line(printed, 200) {
            printed if printed.is_empty() => format!("it trapped: {trap}"),
            printed => format!("it trapped: {trap}. It printed: {printed}"),
        }
    } else {
        cause
    }
}
