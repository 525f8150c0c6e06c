//! This crate holds what a hermes-host plugin written in Rust needs: the bindings of
//! `wit/plugin.wit` and a few helpers.
//!
//! Implement [`About`] and [`Pattern`] on one type and name it in [`export_pattern!`]. To supervise
//! its runs too, implement [`Watcher`] and add [`export_watcher!`]. To run in stages, implement
//! [`Workflow`] and add [`export_workflow!`]. [`workspace`] reads the task's folder. Memory and
//! channel plugins start at [`adapter`], toolboxes at [`toolbox`], reviewers at [`reviewer`], and
//! forges at [`forge`]. A pattern or a reviewer also builds natively, so `cargo test` can call it.

pub mod adapter;
pub mod forge;
mod host;
mod json_text;
mod pairs;
mod prompt;
pub mod reviewer;
pub mod toolbox;
mod words;
mod workflow;
pub mod workspace;

pub use serde_json::{self, Value, json};

pub use bindings::exports::hermes::plugin::pattern::{Claim, Guest as Pattern, Plan};
pub use bindings::hermes::plugin::host::Level;
pub use bindings::hermes::plugin::types::{MemoryHit, Task};
pub use describing::exports::hermes::plugin::about::{Guest as About, Manifest};
pub use host::*;
pub use json_text::json_text;
pub use pairs::Check;
pub use prompt::{Recipe, past_tasks};
pub use watching::exports::hermes::plugin::watcher::{Advice, Guest as Watcher, Step, ToolCall};
pub use words::{Cue, Words};
pub use workflow::*;

impl Task {
    /// Makes a task with no id or context, for tests.
    pub fn new(text: &str) -> Self {
        Self { id: String::new(), text: text.into(), context: Vec::new() }
    }
}

impl ToolCall {
    /// Parses the call's input.
    pub fn arguments(&self) -> Value {
        serde_json::from_str(&self.input).unwrap_or_default()
    }

    /// Returns one string of the call's input, such as `file_path` or `command`.
    pub fn text(&self, key: &str) -> Option<String> {
        json_text(&self.input, key)
    }
}

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-pattern; world patterns {
            import hermes:plugin/host@1.2.0;
            export hermes:plugin/pattern@1.2.0;
        }",
        world: "hermes:sdk-pattern/patterns",
        generate_all,
        generate_unused_types: true,
        pub_export_macro: true,
        export_macro_name: "export_pattern_world",
    });
}

#[doc(hidden)]
pub mod describing {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-about; world describing { export hermes:plugin/about@1.2.0; }",
        world: "hermes:sdk-about/describing",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_about_world",
    });
}

// Each export has a world of its own, so that they can be combined with one set of types.
#[doc(hidden)]
pub mod watching {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk; world watching { export hermes:plugin/watcher@1.2.0; }",
        world: "hermes:sdk/watching",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_watcher_world",
    });
}

/// Exports a type that implements [`About`] and [`Pattern`].
#[macro_export]
macro_rules! export_pattern {
    ($pattern:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::describing::export_about_world!($pattern with_types_in $crate::describing);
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
