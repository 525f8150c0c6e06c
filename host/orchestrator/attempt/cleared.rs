//! This module holds what passes from the preparation of a session to its run, and from there to
//! its ending.

use std::sync::Arc;

use tempfile::TempDir;

use super::site::Site;
use crate::gate::Gate;
use crate::model::checkpoint::Checkpoint;
use crate::model::plan::Plan;
use crate::model::task::Ending;
use crate::orchestrator::drive::Tracker;
use crate::plugin::Plugin;
use crate::runner::{RunSpec, Runner};
use crate::workspace::Moment;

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
