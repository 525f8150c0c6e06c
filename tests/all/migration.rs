//! These tests cover what release 1.0.0 left half done in a home. `released` covers a home that it
//! left in order.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::script::*;
use crate::support::{Served, World, holds, repository, wait_until};

fn old_home() -> World {
    let mut world = World::faked(quick(4));
    world.set("OLD", repository("tests/fixtures/releases/1.0.0/home").to_str().unwrap());
    world.shell(r#"cp -R "$OLD"/. "$HERMES_HOST_HOME""#);
    world.config("");
    world
}

fn add_job(world: &World, id: &str, state: &str, job: &str) {
    let store = rusqlite::Connection::open(world.home.join("store.db")).unwrap();
    store
        .execute("INSERT INTO queue (task_id, state, job) VALUES (?, ?, ?)", [id, state, job])
        .unwrap();
}

fn job(world: &World, text: &str, answers: serde_json::Value) -> String {
    let task = json!({ "text": text, "dir": world.dir, "trustFolder": false, "worktree": false });
    json!({ "task": task, "answers": answers }).to_string()
}

fn reserve(world: &World, id: &str, spent: f64) {
    let reservation = json!({ "taskId": id, "ticket": 0, "reservedUsd": 2.0, "spentUsd": spent, "durationMs": 5 });
    world.write(&format!("../host home/active/{id}.json"), &reservation.to_string());
}

#[test]
fn tasks_that_a_kill_left_behind_end_or_go_on_as_they_would_have() {
    let world = old_home();
    let yes = json!([["No pattern claims \"hum\". Run it with general-task?", { "approved": true, "by": "api" }]]);
    add_job(&world, "unreadable", "queued", "{");
    add_job(&world, "approved", "queued", &job(&world, "hum", yes));
    for (id, spent) in [("unstarted", 0.0), ("started", 0.3)] {
        add_job(&world, id, "running", &job(&world, "fix the bug", json!([])));
        reserve(&world, id, spent);
    }
    reserve(&world, "direct", 0.5);
    let served = Served::start(&world, &[]);
    holds(&served.reaches("unreadable", "failed")["summary"], &["cannot be read"]);
    assert_eq!(served.reaches("approved", "completed")["pattern"], "general-task");
    served.reaches("unstarted", "completed");
    assert_eq!(
        ["started", "direct"].map(|id| served.reaches(id, "failed")["costUsd"].clone()),
        [0.3, 0.5]
    );
}

#[test]
fn a_home_is_not_taken_from_under_a_running_old_host() {
    let world = old_home();
    world.write("../host home/locks/serve", "");
    let lock = fs::File::open(world.home.join("locks/serve")).unwrap();
    lock.lock().unwrap();
    let before = fs::read(world.home.join("store.db")).unwrap();
    world.run(&[]).refuses(&["1.0.0 is still running"]);
    assert_eq!(world.host(&["history"]).exits(0).json()[0]["status"], "queued");
    assert_eq!(fs::read(world.home.join("store.db")).unwrap(), before);
}

#[test]
fn a_kill_during_the_migration_loses_nothing() {
    let world = old_home();
    let store = rusqlite::Connection::open(world.home.join("store.db")).unwrap();
    let many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3000)
                INSERT INTO queue (task_id, state, job) SELECT 'task-' || i, 'queued', ? FROM n";
    store.execute(many, [job(&world, "fix the bug", json!([]))]).unwrap();
    // As long as somebody reads, the migration cannot commit.
    store.execute_batch("BEGIN; SELECT count(*) FROM queue").unwrap();
    let migrating = world.start(&["history"]);
    wait_until("the transaction", || world.home.join("store.db-journal").exists());
    migrating.signal(Signal::KILL);
    migrating.finish();
    drop(store);

    world.config("runner = 'holds-the-queue'");
    let served = Served::start(&world, &[]);
    let metrics = served.request(reqwest::Method::GET, "/metrics").send().unwrap().text().unwrap();
    holds(metrics, &["{state=\"queued\"} 3001", "{state=\"waiting\"} 1"]);
}
