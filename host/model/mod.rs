//! The shared types and the pure logic over them. Nothing here does I/O on a task's behalf.

pub mod adapter;
pub mod agent;
pub mod approver;
pub mod attachment;
pub mod event;
pub mod pattern;
pub mod task;
