//! These tests cover the one rule of the vote, and what takes a task that no pattern claims.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds};

const UNCLAIMED: &str = "water the plants";

fn route(world: &World, text: &str) -> Value {
    world.host(&["route", text]).exits(0).json()
}

#[test]
fn a_granted_claim_beats_an_ungranted_one_and_then_the_most_confident_wins() {
    let world = World::new();
    world.add_probe("probe");
    for (task, bundled) in [
        (FIX, "hermes-bug-fix"),
        ("refactor the parser module", "code-change"),
        ("review this branch", "code-review"),
        ("upgrade the dependencies", "dependency-upgrade"),
    ] {
        for (config, winner, is_passed_over) in [
            ("plugins.probe.settings.confidence = 0.01", bundled, false),
            ("plugins.probe.settings.confidence = 1.0", bundled, true),
            ("plugins.probe = { tools = [], settings.confidence = 0.01 }", bundled, false),
            ("plugins.probe = { tools = [], settings.confidence = 1.0 }", "probe", false),
            ("fallback-pattern = 'probe'\nplugins.probe.settings.claims = 'other'", bundled, false),
        ] {
            world.config(config);
            let route = route(&world, task);
            assert_eq!(route["pattern"], winner, "{task} with {config}");
            assert_eq!(route.to_string().contains("passed over"), is_passed_over, "{route}");
        }
    }
    world.config("fallback-pattern = 'general-task'\nplugins.probe.settings.confidence = 0.01");
    assert_eq!(route(&world, UNCLAIMED)["pattern"], "probe");
}

#[test]
fn a_route_never_says_that_a_claimed_task_is_unclaimed() {
    let (world, review) = (World::faked(quick(1)), "review this branch");
    world.host(&["run", review, "--pattern", "general-task"]).ends("completed");
    assert_eq!(route(&world, review)["pattern"], "code-review");

    world.config("runner = 'codex'\nplugins.code-change.disabled = true");
    let route = route(&world, review);
    assert_eq!(route["pattern"], "general-task");
    holds(
        &route["reasoning"],
        &["no pattern that can run claims it, but the operator", "code-review (0.", "runner codex"],
    );
}

#[test]
fn an_agent_picks_before_the_fallback_takes_a_task() {
    for (answer, pattern) in [("code-question", "code-question"), ("none", "general-task")] {
        let mut pick = success(0.05);
        pick["result"] = answer.into();
        let world = World::faked(json!([[init(), pick], [init(), success(0.1)]]));
        world.config("route-with-agent = true\nfallback-pattern = 'general-task'");
        holds(&route(&world, UNCLAIMED)["reasoning"], &["if no agent picks another"]);
        let outcome = world.host(&["run", UNCLAIMED]).ends("completed");
        assert_eq!((&outcome["pattern"], &outcome["costUsd"]), (&json!(pattern), &json!(0.15)));
    }
}

#[test]
fn a_fallback_that_cannot_be_used_holds_up_only_the_tasks_that_need_it() {
    for (config, cause) in [
        ("fallback-pattern = 'general-task'\nplugins.general-task.disabled = true", "disabled"),
        ("fallback-pattern = 'general-tsak'", "no pattern has that name"),
        ("fallback-pattern = 'junk'", "not a WebAssembly file"),
    ] {
        let world = World::faked(quick(3));
        world.write("../host home/plugins/junk.wasm", "junk");
        world.config(config);
        world.host(&["run", "what does calc.py do?"]).ends("completed");
        holds(&world.host(&["run", UNCLAIMED]).ends("awaiting-confirm")["summary"], &[cause]);
        holds(world.host(&["doctor"]).stdout, &["`fallback-pattern`"]);

        let served = Served::start(&world, &[]);
        let unclaimed = served.submit(UNCLAIMED);
        let waiting = served.reaches(&unclaimed, "awaiting-confirm");
        holds(&waiting["summary"], &["the fallback", cause, "`fallback-pattern`"]);
        served.reaches(&served.submit("what does calc.py do?"), "completed");
        world.host(&["approve", &unclaimed, "--pattern", "code-question"]).exits(0);
        served.reaches(&unclaimed, "completed");
    }
}
