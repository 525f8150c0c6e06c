//! Small helpers that know nothing of tasks.

pub mod clock;
pub mod error;
pub mod files;
pub mod json;
pub mod redact;
pub mod text;
pub mod tree;
pub mod web;
