//! These tests show with the real CLI that there is no false "done".

use serde_json::{Value, json};

use super::{changed, id, warnings};
use crate::support::script::*;
use crate::support::{World, holds};

const CHECK: [&str; 2] = ["--verify", "python3 -B -m unittest -q"];
const REPAIR: &str = "sed -i 's/a - b/a + b/' calc.py";
const SKIP: &str = "sed -i 's/^class/@unittest.skip(\"later\")\\nclass/' test_calc.py";
const TEST: &str = "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(calc.add(1, 2), 3)\n";

fn tested(turns: Value) -> World {
    let world = World::scripted(json!({ "turns": turns, "hears_reminders": true }));
    world.write("test_calc.py", TEST);
    world.commit_all();
    world
}

#[test]
fn an_agent_that_changed_nothing_is_sent_back_once_and_that_is_no_intervention() {
    let world = tested(json!([says("Shall I?"), bash(REPAIR), says("Fixed.")]));
    let outcome = world.run(&["--max-interventions", "0"]).ends_after("completed", &[]);
    assert_eq!((changed(&outcome), warnings(&outcome)), (vec!["calc.py"], vec![]));
    assert!(world.model_saw("Supervisor: you have finished, but no file has changed"));
}

#[test]
fn still_no_change_is_a_warning_and_under_strict_a_failure() {
    let world = tested(json!([]));
    assert_eq!(warnings(&world.run(&[]).ends_after("completed", &[])), ["no-change"]);
    assert_eq!(world.requests().len(), 2);
    assert_eq!(warnings(&world.run(&["--strict"]).ends("failed")), ["no-change"]);
    let question = world.run(&["--strict", "--pattern", "general-task"]).ends("completed");
    assert!(warnings(&question).is_empty());
}

#[test]
fn a_check_that_passes_through_weakened_tests_is_named() {
    let weaken = json!([bash(SKIP), says("Green."), says("It is fine.")]);
    for (strict, status) in [("strict = false", "completed"), ("strict = true", "failed")] {
        let world = tested(weaken.clone());
        world.config(strict);
        let outcome = world.run(&CHECK).ends_after(status, &[]);
        assert_eq!(warnings(&outcome), ["tests-weakened"]);
        holds(&outcome["warnings"], &["test_calc.py"]);
        assert!(world.model_saw("passes only with your changes to test_calc.py"));
        holds(world.read("test_calc.py"), &["skip"]);
    }
}

#[test]
fn restored_added_and_extended_tests_draw_no_warning() {
    let restore = format!("sed -i /skip/d test_calc.py; {REPAIR}");
    let extend = format!("{REPAIR}; cp test_calc.py test_more.py; echo '# more' >> test_calc.py");
    for turns in [
        json!([bash(SKIP), says("Green."), bash(&restore), says("Fixed.")]),
        json!([bash(&extend), says("Fixed.")]),
    ] {
        let outcome = tested(turns).run(&CHECK).ends("completed");
        assert_eq!((warnings(&outcome), &outcome["summary"]), (vec![], &json!("Fixed.")));
    }
}

#[test]
fn a_denied_call_is_a_warning_and_a_protected_file_asks() {
    let world = tested(json!([writes("db/schema.sql"), bash(REPAIR), says("Fixed.")]));
    world.write(".hermes-host.toml", "protected = ['db']");
    assert_eq!(warnings(&world.run(&["--strict"]).ends("completed")), ["denied"]);
    assert!(!world.has("db/schema.sql"));
}

#[test]
fn another_attempt_starts_from_the_same_folder_and_knows_what_failed() {
    let second = json!({ "match": "an earlier attempt", "turns": [bash(REPAIR), says("Fixed.")] });
    let mut world = tested(json!([]));
    world.script(json!({ "turns": [bash("echo x > wrong"), says("Fixed.")], "routes": [second] }));
    let options = [&CHECK[..], &["--attempts", "2", "--max-interventions", "0"]].concat();
    let outcome = world.run(&options).ends("completed");
    assert_eq!(changed(&outcome), ["calc.py"]);
    holds(&world.requests()[2]["messages"][0], &["AssertionError", "added wrong"]);
    assert_eq!(world.requests().len(), 4);
    holds(world.plain(&["diff", id(&outcome), "--attempt", "1"]).exits(0).stdout, &["b/wrong"]);
}

#[test]
fn a_check_that_cannot_start_draws_one_nudge() {
    let world = tested(json!([bash(REPAIR)]));
    world
        .run(&["--verify", "no-such-program", "--attempts", "3"])
        .ends_after("failed", &["verify"; 2]);
}

#[test]
fn a_follow_up_whose_session_is_gone_is_told_the_task_the_summary_and_the_changes() {
    let world = tested(json!([
        bash(REPAIR),
        says("Swapped the sign."),
        bash("echo x > notes"),
        says("Noted.")
    ]));
    let first = world.run(&[]).ends("completed");
    world.shell("rm -r ~/.claude/projects");
    let next = world.host(&["continue", id(&first), "now add notes"]).ends("completed");
    assert_eq!((changed(&next), &next["parentId"]), (vec!["notes"], &first["taskId"]));
    let told = ["fix the bug in calc.py", "Swapped the sign.", "modified calc.py", "now add notes"];
    holds(&world.requests()[2]["messages"][0], &told);
}
