//! This module holds the state of one call into a plugin: what it can reach, and how much it may
//! use.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime::{Engine, ResourceLimiter, Store, bail};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::bindings::hermes::plugin::host::{self, Level};
use super::bindings::hermes::plugin::{secrets, storage};
use super::health::Health;
use super::network::{AdapterCapabilities, HEADER_BYTES, Hooks};
use super::workspace::FolderVisit;
use hermes_config::SandboxLimits;
use hermes_core::event::{Observer, Progress};
use hermes_core::folder::Workspace;
use hermes_core::plugin_data::PluginData;
use hermes_util::text::one_line;

/// The environment stays the same from one call of a plugin to the next.
#[derive(Clone)]
pub struct Environment {
    pub name: String,
    pub limits: SandboxLimits,
    pub settings: BTreeMap<String, String>,
    pub observer: Observer,
    pub health: Health,
}

/// A call's reach is what it can use beside the log and the settings.
#[derive(Clone)]
pub enum Reach {
    Nothing,
    Adapter(Arc<AdapterCapabilities>),
    Workspace(Arc<dyn Workspace>),
}

pub struct Sandbox {
    pub visit: FolderVisit,
    environment: Arc<Environment>,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: Hooks,
    resources: ResourceTable,
    printed: MemoryOutputPipe,
    pub memory_used: usize,
    pub logged: usize,
    warnings: usize,
}

impl Sandbox {
    fn storage(&self) -> Option<Arc<dyn PluginData>> {
        Some(self.hooks.capabilities.as_ref()?.storage.clone())
    }

    /// Makes a store with no files, environment or sockets, and with every limit in force.
    pub fn store(engine: &Engine, environment: Arc<Environment>, reach: Reach) -> Store<Self> {
        let (capabilities, workspace) = match reach {
            Reach::Nothing => (None, None),
            Reach::Adapter(capabilities) => (Some(capabilities), None),
            Reach::Workspace(workspace) => (None, Some(workspace)),
        };
        let limits = environment.limits;
        let printed = MemoryOutputPipe::new(limits.log_bytes);
        let wasi = WasiCtx::builder()
            .stdout(printed.clone())
            .stderr(printed.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(RANDOM_BYTES)
            .build();
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(HEADER_BYTES);
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(limits.handles);

        let sandbox = Self {
            visit: FolderVisit::new(workspace, limits),
            environment,
            wasi,
            http,
            hooks: Hooks::new(capabilities),
            resources,
            printed,
            memory_used: 0,
            logged: 0,
            warnings: 0,
        };
        let mut store = Store::new(engine, sandbox);
        store.limiter(|sandbox| sandbox);
        store.set_hostcall_fuel(limits.return_bytes);
        store.set_max_component_handles(limits.handles);
        // Yielding lets the caller's timeout end a loop as it ends a sleep.
        store.set_epoch_deadline(1);
        store.epoch_deadline_async_yield_and_update(1);
        store
    }

    /// Returns what the guest wrote to stdout and stderr, which often says why it trapped.
    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&self.printed.contents()).into_owned()
    }

    fn take_memory(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let limit = self.environment.limits.memory_bytes;
        self.memory_used = self.memory_used.saturating_add(bytes);
        if self.memory_used > limit {
            bail!("it needs more than {limit} bytes of memory (limits.memory-bytes)");
        }
        Ok(true)
    }
}

/// All memories and tables share one budget, whereas wasmtime's own limits hold for each
/// separately.
impl ResourceLimiter for Sandbox {
    fn memory_growing(
        &mut self,
        now: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take_memory(to.saturating_sub(now))
    }

    fn table_growing(&mut self, now: usize, to: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take_memory(to.saturating_sub(now).saturating_mul(size_of::<usize>()))?;
        if to > TABLE_ELEMENTS {
            bail!("it needs a table of more than {TABLE_ELEMENTS} elements");
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        INSTANCES as usize
    }

    fn tables(&self) -> usize {
        TABLES as usize
    }

    fn memories(&self) -> usize {
        MEMORIES as usize
    }
}

impl host::Host for Sandbox {
    fn log(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let Environment { name, limits, observer, .. } = &*self.environment;
        // Counting the end of the line stops an endless stream of empty ones.
        self.logged += message.len() + 1;
        if self.logged > limits.log_bytes {
            bail!("it logged more than {} bytes (limits.log-bytes)", limits.log_bytes);
        }
        let line = format!("plugin {name} says: {}", one_line(&message, 500));
        if matches!(level, Level::Warn | Level::Error) && self.warnings < WARNINGS {
            self.warnings += 1;
            observer(Progress::Warning(&line));
        } else {
            observer(Progress::Debug(&line));
        }
        Ok(())
    }

    fn setting(&mut self, key: String) -> wasmtime::Result<Option<String>> {
        Ok(self.environment.settings.get(&key).cloned())
    }
}

impl WasiView for Sandbox {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl WasiHttpView for Sandbox {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.resources, hooks: &mut self.hooks }
    }
}

impl secrets::Host for Sandbox {
    fn placeholder(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        Ok(self
            .hooks
            .capabilities
            .as_ref()
            .and_then(|capabilities| capabilities.network.placeholder(&name)))
    }
}

/// A fault of the disk fails the whole call, since the plugin would otherwise take it for a missing
/// key.
impl storage::Host for Sandbox {
    async fn get(&mut self, key: String) -> wasmtime::Result<Option<Vec<u8>>> {
        let Some(storage) = self.storage() else { return Ok(None) };
        Ok(storage.get(key).await?)
    }

    async fn set(&mut self, key: String, value: Vec<u8>) -> wasmtime::Result<GuestResult> {
        let Some(storage) = self.storage() else {
            return Ok(Err("this call has no storage".into()));
        };
        let quota = self.environment.limits.storage_bytes;
        if storage.set(key, value, quota).await? {
            return Ok(Ok(()));
        }
        Ok(Err(format!("the quota of {quota} bytes is used up (limits.storage-bytes)")))
    }

    async fn delete(&mut self, key: String) -> wasmtime::Result<()> {
        let Some(storage) = self.storage() else { return Ok(()) };
        Ok(storage.delete(key).await?)
    }

    async fn keys(&mut self, prefix: String) -> wasmtime::Result<Vec<String>> {
        let Some(storage) = self.storage() else { return Ok(Vec::new()) };
        Ok(storage.keys(prefix).await?)
    }
}

/// The plugin itself is told this result, unlike a fault, which ends its call.
type GuestResult = Result<(), String>;

const RANDOM_BYTES: u64 = 64 << 10;
pub const INSTANCES: u32 = 200;
pub const MEMORIES: u32 = 16;
pub const TABLES: u32 = 16;
pub const TABLE_ELEMENTS: usize = 100_000;
/// Later warnings of the same call become debug lines, so that none can bury the operator's view.
const WARNINGS: usize = 5;
