//! This module holds the host's `log` and `setting`, and stand-ins for them in native tests.

#[cfg(not(target_arch = "wasm32"))]
pub use native::{log, set_setting, setting};

#[cfg(target_arch = "wasm32")]
pub use crate::bindings::hermes::plugin::host::{log, setting};

#[cfg(not(target_arch = "wasm32"))]
mod native {
    use std::cell::RefCell;
    use std::collections::HashMap;

    thread_local!(static SETTINGS: RefCell<HashMap<String, String>> = RefCell::default());

    pub fn log(level: crate::Level, message: &str) {
        eprintln!("{level:?}: {message}");
    }

    pub fn setting(key: &str) -> Option<String> {
        SETTINGS.with_borrow(|settings| settings.get(key).cloned())
    }

    /// Sets what [`setting`] returns in this test.
    pub fn set_setting(key: &str, value: &str) {
        SETTINGS.with_borrow_mut(|settings| settings.insert(key.into(), value.into()));
    }
}
