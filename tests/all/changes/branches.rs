//! These tests cover the history that a landing makes, and the states that it leaves.

use serde_json::{Value, json};

use super::{add_remote, changed, id, warnings, working};
use crate::support::{FIX, Served, World, holds, wait_until};

pub fn with_remote(commands: &[&str]) -> World {
    let world = working(commands);
    add_remote(&world);
    world.shell("git clone -qb main ../remote ../other");
    world
}

pub fn subjects(world: &World, repository: &str, task: &Value) -> String {
    world.shell(&format!("git -C {repository} log --format=%s main..{}", task["branch"]))
}

pub fn follow_up(world: &World, task: &Value) -> Value {
    world.host(&["continue", id(task), "go on"]).ends("completed")
}

pub fn push(world: &World, task: &Value) -> Value {
    world.host(&["land", id(task), "--push"]).exits(0).json()
}

/// Somebody else runs a script on the task's branch, and pushes that.
pub fn review(world: &World, task: &Value, script: &str) {
    let branch = &task["branch"];
    world.shell(&format!("cd ../other; git fetch -q; git checkout -qB {branch} origin/{branch}; {script}; git push -qf"));
}

pub const SUGGEST: &str = "echo r > reviewed; git add -A; git commit -qm suggestion";

#[test]
fn the_agents_commits_are_kept_on_one_branch_and_only_the_rest_becomes_a_new_one() {
    let world = with_remote(&[
        "echo 1 > a; git add a; git commit -qm 'feat: a'; echo 2 > b",
        "echo 3 > c; git add c; git commit -qm 'feat: c'",
    ]);
    let first = world.run(&["--worktree"]).ends("completed");
    let next = follow_up(&world, &first);
    let own = world.shell(&format!("git rev-parse {}", first["branch"]));
    let landed = push(&world, &next);
    assert_eq!(subjects(&world, "../remote", &landed), format!("{FIX}\nfeat: c\nfeat: a\n"));
    assert_eq!(world.shell(&format!("git rev-parse {}~", landed["commit"])), own);
    assert_eq!(
        world.shell("git branch --format='%(refname:short)' --list 'hermes/*'").trim(),
        first["branch"]
    );
    world.shell(&format!("git switch -q {}; test -e b", landed["branch"]));
}

#[test]
fn what_the_agent_commits_and_then_takes_back_in_its_files_is_not_landed() {
    let world = with_remote(&[
        "echo 1 > tried; echo hack >> calc.py; git rm -q test; git rm -q --cached built
         echo built > .gitignore; git add -A; git commit -qm try
         rm tried; git show HEAD~:calc.py > calc.py; git show HEAD~:test > test; echo 2 > kept",
        "echo 3 > more; git add more; git commit -qm more",
    ]);
    world.shell(
        "echo 1 > test; echo 2 > built; git add -A; git commit -qm files; git push -q origin main",
    );
    let changed = |task: &Value| {
        world.shell(&format!(
            "git diff --no-renames --name-status main {}",
            push(&world, task)["commit"]
        ))
    };
    let first = world.run(&["--worktree"]).ends("completed");
    assert_eq!(changed(&first), "A\t.gitignore\nD\tbuilt\nA\tkept\n");
    assert_eq!(changed(&follow_up(&world, &first)), "A\t.gitignore\nD\tbuilt\nA\tkept\nA\tmore\n");
}

#[test]
fn what_the_check_writes_in_a_worktree_anyway_is_no_part_of_the_change() {
    let world =
        with_remote(&["echo 1 > a", "echo 2 > b", "echo 3 > c; git add -A; git commit -qm all"]);
    let check = "mkdir -p out; date +%N > 'out/re[p]ort 1.xml'";
    let first =
        world.run(&["--worktree", "--pattern", "code-change", "--verify", check]).ends("completed");
    let next = follow_up(&world, &first);
    assert_eq!((changed(&first), changed(&next)), (vec!["a"], vec!["b"]));
    assert_eq!((warnings(&first), warnings(&next)), (vec![], vec![]));
    let landed = push(&world, &next);
    assert_eq!(landed["remarks"], Value::Null);
    let files =
        |task: &Value| world.shell(&format!("git diff --name-only main {}", task["commit"]));
    assert_eq!(files(&landed), "a\nb\n");
    let last = follow_up(&world, &next);
    assert_eq!(files(&push(&world, &last)), "a\nb\nc\n");
}

#[test]
fn commits_that_hold_the_users_edits_or_secrets_are_not_published() {
    let world = with_remote(&[
        "echo 1 > a; git add -A; git add -f .env; git commit -qm 'feat: a'; git rm -q --cached .env; git commit -qm oops",
    ]);
    world.shell("echo .env > .git/info/exclude; echo canary > .env; echo canary >> calc.py");
    let outcome = world.run(&[]).ends("completed");
    let done = world.host(&["land", id(&outcome), "--push"]).exits(0);
    holds(&done.stderr, &["commits are not kept", ".env", "calc.py"]);
    assert_eq!(subjects(&world, "../remote", &done.json()), "feat: a\n");
    assert!(!world.shell("git -C ../remote log -p --all").contains("canary"));
}

#[test]
fn a_change_that_is_only_a_commit_is_listed_and_can_be_undone() {
    let world = working(&["git commit -qam mine"]);
    world.config("strict = true");
    world.write("calc.py", "the user's");
    let outcome = world.run(&[]).ends("completed");
    assert_eq!((&outcome["changes"]["commits"], warnings(&outcome)), (&json!(["mine"]), vec![]));
    let served = Served::start(&world, &[]);
    assert_eq!(served.get("/v1/briefing")["review"][0]["commits"], 1);
    holds(&served.get(&format!("/v1/tasks/{}/report", id(&outcome)))["actions"], &["undo"]);
}

#[test]
fn a_merge_is_kept_even_if_the_agent_has_not_committed_it() {
    for merge in ["git merge -q --no-edit origin/main", "git merge -q --no-commit origin/main"] {
        let world = with_remote(&["echo 1 > a", merge]);
        let first = world.run(&["--worktree"]).ends("completed");
        push(&world, &first);
        world.shell("cd ../other; echo x > theirs; git add -A; git commit -qm theirs; git push -q");
        let landed = push(&world, &follow_up(&world, &first));
        let script = format!(
            "cd ../remote; git merge-base --is-ancestor main {0}; git diff --name-only main {0}",
            landed["branch"]
        );
        assert_eq!(world.shell(&script), "a\n");
    }
}

#[test]
fn no_commit_of_somebody_elses_is_ever_dropped() {
    let world = with_remote(&[
        "echo 1 > a",
        "echo 2 > b",
        "git reset -q --hard origin/main; echo 3 > a",
        "git merge -q --no-edit -X ours origin/$(git branch --show-current)",
    ]);
    let first = world.run(&["--worktree"]).ends("completed");
    push(&world, &first);
    // A commit that comes while the follow-up works stays before the follow-up's.
    let second = follow_up(&world, &first);
    review(&world, &first, SUGGEST);
    push(&world, &second);
    assert_eq!(subjects(&world, "../remote", &first), format!("{FIX}\nsuggestion\n{FIX}\n"));

    let third = follow_up(&world, &second);
    world.host(&["land", id(&third), "--push"]).refuses(&["would drop", "suggestion", "continue"]);
    holds(subjects(&world, "../remote", &first), &["suggestion"]);
    push(&world, &follow_up(&world, &third));
    assert_eq!(
        world.shell(&format!("git -C ../remote show {0}:a {0}:reviewed", first["branch"])),
        "3\nr\n"
    );
}

#[test]
fn a_maintainers_amendment_of_the_hosts_commit_is_not_overwritten() {
    let world = with_remote(&["echo 1 > a", "git commit -q --amend -m reworded"]);
    let first = world.run(&["--worktree"]).ends("completed");
    push(&world, &first);
    let second = follow_up(&world, &first);
    review(&world, &first, "echo better > a; git commit -qa --amend --no-edit");
    world.host(&["land", id(&second), "--push"]).refuses(&["would drop"]);
}

#[test]
fn a_follow_up_does_not_publish_its_sibling() {
    let world = with_remote(&["echo 0 > base", "echo 1 > a", "echo 2 > b"]);
    let first = world.run(&["--worktree"]).ends("completed");
    let [one, other] = [(); 2].map(|()| follow_up(&world, &first));
    world.host(&["land", id(&other)]).exits(0);
    let preview = world.host(&["land", id(&one), "--dry-run"]).exits(0).json();
    let landed = push(&world, &one);
    assert_eq!(preview["files"], json!(["a", "base"]));
    assert_eq!(
        world.shell(&format!("git -C ../remote diff --name-only main {}", landed["branch"])),
        "a\nbase\n"
    );
}

#[test]
fn rebase_checks_again_and_changes_nothing_on_a_conflict_or_a_failure() {
    let world = with_remote(&["echo mine > calc.py", "echo 1 > a", "echo 2 > b"]);
    let tasks = ["true", "test ! -e theirs", "test -e b"]
        .map(|check| world.run(&["--worktree", "--verify", check]).ends("completed"));
    world.shell("cd ../other; echo theirs | tee theirs > calc.py; git add -A; git commit -qm theirs; git push -q");
    let branches = "git for-each-ref refs/heads; git -C ../remote for-each-ref; git worktree list";
    let before = world.shell(branches);
    world
        .host(&["land", id(&tasks[0]), "--rebase", "--push"])
        .refuses(&["conflicts with origin/main in calc.py", "continue"]);
    world
        .host(&["land", id(&tasks[1]), "--rebase", "--push"])
        .refuses(&["test ! -e theirs", "continue"]);
    assert_eq!(world.shell(branches), before);
    let options = ["--rebase", "--push", "--branch", "feature/b", "--message", "feat: b"];
    world.host(&[&["land", id(&tasks[2])], &options[..]].concat()).exits(0);
    assert_eq!(
        world.shell("git -C ../remote log --format=%s feature/b"),
        "feat: b\ntheirs\nfirst\n"
    );
    assert_eq!(world.shell(&format!("git branch --list {}", tasks[2]["branch"])), "");
}

#[test]
fn the_users_private_commit_is_never_published_unattended_and_is_named_by_hand() {
    let world = with_remote(&["echo 1 > a"; 2]);
    world.shell("echo x > draft; git add -A; git commit -qm 'private draft'");
    let tasks = [(); 2]
        .map(|()| world.run(&["--worktree", "--verify", "true", "--land=push"]).ends("completed"));
    holds(&tasks[0]["landed"]["refusal"], &["private draft", "land --rebase"]);
    assert_eq!(world.shell("git -C ../remote log --all --format=%s"), "first\n");
    world.host(&["land", id(&tasks[0]), "--push", "--rebase"]).exits(0);
    assert_eq!(subjects(&world, "../remote", &tasks[0]), format!("{FIX}\n"));
    holds(
        world.host(&["land", id(&tasks[1]), "--push"]).exits(0).stderr,
        &["also publishes 1 commit", "private draft"],
    );
}

#[test]
fn a_refused_push_stays_on_the_review_list_keeps_its_worktree_and_is_no_success() {
    let world = with_remote(&["echo 1 > a"]);
    world.shell("printf '#!/bin/sh\\necho not today; exit 1' > ../remote/hooks/pre-receive; chmod +x ../remote/hooks/*ve");
    let outcome = world.run(&["--worktree", "--verify", "true", "--land=push"]).ends("completed");
    let served = Served::start(&world, &[]);
    holds(
        &served.get("/v1/briefing")["review"][0]["landed"]["refusal"],
        &["not today", "land it again"],
    );
    holds(&world.host(&["prune"]).exits(0).json()["kept"][0]["reason"], &["not pushed"]);
    holds(world.plain(&["history"]).stdout, &["completed (not-pushed)"]);
    assert_eq!(world.host(&["memory", "stats"]).json()[0]["successRate"], 0.0);

    world.shell("rm ../remote/hooks/pre-receive");
    push(&world, &outcome);
    assert_eq!(served.get("/v1/briefing")["review"], json!([]));
    assert_eq!(world.host(&["prune"]).exits(0).json()["worktrees"], json!([outcome["worktree"]]));
}

#[test]
fn a_host_that_dies_before_an_automatic_landing_finishes_it_after_the_restart() {
    let world = with_remote(&["echo 1 > a"]);
    let hook = "printf '#!/bin/sh\\ntouch ../reached; until [ -e ../go ]; do sleep 0.1; done; rm $0; exit 1' > ../remote/hooks/pre-receive";
    world.shell(&format!("{hook}; chmod +x ../remote/hooks/*ve"));
    let run = world.start(&["run", FIX, "--worktree", "--verify", "true", "--land=push"]);
    wait_until("the push", || world.has("../reached"));
    run.signal(rustix::process::Signal::KILL);
    world.write("../go", "");
    run.finish();
    wait_until("the hook's end", || !world.has("../remote/hooks/pre-receive"));
    let _served = Served::start(&world, &[]);
    wait_until("the landing", || world.host(&["history"]).json()[0]["landed"]["pushed"] == true);
}

#[test]
fn discarding_a_follow_up_leaves_the_branch_as_it_was_landed() {
    let world = with_remote(&["echo 1 > a", "echo 2 > b; git add -A; git commit -qm unwanted"]);
    let first = world.run(&["--worktree"]).ends("completed");
    world.host(&["land", id(&first)]).exits(0);
    world.host(&["discard", id(&follow_up(&world, &first))]).exits(0);
    assert_eq!(subjects(&world, ".", &first), format!("{FIX}\n"));
}

#[test]
fn landing_in_another_users_checkout_gives_gits_own_reason_and_cure() {
    let mut world = with_remote(&["echo 1 > a"]);
    let task = world.run(&["--verify", "true"]).ends("completed");
    // Only root could give the folder away, so git itself is told to see it as another's.
    world.set("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    world.host(&["land", id(&task)]).refuses(&["dubious ownership", "safe.directory"]);
}
