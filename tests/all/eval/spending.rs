//! These tests cover the budget, the daily budget, stops and kills.

use rustix::process::Signal;

use super::*;
use crate::support::{holds, is_alive, wait_until};

#[test]
fn no_trial_starts_unless_its_cap_fits_what_is_left() {
    let world = world_with(vec![passes(0.4); 4]);
    write_file(&world, "budget-usd = 1\ncost-cap = 0.5\ntrials = 4", ONE_ARM);
    for _ in 0..2 {
        let done = eval(&world, &[]).exits(3);
        holds(&done.stderr, &["2 trials left", "may cost $0.50, and $0.20 is left"]);
        assert_eq!((scores(&done.json()), launches(&world).len()), (vec![(2, 2)], 2));
    }
    holds(&launches(&world)[0], &["--max-budget-usd=0.5"]);
    let report = eval(&world, &["--budget", "1.7"]).exits(0).json();
    assert_eq!((scores(&report), &report["spentUsd"]), (vec![(4, 4)], &json!(1.6)));
}

#[test]
fn after_a_trial_has_overrun_its_cap_room_is_kept_for_that() {
    let world = world_with(vec![fails(0.7); 2]);
    write_file(&world, "budget-usd = 1.3\ncost-cap = 0.5\ntrials = 2", ONE_ARM);
    let report = eval(&world, &[]).exits(3).json();
    assert_eq!((scores(&report), &report["spentUsd"]), (vec![(0, 1)], &json!(0.7)));
}

#[test]
fn trials_and_real_tasks_share_the_daily_budget() {
    let world = world_with(vec![fails(0.3), passes(0.3), passes(0.3)]);
    world.config("daily-budget-usd = 1.2\ndaily-attempts = 1");
    world.run(&["--cost-cap", "0.5"]).ends("completed");
    write_file(&world, "budget-usd = 10\ncost-cap = 0.5\ntrials = 3", ONE_ARM);
    let done = eval(&world, &[]).exits(3);
    holds(&done.stderr, &["daily budget of $1.20", "$0.30 is left today"]);
    assert_eq!(scores(&done.json()), [(2, 2)]);
    world.host(&["prune", "--older-than", "0s"]).exits(0);
    holds(&world.run(&["--cost-cap", "0.5"]).ends("aborted")["summary"], &["$0.90 is spent"]);
}

#[test]
fn neither_a_stop_nor_a_kill_loses_a_finished_trial() {
    let hangs = does("touch half-done; echo $$ > \"$FAKE_AGENT/pid\"; exec sleep 600", 0.0);
    let fresh = does(&format!("test ! -e half-done && {MEND}"), 0.1);
    let world = world_with(vec![passes(0.1), hangs.clone(), passes(0.1), hangs, fresh]);
    write_file(&world, "budget-usd = 5\ncost-cap = 1\ntrials = 3", ONE_ARM);
    let start = || {
        world.write("../fake/pid", "");
        let running = world.start(&["eval", FILE]);
        wait_until("the slow trial", || world.read("../fake/pid").ends_with('\n'));
        running
    };

    let running = start();
    eval(&world, &[]).refuses(&["another `eval` is running"]);
    assert_eq!(world.host(&["history"]).json(), json!([]));
    running.signal(Signal::INT);
    let report = running.finish().exits(3).json();
    assert_eq!((scores(&report), &report["stopped"]["by"]), (vec![(1, 1)], &json!("operator")));
    assert_eq!(leftovers(&world), "");

    let running = start();
    running.signal(Signal::KILL);
    running.finish();
    let report = eval(&world, &[]).exits(0).json();
    assert!(!is_alive(&world.read("../fake/pid")));
    // What the killed trial had spent is not known, so both budgets count its cap.
    assert_eq!((scores(&report), &report["spentUsd"]), (vec![(3, 3)], &json!(1.3)));
    assert_eq!((leftovers(&world), world.read("../host home/memory.jsonl")), Default::default());
    world.config("daily-budget-usd = 1.5");
    holds(&world.run(&[]).ends("aborted")["summary"], &["$1.30 is spent"]);
}

#[test]
fn a_trial_that_ended_just_before_a_kill_is_not_paid_for_twice() {
    // With a file in the place of the logs' folder, `eval` exits before it has cleared the trial away.
    let block = "cd \"$HERMES_HOST_HOME\"/evals/*/; touch logs";
    let world = world_with(vec![does(&format!("{MEND}; {block}"), 0.1)]);
    write_file(&world, "budget-usd = 5\ncost-cap = 1\ntrials = 1", ONE_ARM);
    eval(&world, &[]).exits(2);
    world.shell("cd \"$HERMES_HOST_HOME\"/evals/*/; rm logs; truncate -s -20 trials.jsonl");
    let report = eval(&world, &[]).exits(0).json();
    assert_eq!((scores(&report), &report["spentUsd"]), (vec![(1, 1)], &json!(0.1)));
    assert_eq!((launches(&world).len(), leftovers(&world)), (1, String::new()));
}

#[test]
fn a_kill_in_the_sandbox_leaves_nothing_once_the_eval_has_gone_on() {
    let stalls = json!({ "text": "Late.", "stall_before": 600 });
    let commits = bash("echo >> calc.py; git commit -qam half");
    let world = World::scripted(json!([commits, stalls, bash(MEND), says("Done.")]));
    world.commit_all();
    world.config("sandbox = true");
    write_file(&world, "budget-usd = 5\ncost-cap = 1\ntrials = 1", ONE_ARM);
    let running = world.start(&["eval", FILE]);
    wait_until("the second request", || world.requests().len() == 2);
    running.signal(Signal::KILL);
    running.finish();
    let done = eval(&world, &[]).exits(0);
    assert_eq!((scores(&done.json()), leftovers(&world)), (vec![(1, 1)], String::new()));
    assert_eq!(world.shell("cd '../host home/sandbox'; find . -mindepth 2"), "", "{}", done.stderr);
}

#[test]
fn an_arm_that_escalates_makes_both_attempts_in_one_trial() {
    let world = world_with(vec![fails(0.1), passes(0.3)]);
    let arm = "[[arms]]\nname = 'ladder'\nmodel = 'haiku'\nescalate = 'opus'\n";
    write_file(&world, "budget-usd = 1\ncost-cap = 0.5\ntrials = 1", arm);
    let report = eval(&world, &[]).exits(0).json();
    assert_eq!((scores(&report), &report["spentUsd"]), (vec![(1, 1)], &json!(0.4)));
    holds(&launches(&world)[1], &["--model=opus", "--max-budget-usd=0.4"]);
}
