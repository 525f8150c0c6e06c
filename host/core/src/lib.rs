//! This crate holds the shared types, a task's [`state`] machine and the [`supervisor`]. It only
//! decides: it starts no process, and writes no file.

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
pub mod forge;
pub mod history;
pub mod inbox;
pub mod landing;
pub mod note;
pub mod parameters;
pub mod pattern;
pub mod plan;
pub mod plugin_data;
pub mod proof;
pub mod reason;
pub mod record;
pub mod remedy;
pub mod repo_url;
pub mod review;
pub mod schema;
pub mod state;
pub mod supervisor;
pub mod task;
pub mod token;
pub mod toolbox;
pub mod tools;
pub mod verdict;
pub mod workflow;
