//! This pattern reviews changes. Its watcher keeps git from writing a file.

use hermes_plugin_sdk::{
    About, Advice, Check, Claim, Manifest, MemoryHit, Pattern, Plan, Recipe, Step, Task, ToolCall,
    Watcher,
};
use pattern_common::{Phrases, Request, read_only};

pub struct CodeReview;

hermes_plugin_sdk::export_pattern!(CodeReview);
hermes_plugin_sdk::export_watcher!(CodeReview);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: read_only::TOOLS,
    max_cost_usd: 3.0,
    instructions: include_str!("prompt.md"),
};

const REVIEWS: Phrases = "review, reveiw, re review, rereview, code review, pr review, \
    security review, self review, audit, critique, nitpick";
const GIVING: Phrases = "do, give, run, perform, conduct, provide, i need, i want, need";
const A_REVIEW: Phrases = "review, audit, once over, second opinion, feedback";
const IN_PASSING: Phrases = "can you review, could you review, please review, do a review, \
    do a code review, do a full review, do a quick review, do a thorough review";
const LOOKS: Phrases = "look over, look at, look through, take a look, have a look, go over, \
    go through, read through, read over, check, double check, sanity check, inspect, evaluate, \
    assess, thoughts on, what do you think, any issues, any problems, any bugs, anything wrong, \
    is there anything wrong, are there any, do you see any, find bugs, find any, find problems, \
    find issues, spot any";
const CHANGES: Phrases = "my changes, the changes, these changes, this change, my change, diff, \
    pr, pull request, merge request, this branch, my branch, the branch, current branch, \
    last commit, latest commit, this commit, my commit*, staged, uncommitted, this patch, \
    my patch, my code, recent changes";
const VERDICTS: Phrases = "ready to merge, safe to merge, good to merge, ok to merge, \
    ready to ship, mergeable";
const EDITS: Phrases = "fix, address, apply, implement, update, change, remove, delete, add, \
    create, refactor, rewrite, improve, simplify, clean, resolve, commit, merge, push, post, \
    make the, make any, make changes, save, write it, run the tests, proceed, continue";
/// These phrases show that somebody has reviewed already and there is work to do, or that there is
/// no code to review.
const ELSEWHERE: Phrases = "review comments, pr comments, the comments, review feedback, \
    the feedback, comments on, ci, checks, check out, meeting, transcript";

impl About for CodeReview {
    fn describe() -> Manifest {
        let base = "The branch or commit to compare with. Without it, the uncommitted changes are \
                    reviewed, or else the branch";
        RECIPE.manifest().with_optional_param("base", base, "")
    }
}

impl Pattern for CodeReview {
    fn classify(task: Task) -> Option<Claim> {
        let request = Request::read(&task.text);
        let asks_for_review = request.opens_with(REVIEWS)
            || (request.says("reviewer") && request.has_clause(REVIEWS))
            || request.says(IN_PASSING)
            || request.orders(GIVING, A_REVIEW)
            || (request.opens_with(LOOKS) && request.says(CHANGES))
            || (request.says(VERDICTS) && request.is_question());
        let is_bare = request.word_count() <= 3 && !Request::is_about_life(&task.text);
        let is_on_topic = is_bare || request.is_about_code() || request.says(VERDICTS);
        (asks_for_review && is_on_topic && !request.says(ELSEWHERE) && !request.has_clause(EDITS))
            .then(|| request.claim(0.85, "the task asks for a review"))
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        let scope = task.param("base").map(scope_since).transpose()?;
        let mut plan = RECIPE.plan(task, &past);
        plan.prompt += scope.as_deref().unwrap_or_default();
        Ok(plan.with_check(Check::Skip).with_result_schema(include_str!("findings.json")))
    }
}

fn scope_since(base: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte > b' ' && !b"\"$&'();<>\\`|".contains(&byte);
    if base.starts_with('-') || !base.bytes().all(is_plain) {
        return Err(format!("`base` must name a branch, a tag or a commit, and `{base}` cannot"));
    }
    Ok(format!(
        "\n\nReview all that has changed since this work left `{base}`, committed or not: \
         `git diff --merge-base {base}`, and any untracked files."
    ))
}

impl Watcher for CodeReview {
    fn before_call(_: Task, call: ToolCall, _: Vec<Step>, notes: String) -> (Advice, String) {
        (read_only::advise(&call), notes)
    }

    fn before_finish(_: Task, _: String, _: Vec<Step>, notes: String) -> (Advice, String) {
        (Advice::Proceed, notes)
    }
}
