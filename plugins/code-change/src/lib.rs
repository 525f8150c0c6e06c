//! This pattern does the work on the code that no narrower pattern takes.

use hermes_plugin_sdk::{About, Claim, Manifest, MemoryHit, Pattern, Plan, Recipe, Task};
use pattern_common::{Phrases, Request};

pub struct CodeChange;

hermes_plugin_sdk::export_pattern!(CodeChange);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Bash", "Read", "Edit", "Write", "Grep", "Glob"],
    max_cost_usd: 5.0,
    instructions: include_str!("prompt.md"),
};

const PLANS: Phrases = "implement, execute the plan, execute this plan, execute the following, \
    follow the plan, follow this plan, carry out, plan, implementation plan, here is the plan, \
    heres the plan, here is a plan, heres a plan";
const CONFLICTS: Phrases = "merge conflict*, rebase conflict*, the conflicts, resolve conflicts, \
    fix conflicts, conflicts with main, conflicts with master, has conflicts";
/// Another pattern may well carry out these orders better.
const REPAIRS: Phrases = "fix, debug, repair";
const DOCUMENTS: Phrases = "research, a paper, literature, meeting, action items";
/// After these orders some file must differ. After "commit", "run" or "push", no file has to.
const EDITS: Phrases = "add, implement, refactor, rename, rewrite, replace, extract, document, \
    convert, migrate, simplify, introduce, inline";
/// These things can be added or renamed without touching a file.
const NOT_FILES: Phrases = "branch, remote, tag, commit, pr, issue, stash, worktree, git, if";

impl About for CodeChange {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for CodeChange {
    fn classify(task: Task) -> Option<Claim> {
        let request = Request::about_code(&task.text)?;
        let is_own = !request.has_clause(REPAIRS) && !request.says(DOCUMENTS);
        Some(if request.opens_with(PLANS) {
            request.claim(0.82, "the task is a plan to carry out")
        } else if request.says(CONFLICTS) && !request.is_question() {
            request.claim(0.82, "the task is about conflicts in a merge")
        } else if is_own && request.is_order() {
            request.claim(0.7, "the task orders work on the code")
        } else if is_own && request.has_further_order() {
            // This confidence is more than the bug-fix pattern gets from one "doesn't" alone.
            request.claim(0.54, "the task leads up to work on the code")
        } else {
            // This confidence is below the lowest claim of any other bundled pattern.
            request.claim(0.4, "the task is about the code")
        })
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        let request = Request::read(&task.text);
        let plan = RECIPE.plan(task, &past);
        let must_edit = request.opens_with(EDITS) && !request.says(NOT_FILES);
        Ok(if must_edit { plan.expecting_changes() } else { plan })
    }
}
