//! This crate joins the others into a host: it takes a task from its text to its outcome.
//!
//! It opens no port and knows no database but the home's own. Read [`orchestrator`] first.

pub mod delivery;
pub mod orchestrator;
pub mod replay;
pub mod routing;
pub mod tasks;
