use hermes_plugin_sdk::{
    About, Claim, Cue, Manifest, MemoryHit, Pattern, Plan, Recipe, Task, Words,
};

pub struct Plugin;

hermes_plugin_sdk::export_pattern!(Plugin);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Read", "Grep", "Glob"],
    max_cost_usd: 0.5,
    instructions: "Draft a changelog entry from the project's files. Put what users notice first.",
};

impl About for Plugin {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for Plugin {
    fn classify(task: Task) -> Option<Claim> {
        Words::new(&task.text).claim(&[Cue { weight: 0.8, phrases: &["changelog", "@WORDS@"] }])
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(RECIPE.plan(task, &past))
    }
}

#[test]
fn it_claims_its_own_tasks() {
    assert!(Plugin::classify(Task::new("Draft the changelog")).is_some());
}
