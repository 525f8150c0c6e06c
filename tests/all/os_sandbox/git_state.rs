//! These tests cover what git keeps beside its commits, and that it comes through the sandbox.

use rustix::process::Signal;
use serde_json::json;

use super::git::{COMMIT, repository};
use crate::support::script::{bash, says};
use crate::support::{FIX, Running, World, holds, wait_until};

#[test]
fn lfs_objects_go_in_and_come_out() {
    let world = repository();
    world.shell("git lfs install; git lfs track '*.bin'; echo one > big.bin; git add -A; git commit -qm lfs");
    let script = "rm big.bin; git checkout -- big.bin; grep -q one big.bin
                  for text in two three; do echo $text > big.bin; git commit -qam $text; done";
    world.inside(script).exits(0);
    assert_eq!(world.shell("git lfs fsck >&2; git checkout -q HEAD~; cat big.bin"), "two\n");
}

#[test]
fn git_crypt_works_in_the_checkout_and_in_a_tasks_worktree_without_its_key_inside() {
    let edit = "git status --short; echo more >> secret; git diff | grep -q '^+more' && git commit -qam edited";
    let mut world = repository().bare();
    world.script(json!([bash(edit), says("Done.")]));
    world.shell("git-crypt init; echo 'secret filter=git-crypt diff=git-crypt' > .gitattributes; echo plain > secret; git add -A; git commit -qm crypt");
    world.only_outside("cat .git/git-crypt/keys/default");
    let outcome = world.run(&["--worktree"]).ends("completed");
    world.inside(edit).exits(0);
    for commit in ["HEAD", outcome["branch"].as_str().unwrap()] {
        world.shell(&format!("git cat-file blob {commit}:secret | grep -qa GITCRYPT"));
        assert_eq!(
            world.shell(&format!("git cat-file --filters {commit}:secret")),
            "plain\nmore\n"
        );
    }
}

fn diverged() -> World {
    let world = repository();
    world.shell("echo a > calc.py; git commit -qam a; git checkout -q main; echo b > calc.py; git commit -qam b; git checkout -q work");
    world
}

#[test]
fn a_merge_or_a_rebase_that_the_run_began_can_be_finished_outside() {
    let world = diverged();
    world.inside("! git merge main").exits(0);
    assert_eq!(world.shell("git commit -qam merged; git log -1 --format=%s HEAD^2"), "b\n");

    let world = diverged();
    world.inside(&format!("{COMMIT}; ! git rebase main")).exits(0);
    let finish = "echo c > calc.py; git add -A; GIT_EDITOR=true git rebase --continue >&2; git log --format=%s work";
    assert_eq!(world.shell(finish), "inside\na\nb\nfirst\n");
}

#[test]
fn a_rebase_that_would_run_a_command_outside_does_not_come_out() {
    let world = diverged();
    holds(
        world.inside("! git rebase --exec 'touch ran' main").exits(0).stderr,
        &["would run a command"],
    );
    assert!(!world.has(".git/rebase-merge"));
}

#[test]
fn any_number_of_tags_come_out() {
    let world = repository();
    world.inside("for number in $(seq 250); do git tag v$number; done").exits(0);
    assert_eq!(world.shell("git tag | wc -l"), "250\n");
}

#[test]
fn what_the_user_stages_meanwhile_stays_staged() {
    let world = repository();
    let script =
        "echo x >> calc.py; git add calc.py; touch ready; until [ -e go ]; do sleep 0.05; done";
    let run = Running::start(&mut world.command(&["sandbox", ".", "--", "sh", "-ec", script]));
    wait_until("the staging", || world.has("ready"));
    world.shell("echo one > mine; git add mine; echo two > mine; touch go");
    run.finish().exits(0);
    assert_eq!(
        world.shell("git show :mine; git diff --cached --name-only"),
        "one\ncalc.py\nmine\n"
    );
}

#[test]
fn commits_are_signed_as_they_come_out_and_their_tags_follow() {
    let world = repository();
    world.sign_commits();
    world.only_outside("cat ~/signing-key");
    world.inside(&format!("{COMMIT}; git tag -am one v1; {COMMIT}")).exits(0);
    assert_eq!(
        world.shell("git status --short; git log --format='%G? %an%d'"),
        "G Ada (HEAD -> work)\nG Ada (tag: v1)\nN Ada (main)\n"
    );
}

#[test]
fn a_commit_works_in_a_sparse_and_blobless_clone() {
    let world = repository();
    world.shell(
        "mkdir far; echo x > far/file; git add -A; git commit -qm far; git config uploadpack.allowFilter true
         git clone -q --filter=blob:none --sparse \"file://$PWD\" ../thin",
    );
    world.inside_of("../thin", COMMIT).exits(0);
    assert_eq!(
        world.shell("cd ../thin; git status --short; git ls-tree -r --name-only HEAD"),
        "calc.py\nfar/file\nnew\n"
    );
}

#[test]
fn a_task_in_a_subfolder_changes_its_repository_whole_and_undo_covers_that() {
    let mut world = repository().bare();
    world.script(json!([bash("git switch -c fix newer"), says("Done.")]));
    world.shell(
        "mkdir -p apps/web; touch apps/web/main; git add -A; git commit -qm web
         git checkout -qb newer; echo newer > calc.py; git commit -qam newer; git checkout -q work",
    );
    let outcome = world.run(&["--dir", "apps/web"]).ends("completed");
    assert_eq!(outcome["changes"]["files"][0]["path"], "calc.py");
    assert_eq!(world.shell("git status --short --branch"), "## fix\n");
    world.host(&["undo", outcome["taskId"].as_str().unwrap()]).exits(0);
    assert_eq!(world.shell("git status --short --branch"), "## work\n");
}

/// Kills the host once its agent has run the script, and returns the task's id.
fn crash_after(world: &mut World, script: &str, options: &[&str]) -> String {
    let mut turn = says("Done.");
    (turn["meanwhile"], turn["stall_before"]) =
        (json!(format!("touch '{}/ready'", world.root.display())), json!(600));
    world.script(json!([bash(script), turn]));
    let run = world.start(&[&["run", FIX], options].concat());
    wait_until("the commit", || world.has("../ready"));
    run.signal(Signal::KILL);
    run.finish();
    wait_until("the lapse", || world.host(&["history"]).json()[0]["status"] != "running");
    world.host(&["history"]).json()[0]["taskId"].as_str().unwrap().into()
}

#[test]
fn a_crashed_runs_commit_is_undone_for_good() {
    let mut world = repository().bare();
    let id = crash_after(&mut world, COMMIT, &[]);
    assert_eq!(world.shell("git log --format=%s"), "inside\nfirst\n");
    world.host(&["undo", &id]).exits(0);
    world.inside("true").exits(0);
    assert_eq!(world.shell("git status --short; git log --format=%s"), "first\n");
}

#[test]
fn a_crashed_runs_branch_outlasts_the_pruning_of_its_worktree() {
    let mut world = repository().bare();
    crash_after(
        &mut world,
        &format!("git switch -qc aside; {COMMIT}; git switch -q -"),
        &["--worktree"],
    );
    world.host(&["prune"]).exits(0);
    assert_eq!(world.shell("git log --format=%s aside"), "inside\nfirst\n");
}
