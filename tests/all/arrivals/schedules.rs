//! These tests cover `[schedules]`, with expressions that have a field for seconds.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{publish, remote_branches};
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

fn schedule(world: &World, options: &str) {
    world.config(&format!("[schedules.nightly]\ncron = '* * * * * *'\ntimezone = 'Asia/Kolkata'\ntext = '{FIX}'\n{options}"));
}

fn listed(world: &World) -> Value {
    world.host(&["schedule", "list"]).exits(0).json()[0].clone()
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn a_schedule_fires_a_sandboxed_task_by_url_that_lands_on_the_remote() {
    let world = World::scenario("bug-fix");
    world.write(".hermes-host.toml", "verify = 'grep -q \"a + b\" calc.py'");
    let url = publish(&world);
    schedule(&world, &format!("repo = '{url}'\nsandbox = true\nland = true"));
    let served = Served::start(&world, &[]);
    wait_until("the landing", || world.events("landed").iter().any(|it| it["pushed"] == true));
    world.config("");
    let branch = &remote_branches(&world)[0];
    holds(world.shell(&format!("git -C ../shop.git diff main {branch}")), &["+    return a + b"]);
    let first =
        served.task(world.lines("../host home/memory.jsonl")[0]["taskId"].as_str().unwrap());
    assert_eq!(
        [&first["origin"], &first["repo"], &first["status"]],
        ["schedule nightly", &url, "completed"]
    );
    assert_eq!(
        (&first["verified"], &world.events("spawned")[0]["sandboxed"]),
        (&json!(true), &json!(true))
    );
}

#[test]
fn firings_never_overlap_and_after_downtime_there_is_one() {
    let world = World::faked(held(3));
    // The operator's own table needs no root.
    world.write("../elsewhere/file", "");
    schedule(&world, &format!("dir = {:?}", world.root.join("elsewhere")));
    assert!(listed(&world)["last"].is_null());
    let served = Served::start(&world, &[]);
    let starts = || world.read("../elsewhere/started").len();
    let skips = || {
        wait_until("a skipped firing", || {
            listed(&world)["problem"].to_string().contains("had not ended")
        })
    };
    wait_until("the agent", || starts() == 1);
    skips();
    served.kill();
    let before = listed(&world);
    holds(&before["next"], &["+05:30"]);
    assert_eq!(world.events("queued").len(), 1);

    // This is what the store holds after an hour of missed firings.
    let an_hour_ago = Timestamp::now() - SignedDuration::from_hours(1);
    let store = rusqlite::Connection::open(world.home.join("store.db")).unwrap();
    let put_back = "UPDATE marks SET value = json_set(value, '$.handledUntil', ?1, '$.last', ?1)
                    WHERE plugin = 'schedule nightly'";
    assert_eq!(store.execute(put_back, [an_hour_ago.to_string()]).unwrap(), 1);
    drop(store);
    let served = Served::start(&world, &[]);
    wait_until("the next agent", || starts() == 2);
    skips();
    assert_eq!(world.events("queued").len(), 2);
    let after = &served.get("/v1/schedules")[0];
    assert!(time(&after["last"]) >= time(&before["last"]) && after["lastStatus"] == "running");
}

#[test]
fn a_firing_that_was_not_noted_before_a_kill_starts_no_second_task() {
    let world = World::faked(quick(2));
    let soon = (Timestamp::now() - SignedDuration::from_mins(5)).strftime("%M %H %d %m *");
    world.config(&format!(
        "[schedules.nightly]\ncron = '{soon}'\ntimezone = 'UTC'\ntext = '{FIX}'\ndir = {:?}",
        world.dir
    ));
    // This is what the store holds after a host that last looked an hour ago.
    let earlier = json!({ "timetable": format!("{soon} Some(\"UTC\")"), "handledUntil": Timestamp::now() - SignedDuration::from_hours(1) });
    Served::start(&world, &[]).kill();
    let mut ids = Vec::new();
    for _ in 0..2 {
        let store = rusqlite::Connection::open(world.home.join("store.db")).unwrap();
        store
            .execute(
                "REPLACE INTO marks VALUES ('schedule nightly', 'firings', ?)",
                [earlier.to_string()],
            )
            .unwrap();
        drop(store);
        let served = Served::start(&world, &[]);
        wait_until("the firing", || listed(&world)["lastStatus"] == "completed");
        ids.push(listed(&world)["lastTaskId"].clone());
        served.kill();
    }
    assert_eq!((&ids[0], world.events("queued").len()), (&ids[1], 1));
}

#[test]
fn a_firing_that_cannot_start_says_why_and_holds_nothing_up() {
    let world = World::faked(quick(1));
    schedule(&world, "dir = '/no/such/folder'");
    let served = Served::start(&world, &[]);
    wait_until("the firing", || listed(&world)["problem"].to_string().contains("/no/such/folder"));
    served.reaches(&served.submit(FIX), "completed");
    world.config("[schedules.nightly]\ncron = 'at three'\ntext = 'x'\ndir = '/'");
    world.host(&["schedule", "list"]).refuses(&["schedules.nightly.cron", "0 3 * * *"]);
}
