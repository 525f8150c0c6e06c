//! This crate holds what the bundled patterns share. It is built on the public SDK, and asks
//! nothing more of the host.

pub mod read_only;
mod request;

pub use request::{Phrases, Request};
