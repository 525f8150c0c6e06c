//! This module holds small helpers that know nothing of tasks.

pub mod blocking;
pub mod clock;
pub mod error;
#[cfg(test)]
pub mod faults;
pub mod files;
pub mod json;
pub mod path;
pub mod redact;
pub mod share;
pub mod text;
pub mod tree;
pub mod wasm;
pub mod web;
