//! Limits that span runs.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, World, holds, wait_until};

#[test]
fn the_daily_budget_spans_runs() {
    let world = World::faked(json!(vec![json!([init(), success(1.0)]); 3]));
    world.config("daily-budget-usd = 3.5");
    world.run(&[]).ends("completed");
    let second = world.run(&[]).ends("completed");
    world.host(&["memory", "forget", second["taskId"].as_str().unwrap()]).exits(0);
    holds(
        &world.run(&[]).ends("aborted")["summary"],
        &["daily budget of $3.50", "--cost-cap 1.50"],
    );
    world.run(&["--cost-cap", "1.50"]).ends("completed");
}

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

#[test]
fn a_task_that_never_gets_done_is_not_paid_for_all_night() {
    let world = World::faked(json!(vec![json!([init(), success(1.0)]); 3]));
    world.config("daily-attempts = 2\nmax-interventions = 0");
    world.run(&["--verify", "false"]).ends("failed");
    world.run(&["--verify", "false"]).ends("failed");
    holds(&world.run(&[]).ends("aborted")["summary"], &["2 times today", "daily-attempts"]);
    world.host(&["run", "fix some other bug"]).ends("completed");
}
