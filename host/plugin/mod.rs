//! WebAssembly plugins: finding them, compiling them, and calling them inside a sandbox.
//!
//! Read [`Registry`] first. It yields [`Plugin`]s, whose patterns return only validated values.

mod cache;
mod compile;
mod component;
mod entry;
mod guard;
mod registry;
mod runtime;
mod sandbox;

pub use self::compile::{COMPILE_COMMAND, Compiler, compile_stdin_to_stdout};
pub use self::entry::{Plugin, PluginStatus, Source};
pub use self::guard::Guarded;
pub use self::registry::Registry;

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "hermes:plugin/watching-pattern-plugin",
        imports: { default: trappable },
        exports: { default: async },
    });
}
