//! This module lets a plugin give the agent tools.
//!
//! Implement [`About`](crate::About) and [`Toolbox`], and name the type in
//! [`export_toolbox!`](crate::export_toolbox). [`adapter`](crate::adapter) has storage, secrets and
//! HTTP.

pub use bindings::exports::hermes::plugin::toolbox::{Guest as Toolbox, Tool};

use crate::Value;

impl Tool {
    /// Makes a tool that changes nothing, and so runs without approval.
    pub fn reading(name: &str, description: &str, input_schema: &Value) -> Self {
        Self { read_only: true, ..Self::writing(name, description, input_schema) }
    }

    /// Makes a tool whose calls need approval, unless the grant says otherwise.
    pub fn writing(name: &str, description: &str, input_schema: &Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: input_schema.to_string(),
            read_only: false,
            extra: Vec::new(),
        }
    }
}

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-toolbox; world tools { export hermes:plugin/toolbox@1.2.0; }",
        world: "hermes:sdk-toolbox/tools",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_toolbox_world",
    });
}

/// Exports a type that implements [`About`](crate::About) and [`Toolbox`]. With `also`, another
/// macro has exported `About` already.
#[macro_export]
macro_rules! export_toolbox {
    (also $plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::toolbox::bindings::export_toolbox_world!($plugin with_types_in $crate::toolbox::bindings);
    };
    ($plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::describing::export_about_world!($plugin with_types_in $crate::describing);
        $crate::export_toolbox!(also $plugin);
    };
}
