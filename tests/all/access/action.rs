//! These tests start the GitHub Action's step as `action.yml` tells a runner to start it.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::create_token;
use crate::support::script::*;
use crate::support::{BINARY, Done, FIX, Running, Served, World, holds, repository, wait_until};

/// This text is aimed at a shell, the options, the runner's log, its outputs and the job's summary.
const HOSTILE: &str = "--no-sandbox fix the bug $(touch pwned) `touch pwned`\"; touch pwned; '\n\
    ::add-mask::calc\nEOF\nstatus=forged\n```\n<img src=x>\n`````\n# Forgé";

struct Step {
    done: Done,
    outputs: BTreeMap<String, String>,
    summary: String,
}

fn start(world: &World, inputs: &[(&str, &str)]) -> Running {
    let action = fs::read_to_string(repository("action.yml")).unwrap();
    let script = action.lines().find_map(|line| line.trim().strip_prefix("run: ")).unwrap();
    assert!(!script.contains("${{"));
    let mut inputs = BTreeMap::from_iter(inputs.iter().copied().chain([("binary", BINARY)]));
    let mut step = world.program("bash");
    for (variable, rest) in action.lines().filter_map(|line| line.split_once(": ${{ inputs.")) {
        step.env(variable.trim(), inputs.remove(rest.trim_end_matches(" }}")).unwrap_or_default());
    }
    assert_eq!(inputs, BTreeMap::new(), "the action does not pass these on");
    for (variable, file) in [("GITHUB_OUTPUT", "outputs"), ("GITHUB_STEP_SUMMARY", "summary")] {
        fs::write(world.root.join(file), "").unwrap();
        step.env(variable, world.root.join(file));
    }
    Running::start(step.env("GITHUB_ACTION_PATH", repository("")).args(["-ec", script]))
}

fn finish(world: &World, step: Running, code: i32) -> Step {
    let (done, file, mut outputs) =
        (step.finish().exits(code), world.read("../outputs"), BTreeMap::new());
    let mut lines = file.lines();
    while let Some(line) = lines.next() {
        let (name, end) = line.split_once("<<").unwrap();
        let value: Vec<_> = lines.by_ref().take_while(|line| *line != end).collect();
        assert_eq!(outputs.insert(name.to_owned(), value.join("\n")), None);
    }
    let action = fs::read_to_string(repository("action.yml")).unwrap();
    assert_eq!(action.matches("steps.task.outputs.").count(), outputs.len());
    assert!(outputs.keys().all(|name| action.contains(&format!("steps.task.outputs.{name} "))));
    // All that the step prints lies between the two lines that turn workflow commands off and on.
    let marker = done.stdout.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    assert_eq!(done.stdout.lines().last().unwrap(), format!("::{marker}::"));
    assert_eq!((done.stdout.matches(marker).count(), done.stderr.as_str()), (2, ""));
    Step { done, outputs, summary: world.read("../summary") }
}

fn run(world: &World, inputs: &[(&str, &str)], code: i32) -> Step {
    finish(world, start(world, inputs), code)
}

/// Makes a world with the real CLI, which changes a file and then says the hostile text back.
fn echoing() -> World {
    World::scripted(json!([bash("env > environment"), says(HOSTILE)]))
}

#[track_caller]
fn assert_it_stayed_text(world: &World, step: &Step) {
    assert!(world.model_saw(HOSTILE) && !world.has("pwned"));
    assert_eq!([&step.outputs["status"], &step.outputs["summary"]], ["completed", HOSTILE]);
    let block = format!("## hermes-host: completed\n\n``````text\n{HOSTILE}\n``````\n");
    holds(&step.summary, &[&block, "added: environment", &step.outputs["task-id"]]);
    let outcome: Value = world.read(&step.outputs["outcome-file"]).parse().unwrap();
    assert_eq!(outcome["costUsd"].as_f64(), Some(step.outputs["cost-usd"].parse().unwrap()));
}

#[test]
fn it_runs_a_task_on_the_runner_and_hostile_text_stays_text() {
    let world = echoing();
    let inputs =
        [("task", HOSTILE), ("pattern", "general-task"), ("verify", "test -e environment")];
    let step = run(&world, &inputs, 0);
    assert_it_stayed_text(&world, &step);
    assert_eq!(step.outputs["verified"], "true");
    let inherited = world.read("environment");
    assert!(inherited.contains("GITHUB_ACTION_PATH"));
    assert!(!inherited.contains("INPUT_") && !inherited.contains("GITHUB_OUTPUT"));
}

#[test]
fn it_submits_a_task_to_a_host_and_hostile_text_stays_text() {
    let (world, runner) = (echoing(), World::new());
    let served = Served::start(&world, &[]);
    let token = create_token(&world, "ci", "submit");
    let host = [("url", served.url.as_str()), ("token", &token), ("task", HOSTILE)];
    let step =
        run(&runner, &[&host[..], &[("pattern", "general-task"), ("cost-cap", "1")]].concat(), 0);
    assert_it_stayed_text(&world, &step);
    assert!(!runner.has("pwned") && !step.done.stdout.contains(&token));
    let task = served.task(&step.outputs["task-id"]);
    assert_eq!((&task["token"], &task["costCapUsd"]), (&json!("ci"), &json!(1.0)));

    let refused = run(&runner, &[&host[..], &[("verify", "true")]].concat(), 2);
    assert_eq!(refused.outputs["status"], "error");
    holds(refused.summary, &["role submit", "`verify`"]);
}

#[test]
fn a_step_with_no_completed_task_fails_and_says_why() {
    let world = World::faked(held(1));
    for (input, cause) in [
        (("task", " "), "the task is empty"),
        (("sandbox", "yes"), "true or false"),
        (("token", "alone"), "go together"),
        (("cost-cap", "--dry-run"), "--cost-cap"),
        (("params", "a=1\r\n\r\nb"), "KEY=VALUE"),
    ] {
        holds(&run(&world, &[("task", FIX), input], 2).outputs["summary"], &[cause]);
    }
    assert_eq!(run(&world, &[("task", "hum")], 4).outputs["status"], "awaiting-confirm");

    let step = start(&world, &[("task", FIX)]);
    wait_until("the agent", || world.has("started"));
    step.signal(Signal::INT);
    assert_eq!(finish(&world, step, 3).outputs["status"], "aborted");
}
