//! The state of one call into a plugin: what it can reach, and how much it may use.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime::{Engine, ResourceLimiter, Store, bail};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error as HttpError, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks,
    WasiHttpView,
};

use super::bindings::hermes::plugin::host::{self, Level};
use crate::config::SandboxLimits;
use crate::event::{Observer, Progress};
use crate::text::one_line;

/// What stays the same from one call of a plugin to the next.
pub struct Environment {
    pub name: String,
    pub limits: SandboxLimits,
    pub settings: BTreeMap<String, String>,
    pub observer: Observer,
}

pub struct Sandbox {
    environment: Arc<Environment>,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    no_http: NoHttp,
    resources: ResourceTable,
    printed: MemoryOutputPipe,
    memory_used: usize,
    logged: usize,
    warnings: usize,
}

impl Sandbox {
    /// A store with no files, environment, sockets or HTTP, and with every limit in force.
    pub fn store(engine: &Engine, environment: Arc<Environment>) -> Store<Self> {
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
            environment,
            wasi,
            http,
            no_http: NoHttp,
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

    /// What the guest wrote to stdout and stderr, which often says why it trapped.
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

/// One budget for all memories and tables; wasmtime's own limits hold for each separately.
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
        self.take_memory(to.saturating_sub(now).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        INSTANCES
    }

    fn tables(&self) -> usize {
        INSTANCES
    }

    fn memories(&self) -> usize {
        MEMORIES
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
        WasiHttpCtxView {
            ctx: &mut self.http,
            table: &mut self.resources,
            hooks: &mut self.no_http,
        }
    }
}

struct NoHttp;

type Pending<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

impl WasiHttpHooks for NoHttp {
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        Box::new(async { Err(HttpError::HttpRequestDenied) })
    }

    // The host buffers a request's body, outside the guest's memory budget.
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        HEADER_BYTES
    }
}

const RANDOM_BYTES: u64 = 64 << 10;
const HEADER_BYTES: usize = 16 << 10;
/// Each memory reserves 4 GiB of address space, however little it holds.
const MEMORIES: usize = 16;
const INSTANCES: usize = 200;
/// Later warnings of the same call become debug lines, so that none can bury the operator's view.
const WARNINGS: usize = 5;
