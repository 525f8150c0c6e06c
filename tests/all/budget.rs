//! These tests cover limits that span runs.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

#[test]
fn concurrent_runs_cannot_pass_the_budget_together() {
    let waits = json!([init(), { "shell": "until [ -e go ]; do sleep 0.1; done" }, success(0.1)]);
    let world = World::faked(json!(vec![waits; 5]));
    world.config("daily-budget-usd = 5");
    let runs: Vec<_> = (0..5).map(|_| world.start(&["run", FIX])).collect();
    wait_until("five verdicts", || world.events("gated").len() == 5);
    world.write("go", "");
    let mut codes: Vec<_> = runs.into_iter().map(|run| run.finish().code.unwrap()).collect();
    codes.sort();
    assert_eq!(codes, [0, 0, 3, 3, 3]);
}

fn set_budget(world: &World, usd: f64) {
    world.config(&format!("daily-budget-usd = {usd}\nserve.repos = ['file:///**']"));
}

/// Submits a task with this cap, and returns once it waits for the budget.
fn waiting(served: &Served, usd: f64, repo: Option<&str>) -> String {
    let id = served.submit(json!({ "text": FIX, "costCapUsd": usd, "repo": repo }));
    wait_until("the wait", || served.task(&id)["awaitedBudgetUsd"] == usd);
    id
}

#[test]
fn a_queued_task_waits_for_the_budget_and_holds_nothing_meanwhile() {
    let world = World::faked(quick(3));
    world.commit_all();
    set_budget(&world, 5.0);
    world.run(&[]).ends("completed");
    let served = Served::start(&world, &["--concurrency", "1"]);
    // A task by URL gets its worktree before its cap is known.
    world.shell("git clone -q --bare . ../shop.git");
    let dear = waiting(&served, 5.0, Some(&format!("file://{}/shop.git", world.root.display())));
    let cancelled = waiting(&served, 50.0, None);
    assert_eq!(served.task(&dear)["status"], "queued");
    assert_eq!(
        served.get(&format!("/v1/tasks/{dear}/report"))["waitsFor"],
        json!({ "kind": "budget", "neededUsd": 5.0, "leftUsd": 4.9, "budgetUsd": 5.0 })
    );
    assert_eq!(world.shell("find ../*-worktrees -name calc.py"), "");
    holds(world.plain(&["history"]).stdout, &["queued (budget)"]);
    holds(world.plain(&["show", &dear]).stdout, &["$0.10 is spent", "has $5.00 free"]);
    holds(world.plain(&["show", &cancelled]).stdout, &["more than the whole daily budget"]);

    served.kill();
    let served = Served::start(&world, &["--concurrency", "1"]);
    served.reaches(&served.submit(json!({ "text": FIX, "costCapUsd": 1 })), "completed");
    world.host(&["cancel", &cancelled]).exits(0);
    assert_eq!(served.reaches(&cancelled, "aborted")["awaitedBudgetUsd"], json!(null));
    assert_eq!(world.events("classified").len(), 4, "no waiting task has been tried again");

    set_budget(&world, 6.0);
    assert_eq!(served.reaches(&dear, "completed")["costCapUsd"], 5.0);
}

#[test]
fn waiting_tasks_start_in_turn_as_reservations_are_given_back() {
    let wait =
        json!({ "shell": "touch ../started; until [ -e ../go ]; do sleep 0.1; done; touch x" });
    let world = World::faked(json!(vec![json!([init(), wait, success(0.1)]); 4]));
    set_budget(&world, 3.0);
    let served = Served::start(&world, &["--concurrency", "4"]);
    let submit = |dir: &str| {
        world.write(&format!("{dir}/file"), "");
        served.submit(json!({ "text": FIX, "costCapUsd": 2, "dir": dir }))
    };
    let mut ids = vec![submit("first")];
    wait_until("the first task", || world.has("started"));
    ids.extend(["a", "b", "c"].map(submit));
    for id in &ids[1..] {
        wait_until("the wait", || served.task(id)["awaitedBudgetUsd"] == 2.0);
    }
    world.write("go", "");
    ids.iter().for_each(|id| drop(served.reaches(id, "completed")));
    let started = world.events("spawned").into_iter().map(|it| it["runId"].clone());
    assert_eq!(json!(Vec::from_iter(started)), json!(ids));
    assert_eq!(world.events("classified").len(), 7, "each has been woken once");
}

#[test]
fn a_waiting_task_starts_when_the_day_has_turned() {
    let mut world = World::faked(quick(1));
    set_budget(&world, 1.0);
    // At any moment, the days of these two zones began twelve hours apart.
    let midnight = |zone: &&str| {
        let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::get(zone).unwrap());
        now.start_of_day().unwrap().timestamp()
    };
    let mut zones = ["Etc/GMT+6", "Etc/GMT-6"];
    zones.sort_by_key(midnight);
    let spent = json!({
        "taskId": "earlier",
        "kind": "completed",
        "payload": { "costUsd": 0.5 },
        "occurredAt": (midnight(&zones[1]) - jiff::SignedDuration::from_mins(1)).to_string(),
    });
    world.write("../host home/memory.jsonl", &format!("{spent}\n"));
    world.set("TZ", zones[0]);
    let served = Served::start(&world, &[]);
    let id = waiting(&served, 1.0, None);
    served.kill();
    world.set("TZ", zones[1]);
    Served::start(&world, &[]).reaches(&id, "completed");
}

#[test]
fn a_patterns_cap_above_the_whole_budget_is_lowered_to_what_is_left() {
    let world = World::faked(json!(vec![json!([init(), success(0.3)]); 2]));
    set_budget(&world, 1.0);
    holds(&world.run(&[]).ends("aborted")["summary"], &["--cost-cap 1.00"]);
    let served = Served::start(&world, &[]);
    for cap in [1.0, 0.7] {
        assert_eq!(served.reaches(&served.submit(FIX), "completed")["costCapUsd"], cap);
    }
    let last = served.submit(FIX);
    wait_until("the wait", || served.task(&last)["awaitedBudgetUsd"] == 0.5);
}
