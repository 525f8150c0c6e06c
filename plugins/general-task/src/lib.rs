//! This pattern is for everything else. It never claims a task.

use hermes_plugin_sdk::{About, Claim, Manifest, MemoryHit, Pattern, Plan, Recipe, Task};

pub struct GeneralTask;

hermes_plugin_sdk::export_pattern!(GeneralTask);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Bash", "Read", "Edit", "Write", "Grep", "Glob"],
    max_cost_usd: 2.0,
    instructions: include_str!("prompt.md"),
};

impl About for GeneralTask {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for GeneralTask {
    fn classify(_task: Task) -> Option<Claim> {
        None
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(RECIPE.plan(task, &past))
    }
}
