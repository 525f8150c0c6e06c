//! Issues become pull requests, on a real Gitea and on a stand-in for GitHub.

mod github;
mod github_description;
pub mod server;
mod strangers;
mod whole_way;

use serde_json::Value;

use crate::support::World;

/// Returns the tasks, oldest first.
fn tasks(world: &World) -> Vec<Value> {
    let listed = world.host(&["history"]).exits(0).json();
    listed.as_array().unwrap().iter().rev().cloned().collect()
}
