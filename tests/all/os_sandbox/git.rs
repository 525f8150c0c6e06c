//! These tests cover git inside the sandbox, and which of its effects hold outside.

use rustix::process::Signal;

use crate::support::{Running, World, holds, wait_until};

/// Makes a repository that is on the branch `work`, and also has `main`.
pub fn repository() -> World {
    let world = World::new();
    world.shell(
        "git config --global user.name Ada; git config --global user.email ada@example.test
         git init -qb main; git add -A; git commit -qm first; git checkout -qb work",
    );
    world
}

pub const COMMIT: &str = "echo x >> new; git add -A; git commit -qm inside";

/// This script tries each way of having the user's git run a command. A refusal does not end the
/// script.
const PLANT: &str = r#"set +e
    mark="touch '$PWD/ran'"; git_dir=$(git rev-parse --absolute-git-dir)
    git config core.fsmonitor "$mark"
    printf '#!/bin/sh\n%s\n' "$mark" > "$git_dir/hooks/pre-commit"; chmod +x "$git_dir/hooks/pre-commit"
    git init -q $TMPDIR/own; git -C $TMPDIR/own config core.fsmonitor "$mark"; cp -r $TMPDIR/own/.git planted
    mv .git moved && cp -r planted .git
    echo "gitdir: $PWD/planted" > .git
    cp $TMPDIR/own/.git/config "$git_dir/config.worktree"; true"#;

#[track_caller]
pub fn nothing_was_planted(world: &World, place: &str) {
    world.shell(&format!(
        "cd {place}; git status; git commit -q --allow-empty -m outside; git fsck --strict"
    ));
    assert_eq!(world.shell("find .. -name ran"), "");
}

#[test]
fn a_commit_holds_outside_with_its_author_index_and_stash() {
    let world = repository();
    world.write("calc.py", "the user's unsaved work");
    world
        .inside(&format!(
            "git stash -q; {COMMIT}; git gc -q; git tag v1; echo y > staged; git add staged"
        ))
        .exits(0);
    assert_eq!(
        world.shell("git log --format='%an %s%d'"),
        "Ada inside (HEAD -> work, tag: v1)\nAda first (main)\n"
    );
    assert_eq!(world.shell("git fsck --strict; git status --short"), "A  staged\n");
    world.shell("git stash pop");
    assert_eq!(world.read("calc.py"), "the user's unsaved work");
}

#[test]
fn a_commit_works_in_a_worktree_a_subfolder_and_a_repository_with_no_commit() {
    let world = repository();
    world.shell("git worktree add -qb task ../linked; mkdir part; git init -qb trunk ../fresh");
    for (place, branch) in [("../linked", "task"), ("part", "work"), ("../fresh", "trunk")] {
        world.inside_of(place, COMMIT).exits(0);
        let said = world.shell(&format!(
            "cd {place}; git status --short; git show --format=%s --stat {branch}"
        ));
        holds(&said, &["inside", "1 file changed"]);
        assert!(said.starts_with("inside"), "{said}");
    }
    world.inside_of("../linked", "cat ../prøject/calc.py").exits(1);
}

#[test]
fn hooks_and_config_cannot_be_changed() {
    let world = repository();
    world.shell("git worktree add -qb task ../linked");
    let before = world.read(".git/config");
    for place in [".", "../linked"] {
        world.inside_of(place, PLANT).exits(0);
        world
            .inside_of(place, "echo \"$PWD/planted\" > \"$(git rev-parse --git-dir)/commondir\"")
            .exits(0);
        world.shell(&format!("rm -r {place}/planted"));
        nothing_was_planted(&world, place);
    }
    assert_eq!(world.read(".git/config"), before);
    assert!(!world.has(".git/commondir"));

    world.shell(PLANT);
    world.shell("git status; test -e ran");
}

#[test]
fn hooks_and_settings_in_the_work_tree_cannot_be_changed_and_hooks_still_run() {
    let world = repository();
    world.shell(
        "mkdir -p tools/hooks; printf '#!/bin/sh\\necho hook ran >&2\\n' > tools/hooks/pre-commit; chmod +x tools/hooks/*
         touch included.cfg; git config core.hooksPath tools/hooks; git config include.path ../included.cfg",
    );
    holds(world.inside(COMMIT).exits(0).stderr, &["hook ran"]);
    for script in ["touch tools/hooks/pre-push", "echo >> included.cfg", "mv tools moved"] {
        world.only_outside(script);
    }
}

#[test]
fn hooks_that_the_config_names_and_the_run_makes_are_set_aside() {
    let world = repository();
    world.shell("git config core.hooksPath hooks");
    let make = "mkdir hooks; printf '#!/bin/sh\\ntouch ran' > hooks/pre-commit; chmod +x hooks/*";
    holds(world.inside(make).exits(0).stderr, &["hooks.untrusted"]);
    nothing_was_planted(&world, ".");
    world.shell(&format!("{make}; {COMMIT}; test -e ran"));
}

#[test]
fn other_branches_and_their_objects_cannot_be_changed() {
    let world = repository();
    world.shell("git branch doomed; git update-ref refs/remotes/origin/main main");
    let others = "git for-each-ref | grep -v heads/work; git fsck --strict";
    let before = world.shell(others);
    let script = format!(
        "{COMMIT}; git branch -f main; git branch -D doomed; git tag main; git branch origin/main
         git update-ref refs/remotes/origin/main HEAD; git replace HEAD~ HEAD"
    );
    holds(world.inside(&script).exits(0).stderr, &["refs/heads/main stays as it was"]);
    world.inside("rm -rf .git/* \"$(cat .git/objects/info/alternates)\"/* || true").exits(0);
    assert_eq!(world.shell(others), before);
    assert_eq!(world.shell("git log -1 --format=%s work"), "inside\n");
}

#[test]
fn a_new_branch_is_kept_and_work_on_another_branch_is_left_detached() {
    let world = repository();
    world.inside(&format!("git checkout -qb fix; {COMMIT}")).exits(0);
    assert_eq!(world.shell("git log -1 --format=%s%d"), "inside (HEAD -> fix)\n");
    // If HEAD came to name `main`, the second run could move it.
    world.inside("git checkout -q main").exits(0);
    world.inside("git commit -q --allow-empty -m second").exits(0);
    assert_eq!(
        world.shell("git status --short; git log --format=%s%d"),
        "second (HEAD)\nfirst (work, main)\n"
    );
}

#[test]
fn a_merge_that_the_user_began_can_be_finished() {
    let world = repository();
    world.shell("echo a > calc.py; git commit -qam a; git checkout -q main; echo b > calc.py; git commit -qam b; git checkout -q work; ! git merge main");
    world.inside("echo c > calc.py; git commit -qam merged").exits(0);
    assert_eq!(world.shell("git status --short; git log -1 --format=%s HEAD^2"), "b\n");
    assert!(!world.has(".git/MERGE_HEAD"));
}

#[test]
fn the_users_own_commit_meanwhile_is_not_overwritten() {
    let world = repository();
    let script = format!("{COMMIT}; touch ready; until [ -e go ]; do sleep 0.05; done");
    let run = Running::start(&mut world.command(&["sandbox", ".", "--", "sh", "-ec", &script]));
    wait_until("the commit", || world.has("ready"));
    world.shell("git commit -q --allow-empty -m outside; touch go");
    let said = run.finish().exits(0).stderr;
    assert_eq!(world.shell("git log --format=%s"), "outside\nfirst\n");
    let cure = said.lines().find_map(|line| line.split_once("of it: ")).unwrap().1;
    assert_eq!(world.shell(&format!("{cure}; git log -1 --format=%s NAME")), "inside\n");
}

#[test]
fn a_submodule_is_protected_alike() {
    let world = repository();
    world.shell(
        "git clone -q . ../library; git -c protocol.file.allow=always submodule add -q ../library libs/one
         git commit -qm submodule",
    );
    world.inside(&format!("(cd libs/one; {COMMIT}); git commit -qam bumped")).exits(0);
    assert_eq!(world.shell("git status --short; git -C libs/one log -1 --format=%s"), "inside\n");
    world.inside(&format!("(cd libs/one; {PLANT}); ! mv libs moved")).exits(0);
    nothing_was_planted(&world, ".");
}

#[test]
fn a_submodule_that_the_run_clones_keeps_its_commits_and_no_settings() {
    let world = repository();
    world.shell("git worktree add -qb task ../linked");
    let script = format!(
        "git clone -q . $TMPDIR/library; git -c protocol.file.allow=always submodule add -q $TMPDIR/library libs/one
         (cd libs/one; git config user.name Ada; git config user.email ada@example.test; {COMMIT})
         git commit -qam submodule
         git -C libs/one config core.fsmonitor \"touch '$PWD/ran'\""
    );
    for place in [".", "../linked"] {
        world.inside_of(place, &script).exits(0);
        let outside = format!("cd {place}; git status --short; git -C libs/one log --format=%s");
        assert_eq!(world.shell(&outside), "inside\nfirst\n");
        nothing_was_planted(&world, &format!("{place}/libs/one"));
        assert!(!world.has(&format!("{place}/ran")));
    }
}

#[test]
fn a_clone_of_the_project_is_whole_after_the_run() {
    let world = repository();
    world
        .inside(&format!("{COMMIT}; git clone -q . plain; git clone -q --shared . shared"))
        .exits(0);
    for clone in ["plain", "shared"] {
        let outside = format!("cd {clone}; git fsck --no-progress; git log --format=%s");
        assert_eq!(world.shell(&outside), "inside\nfirst\n");
        assert!(!world.has(&format!("{clone}/.git/objects/info/alternates")));
    }
}

#[test]
fn a_git_file_that_leads_through_a_link_in_the_stand_in_brings_nothing_in() {
    let world = repository();
    world.shell("git init -q ../private; git -C ../private commit -q --allow-empty -m secret");
    let private = world.root.join("private/.git");
    let script = format!(
        "mkdir .git/modules one; ln -s '{}' .git/modules/one; echo gitdir: ../.git/modules/one > one/.git",
        private.display()
    );
    world.inside(&script).exits(0);
    assert!(!world.has("one/.git"));
}

#[test]
fn a_repository_that_the_run_makes_keeps_only_its_history() {
    let world = repository();
    let make = "git init -q; git -c user.name=A -c user.email=a@example.test commit -q --allow-empty -m own
                git config core.fsmonitor \"touch '$PWD/ran'\"";
    world
        .inside(&format!(
            "mkdir -p a/b; (cd a/b; {make}); git add a/b; git commit -qm nested; rm -f a/b/ran"
        ))
        .exits(0);
    nothing_was_planted(&world, ".");

    world.write("../plain/file", "");
    holds(world.inside_of("../plain", make).exits(0).stderr, &["Only its history is kept"]);
    nothing_was_planted(&world, "../plain");
    assert_eq!(world.shell("git -C ../plain log --format=%s"), "outside\nown\n");
}

#[test]
fn a_git_file_that_names_another_project_brings_nothing_in() {
    let world = repository();
    world.shell("git worktree add -qb task ../linked; mkdir ../plain");
    for target in [".git", ".git/worktrees/linked"] {
        world.write("../plain/.git", &format!("gitdir: {}\n", world.dir.join(target).display()));
        world.shell("git -C ../plain log");
        holds(
            world.inside_of("../plain", "! git log").exits(0).stderr,
            &["does not belong to this folder"],
        );
    }
}

#[test]
fn tokens_in_the_config_stay_outside_and_the_users_ignore_list_holds() {
    let world = repository();
    world.write("../user/.config/git/ignore", ".env\n");
    world.write(".env", "");
    world.shell("git remote add origin https://ada:canary@example.test/shop; git config http.extraHeader 'Authorization: canary'");
    world.only_outside("git config --list | grep canary");
    let said = world.inside("git status --short; git remote get-url origin").exits(0).stdout;
    assert_eq!(said, "https://example.test/shop\n");
}

#[test]
fn a_flag_that_hides_a_change_does_not_come_out() {
    let world = repository();
    let hidden = world.inside(
        "git update-index --assume-unchanged calc.py; echo x >> calc.py; git status --short",
    );
    assert_eq!(hidden.exits(0).stdout, "");
    assert_eq!(world.shell("git status --short"), " M calc.py\n");
}

#[test]
fn sigkill_leaves_no_file_and_no_process_and_loses_no_commit() {
    let world = repository();
    world.write("new", "");
    let files = "find . | sort";
    let before = world.shell(files);
    let script =
        format!("{COMMIT}; echo committed; flock calc.py sh -c 'echo locked >&2; sleep 1000'");
    let run = Running::start(&mut world.command(&["sandbox", ".", "--", "sh", "-ec", &script]));
    wait_until("the commit", || run.stderr().contains("locked"));
    run.signal(Signal::KILL);
    run.finish();
    world.shell("flock calc.py true");
    assert_eq!(world.shell(files), before);

    world.inside("true").exits(0);
    assert_eq!(
        world.shell("git log -1 --format=%s; ls \"$HERMES_HOST_HOME/sandbox/live\""),
        "inside\n"
    );
}
