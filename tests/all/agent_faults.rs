//! These tests cover faults of the agent's process that the real CLI will not produce on demand.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, World, holds};

const QUICK: &[&str] = &["--stuck-timeout", "1s"];

fn heard(world: &World, kind: &str) -> Vec<Value> {
    let lines = world.lines("../fake/log.jsonl").into_iter();
    lines.filter(|line| line["type"] == kind && line["shouldQuery"] != false).collect()
}

fn finishing(usd: f64) -> Value {
    json!([{ "hear": "user" }, burst(&[init(), call_line("z"), result_line("z"), success(usd)])])
}

#[test]
fn a_missing_or_old_cli_names_the_cure() {
    let mut world = World::new();
    world.unset("HERMES_HOST_CLAUDE_BIN");
    world.set("PATH", "/nowhere");
    holds(
        &world.run(&[]).ends("failed")["summary"],
        &["`claude`", "not found on PATH", "npm install"],
    );

    let world = World::faked(json!([]));
    world.write("../fake/script.json", r#"{"version": "2.1.316", "launches": [[]]}"#);
    holds(&world.run(&[]).ends("failed")["summary"], &["2.1.316", "2.1.317", "claude update"]);
    assert_eq!(heard(&world, "user").len(), 0);
}

fn initialized(answer: Value) -> Value {
    let response = json!({ "subtype": "success", "request_id": "host-1", "response": answer });
    json!({ "type": "control_response", "response": response })
}

#[test]
fn a_cli_that_does_not_promise_to_fail_closed_is_refused() {
    let world = World::faked(json!([[
        initialized(json!({ "hooks_applied": true })),
        init(),
        success(0.1)
    ]]));
    holds(&world.run(&[]).ends("failed")["summary"], &["hook fails", "claude update"]);
}

#[test]
fn under_a_subscription_the_cost_is_asked_for_only_if_that_holds_nothing_up() {
    for capabilities in [vec!["get_usage_detached_v1"], vec![]] {
        let account =
            json!({ "apiProvider": "firstParty", "tokenSource": "CLAUDE_CODE_OAUTH_TOKEN" });
        let answer = json!({ "hook_on_failure_supported": true, "account": account, "capabilities": capabilities });
        let world = World::faked(json!([[
            initialized(answer),
            init(),
            call_line("a"),
            result_line("a"),
            success(0.1)
        ]]));
        assert_eq!(world.run(&[]).ends("completed")["costUsd"], 0.1);
        let mut asked = heard(&world, "control_request");
        asked.retain(|line| line["request"]["subtype"] == "get_usage");
        assert_eq!(asked.is_empty(), capabilities.is_empty());
        assert!(asked.iter().all(|line| line["request"]["detached"] == true));
    }
}

#[test]
fn a_cli_that_hangs_after_its_result_is_reaped() {
    let world =
        World::faked(json!([[{ "stubborn": true }, init(), success(0.5), { "sleep": 1000 }]]));
    assert_eq!(world.run(&[]).ends_after("completed", &[])["costUsd"], 0.5);
}

#[test]
fn a_stream_that_stops_is_resumed_when_the_interrupt_goes_unanswered() {
    let world = World::faked(json!([[init(), call_line("a"), result_line("a")], finishing(0.1)]));
    let outcome = world.run(QUICK).ends_after_stalls();
    assert_eq!(outcome["interventions"][0]["acted"], true);
    holds(&heard(&world, "launch")[1], &[r#""--resume","the-session""#, "--tools=Bash,Read"]);
    holds(&heard(&world, "user")[1]["message"]["content"], &["Supervisor:"]);
}

#[test]
fn the_time_limit_stops_a_run() {
    let world = World::faked(json!([[init(), call_line("a")]]));
    world.run(&["--time-limit", "200ms"]).ends_after("aborted", &["time"]);
}

#[test]
fn a_pause_and_a_line_in_pieces_lose_nothing() {
    let burst = format!(
        "{}\n\n{{\"type\":\"novelty\"}}\n{}\n{}\n",
        call_line("a"),
        result_line("a"),
        success(0.1)
    );
    let (first, second) = burst.split_at(40);
    let world = World::faked(
        json!([[init(), { "sleep": 0.1 }, { "raw": first }, { "sleep": 0.1 }, { "raw": second }]]),
    );
    let outcome = world.run(&[]).ends_after("completed", &[]);
    holds(
        world.plain(&["show", outcome["taskId"].as_str().unwrap()]).stdout,
        &["Bash(make)", "result: built"],
    );
}

#[test]
fn a_cli_that_keeps_exiting_is_resumed_three_times_and_one_that_cannot_start_never() {
    for code in [0, 7] {
        let exit = json!({ "exit": code, "say": "out of memory" });
        let launch = json!([{ "hear": "user" }, init(), { "raw": "{\"type\":\"assi" }, exit]);
        for (launch, starts) in [(launch, 4), (json!([exit]), 1)] {
            let world = World::faked(json!(vec![launch; 9]));
            holds(
                &world.run(&[]).ends_after("failed", &[])["summary"],
                &["no result", &format!("{code}"), "out of memory"],
            );
            assert_eq!(heard(&world, "launch").len(), starts);
        }
    }
}

#[test]
fn stray_lines_are_skipped_within_a_bound() {
    let strays = |times: u32| json!({ "raw": "Welcome \u{1b}[2J\n", "times": times });
    let world = World::faked(json!([[init(), strays(999), { "raw": "Loading..." }, success(0.1)]]));
    world.run(&[]).ends_after("completed", &[]);
    let world = World::faked(json!([[init(), strays(1001), success(0.1)]]));
    holds(&world.run(&[]).ends("failed")["summary"], &["not a JSON object", "Welcome", "real CLI"]);
    let world =
        World::faked(json!([[init(), { "raw": "x", "times": 65 << 20 }, { "sleep": 1000 }]]));
    holds(&world.run(&[]).ends("failed")["summary"], &["more than 64 MiB"]);
}

#[test]
fn a_session_that_cannot_resume_starts_afresh_once() {
    let stalls = json!([init(), call_line("a"), result_line("a"), { "hear": null }, { "sleep": 0.5 }, { "shell": "touch saved" }]);
    let lost = json!([{ "exit": 1, "say": "No conversation found" }]);
    let crashes = json!([init(), { "type": "result", "subtype": "error_during_execution", "is_error": true }]);
    let options = [QUICK, &["--steer", "resume"]].concat();
    for resume in [&lost, &crashes] {
        let world = World::faked(json!([stalls, resume, finishing(0.1)]));
        world.run(&options).ends_after_stalls();
        assert!(world.has("saved"), "the first process had no time to save its session");
        holds(&heard(&world, "user").last().unwrap()["message"]["content"], &[FIX, "Supervisor:"]);
    }
    let world = World::faked(json!([stalls, lost, stalls, lost]));
    let outcome = world.run(&options).ends("failed");
    holds(&outcome["summary"], &["could not be resumed", "No conversation found"]);
    assert_eq!(outcome["interventions"][1]["acted"], false);
}

#[test]
fn a_fresh_start_adds_to_the_spend() {
    let first = json!([init(), success(1.0), { "exit": 0 }]);
    let world = World::faked(json!([first, [{ "exit": 1 }], finishing(0.25)]));
    let outcome = world
        .run(&["--verify", "sleep 1; test -e ../fake/launch-2"])
        .ends_after("completed", &["verify"]);
    assert_eq!(outcome["costUsd"], 1.25);
    holds(&heard(&world, "launch")[2], &["--max-budget-usd=1\""]);
}
