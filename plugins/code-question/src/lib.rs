//! This pattern explains and finds things. Its watcher keeps git from writing a file.

use hermes_plugin_sdk::{
    About, Advice, Check, Claim, Manifest, MemoryHit, Pattern, Plan, Recipe, Step, Task, ToolCall,
    Watcher,
};
use pattern_common::{Phrases, Request, read_only};

pub struct CodeQuestion;

hermes_plugin_sdk::export_pattern!(CodeQuestion);
hermes_plugin_sdk::export_watcher!(CodeQuestion);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: read_only::TOOLS,
    max_cost_usd: 2.0,
    instructions: include_str!("prompt.md"),
};

const THIS_PROJECT: Phrases = "codebase, code base, repo, this repository, this project, \
    this code, the code, our code, this file, this function, this module, this branch, do we, \
    are we";
/// Whoever asks about these troubles mostly wants them gone.
const TROUBLES: Phrases = "failing, fails, fail, failed, broken, crash*, not working, wrong, \
    this error, doesnt, isnt, wont, flaky, hang*, broke, break";
/// A longer question that names nothing in the project may be one for research.
const SHORT: usize = 18;

impl About for CodeQuestion {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for CodeQuestion {
    fn classify(task: Task) -> Option<Claim> {
        let request = Request::about_code(&task.text).filter(Request::is_question)?;
        // The patterns for bugs, research and meetings claim from one half upwards.
        let confidence = if request.says(TROUBLES) {
            0.45
        } else if request.names_code() || request.says(THIS_PROJECT) {
            0.8
        } else if request.word_count() < SHORT {
            0.56
        } else {
            0.45
        };
        Some(request.claim(confidence, "the task asks about the code"))
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(RECIPE.plan(task, &past).with_check(Check::Skip))
    }
}

impl Watcher for CodeQuestion {
    fn before_call(_: Task, call: ToolCall, _: Vec<Step>, notes: String) -> (Advice, String) {
        (read_only::advise(&call), notes)
    }

    fn before_finish(_: Task, _: String, _: Vec<Step>, notes: String) -> (Advice, String) {
        (Advice::Proceed, notes)
    }
}
