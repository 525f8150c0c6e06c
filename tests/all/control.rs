//! These tests cover `cancel`, `nudge`, `approve` and `retry` on tasks that `run` started, with no
//! server.

use rustix::process::Signal;
use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Terminal, World, holds, wait_until};

const UNCLAIMED: &str = "water the plants";

fn newest_id(world: &World) -> String {
    world.host(&["history"]).exits(0).json()[0]["taskId"].as_str().unwrap().into()
}

#[test]
fn another_terminal_approves_nudges_follows_and_cancels_a_run() {
    let sleeps = bash("touch asleep; python3 -c 'import time; time.sleep(1000)'");
    let world = World::scripted(json!([bash("touch one.lock"), sleeps, sleeps]));
    world.config("gate.rules = [{ path = '*.lock', tier = 'confirm' }]");
    let mut run = Terminal::start(world.command(&["--json", "run", FIX]));
    run.expect("one.lock");
    let id = newest_id(&world);
    let follower = world.start(&["follow", &id]);
    holds(&world.host(&["approve", &id[..8]]).exits(0).json()["question"], &["one.lock"]);
    wait_until("the next command", || world.has("asleep"));
    world.host(&["nudge", &id, "try harder"]).exits(0);
    wait_until("the nudge", || world.model_saw("the operator says: try harder"));
    world.host(&["cancel", &id]).exits(0);
    run.finish().ends_after("aborted", &["operator"]);
    follower.finish().ends("aborted");
    assert!(world.has("one.lock"));
    world.host(&["nudge", &id, "again"]).refuses(&["is aborted"]);
}

#[test]
fn a_run_that_is_cancelled_at_its_question_never_starts() {
    let world = World::faked(quick(1));
    let mut run = Terminal::start(world.command(&["--json", "run", UNCLAIMED]));
    run.expect("No pattern claims");
    world.host(&["cancel", &newest_id(&world)]).exits(0);
    run.types("y");
    run.finish().ends("aborted");
    assert_eq!((world.events("spawned").len(), world.events("failed").len()), (0, 1));
}

#[test]
fn a_run_that_is_killed_at_its_question_has_failed() {
    let world = World::faked(quick(1));
    world.config("gate.rules = [{ pattern = 'hermes-bug-fix', tier = 'confirm' }]");
    for text in [UNCLAIMED, FIX] {
        let mut run = Terminal::start(world.command(&["run", text]));
        run.expect("?");
        run.signal(Signal::KILL);
        run.finish();
        let task = &world.host(&["history"]).json()[0];
        assert_eq!([&task["status"], &task["taskText"]], ["failed", text]);
    }
}

#[test]
fn retry_makes_a_new_task_with_the_old_ones_options_and_its_real_text() {
    let mut world = World::faked(quick(3));
    world.set("DEPLOY_TOKEN", "no-shape-at-all");
    let check = ["--verify", "test -e ready", "--max-interventions", "0"];
    let first =
        world.host(&[&["run", "fix the bug no-shape-at-all"], &check[..]].concat()).ends("failed");
    let id = first["taskId"].as_str().unwrap();
    assert_eq!(world.host(&["retry", &id[..8]]).ends("failed")["parentId"], id);
    let last = world.host(&["retry", id, "--verify", "true"]).ends("completed");
    assert_eq!(world.host(&["show", last["taskId"].as_str().unwrap()]).json()["parentId"], id);
    assert_eq!(
        world
            .read("../fake/log.jsonl")
            .lines()
            .filter(|it| it.contains("\"user\"") && it.contains("no-shape-at-all"))
            .count(),
        3
    );
    world.host(&["retry", "nothing"]).refuses(&["no task has the id"]);
}
