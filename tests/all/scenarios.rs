//! These tests take the real CLI through each scenario of `tests/rig/scripts`, and check the
//! runner's other promises.

use std::fs::File;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, IMPATIENT, Running, World, holds, wait_until};

const STEERS: [&str; 2] = ["interrupt", "resume"];
const WITH_SUBAGENTS: &str =
    "[plugins.probe]\ntools = ['Agent', 'Bash']\nsettings.tools = ['Agent', 'Bash']";

fn tools_of(request: &Value) -> Vec<&str> {
    let mut tools: Vec<_> = request["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect();
    // The CLI adds this entry, which is not a tool that can be called.
    tools.retain(|tool| *tool != "DeferredToolPlaceholder");
    tools.sort();
    tools
}

#[track_caller]
fn assert_cost(outcome: &Value, usd: f64) {
    assert!((outcome["costUsd"].as_f64().unwrap() - usd).abs() < 1e-6, "not ${usd}: {outcome}");
}

#[test]
fn a_bug_is_fixed_and_the_next_run_is_told() {
    let world = World::scenario("bug-fix");
    let done = world.run(&[]);
    holds(&done.stderr, &["pattern: hermes-bug-fix", "Edit(", "$0.0"]);
    let outcome = done.ends_after("completed", &[]);
    holds(world.read("calc.py"), &["a + b"]);
    assert_eq!(outcome["summary"], "Fixed: add() subtracted.");
    assert_eq!((&outcome["runner"], &outcome["verified"]), (&json!("claude"), &Value::Null));
    assert_cost(&outcome, 0.024);
    assert_eq!(
        tools_of(&world.requests()[0]),
        ["Bash", "Edit", "Glob", "Grep", "Read", "Write", "mcp__hermes__ask"]
    );
    let kinds: Vec<_> =
        world.lines("../host home/memory.jsonl").iter().map(|it| it["kind"].clone()).collect();
    assert_eq!(kinds, ["classified", "gated", "spawned", "completed"]);

    let id = outcome["taskId"].as_str().unwrap();
    holds(world.plain(&["show", &id[..8]]).exits(0).stdout, &[FIX, "Edit(", "Fixed: add()"]);
    holds(world.plain(&["history"]).exits(0).stdout, &[&id[..8], "completed", "$0.024"]);

    world.host(&["run", "fix another bug in calc.py"]).ends("completed");
    let told = ["Past similar tasks (most relevant first):", "Fixed: add() subtracted.", "$0.024"];
    holds(&world.requests().last().unwrap()["system"], &told);
}

#[test]
fn a_loop_is_nudged_by_either_method_with_no_event_or_cent_lost() {
    for steer in STEERS {
        let world = World::scenario("tool-loop");
        let outcome = world.run(&["--steer", steer]).ends_after("completed", &["loop"]);
        let nudge = &outcome["interventions"][0];
        holds(&nudge["message"], &["Supervisor:", "cat missing.txt", "3 times", "No such file"]);
        assert_eq!((&nudge["acted"], &nudge["recovered"]), (&json!(true), &json!(true)));
        assert!(world.model_saw(nudge["message"].as_str().unwrap()));
        assert_eq!(outcome["summary"], "missing.txt does not exist; stopping.");
        assert!(outcome["costUsd"].as_f64().unwrap() > 0.0239, "{outcome}");

        let requests = world.requests();
        let (first, last) = (&requests[0], requests.last().unwrap());
        assert_eq!(tools_of(first), tools_of(last));
        assert_eq!(
            first["system"].as_array().unwrap().last(),
            last["system"].as_array().unwrap().last()
        );
        holds(&last["messages"][0], &[FIX]);
        let id = outcome["taskId"].as_str().unwrap();
        let findings = &world.host(&["replay", id]).exits(0).json()["findings"];
        assert_eq!(
            *findings,
            json!([{ "kind": "loop", "toolCall": 3, "reason": nudge["reason"] }])
        );
    }
}

#[test]
fn repeated_text_is_a_loop() {
    let outcome = World::scenario("text-loop").run(&[]).ends_after("completed", &["loop"]);
    holds(&outcome["interventions"][0]["reason"], &["Let me try again.", "3 times"]);
}

#[test]
fn after_three_ignored_nudges_the_run_is_stopped() {
    for steer in STEERS {
        let world = World::scenario("tool-loop-forever");
        let outcome = world.run(&["--steer", steer]).ends_after("aborted", &["loop"; 4]);
        let flags = |key: &str| {
            json!(
                outcome["interventions"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| &it[key])
                    .collect::<Vec<_>>()
            )
        };
        assert_eq!(flags("acted"), json!([true, true, true, true]));
        assert_eq!(flags("recovered"), json!([false, false, false, null]));
        assert_eq!(world.events("intervened").len(), 4);
        assert!(outcome["costUsd"].as_f64().unwrap() > 0.0719, "{outcome}");
    }
}

#[test]
fn a_stalled_model_is_nudged() {
    for steer in STEERS {
        let done =
            World::scenario("model-stall").run(&[&IMPATIENT[..], &["--steer", steer]].concat());
        assert_eq!(done.ends_after_stalls()["summary"], "Recovered; done.");
    }
}

#[test]
fn a_command_past_the_tool_limit_is_interrupted() {
    let hangs = bash("python3 -c 'import time; time.sleep(1000)'; touch late");
    let world = World::scripted(json!([until(hangs, "has been stuck"), says("Gave up.")]));
    world.config("tool-timeout = '2s'");
    holds(&world.run(&IMPATIENT).ends_after_stalls()["interventions"], &["time.sleep"]);
    assert!(!world.has("late"));
}

#[test]
fn the_cost_cap_stops_a_run() {
    let world = World::scenario("expensive");
    let outcome = world.run(&[]).ends_after("aborted", &["cost"]);
    assert_cost(&outcome, 2.4);
    assert_eq!(world.events("failed")[0]["costUsd"], outcome["costUsd"]);
}

#[test]
fn the_cost_cap_spans_resumes() {
    let usage = json!({ "input_tokens": 100_000, "output_tokens": 20_000 });
    let world = World::scripted(
        json!({ "usage": usage, "turns": [until(bash("cat missing.txt"), "never")] }),
    );
    let outcome = world
        .run(&["--steer", "resume", "--cost-cap", "4.5"])
        .ends_after("aborted", &["loop", "cost"]);
    // The cap is passed by at most one reply. A request that the nudge cuts off may cost its input.
    assert!((4.5..=5.31).contains(&outcome["costUsd"].as_f64().unwrap()), "{outcome}");
}

#[test]
fn compaction_is_no_fault() {
    World::scenario("compaction").run(&["--cost-cap", "5"]).ends_after("completed", &[]);
}

#[test]
fn the_whitelist_restricts() {
    let world = World::scenario("off-whitelist");
    world.add_probe("probe");
    let outcome = world.run(&["--pattern", "probe"]).ends("completed");
    assert_eq!(outcome["interventions"][0]["kind"], "off-track");
    assert!(!world.has("stray.txt") && !world.model_saw("return a - b"));
    assert_eq!(tools_of(&world.requests()[0]), ["Glob", "Grep", "Read", "mcp__hermes__ask"]);

    let world = World::scenario("off-whitelist-subagent");
    world.run(&[]).ends_after("completed", &["off-track"]);
    assert!(!world.has("stray.txt"));
}

#[test]
fn a_rejected_key_stops_the_run_at_the_third_try() {
    let world = World::scenario("bad-key");
    holds(&world.run(&[]).ends("failed")["summary"], &["401", "ANTHROPIC_API_KEY"]);
    assert!((3..=4).contains(&world.requests().len()));
}

#[test]
fn no_login_names_the_cure() {
    let mut world = World::scenario("bug-fix");
    world.unset("ANTHROPIC_API_KEY");
    holds(&world.run(&[]).ends("failed")["summary"], &["Not logged in", "log in"]);
}

#[test]
fn an_overloaded_service_fails_the_run() {
    let world = World::scenario("overloaded");
    world.config("recovery-waits = ['10ms']");
    holds(&world.run(&[]).ends("failed")["summary"], &["529", "2 times", "again later"]);
}

#[test]
fn a_retry_wait_is_announced() {
    let world = World::scenario("rate-limited");
    let waits = world.announced_waits(&world.run(&[]).ends_after("completed", &[]));
    assert!(waits.len() == 2 && waits.iter().all(|seconds| *seconds >= 1.0), "{waits:?}");
}

#[test]
fn a_usage_limit_parks_the_run_unless_that_is_off() {
    let limited_world = || {
        let headers = json!({
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": "{soon}",
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
        });
        let limited = until(json!({ "error": 429, "headers": headers }), "has reset");
        let mut world = World::scripted(json!([limited, says("Done.")]));
        world.unset("ANTHROPIC_API_KEY");
        world.set("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token");
        world
    };
    let done = limited_world().run(&[]);
    holds(&done.stderr, &["waiting until"]);
    assert_eq!(done.ends_after("completed", &[])["summary"], "Done.");
    holds(&limited_world().run(&["--no-park"]).ends("failed")["summary"], &["usage limit resets"]);
}

#[test]
fn prompts_stay_text() {
    let world = World::scripted(json!([]));
    world.write("../secret.txt", "the-secret");
    world.write(".claude/commands/deploy.md", "the-command");
    let mention = format!("look at @{}/secret.txt", world.root.display());
    for text in [&mention, "/deploy now", "--help me", &"long ".repeat(60_000)] {
        world.write("../task.txt", text);
        let mut command = world.command(&["run", "--json", "--pattern", "general-task", "-"]);
        Running::start(command.stdin(File::open(world.root.join("task.txt")).unwrap()))
            .finish()
            .ends("completed");
        assert!(world.model_saw(text.trim()));
    }
    assert!(!world.model_saw("the-secret") && !world.model_saw("the-command"));
}

fn go_after_first_finish(world: &World) {
    wait_until("the first finish", || {
        world
            .shell(r#"cat "$HERMES_HOST_HOME"/runs/* || true"#)
            .contains(r#""finished":"Waiting.""#)
    });
    world.write("go", "");
}

#[test]
fn a_background_job_is_waited_for() {
    let build = "until [ -e go ]; do sleep 0.1; done; echo ok > built.txt";
    let job = calls("Bash", json!({ "command": build, "run_in_background": true }));
    let world = World::scripted(json!([job, says("Waiting."), says("Built.")]));
    let run = world.start(&["run", FIX]);
    go_after_first_finish(&world);
    assert_eq!(run.finish().ends_after("completed", &[])["summary"], "Built.");
    assert!(world.has("built.txt"));
}

#[test]
fn a_background_subagent_is_waited_for_and_its_loop_is_caught() {
    let main = json!([delegates(true), says("Waiting."), says("Done.")]);
    let world = World::scripted(with_subagent(
        main.clone(),
        json!([bash("until [ -e go ]; do sleep 0.1; done; touch made"), says("Made.")]),
    ));
    world.add_probe("probe");
    world.config(WITH_SUBAGENTS);
    let run = world.start(&["run", FIX]);
    go_after_first_finish(&world);
    assert_eq!(run.finish().ends_after("completed", &[])["summary"], "Done.");
    assert!(world.has("made"));

    let world =
        World::scripted(with_subagent(main, json!([until(bash("cat missing.txt"), "never")])));
    world.add_probe("probe");
    world.config(WITH_SUBAGENTS);
    holds(
        &world.run(&[]).ends_after("completed", &["loop"])["interventions"][0]["reason"],
        &["subagent"],
    );
}

#[test]
fn a_run_that_is_stopped_during_a_command_keeps_its_spend() {
    let world =
        World::scripted(json!([bash("touch asleep; python3 -c 'import time; time.sleep(1000)'")]));
    let run = world.start(&["run", FIX]);
    wait_until("the command", || world.has("asleep"));
    run.signal(Signal::INT);
    assert_cost(&run.finish().ends("aborted"), 0.006);
}
