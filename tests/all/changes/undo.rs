//! These tests cover snapshots, `diff` and `undo`.

use rustix::process::Signal;
use serde_json::json;

use super::{id, warnings, working};
use crate::support::script::*;
use crate::support::{FIX, World, holds, wait_until};

const USERS_WORK: &str = "echo stashed >> calc.py; git stash -q
    echo staged > staged; git add staged; echo mine >> calc.py; echo draft > notes; chmod 600 notes";

#[test]
fn a_diff_has_the_tasks_changes_alone_and_git_is_left_as_it_was() {
    let world = working(&["echo theirs >> calc.py; printf '\\0\\377' > blob; rm notes"]);
    world.shell(USERS_WORK);
    let git_state = "sha1sum .git/index; git for-each-ref; git stash list; git count-objects";
    let before = world.shell(git_state);
    let outcome = world.run(&[]).ends("completed");
    assert_eq!(world.shell(git_state), before);
    let expected = json!([
        { "path": "blob", "status": "added", "added": 0, "removed": 0 },
        { "path": "calc.py", "status": "modified", "added": 1, "removed": 0 },
        { "path": "notes", "status": "deleted", "added": 0, "removed": 1 },
    ]);
    assert_eq!(outcome["changes"]["files"], expected);
    holds(world.plain(&["show", id(&outcome)]).exits(0).stdout, &["modified calc.py (+1 -0)"]);
    world.shell(&format!("hermes-host diff {} | git apply --reverse", id(&outcome)));
    assert!(world.read("calc.py").ends_with("mine\n") && world.has("notes") && !world.has("blob"));
}

#[test]
fn a_run_that_is_cancelled_or_killed_can_be_undone() {
    for signal in [Signal::INT, Signal::KILL] {
        let world = World::faked(held(1));
        let run = world.start(&["run", FIX]);
        wait_until("the agent", || world.has("started"));
        // Within one tick of the clock, nothing tells the agent's last change from a later one.
        std::thread::sleep(std::time::Duration::from_millis(30));
        run.signal(signal);
        run.finish();
        let id = world.lines("../host home/memory.jsonl")[0]["taskId"].as_str().unwrap().to_owned();
        wait_until("the ending", || world.host(&["show", &id]).json()["changes"].is_object());
        world.host(&["undo", &id]).exits(0);
        assert!(!world.has("started"));
    }
}

#[test]
fn past_a_limit_or_without_git_the_run_goes_on_with_a_warning() {
    let mut world = working(&["echo 1 > a", "echo 2 > a", "echo 3 > a"]);
    world.shell("seq 1000 > large");
    for (limit, named) in [("max-files = 1", "max-files"), ("max-file-bytes = 100", "large")] {
        world.config(&format!("[snapshots]\n{limit}"));
        let outcome = world.run(&[]).ends("completed");
        assert_eq!(warnings(&outcome), ["no-snapshot"]);
        holds(&outcome["warnings"], &[named]);
    }
    world.config("");
    world.shell(
        "mkdir ../bin; ln -s $(python3 -c 'import sys; print(sys.executable)') ../bin/python3",
    );
    world.set("PATH", world.root.clone().join("bin").to_str().unwrap());
    let outcome = world.run(&[]).ends("completed");
    assert_eq!((warnings(&outcome), outcome["changes"].is_null()), (vec!["no-snapshot"], true));
    world.host(&["undo", id(&outcome)]).refuses(&["no snapshot"]);
}
