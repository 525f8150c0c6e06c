//! A run that waits for a person gives up its place in `serve`.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Served, World, holds, wait_until};

/// The agent of the task `asks` makes this call, and that of `works` waits for the file `go`.
fn world_with(call: Value, config: &str) -> World {
    let works = bash("touch started; until [ -e go ]; do sleep 0.1; done");
    let routes = [("bug in asks", call), ("bug in works", works)]
        .map(|(text, turn)| json!({ "match": text, "turns": [turn, says("Done.")] }));
    let world = World::scripted(json!({ "turns": [], "routes": routes }));
    world.config(&format!("gate.rules = [{{ path = '*.lock', tier = 'confirm' }}]\n{config}"));
    world
}

fn submit(world: &World, served: &Served, kind: &str, folder: &str) -> String {
    world.write(&format!("{folder}/calc.py"), "");
    served.submit(json!({ "text": format!("fix the bug in {kind}"), "dir": folder }))
}

fn until_it_asks(served: &Served, id: &str) {
    wait_until("its question", || served.task(id)["question"].is_object());
}

#[test]
fn another_task_takes_the_place_and_an_answered_one_goes_on_at_once() {
    let world = world_with(bash("touch one.lock"), "");
    let served = Served::start(&world, &[]);
    let asker = submit(&world, &served, "asks", "a");
    let [worker, last] = ["b", "c"].map(|folder| submit(&world, &served, "works", folder));
    wait_until("the second task", || world.has("b/started"));
    let row = world.plain(&["history"]).exits(0).stdout;
    holds(row.lines().find(|line| line.starts_with(&asker[..8])), &["waiting"]);
    assert_eq!(served.task(&asker)["status"], "running");

    world.host(&["approve", &asker]).exits(0);
    served.reaches(&asker, "completed");
    assert_eq!([&worker, &last].map(|id| served.task(id)["status"].clone()), ["running", "queued"]);
    world.write("c/go", "");
    world.write("b/go", "");
    served.reaches(&last, "completed");
}

#[test]
fn beyond_the_bound_a_waiting_task_keeps_its_place() {
    let always = json!({ "times": "forever", "tools": bash("touch {n}.lock")["tools"] });
    let world = world_with(always, "serve.max-waiting = 1");
    let served = Served::start(&world, &[]);
    let [first, second] = ["a", "b"].map(|folder| submit(&world, &served, "asks", folder));
    let third = submit(&world, &served, "works", "c");
    world.write("c/go", "");
    until_it_asks(&served, &first);
    until_it_asks(&served, &second);
    world.host(&["cancel", &second]).exits(0);
    served.reaches(&third, "completed");

    let events = world.lines("../host home/memory.jsonl");
    let place = |id: &str, kind: &str| {
        events.iter().position(|it| it["taskId"] == id && it["kind"] == kind).unwrap()
    };
    assert!(place(&second, "failed") < place(&third, "classified"));
}

#[test]
fn a_question_about_a_host_frees_the_place_too() {
    let world = world_with(bash("curl -s http://unlisted.test"), "sandbox = true");
    let served = Served::start(&world, &[]);
    let asker = submit(&world, &served, "asks", "a");
    world.write("b/go", "");
    served.reaches(&submit(&world, &served, "works", "b"), "completed");
    holds(&served.task(&asker)["question"], &["unlisted.test"]);
    world.host(&["deny", &asker]).exits(0);
    served.reaches(&asker, "completed");
}
