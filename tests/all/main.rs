//! End-to-end tests: the real binary, real components and the real agent CLI on a scripted model.
//! `scripts/test` installs what they need.

mod adapters;
mod agent_faults;
mod api;
mod budget;
mod commands;
mod confinement;
mod conformance;
mod control;
mod crashes;
mod gate;
mod grants;
mod hot_plugins;
mod layers;
mod learning;
mod library;
mod memory;
mod migration;
mod page;
mod processes;
mod released;
mod replay;
mod resuming;
mod sandbox;
mod scenarios;
mod serve;
mod sources;
mod strained;
mod support;
mod telegram;
mod tls;
mod typed_input;
mod verify;
mod watchers;
