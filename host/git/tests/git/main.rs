//! These tests record, undo and land changes with real git. A shell script stands for the agent.

mod ignored;
mod landing;
mod project;
mod rig;
mod undo;
mod whose;
