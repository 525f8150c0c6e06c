//! This pattern adds tests. Its watcher keeps the agent to test files.

mod files;
mod shell;

use files::Folder;
use hermes_plugin_sdk::{
    About, Advice, Claim, Manifest, MemoryHit, Pattern, Plan, Recipe, Step, Task, ToolCall, Watcher,
};
use pattern_common::{Phrases, Request};

pub struct WriteTests;

hermes_plugin_sdk::export_pattern!(WriteTests);
hermes_plugin_sdk::export_watcher!(WriteTests);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Bash", "Read", "Edit", "Write", "Grep", "Glob"],
    max_cost_usd: 3.0,
    instructions: include_str!("prompt.md"),
};

const WRITING: Phrases = "add, write, wirte, create, generate, implement, increase, improve, \
    raise, expand, extend, boost, backfill, come up with, give me, we need, i need, i want, need, \
    more, missing, get better, get more";
const TESTS: Phrases = "test, tests, tets, testcase*, unittest*, pytest*, specs, coverage";
const OPENINGS: Phrases = "tests for, unit test, unit tests for, integration tests for, \
    e2e tests for, test cases for, test coverage for, regression test for, cover";
const LACKS: Phrases = "has no tests, have no tests, are no tests, is untested, are untested, \
    needs tests, needs a test, needs more tests, needs unit tests, lacks tests, isnt tested, \
    is not tested, isnt covered, is not covered";
/// These phrases name work near tests that needs other files too.
const MACHINERY: Phrases = "test script*, test command*, test runner*, test job*, test step*, \
    test workflow*, test mode, test button*, test page*, test user*, test flag*, test target*, \
    test framework*, test endpoint*, test environment*, test data*, coverage report*, \
    coverage badge*, coverage threshold*, ci, tests and, test and";
const OTHER_WORK: Phrases = "fix, implement, refactor, rename, remove, update, change, set up";

impl About for WriteTests {
    fn describe() -> Manifest {
        RECIPE.manifest()
    }
}

impl Pattern for WriteTests {
    fn classify(task: Task) -> Option<Claim> {
        let request = Request::about_code(&task.text)?;
        let wants_tests = request.orders(WRITING, TESTS)
            || (request.opens_with(OPENINGS) && request.says(TESTS) && !request.says("fail*"))
            || (request.says(LACKS) && !request.is_question() && !request.is_order());
        let wants_more = request.has_further_order() && request.has_clause(OTHER_WORK);
        (wants_tests && !wants_more && !request.says(MACHINERY))
            .then(|| request.claim(0.85, "the task asks for tests"))
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        Ok(RECIPE.plan(task, &past).expecting_changes())
    }
}

/// The watcher's notes are the path of the task's folder, once that is known.
impl Watcher for WriteTests {
    fn before_call(_: Task, call: ToolCall, _: Vec<Step>, notes: String) -> (Advice, String) {
        let mut folder = Folder { path: notes };
        folder.learn(&call.text("file_path").unwrap_or_default());
        let advice = match forbidden_file(&folder, &call) {
            Some(path) => Advice::Nudge(format!(
                "This task may change only tests, and this call would change `{path}`, so it was \
                 withheld. Put tests in a test file, or use Edit inside a Rust file's \
                 `#[cfg(test)]` module. If other code must change, say so in your summary."
            )),
            None => Advice::Proceed,
        };
        (advice, folder.path)
    }

    fn before_finish(_: Task, _: String, _: Vec<Step>, notes: String) -> (Advice, String) {
        (Advice::Proceed, notes)
    }
}

/// Returns a file that the call would change and that is no test.
fn forbidden_file(folder: &Folder, call: &ToolCall) -> Option<String> {
    match call.tool.as_str() {
        "Bash" => shell::written_files(&call.text("command")?)
            .into_iter()
            .find(|path| !folder.has_test_at(path) && !folder.has_scratch_at(path)),
        "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => {
            let path = call.text("file_path").or_else(|| call.text("notebook_path"));
            let path = path.unwrap_or_else(|| "a file that it does not name".into());
            (!folder.has_test_at(&path) && !folder.has_inline_tests_for(&path, call))
                .then_some(path)
        }
        _ => None,
    }
}
