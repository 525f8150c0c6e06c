use hermes_plugin_sdk::{
    About, Claim, Cue, Manifest, MemoryHit, Pattern, Plan, Recipe, Task, Words, workspace,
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
        let mut plan = RECIPE.plan(task, &past);
        if let Ok(changelog) = workspace::read_file("CHANGELOG.md") {
            plan.prompt += "\n\nKeep to the style of CHANGELOG.md, which starts:\n";
            plan.prompt.extend(changelog.split_inclusive('\n').take(20));
        }
        Ok(plan)
    }
}

#[test]
fn it_claims_its_own_tasks() {
    assert!(Plugin::classify(Task::new("Draft the changelog")).is_some());
}

#[test]
fn it_shows_the_agent_the_changelog() {
    workspace::set_file("CHANGELOG.md", "## 1.2.0");
    let plan = Plugin::prepare(Task::new("Draft the changelog"), Vec::new()).unwrap();
    assert!(plan.prompt.ends_with("## 1.2.0"));
}
