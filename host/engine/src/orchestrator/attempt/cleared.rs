//! This module holds what passes from the preparation of a session to its run, and from there to
//! its ending.

use std::sync::Arc;

use tempfile::TempDir;

use super::site::Site;
use crate::orchestrator::drive::Tracker;
use hermes_agents::{RunSpec, Runner};
use hermes_core::checkpoint::Checkpoint;
use hermes_core::plan::Plan;
use hermes_core::task::Ending;
use hermes_gate::Gate;
use hermes_git::Moment;
use hermes_wasm::Plugin;

/// This holds all that is needed to start the agent.
pub struct Cleared {
    pub plugin: Plugin,
    pub runner: Arc<dyn Runner>,
    pub spec: RunSpec,
    pub site: Site,
    pub gate: Arc<Gate>,
    pub tracker: Tracker,
    pub run: Checkpoint,
    pub loop_threshold: u32,
    pub plan: Plan,
    /// The opening is all that a fresh session has to be told.
    pub opening: String,
    /// The stage starts from this snapshot.
    pub start: Moment,
    pub _scratch: TempDir,
}

pub struct SessionEnd {
    pub ending: Ending,
    /// The check still failed when the agent had had all its nudges.
    pub gave_up_on_check: bool,
}
