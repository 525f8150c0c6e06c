//! This crate holds what the bundled patterns share. It is built on the public SDK, and asks
//! nothing more of the host. Linking it also gives a component a smaller allocator.

#[cfg(target_arch = "wasm32")]
mod heap;
pub mod read_only;
mod request;

pub use request::{Phrases, Request};
