//! The engine and the linker that all plugins share.

use std::time::Duration;

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine};

use super::bindings::hermes::plugin::{host, secrets, storage};
use super::sandbox::Sandbox;

pub struct Runtime {
    pub engine: Engine,
    pub linker: Linker<Sandbox>,
}

impl Runtime {
    pub fn new() -> wasmtime::Result<Self> {
        let engine = new_engine()?;
        let mut linker = Linker::new(&engine);
        // JS and Python guests import all of WASI whether they use it or not, so it is linked
        // here and denied by the sandbox.
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        secrets::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
        storage::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
        host::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;

        let weak = engine.weak();
        std::thread::Builder::new().name("plugin-clock".into()).spawn(move || {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        })?;
        Ok(Self { engine, linker })
    }
}

pub fn new_engine() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true);
    Engine::new(&config)
}

/// How long a guest computes before it must let timers and other guests run.
const TICK: Duration = Duration::from_millis(10);
