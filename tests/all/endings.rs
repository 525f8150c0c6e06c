//! These tests cover slow and unpriced models, the cost cap, escalation and refusals, with the real
//! CLI.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, id};

const LOCAL: &str = "qwen3-coder:30b";
const MEND: &str = "sed -i 's/a - b/a + b/' calc.py";

/// Returns a script that counts, and then finishes. The CLI guesses $0.162 for each reply.
fn counting(replies: u32) -> Value {
    let mut count = bash("echo {n} >> count");
    count["times"] = (replies - 1).into();
    json!({ "usage": { "input_tokens": 40_000 }, "turns": [count, says("Done.")] })
}

#[test]
fn a_request_has_its_own_limit_and_the_stop_names_it() {
    let world = World::scripted(json!([forever(json!({ "text": "Hm.", "stall_before": 600 }))]));
    // Silence is not what stops this run, although its limit is the shorter one.
    let limits =
        ["--stuck-timeout", "1s", "--request-timeout", "1100ms", "--max-interventions", "0"];
    // On a busy machine, the CLI may be silent for too long before it sends a request.
    let stopped = std::iter::repeat_with(|| world.run(&limits).ends("aborted"));
    let outcome = stopped.take(10).find(|it| it["reason"]["remedy"]["key"] == "request-timeout");
    holds(&outcome.unwrap()["summary"], &["no reply from the model", "--request-timeout"]);
}

#[test]
fn an_empty_answer_is_asked_for_again_and_is_then_no_success() {
    let world = World::scripted(json!([bash(MEND), until(says(" "), "was empty"), says("Fixed.")]));
    assert_eq!(world.run(&[]).ends_after("completed", &[])["summary"], "Fixed.");
    let world = World::scripted(json!([bash(MEND), forever(says(" "))]));
    assert_eq!(world.run(&[]).ends("failed")["reason"]["code"], "no-answer");
}

#[test]
fn a_model_of_unknown_price_is_unmetered_wherever_it_is_named() {
    let mut world = World::scripted(counting(4));
    let done = world.run(&["--model", LOCAL, "--cost-cap", "0.2"]);
    holds(&done.stderr, &["unmetered", "[prices.\"qwen3-coder:30b\"]"]);
    assert_eq!(done.ends_after("completed", &[])["costUsd"], Value::Null);

    // Here the host learns of the model only when the CLI has begun to guess.
    world.script(counting(4));
    world.set("ANTHROPIC_MODEL", LOCAL);
    let outcome = world.run(&["--cost-cap", "0.2"]).ends_after("completed", &[]);
    assert_eq!((&outcome["costUsd"], &outcome["summary"]), (&Value::Null, &json!("Done.")));

    world.script(json!([forever(bash("echo {n} >> count"))]));
    world.config("unmetered-max-calls = 3");
    assert_eq!(world.run(&[]).ends("aborted")["reason"]["remedy"]["key"], "unmetered-max-calls");
}

#[test]
fn a_price_in_the_config_counts_also_in_a_session_that_goes_on() {
    let mut world = World::scripted(counting(3));
    world.config(&format!("model = '{LOCAL}'\nprices.'{LOCAL}' = {{ input = 0.5, output = 100 }}"));
    let outcome = world.run(&["--cost-cap", "0.2"]).ends_after("completed", &[]);
    assert_eq!(outcome["costUsd"], 0.09);
    world.script(counting(2));
    assert_eq!(world.host(&["continue", id(&outcome), "more"]).ends("completed")["costUsd"], 0.06);

    world.config("prices.local = { input = -1, output = 0 }");
    world.run(&[]).refuses(&["[prices.\"local\"]", "0 or more"]);
}

#[test]
fn near_its_cap_the_agent_is_told_once_and_the_stop_says_how_to_go_on() {
    let turns = [forever(bash("echo {n} >> count"))];
    let mut world = World::scripted(json!({ "usage": { "input_tokens": 50_000 }, "turns": turns }));
    world.config("strict = true");
    let outcome = world.run(&["--cost-cap", "2"]).ends_after("aborted", &["cost"]);
    let last = world.requests().pop().unwrap().to_string();
    assert_eq!(last.matches("Finish what you have").count(), 1);
    assert!(!last.contains("interrupted by user"));

    let command = outcome["reason"]["remedy"]["command"].as_str().unwrap();
    holds(&outcome["summary"], &[command]);
    world.script(json!([says("Nothing was left to do.")]));
    holds(world.shell(command), &["Nothing was left to do."]);
    assert!(world.model_saw("Finish what you have"), "it is another session");
}

#[test]
fn a_failed_attempt_is_followed_by_one_on_the_other_model_under_the_same_cap() {
    let world = World::scripted(json!({
        "turns": [bash("echo x > wrong"), says("Done.")],
        "routes": [{ "match": "an earlier attempt", "turns": [bash(MEND), says("Fixed.")] }],
    }));
    world.config("max-interventions = 0");
    let options = ["--verify", "grep -q 'a + b' calc.py", "--model", "haiku", "--escalate", "opus"];
    let outcome = world.run(&options).ends_after("completed", &["verify"]);
    let requests = world.requests();
    holds(&requests[0]["model"], &["haiku"]);
    holds(&requests.last().unwrap()["model"], &["opus"]);
    holds(&outcome["model"], &["opus"]);
    assert!(!world.has("wrong"));
    holds(world.plain(&["diff", id(&outcome), "--attempt", "1"]).stdout, &["wrong"]);
}

#[test]
fn a_refusal_keeps_the_command_lines_advice_out_of_its_cause() {
    let mut world = World::scripted(json!([forever(json!({ "error": 404 }))]));
    world.set("CLAUDE_CODE_MAX_RETRIES", "0");
    let served = Served::start(&world, &[]);
    let digest = &world.plugin("general-task")["digest"];
    let upload = json!({ "name": "notes.md", "base64": "SGVsbG8u" });
    let grant = "/v1/plugins/general-task/grant";
    for (path, body, remedy) in [
        ("/v1/tasks", json!({ "text": " " }), "describe-task"),
        ("/v1/tasks", json!({ "text": FIX, "model": "" }), "correct-option"),
        ("/v1/tasks", json!({ "text": FIX, "escalate": " " }), "correct-option"),
        ("/v1/tasks", json!({ "text": FIX, "verify": "" }), "correct-option"),
        ("/v1/tasks", json!({ "text": FIX, "labels": ["gpu"] }), "drop-options"),
        ("/v1/tasks", json!({ "text": FIX, "dir": "absent" }), "existing-folder"),
        ("/v1/plugins", json!({ "file": upload, "name": "a b" }), "name-plugin"),
        (grant, json!({ "digest": digest }), "choose-grant"),
        (grant, json!({ "digest": digest, "origins": ["https://a.test"] }), "grant-hosts"),
    ] {
        let (status, refusal) = served.post(path, body);
        assert_eq!((status, &refusal["remedy"]["kind"]), (400, &json!(remedy)), "{refusal}");
        assert!(!refusal["cause"].as_str().unwrap().contains("--"), "{refusal}");
    }
    let failed = served.reaches(&served.submit(FIX), "failed");
    assert_eq!(failed["reason"]["remedy"]["kind"], "other-model");
    holds(&failed["summary"], &["--model"]);
}

#[test]
fn a_linked_git_folder_is_cured_by_a_worktree() {
    let world = World::scripted(json!([])).bare();
    world.commit_all();
    world.shell("mv .git ../data; ln -s ../data .git");
    let outcome = world.run(&[]).ends("failed");
    assert_eq!(outcome["reason"]["remedy"]["kind"], "use-worktree");
}
