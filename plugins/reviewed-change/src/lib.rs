//! This pattern makes a change in stages: `plan`, `change`, then `review` and `repair` by turns. It
//! never claims a task.

use hermes_plugin_sdk::{
    About, Check, Claim, Conclusion, Decision, Manifest, MemoryHit, Pattern, Plan, Recipe, Report,
    Stage, Task, Workflow, json_text, workspace,
};

pub struct ReviewedChange;

hermes_plugin_sdk::export_pattern!(ReviewedChange);
hermes_plugin_sdk::export_workflow!(ReviewedChange);

const RECIPE: Recipe = Recipe {
    name: env!("CARGO_PKG_NAME"),
    version: env!("CARGO_PKG_VERSION"),
    description: env!("CARGO_PKG_DESCRIPTION"),
    tools: &["Bash", "Read", "Edit", "Write", "Grep", "Glob"],
    max_cost_usd: 10.0,
    instructions: include_str!("change.md"),
};
const READING: &[&str] = &["Read", "Grep", "Glob"];
const PLANNER: Recipe = Recipe { tools: READING, instructions: include_str!("plan.md"), ..RECIPE };
const REVIEWER: Recipe =
    Recipe { tools: READING, instructions: include_str!("review.md"), ..RECIPE };

/// The limit allows `plan` and `change`, three reviews, and the two repairs between them.
const MOST_STAGES: u32 = 7;
// These limits are in bytes. The reviewer can read the files for what is cut from the diff.
const LONGEST_DIFF: usize = 96 << 10;
const LONGEST_QUOTE: usize = 16 << 10;
const LONGEST_QUESTION: usize = 3000;

impl About for ReviewedChange {
    fn describe() -> Manifest {
        let approve = "With `true`, the change waits until the operator has approved the plan";
        RECIPE.manifest().with_optional_param("approve", approve, "false")
    }
}

impl Pattern for ReviewedChange {
    fn classify(_task: Task) -> Option<Claim> {
        None
    }

    fn prepare(task: Task, past: Vec<MemoryHit>) -> Result<Plan, String> {
        // A mistyped "true" must not let the change go ahead unasked.
        if let Some(other) = task.param("approve").filter(|it| !matches!(*it, "true" | "false")) {
            return Err(format!("`approve` must be `true` or `false`, not `{other}`"));
        }
        let plan = PLANNER.plan(Task::new(&brief(&task)), &past);
        Ok(plan.with_stage_name("plan").with_check(Check::Skip))
    }
}

/// The workflow's notes hold what the next stage needs from the stage before the last. A repair
/// needs the failed check that the reviewer saw, and a later review needs the verdict that was
/// repaired.
impl Workflow for ReviewedChange {
    fn after_stage(task: Task, report: Report, notes: String) -> (Decision, String) {
        match report.name.as_str() {
            "plan" => (Decision::Next(change(&task, &report.summary)), String::new()),
            "review" => after_review(report, &notes),
            _ => {
                let failed_check = failed_check(&report);
                (Decision::Next(review(&task, &report, &failed_check, &notes)), failed_check)
            }
        }
    }
}

fn change(task: &Task, plan: &str) -> Stage {
    let mut prompt = brief(task);
    quote(&mut prompt, "The plan", plan, LONGEST_DIFF);
    let stage = RECIPE.plan(Task::new(&prompt), &[]).expecting_changes().into_stage("change");
    if task.param("approve") != Some("true") {
        return stage;
    }
    let mut question = String::from("Make the change by this plan?");
    quote(&mut question, "The plan", plan, LONGEST_QUESTION);
    stage.after_approval(&question)
}

/// The reviewer is not shown the author's own account, only the evidence.
fn review(task: &Task, report: &Report, failed_check: &str, last_verdict: &str) -> Stage {
    let mut prompt = String::from("Review the change that was made for this task.");
    quote(&mut prompt, "The task", &brief(task), LONGEST_DIFF);
    quote(&mut prompt, "The last review, since which it was repaired", last_verdict, LONGEST_QUOTE);
    prompt += failed_check;
    if report.check == Some(true) {
        prompt += "\n\nThe project's check passes.";
    }
    for (kind, detail) in &report.warnings {
        quote(&mut prompt, "A warning from the host", &format!("{kind}: {detail}"), LONGEST_QUOTE);
    }
    let mut files = String::new();
    for change in workspace::changes().unwrap_or_default() {
        files += &format!("{} {}\n", change.status, change.path);
    }
    quote(&mut prompt, "The changed files", &files, LONGEST_QUOTE);
    match workspace::diff() {
        Ok(diff) if diff.is_empty() => prompt += "\n\nNo file has changed.",
        Ok(diff) => quote(&mut prompt, "The diff", &diff, LONGEST_DIFF),
        Err(why) => quote(&mut prompt, "There is no diff, so read the files", &why, LONGEST_QUOTE),
    }
    let plan = REVIEWER.plan(Task::new(&prompt), &[]).with_check(Check::Skip);
    plan.with_result_schema(include_str!("verdict.json")).into_stage("review")
}

fn after_review(report: Report, failed_check: &str) -> (Decision, String) {
    let verdict = report.answer.as_deref().unwrap_or_default();
    let conclusion = |summary: &str| {
        let mut summary = String::from(summary);
        if let Some(remarks) = json_text(verdict, "summary") {
            summary = summary + " " + &remarks;
        }
        Conclusion { summary, answer: report.answer.clone() }
    };
    if json_text(verdict, "verdict").as_deref() == Some("approve") {
        let summary = match report.number {
            ..=3 => "The change was made, and a fresh reviewer approved it.",
            _ => "The change was made and repaired, and then a fresh reviewer approved it.",
        };
        return (Decision::Finish(conclusion(summary)), String::new());
    }
    if report.number >= MOST_STAGES {
        let summary = "The change was still rejected after two repairs.";
        return (Decision::Fail(conclusion(summary)), String::new());
    }
    let mut prompt = String::from(include_str!("repair.md"));
    quote(&mut prompt, "The review", verdict, LONGEST_DIFF);
    prompt += failed_check;
    let earlier = if report.number <= 3 { "change" } else { "repair" };
    let stage = RECIPE.plan(Task::new(&prompt), &[]).into_stage("repair").continuing(earlier);
    (Decision::Next(stage), start_of(verdict, LONGEST_QUOTE).into())
}

/// Returns the task's text, and for a follow-up also what came before it.
fn brief(task: &Task) -> String {
    let mut brief = task.text.clone();
    quote(&mut brief, "The earlier task", task.fact("earlier").unwrap_or_default(), LONGEST_QUOTE);
    brief
}

/// Returns the part of a prompt that tells of a failed check, or nothing if no check failed.
fn failed_check(report: &Report) -> String {
    let mut part = String::new();
    if report.check == Some(false) {
        part += "\n\nThe project's check fails.";
        quote(&mut part, "Its output", report.check_output().unwrap_or_default(), LONGEST_QUOTE);
    }
    part
}

/// Adds the text under a heading, unless the text is empty.
fn quote(prompt: &mut String, heading: &str, text: &str, longest: usize) {
    if !text.is_empty() {
        let cut = if text.len() > longest { "\n[The rest is cut.]" } else { "" };
        *prompt += &format!("\n\n{heading}:\n{}{cut}", start_of(text, longest));
    }
}

fn start_of(text: &str, longest: usize) -> &str {
    text.get(..text.floor_char_boundary(longest)).unwrap_or_default()
}
