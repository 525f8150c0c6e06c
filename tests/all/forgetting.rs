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
fn a_pruned_task_is_retried_and_continued_with_its_check_and_its_cap() {
    let world = World::faked(quick(3));
    let first = world.run(&["--verify", "false", "--cost-cap", "0.3", "--max-interventions", "0"]);
    let first = first.ends("failed");
    let prune = || world.host(&["prune", "--older-than", "0s"]).exits(0).json()["tasks"].take();
    assert_eq!([prune(), prune()], [json!([id(&first)]), json!([])]);
    assert!(!world.home.join(format!("runs/{}.jsonl", id(&first))).exists());

    for command in [&["retry", id(&first)][..], &["continue", id(&first), "go on"]] {
        assert_eq!(world.host(command).ends("failed")["verified"], false);
        assert_eq!(world.events("spawned").last().unwrap()["costCap"], 0.3);
    }
}

#[test]
fn a_task_that_only_memory_knows_is_neither_retried_nor_continued() {
    let world = World::faked(quick(1));
    let first = world.run(&["--cost-cap", "0.3"]).ends("completed");
    world.shell(r#"rm "$HERMES_HOST_HOME"/store.db*"#);
    // An undo puts the task back into the store, with no more of its request than before.
    for _ in 0..2 {
        world.host(&["retry", id(&first)]).refuses(&["not known whole", "Submit it again"]);
        world.host(&["continue", id(&first), "go on"]).refuses(&["not known whole"]);
        world.host(&["undo", id(&first)]).exits(0);
    }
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

#[test]
fn the_briefings_and_keys_that_an_earlier_release_stored_are_dropped() {
    let world = World::faked(quick(2));
    let first = world.host(&["run", WITH_CANARY]).ends("completed");
    let next = world.host(&["continue", id(&first), "go on"]).ends("completed");
    let open = || rusqlite::Connection::open(world.home.join("store.db")).unwrap();
    let as_in_version_4 = "
        UPDATE tasks SET state = json_set(state, '$.task.continuation.briefing', 'zebracanary')
            WHERE state ->> '$.task.continuation' IS NOT NULL;
        INSERT INTO submissions VALUES ('key', 'a task that is gone', '');
        DROP INDEX tasks_deferred;
        DROP INDEX tasks_queued;
        CREATE INDEX tasks_queued ON tasks (folder, priority DESC, position) WHERE phase = 'queued';
        ALTER TABLE tasks DROP COLUMN awaited_usd;
        ALTER TABLE tasks DROP COLUMN is_pruned;
        PRAGMA user_version = 4";
    open().execute_batch(as_in_version_4).unwrap();
    world.host(&["memory", "forget", id(&first)]).exits(0);
    assert_eq!(copies(&world), "");
    assert!(!open().prepare("SELECT 1 FROM submissions").unwrap().exists([]).unwrap());
    world.host(&["retry", id(&next), "--dry-run"]).exits(0);
}
