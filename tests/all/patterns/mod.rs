//! These tests cover what a pattern can do beyond one prompt, and the bundled patterns that do it.

mod bundled;
mod results;
mod routing;
mod scopes;
mod stages;
mod versions;
mod workspace;

use serde_json::{Value, json};

use crate::support::script::{init, success};
use crate::support::{World, stager};

/// Adds the pattern of `tests/stager` with a grant. `config` goes on under its table.
fn add_stager(world: &World, config: &str) {
    std::fs::copy(stager(), world.home.join("plugins/stager.wasm")).unwrap();
    world
        .config(&format!("[plugins.stager]\ntools = ['Bash', 'Read']\nmax-cost-usd = 1\n{config}"));
}

/// Returns a launch of the fake agent that runs a command and finishes.
fn launch(command: &str) -> Value {
    json!([{ "hear": "user" }, init(), { "shell": command }, success(0.1)])
}

fn stage_names(outcome: &Value) -> Vec<&str> {
    outcome["stages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stage| stage["name"].as_str().unwrap())
        .collect()
}
