//! These tests cover landings after somebody has done the unexpected to a branch.

use serde_json::{Value, json};

use super::branches::{SUGGEST, follow_up, push, review, subjects, with_remote};
use super::{id, warnings};
use crate::support::{FIX, World, holds};

const UNATTENDED: [&str; 4] = ["--worktree", "--verify", "true", "--land=push"];
const DRAFT: &str = "echo x > draft; git add -A; git commit -qm 'private draft'";
const THEIRS: &str =
    "cd ../other; echo theirs > calc.py; git commit -qam theirs; git push -q origin main";

fn pushed_files(world: &World, task: &Value) -> String {
    world.shell(&format!("git -C ../remote diff --name-only main...{}", task["branch"]))
}

#[test]
fn a_follow_up_lands_after_what_the_user_has_committed_on_its_branch_meanwhile() {
    let world =
        with_remote(&["echo 1 > a", "echo 2 > b; git add -A; git commit -qm b; echo 3 > c"]);
    let first = world.run(&["--worktree"]).ends("completed");
    world.host(&["land", id(&first)]).exits(0);
    world.shell(&format!("git checkout -q {}", first["branch"]));
    let second = follow_up(&world, &first);
    world.shell("echo 4 > d; git add -A; git commit -qm hand; git checkout -q main");
    push(&world, &second);
    assert_eq!(pushed_files(&world, &first), "a\nb\nc\nd\n");
}

#[test]
fn a_commit_that_only_another_remote_has_is_still_private() {
    let world = with_remote(&["echo 1 > a"]);
    world.shell(&format!(
        "{DRAFT}; git init -q --bare ../backup; git remote add backup ../backup; git push -q backup main"
    ));
    holds(&world.run(&UNATTENDED).ends("completed")["landed"]["refusal"], &["private draft"]);
}

#[test]
fn rebase_leaves_out_a_private_commit_that_the_agent_has_brought_in() {
    let world = with_remote(&["echo 1 > a", "git rebase -q main"]);
    let first = world.run(&["--worktree"]).ends("completed");
    push(&world, &first);
    world.shell(DRAFT);
    world.host(&["land", id(&follow_up(&world, &first)), "--rebase", "--push"]).exits(0);
    assert_eq!(subjects(&world, "../remote", &first), format!("{FIX}\n"));
}

#[test]
fn a_conflict_that_is_left_open_is_not_landed_until_a_follow_up_has_resolved_it() {
    for (begin, finish) in [("merge", "commit -q --no-edit"), ("rebase", "rebase --continue")] {
        let resolve = format!("echo both > calc.py; git add -A; GIT_EDITOR=true git {finish}");
        let world = with_remote(&[
            "echo mine > calc.py",
            &format!("git {begin} origin/main; true"),
            &resolve,
        ]);
        let first = world.run(&["--worktree"]).ends("completed");
        push(&world, &first);
        world.shell(THEIRS);
        let stuck = follow_up(&world, &first);
        world.host(&["land", id(&stuck), "--push"]).refuses(&[begin, "`continue`"]);
        push(&world, &follow_up(&world, &stuck));
        let history = world.shell(&format!("git -C ../remote log -p -m main..{}", first["branch"]));
        assert!(history.contains("+both") && !history.contains("<<<<<<<"), "{history}");
    }
}

#[test]
fn what_the_set_up_has_made_does_not_hold_a_follow_up_back() {
    let world = with_remote(&["echo 1 > a", "echo 2 > b"]);
    world.write(
        ".hermes-host.toml",
        "setup = 'mkdir env; echo $$ > env/tool'\nverify = 'test -e env/tool'",
    );
    world.shell("git add -A; git commit -qm settings; git push -q");
    let first = world.run(&["--worktree", "--trust-folder", "--land=push"]).ends("completed");
    world.host(&["prune"]).exits(0);
    let second = follow_up(&world, &first);
    assert_eq!(warnings(&second), ["unproven"]);
    assert!(!world.host(&["land", id(&second), "--push"]).exits(0).stderr.contains("env/tool"));
    assert_eq!(pushed_files(&world, &first), "a\nb\n");
}

#[test]
fn a_name_that_the_remote_has_for_another_branch_is_refused() {
    let world = with_remote(&["echo 1 > a"]);
    world.shell("git -C ../remote branch release main");
    let task = world.run(&["--worktree"]).ends("completed");
    world
        .host(&["land", id(&task), "--branch", "release", "--push"])
        .refuses(&["origin/release exists"]);
    assert_eq!(world.shell("git -C ../remote log --all --format=%s"), "first\n");
}

#[test]
fn a_commit_that_a_reviewer_has_removed_does_not_come_back() {
    let world = with_remote(&["echo 1 > a; git add -A; git commit -qm a; echo 2 > b"]);
    let task = world.run(&["--worktree"]).ends("completed");
    push(&world, &task);
    review(&world, &task, "git reset -q --hard HEAD~");
    world.host(&["land", id(&task), "--push"]).refuses(&["not pushed", "has taken", FIX]);
    assert_eq!(pushed_files(&world, &task), "a\n");
}

#[test]
fn a_pushed_branch_is_not_left_behind_unattended() {
    let world = with_remote(&["echo 1 > a", "echo 2 > b", "echo 3 > c"]);
    let first = world.run(&UNATTENDED).ends("completed");
    let second = follow_up(&world, &first);
    world.host(&["land", id(&first), "--push"]).refuses(&["already, with a follow-up's"]);
    world.host(&["undo", id(&second)]).exits(0);
    let third = follow_up(&world, &first);
    assert_eq!(third["landed"], Value::Null);
    holds(world.host(&["land", id(&third)]).exits(0).stderr, &["has been undone"]);
}

#[test]
fn a_follow_up_to_merged_work_begins_a_new_branch_at_the_base() {
    for merge in ["--no-ff", "--squash"] {
        let world = with_remote(&["echo 1 > a", "cat later > b"]);
        let first = world.run(&UNATTENDED).ends("completed");
        world.shell(&format!(
            "cd ../other; git fetch -q; git merge -q {merge} -m merged origin/{}; echo 2 > later
             git add -A; git commit -qm later; git push -q",
            first["branch"]
        ));
        world.host(&["land", id(&first), "--rebase"]).refuses(&["all of its changes already"]);
        let second = follow_up(&world, &first);
        assert_ne!(second["branch"], first["branch"]);
        assert_eq!(second["landed"]["pushed"], json!(true));
        assert_eq!(subjects(&world, "../remote", &second), "go on\n");
        assert_eq!(world.shell(&format!("git -C ../remote show {}:b", second["branch"])), "2\n");
    }
}

#[test]
fn a_reviewers_commit_outlasts_a_rebase_that_is_pushed_later_and_a_new_message() {
    let world = with_remote(&["echo 1 > a"]);
    let task = world.run(&["--worktree"]).ends("completed");
    push(&world, &task);
    world.shell(THEIRS);
    review(&world, &task, SUGGEST);
    world.host(&["land", id(&task), "--push", "-m", "other"]).refuses(&["stays as it is"]);
    world.host(&["land", id(&task), "--rebase"]).exits(0);
    push(&world, &task);
    assert_eq!(subjects(&world, "../remote", &task), format!("suggestion\n{FIX}\n"));
}

#[test]
fn a_commit_made_by_hand_in_a_landed_worktree_is_named() {
    let world = with_remote(&["echo 1 > a"]);
    let task = world.run(&["--worktree"]).ends("completed");
    push(&world, &task);
    let commit = world.shell(&format!(
        "cd {}; echo 2 > b; git add -A; git commit -qm hand; git rev-parse HEAD",
        task["worktree"]
    ));
    holds(world.host(&["land", id(&task)]).exits(0).stderr, &[&commit[..8], "cherry-pick"]);
    assert_eq!(world.host(&["discard", id(&task)]).exits(0).json()["commit"], commit.trim());
}

#[test]
fn a_landing_that_dies_after_its_push_is_finished_with_the_same_commit() {
    let world = with_remote(&["echo 1 > a"]);
    let task = world.run(&["--worktree"]).ends("completed");
    world.write("../remote/hooks/post-receive", "#!/bin/sh\ntouch ../pushed; sleep 2\n");
    world.shell("chmod +x ../remote/hooks/post-receive");
    let landing = world.start(&["land", id(&task), "--push"]);
    crate::support::wait_until("the push", || world.has("../pushed"));
    drop(landing);
    let pushed = world.shell(&format!("sleep 1; git -C ../remote rev-parse {}", task["branch"]));
    assert_eq!(world.host(&["land", id(&task), "--push"]).exits(0).json()["commit"], pushed.trim());
}
