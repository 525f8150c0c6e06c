//! This module holds the engine, the linker and the pool of instances that all plugins share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use super::bindings::hermes::plugin::{host, secrets, storage, workspace};
use super::sandbox::{INSTANCES, MEMORIES, Sandbox, TABLE_ELEMENTS, TABLES};

pub struct Runtime {
    pub engine: Engine,
    pub layout: Layout,
    pub linker: Linker<Sandbox>,
    /// The semaphore counts the pool's free places. A call waits here for its share, since a full
    /// pool would fail it.
    pub places: Arc<Semaphore>,
}

/// The layout says where guests' memories lie. Compiled code fits only one of the two layouts.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    /// Memories lie in a pool that is reserved once. It takes a terabyte of address space, and no
    /// memory until it is used.
    Pooled,
    /// Each memory is mapped as it is needed, with bounds checks in place of guard regions. This
    /// layout is slower, but works under `ulimit -v`.
    Compact,
}

impl Runtime {
    pub fn new() -> wasmtime::Result<Self> {
        let (engine, layout) =
            match Engine::new(Layout::Pooled.config().allocation_strategy(pool())) {
                Ok(engine) => (engine, Layout::Pooled),
                Err(_) => (Engine::new(&Layout::Compact.config())?, Layout::Compact),
            };
        let mut linker = Linker::<Sandbox>::new(&engine);
        // JS and Python guests import all of WASI whether they use it or not, so it is linked
        // here and denied by the sandbox.
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        secrets::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
        storage::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
        workspace::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| &mut sandbox.visit)?;
        host::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;

        let weak = engine.weak();
        std::thread::Builder::new().name("plugin-clock".into()).spawn(move || {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        })?;
        Ok(Self { engine, layout, linker, places: Arc::new(Semaphore::new(PLACES as usize)) })
    }
}

impl Layout {
    /// Returns all the settings that compiled code depends on.
    pub fn config(self) -> Config {
        let mut config = Config::new();
        config.epoch_interruption(true);
        if let Self::Compact = self {
            config
                .memory_reservation(0)
                .memory_reservation_for_growth(1 << 20)
                .memory_guard_size(64 << 10);
        }
        config
    }
}

/// Returns how many of the pool's places one call of a component takes. A place is a memory and a
/// table.
pub fn places_for(component: &Component) -> u32 {
    let needed = component.resources_required().map(|it| it.num_memories.max(it.num_tables));
    needed.unwrap_or(TABLES).clamp(PLACES / CALLS, SHARE)
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_stacks(CALLS)
        .total_component_instances(CALLS)
        .total_core_instances(CALLS * INSTANCES)
        .total_memories(PLACES)
        .total_tables(PLACES)
        .max_memories_per_module(MEMORIES)
        .max_memories_per_component(MEMORIES)
        .max_tables_per_module(TABLES)
        .max_tables_per_component(TABLES)
        .table_elements(TABLE_ELEMENTS)
        // Wiping the few pages that a call wrote is quicker than faulting them in again.
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}

/// At most this many calls run at once, over all plugins.
const CALLS: u32 = 128;
const PLACES: u32 = 256;
/// One plugin holds at most this many places.
pub const SHARE: u32 = PLACES / 4;
/// A guest computes for this long before it must let timers and other guests run.
const TICK: Duration = Duration::from_millis(10);
