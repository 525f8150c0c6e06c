//! These tests show with the real CLI that there is no false "done".

use serde_json::{Value, json};

use super::{changed, id, warnings};
use crate::support::script::*;
use crate::support::{World, holds};

const CHECK: [&str; 2] = ["--verify", "python3 -B -m unittest -q"];
const REPAIR: &str = "sed -i 's/a - b/a + b/' calc.py";
const TEST: &str = "import unittest, calc\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(calc.add(1, 2), 3)\n";

fn tested(turns: Value) -> World {
    let world = World::scripted(json!({ "turns": turns, "hears_reminders": true }));
    world.write("test_calc.py", TEST);
    world.commit_all();
    world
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
