//! These tests show that when the real CLI gives up, the run goes on if anything can cure the
//! cause.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, World, holds};

/// The CLI gives up at the first error, and the host waits twice.
fn impatient(script: Value) -> World {
    let mut world = World::scripted(script);
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    world.config("recovery-waits = ['10ms', '20ms']");
    world
}

fn too_long() -> Value {
    json!({ "error": 400, "message": "prompt is too long: 250000 tokens > 200000 maximum", "times": "forever" })
}

#[test]
fn an_outage_is_waited_out_in_the_same_session_and_the_wait_is_announced() {
    let down = until(json!({ "hang_up": true }), "out of reach");
    let world = impatient(json!([reads("calc.py"), down, says("Done.")]));
    let outcome = world.run(&[]).ends_after("completed", &[]);
    assert_eq!(world.announced_waits(&outcome), [0.01]);
    assert_eq!((&outcome["summary"], &outcome["costUsd"]), (&json!("Done."), &json!(0.012)));
    holds(world.requests().last(), &["return a - b"]);
}

#[test]
fn a_conversation_that_the_service_refuses_gets_one_fresh_session() {
    let broken =
        json!({ "error": 400, "message": "messages.1: the history is broken", "times": "forever" });
    for (refusal, cause, code) in
        [(too_long(), "too long", "model-gave-up"), (broken, "history is broken", "agent-failed")]
    {
        let fresh = json!([{ "match": "An earlier session", "turns": [says("Done.")] }]);
        let world = impatient(json!({ "turns": [reads("calc.py"), refusal], "routes": fresh }));
        assert_eq!(world.run(&[]).ends_after("completed", &[])["summary"], "Done.");
        let last = world.requests().pop().unwrap()["messages"].to_string();
        assert!(last.contains(FIX) && !last.contains("return a - b"));

        let outcome = impatient(json!([refusal])).run(&[]).ends("failed");
        holds(&outcome["summary"], &[cause, "One fresh session"]);
        assert_eq!(outcome["reason"]["code"], code);
    }
}

#[test]
fn a_reply_that_keeps_being_cut_off_gets_a_nudge() {
    let cut_off = until(json!({ "text": "Part {n}", "stop_reason": "max_tokens" }), "cut short");
    assert_eq!(
        impatient(json!([cut_off, says("Done.")])).run(&[]).ends("completed")["summary"],
        "Done."
    );
}

#[test]
fn the_last_message_names_the_real_cause_and_what_nothing_cures_is_not_tried_again() {
    for (mut turn, words, is_retried) in [
        (json!({ "hang_up": true }), ["3 times", "network"], true),
        (
            json!({ "error": 400, "message": "Your credit balance is too low" }),
            ["Credit balance", "Add credit"],
            false,
        ),
        (json!({ "error": 404 }), ["selected model", "--model"], false),
        (json!({ "stop_reason": "refusal" }), ["safeguards", "Reword"], false),
    ] {
        turn["times"] = "forever".into();
        let world = impatient(json!([turn]));
        holds(&world.run(&[]).ends("failed")["summary"], &words);
        assert_eq!(world.model_saw("Supervisor: "), is_retried, "{turn}");
    }
}

#[test]
fn recovering_stays_inside_the_cost_cap() {
    let usage = json!({ "input_tokens": 100_000, "output_tokens": 20_000 });
    let fresh =
        json!([{ "match": "An earlier session", "turns": [until(bash("echo {n}"), "never")] }]);
    let world = impatient(
        json!({ "usage": usage, "turns": [reads("calc.py"), too_long()], "routes": fresh }),
    );
    assert_eq!(world.run(&["--cost-cap", "2"]).ends_after("aborted", &["cost"])["costUsd"], 2.4);
}

#[test]
fn the_output_of_a_background_command_goes_with_the_run() {
    let job =
        json!({ "command": "readlink /proc/$$/fd/1 | tee output-file", "run_in_background": true });
    let world = World::scripted(json!([
        calls("Bash", job),
        bash("until [ -s output-file ]; do sleep 0.1; done")
    ]));
    world.run(&[]).ends("completed");
    let file = world.read("output-file");
    assert!(file.trim().ends_with(".output") && !Path::new(file.trim()).exists(), "{file}");
    assert_eq!(world.shell("find \"$TMPDIR\" -type f"), "");
}
