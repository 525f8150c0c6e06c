//! These tests cover snapshots, `diff` and `undo`.

use rustix::process::Signal;
use serde_json::json;

use super::{changed, everything, files, id, warnings, working};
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
fn undo_brings_back_uncommitted_work_and_takes_back_commits() {
    for damage in [
        "git reset -q --hard; git clean -qfd",
        "echo x >> calc.py; git add -A; git commit -qm one; git commit -qm two --allow-empty",
        "git checkout -qb agents-own; echo x >> calc.py; git commit -qam moved",
        "git commit -q --amend -am rewritten",
    ] {
        let world = working(&[damage]);
        world.shell(USERS_WORK);
        let before = everything(&world);
        let outcome = world.run(&[]).ends("completed");
        let after = everything(&world);
        for (expected, undone) in [(&before, true), (&after, false), (&before, true)] {
            assert_eq!(world.host(&["undo", id(&outcome)]).exits(0).json()["undone"], undone);
            assert_eq!(everything(&world), *expected, "{damage}");
        }
    }
}

#[test]
fn undo_brings_back_a_popped_stash_and_a_merge_under_way() {
    let conflict =
        "git checkout -qb side; echo a > calc.py; git commit -qam a; git checkout -q main
        echo b > calc.py; git commit -qam b; git merge side || true";
    for (preparation, damage) in [
        ("echo mine >> calc.py; git stash -q", "git stash pop -q"),
        (conflict, "echo c > calc.py; git commit -qam merged"),
    ] {
        let world = working(&[damage]);
        world.shell(preparation);
        let state = || everything(&world) + &world.read(".git/MERGE_HEAD");
        let before = state();
        world.host(&["undo", id(&world.run(&[]).ends("completed"))]).exits(0);
        assert_eq!(state(), before);
    }
}

#[test]
fn undo_refuses_where_the_repository_is_no_longer_as_the_task_left_it() {
    for (afterwards, cause) in [
        ("git checkout -qb next", "no longer checked out"),
        ("git commit -qm later --allow-empty", "moved on"),
        ("touch .git/index.lock", "index.lock"),
    ] {
        let world = working(&["echo x >> calc.py; git commit -qam work"]);
        let outcome = world.run(&[]).ends("completed");
        world.shell(afterwards);
        let before = everything(&world);
        world.host(&["undo", id(&outcome)]).refuses(&[cause]);
        assert_eq!(everything(&world), before);
    }
}

#[test]
fn undo_needs_neither_a_repository_nor_one_that_survives() {
    for preparation in ["rm -rf .git; echo draft > notes", USERS_WORK] {
        let world = working(&["rm -rf .git calc.py notes; echo x > new"]);
        world.shell(preparation);
        let before = files(&world);
        let outcome = world.run(&[]).ends("completed");
        assert_eq!(changed(&outcome), ["calc.py", "new", "notes"]);
        world.host(&["undo", id(&outcome)]).exits(0);
        assert_eq!(files(&world), before);
    }
}

#[test]
fn undo_refuses_to_overwrite_later_work_and_keeps_what_is_unrelated() {
    let world = working(&["echo theirs >> calc.py; echo x > new"]);
    let outcome = world.run(&[]).ends("completed");
    world.shell("cp calc.py ../kept; echo later >> calc.py; echo later > unrelated");
    let edited = everything(&world);
    world.host(&["undo", id(&outcome)]).refuses(&["later edits", "calc.py"]);
    assert_eq!(everything(&world), edited);
    world.shell("cp ../kept calc.py");
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!(world.shell("git status --porcelain"), "?? unrelated\n");
}

#[test]
fn undo_leaves_a_file_that_the_agent_only_stopped_ignoring() {
    let world = working(&["rm .gitignore"]);
    world.shell("echo .env > .gitignore; echo secret > .env");
    let outcome = world.run(&[]).ends("completed");
    assert_eq!(changed(&outcome), [".gitignore"]);
    world.host(&["undo", id(&outcome)]).exits(0);
    assert_eq!(world.read(".env") + &world.read(".gitignore"), "secret\n.env\n");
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

#[test]
fn forgetting_and_pruning_delete_the_snapshots_content() {
    let world = working(&["echo private-one > one", "rm one; echo private-two > two"]);
    let stored = || {
        world.shell(
            "find ../host\\ home/snapshots -type d -name objects | while read -r objects; do
               GIT_OBJECT_DIRECTORY=$objects git cat-file --batch --batch-all-objects; done | grep -a private || true",
        )
    };
    let first = world.run(&[]).ends("completed");
    assert_eq!(stored(), "private-one\n");
    world.host(&["memory", "forget", id(&first)]).exits(0);
    assert_eq!(stored(), "");
    let second = world.run(&[]).ends("completed");
    world.host(&["prune"]).exits(0);
    world.host(&["prune", "--older-than", "0s", "--dry-run"]).exits(0);
    world.host(&["diff", id(&second)]).exits(0);
    world.host(&["prune", "--older-than", "0s"]).exits(0);
    assert_eq!(stored(), "");
    world.host(&["diff", id(&second)]).refuses(&["pruned"]);
}

#[test]
fn for_random_trees_and_random_damage_undo_gives_back_the_same_bytes_and_modes() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (tree, edits) = (random_edits(&mut random), random_edits(&mut random));
        let damage = random_edits(&mut random) + "echo x > worked";
        let world = working(&[&damage]);
        // Neither attributes nor settings may change a byte on its way through a snapshot.
        world.shell(
            "echo '* text=auto eol=crlf ident' > .gitattributes; git config core.fileMode false",
        );
        let then =
            ["rm -rf .git", "git add -A", "git add -A; git commit -qm tree"][seed as usize % 3];
        world.shell(&format!("{tree}{then}\n{edits}"));
        let before = files(&world);
        let outcome = world.run(&[]).ends("completed");
        let after = files(&world);
        for expected in [before, after] {
            world.host(&["undo", id(&outcome)]).exits(0);
            assert_eq!(files(&world), expected, "seed {seed}");
        }
    }
}

/// Returns shell commands that use few names, so that files, links and folders often take each
/// other's place.
fn random_edits(random: &mut fastrand::Rng) -> String {
    let names = ["a", "b c", "-ø", "*", ":x", "l\n\"m"];
    let mut script = String::new();
    for _ in 0..14 {
        let name = |random: &mut fastrand::Rng| random.choice(names).unwrap();
        let folder = if random.bool() { format!("./{}", name(random)) } else { ".".into() };
        let path = format!("'{folder}/{}'", name(random));
        let room = format!(
            "[ -d '{folder}' -a ! -L '{folder}' ] || {{ rm -f '{folder}'; mkdir '{folder}'; }}"
        );
        let content = random.choice(["", "a\\r\\nb\\n", "\\0\\377\\376", "$Id$ x"]).unwrap();
        let mode = random.choice(["600", "644", "664", "755", "700", "444"]).unwrap();
        let edit = match random.u8(0..6) {
            0 => format!("rm -rf {path}"),
            1 => format!("rm -rf {path}; ln -s nowhere{} {path}", random.u8(0..2)),
            2 => format!("[ -L {path} -o ! -f {path} ] || chmod {mode} {path}"),
            _ => format!("rm -rf {path}; printf '{content}' > {path}; chmod {mode} {path}"),
        };
        script += &format!("{room}\n{edit}\n");
    }
    script
}
