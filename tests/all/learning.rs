//! These tests cover what earlier runs change about the next.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, World, holds};

fn preview(world: &World, text: &str, pattern: &str) -> Value {
    world.host(&["run", "--dry-run", text, "--pattern", pattern]).exits(0).json()
}

#[test]
fn a_pattern_that_often_loops_is_nudged_sooner_until_it_runs_clean() {
    let mut world = World::new();
    let threshold = |world: &World| preview(world, FIX, "hermes-bug-fix")["loopThreshold"].clone();
    for run in 0..11 {
        let expected = if run < 3 { 3 } else { 2 };
        assert_eq!(threshold(&world), expected, "before run {run}");
        world.script(json!([until(bash("cat missing.txt"), "Supervisor")]));
        let done = world.run(&[]);
        assert_eq!(done.stderr.contains("loop threshold is 2"), expected == 2);
        holds(
            &done.ends_after("completed", &["loop"])["interventions"][0]["reason"],
            &[&format!("failed {expected} times")],
        );
    }
    assert_eq!(threshold(&world), 3);
}

#[test]
fn a_dead_end_reaches_only_the_same_patterns_similar_runs() {
    let world = World::scenario("tool-loop");
    world.run(&[]).ends("completed");
    let is_told = |text, pattern| {
        preview(&world, text, pattern)["systemPrompt"]
            .as_str()
            .unwrap()
            .contains("`cat missing.txt` failed 3 times")
    };
    assert!(is_told("fix another bug in calc.py", "hermes-bug-fix"));
    assert!(!is_told("the login page hangs", "hermes-bug-fix") && !is_told(FIX, "general-task"));
}

#[test]
fn on_request_an_agent_picks_the_pattern_and_is_paid_for() {
    let world = World::scripted(
        json!({ "routes": [{ "match": "Patterns:", "turns": [says("research-doc")] }], "turns": [] }),
    );
    world.host(&["run", "tell me about otters"]).ends("awaiting-confirm");
    assert!(world.requests().is_empty());
    world.config("route-with-agent = true");
    let outcome = world.host(&["run", "tell me about otters"]).ends("completed");
    assert_eq!(outcome["pattern"], "research-doc");
    assert!(outcome["costUsd"].as_f64().unwrap() > 0.006);
    assert!(!world.requests()[0]["tools"].to_string().contains("Read"));
}

#[test]
fn the_routing_model_also_picks_where_another_runner_is_the_default() {
    let world = World::scripted(json!([says("general-task")]));
    world.config("route-with-agent = true\nrunner = 'opencode'");
    world.host(&["run", "tell me about otters", "--runner", "claude"]).ends("completed");
    holds(&world.requests()[0]["model"], &["haiku"]);
}
