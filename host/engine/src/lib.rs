//! This crate joins the others into a host: it takes a task from its text to its outcome.
//!
//! It serves no API and knows no database but the home's own. Read `orchestrator/way/mod.rs` first.

pub mod delivery;
pub mod orchestrator;
pub mod replay;
mod reviewers;
pub mod routing;
pub mod tasks;
pub mod workbench;
