//! The agent asks the operator.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::conformance::opencode;
use crate::support::script::{bash, calls, says, until};
use crate::support::{FIX, Served, World, holds, id, wait_until};

const QUESTION: &str = "Which database is meant?";

fn asks(question: &str) -> Value {
    calls("mcp__hermes__ask", json!({ "question": question, "choices": ["SQLite", "PostgreSQL"] }))
}

fn question_of(served: &Served, id: &str) -> Value {
    wait_until("the question", || !served.task(id)["question"].is_null());
    served.task(id)["question"].clone()
}

fn task() -> Value {
    json!({ "text": FIX, "pattern": "code-change" })
}

#[test]
fn a_waiting_run_frees_its_place_and_its_timers_and_takes_any_text() {
    let turns =
        json!([asks(QUESTION), says("Another task is done."), bash("echo x > new"), says("Done.")]);
    let world = World::scripted(turns).bare();
    world.commit_all();
    let served = Served::start(&world, &["--concurrency", "1"]);
    let id = served.submit(json!({ "text": FIX, "pattern": "code-change", "stuckTimeout": "20s" }));
    let question = question_of(&served, &id);
    assert_eq!((&question["text"], &question["fromAgent"]), (&json!(QUESTION), &json!(true)));
    assert_eq!(question["choices"], json!(["SQLite", "PostgreSQL"]));
    served
        .reaches(&served.submit(json!({ "text": "hum", "pattern": "general-task" })), "completed");
    let path = format!("/v1/tasks/{id}/answer");
    assert_eq!(served.post(&path, json!({ "text": " " })).0, 400);
    assert_eq!(served.post(&path, json!({ "text": "Neither: use a file" })).0, 200);
    assert_eq!(served.reaches(&id, "completed")["interventions"], json!([]));
    assert!(world.model_saw("The operator answers: Neither: use a file"));
}

#[test]
fn a_question_is_answered_after_a_restart() {
    for signal in [Signal::KILL, Signal::TERM] {
        // An agent whose host has just died may get one more request out.
        let asking = until(asks(QUESTION), "The operator answers");
        let world = World::scripted(json!([asking, bash("echo x > new"), says("Done.")])).bare();
        world.commit_all();
        world.config("serve.drain = 0");
        let served = Served::start(&world, &[]);
        let id = served.submit(task());
        let question = question_of(&served, &id);
        served.process.signal(signal);
        served.process.finish();
        let served = Served::start(&world, &[]);
        assert_eq!(
            (question_of(&served, &id), &served.task(&id)["status"]),
            (question, &json!("running"))
        );
        world.host(&["answer", &id, "PostgreSQL"]).exits(0);
        assert_eq!(served.reaches(&id, "completed")["changes"]["files"][0]["path"], "new");
        assert!(world.model_saw("The operator answers: PostgreSQL"));
    }
}

#[test]
fn with_no_answer_and_no_change_the_task_waits_for_a_follow_up() {
    let turns =
        || json!([asks(QUESTION), says("I need to know."), bash("echo x > new"), says("Done.")]);
    let world = World::scripted(turns()).bare();
    let outcome = world
        .run(&["--pattern", "code-change", "--verify", "test -e new"])
        .ends("awaiting-confirm");
    assert!(world.model_saw("nobody is there to ask"));
    assert_eq!(outcome["reason"]["code"], "needs-answer");
    holds(&outcome["summary"], &[QUESTION, "continue"]);
    world.host(&["answer", id(&outcome), "SQLite"]).refuses(&["continue"]);
    world.host(&["continue", id(&outcome), "SQLite"]).ends("completed");

    let world = World::scripted(turns()).bare();
    world.commit_all();
    world.config("confirm-timeout = '1s'");
    let served = Served::start(&world, &[]);
    let id = served.submit(task());
    served.reaches(&id, "awaiting-confirm");
    assert!(world.model_saw("did not answer in time"));
    holds(served.get("/v1/briefing"), &[&id]);
    let (_, follow_up) =
        served.post(&format!("/v1/tasks/{id}/continue"), json!({ "text": "SQLite" }));
    served.reaches(follow_up["taskId"].as_str().unwrap(), "completed");
}

#[test]
fn a_run_has_few_questions_and_a_guess_is_a_result() {
    let turns = [calls("mcp__hermes__ask", json!({ "question": "" })), asks("One?"), asks("Two?")];
    let world =
        World::scripted(turns.into_iter().chain([bash("echo x > new"), says("Done.")]).collect());
    world.config("max-questions = 1");
    assert_eq!(world.run(&["--pattern", "code-change"]).ends("completed")["warnings"], json!([]));
    assert!(world.model_saw("A run may ask 1 questions"));
}

#[test]
fn a_pattern_with_no_grant_and_an_acp_agent_can_ask_too() {
    let world = World::scripted(json!([asks(QUESTION), says("I need to know.")]));
    world.add_probe("probe");
    world.run(&["--pattern", "probe"]).ends("awaiting-confirm");

    let agent =
        opencode(json!({ FIX: [{ "tool": "hermes_ask", "args": { "question": QUESTION } }] }));
    let served = Served::start(&agent.world, &[]);
    let id = served.submit(json!({ "text": FIX, "pattern": "general-task", "sandbox": true }));
    assert_eq!(question_of(&served, &id)["text"], QUESTION);
    agent.world.host(&["answer", &id, "SQLite"]).exits(0);
    served.reaches(&id, "completed");
    assert!(agent.world.model_saw("The operator answers: SQLite"));
}
