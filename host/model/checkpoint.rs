//! How far a run has come: all that a later host needs in order to end it, or to go on with it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::ToolCall;
use super::task::Intervention;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Checkpoint {
    /// The agent's conversation, if its runner can resume one.
    pub session: Option<String>,
    pub model: Option<String>,
    pub tally: Tally,
    /// The agent has worked, and its runner has not said what that cost.
    pub is_cost_unknown: bool,
    pub interventions: Vec<Intervention>,
    /// How many of them are known to have reached the agent, or not to have.
    pub settled: usize,
    pub verified: Option<bool>,
    pub watcher: WatcherMemory,
}

/// What counts against a run's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tally {
    pub cost_usd: f64,
    pub calls: u64,
    pub interventions: u32,
    pub nudges: u32,
    pub withheld: u32,
    /// The time that counts against the time limit.
    pub worked: Duration,
}

/// What passes from one consultation of a watcher to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WatcherMemory {
    pub notes: String,
    pub unseen: Vec<UnseenStep>,
}

/// A call that has finished since the watcher was last consulted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnseenStep {
    pub call: ToolCall,
    pub output: String,
    pub failed: bool,
}
