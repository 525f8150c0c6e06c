//! What a hermes-host pattern written in Rust needs: the bindings of `wit/plugin.wit` and a few
//! helpers.
//!
//! Implement [`About`] and [`Pattern`] on one type and name it in [`export_pattern!`]. To supervise
//! its runs too, implement [`Watcher`] and add [`export_watcher!`].

mod prompt;
mod words;

pub use bindings::exports::hermes::plugin::about::{Guest as About, Manifest};
pub use bindings::exports::hermes::plugin::pattern::{Claim, Guest as Pattern, Plan};
pub use bindings::hermes::plugin::host::{Level, log, setting};
pub use bindings::hermes::plugin::types::{MemoryHit, Task};
pub use prompt::Recipe;
pub use watching::exports::hermes::plugin::watcher::{Advice, Guest as Watcher, Step, ToolCall};
pub use words::{Cue, Words};

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "pattern-plugin",
        pub_export_macro: true,
        export_macro_name: "export_pattern_world",
    });
}

// A world of its own, so that a watcher can be added to a pattern without a second set of types.
#[doc(hidden)]
pub mod watching {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk; world watching { export hermes:plugin/watcher@1.0.0; }",
        world: "hermes:sdk/watching",
        with: { "hermes:plugin/types@1.0.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_watcher_world",
    });
}

/// Exports a type that implements [`About`] and [`Pattern`].
#[macro_export]
macro_rules! export_pattern {
    ($pattern:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::bindings::export_pattern_world!($pattern with_types_in $crate::bindings);
    };
}

/// Exports a type that implements [`Watcher`].
#[macro_export]
macro_rules! export_watcher {
    ($watcher:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::watching::export_watcher_world!($watcher with_types_in $crate::watching);
    };
}
