//! This crate finds WebAssembly plugins, compiles them, and calls them inside their own sandbox.
//!
//! Read [`Registry`] first. It yields [`Plugin`]s, whose patterns return only validated values.

mod abridged;
mod adapter;
mod bundled;
mod cache;
mod canned;
mod compile;
mod entry;
mod file;
pub mod forge;
pub mod grant;
mod grantee;
mod guard;
mod guest;
mod health;
mod hot;
mod markdown;
mod network;
mod pattern;
mod receipt;
mod registry;
mod reviewer;
mod runtime;
mod sandbox;
pub mod sections;
pub mod skill;
mod toolbox;
mod trial;
mod view;
mod workspace;

pub use self::canned::{CannedService, Exchange};
pub use self::compile::{Compiler, compile_if_asked};
pub use self::entry::{Plugin, PluginStatus, Source, check_name};
pub use self::file::{digest, read_bytes, read_file, stem};
pub use self::grantee::Grantee;
pub use self::guard::Guarded;
pub use self::receipt::{Membership, Origin, Receipt};
pub use self::registry::Registry;
pub use self::toolbox::Toolbox;
pub use self::view::{View, powers};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        inline: "package hermes:host; world everything {
            import hermes:plugin/host@1.2.0;
            import hermes:plugin/secrets@1.2.0;
            import hermes:plugin/storage@1.2.0;
            import hermes:plugin/workspace@1.2.0;
            export hermes:plugin/about@1.2.0;
            export hermes:plugin/pattern@1.2.0;
            export hermes:plugin/watcher@1.2.0;
            export hermes:plugin/workflow@1.2.0;
            export hermes:plugin/memory@1.2.0;
            export hermes:plugin/channel@1.2.0;
            export hermes:plugin/approver@1.2.0;
            export hermes:plugin/inbox@1.2.0;
            export hermes:plugin/toolbox@1.2.0;
            export hermes:plugin/reviewer@1.2.0;
            export hermes:plugin/forge@1.2.0;
        }",
        world: "hermes:host/everything",
        imports: {
            "hermes:plugin/storage": async | trappable,
            "hermes:plugin/workspace": async | trappable,
            default: trappable,
        },
        exports: { default: async },
    });
}
