//! These tests cover what `prune` keeps of a task, and what `memory forget` leaves of it.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, id, wait_until};

const WITH_CANARY: &str = "fix the bug in calc.py for zebracanary";

/// Lists the home's files that hold the canary.
fn copies(world: &World) -> String {
    world.shell(r#"grep -rli zebracanary "$HERMES_HOST_HOME" || true"#)
}

#[test]
fn a_forgotten_text_is_in_no_session_and_its_follow_ups_go_on_without_it() {
    let turns = |file| json!([bash(&format!("echo 1 > {file}")), says("Done.")]);
    let mut world = World::scripted(turns("first"));
    world.commit_all();
    let first = world.host(&["run", WITH_CANARY, "--sandbox"]).ends("completed");
    let mut next = |file, command: &[&str]| {
        world.script(turns(file));
        world.host(command).ends("completed")
    };
    let second = next("second", &["continue", id(&first), "add the second file"]);
    let third = next("third", &["continue", id(&second), "add the third file"]);
    next("other", &["run", FIX, "--sandbox"]);
    assert!(world.model_saw("zebracanary"), "the last task was given the first as an example");
    // The server keeps the store's write-ahead log from being removed.
    let _served = Served::start(&world, &[]);

    world.host(&["memory", "forget", id(&first)]).exits(0);
    assert_eq!(copies(&world), "");
    holds(&world.host(&["diff", id(&second)]).exits(0).json()["patch"], &["b/second"]);
    let landed = world.host(&["land", id(&third)]).exits(0);
    holds(&landed.stderr, &["continues a forgotten task"]);
    let files = world.shell(&format!("git ls-tree --name-only {}", landed.json()["branch"]));
    assert_eq!(files, "calc.py\nsecond\nthird\n");
    world.host(&["undo", id(&third)]).exits(0);

    world.script(turns("fourth"));
    world.host(&["continue", id(&third), "add the fourth file"]).ends("completed");
    assert!(world.model_saw("add the second file") && !world.model_saw("zebracanary"));
    assert_eq!(copies(&world), "");
}

#[test]
fn a_session_that_is_in_use_goes_when_its_task_has_ended() {
    let mut world = World::scripted(json!([writes("first"), says("Done.")]));
    let first = world.host(&["run", WITH_CANARY, "--sandbox"]).ends("completed");
    let wait = bash("touch started; until [ -e go ]; do sleep 0.1; done");
    world.script(json!([wait, says("Done.")]));
    let follow_up = world.start(&["continue", id(&first), "go on"]);
    wait_until("the follow-up", || world.has("started"));
    world.host(&["memory", "forget", id(&first)]).exits(0);
    world.write("go", "");
    follow_up.finish().ends("completed");
    world.host(&["history"]).exits(0);
    assert_eq!(copies(&world), "");
}

#[test]
fn a_forgotten_task_leaves_no_key_and_no_word_in_the_routing_that_it_taught() {
    let world = World::faked(quick(3));
    world.config("fallback-pattern = ''");
    let served = Served::start(&world, &[]);
    let submit = || {
        let request = json!({ "text": "water the plants on the balcony zebracanary", "pattern": "general-task" });
        let post =
            served.request(reqwest::Method::POST, "/v1/tasks").header("idempotency-key", "k");
        id(&post.json(&request).send().unwrap().json().unwrap()).to_owned()
    };
    let first = submit();
    served.reaches(&first, "completed");
    served.reaches(&served.submit("water the plants on the balcony"), "completed");
    world.host(&["prune", "--older-than", "0s"]).exits(0);
    assert_eq!(submit(), first);

    world.host(&["memory", "forget", &first]).exits(0);
    assert_eq!(copies(&world), "");
    let again = submit();
    assert_ne!(again, first);
    served.reaches(&again, "completed");
}
