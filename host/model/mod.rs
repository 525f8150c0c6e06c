//! The shared types and the pure logic over them. Nothing here does I/O on a task's behalf.

pub mod adapter;
pub mod agent;
pub mod approver;
pub mod attachment;
pub mod budget;
pub mod changes;
pub mod checkpoint;
pub mod commands;
pub mod credits;
pub mod event;
pub mod folder;
pub mod history;
pub mod inbox;
pub mod parameters;
pub mod pattern;
pub mod plan;
pub mod plugin_data;
pub mod record;
pub mod repo_url;
pub mod schema;
pub mod state;
pub mod task;
pub mod token;
pub mod tools;
pub mod verdict;
pub mod workflow;
