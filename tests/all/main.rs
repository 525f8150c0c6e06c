//! End-to-end tests: the real binary, real components and the real agent CLI on a scripted model.
//! `scripts/test` installs what they need.

mod agent_faults;
mod budget;
mod commands;
mod confinement;
mod gate;
mod grants;
mod library;
mod processes;
mod sandbox;
mod scenarios;
mod support;
mod verify;
mod watchers;
