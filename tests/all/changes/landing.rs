//! These tests cover `land`, `discard` and `prune`.

use serde_json::json;

use super::{id, working};
use crate::support::holds;

#[test]
fn land_commits_the_tasks_changes_and_none_of_the_users() {
    let world = working(&["sed -i 1s/1/agent/ long; echo x > new"]);
    world.shell(
        "seq 20 > long; git add long; git commit -qm long; echo user >> long; echo x > mine",
    );
    let outcome = world.run(&[]).ends("completed");
    let status = world.shell("git status --porcelain --branch");
    let landed = world.host(&["land", id(&outcome)]).exits(0).json();
    let branch = landed["branch"].as_str().unwrap();
    assert!(branch.starts_with("hermes/fix-the-bug-in-calc-py-"), "{branch}");
    assert_eq!(
        world.shell(&format!("git diff --numstat main {branch}")),
        "1\t1\tlong\n1\t0\tnew\n"
    );
    assert_eq!(
        world.shell(&format!("git log -1 --format=%B {branch}")),
        "fix the bug in calc.py\n\n"
    );
    assert_eq!(world.shell("git status --porcelain --branch"), status);
    assert_eq!(world.host(&["land", id(&outcome)]).exits(0).json(), landed);
    world.host(&["land", id(&outcome), "--push"]).refuses(&["no remote"]);
}

#[test]
fn the_commands_pass_on_their_options_and_remarks() {
    let world = working(&["echo x > new"; 2]);
    let [landed, unlanded] = [(); 2].map(|()| world.run(&["--worktree"]).ends("completed"));
    world.write(&format!("{}/by-hand", landed["worktree"].as_str().unwrap()), "the user's");
    holds(world.host(&["land", id(&landed)]).exits(0).stderr, &["not landed: by-hand"]);
    assert_eq!(world.host(&["discard", id(&landed)]).exits(0).json()["isBranchKept"], true);
    assert_eq!(world.shell(&format!("git diff --name-only main {}", landed["branch"])), "new\n");

    let worktree = unlanded["worktree"].as_str().unwrap();
    assert_eq!(world.host(&["prune"]).exits(0).json()["kept"][0]["worktree"], worktree);
    for (options, is_kept) in [(&["--unlanded", "--dry-run"][..], true), (&["--unlanded"], false)] {
        let pruned = world.host(&[&["prune"], options].concat()).exits(0).json();
        assert_eq!((&pruned["worktrees"], world.has(worktree)), (&json!([worktree]), is_kept));
    }
}
