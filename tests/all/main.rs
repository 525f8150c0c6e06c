//! End-to-end tests: the real binary, real components and the real agent CLI on a scripted model.
//! `scripts/test` installs what they need.

mod acp;
mod adapters;
mod agent_faults;
mod budget;
mod commands;
mod confinement;
mod conformance;
mod gate;
mod grants;
mod hot_plugins;
mod layers;
mod learning;
mod library;
mod logins;
mod memory;
mod os_sandbox;
mod page;
mod processes;
mod recovery;
mod released;
mod sandbox;
mod scenarios;
mod serve;
mod sources;
mod support;
mod telegram;
mod typed_input;
mod verify;
mod watchers;
