//! Judging a change never alters it, and what has not been judged is no clean success.

use serde_json::{Value, json};

use super::{id, warnings, working};
use crate::support::script::*;
use crate::support::{FIX, World, holds, wait_until};

const TEST: &str = "import unittest, calc  \nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(calc.add(2, 3), 6)\n";
/// A scripted model can edit within the second of the first check, and Python would then trust that
/// check's bytecode.
const CORRECT: &str =
    "rm -rf __pycache__; sed -i 's/a - b/a + b/' calc.py; sed -i 's/, 6)/, 5)/' test_calc.py";

fn correcting() -> World {
    let turns = json!([bash(CORRECT), says("Fixed."), says("The test was wrong.")]);
    let world = World::scripted(json!({ "turns": turns, "hears_reminders": true })).bare();
    world.write("test_calc.py", TEST);
    world.commit_all();
    world
}

#[test]
fn trying_the_old_tests_leaves_no_stale_bytecode_and_takes_no_formatted_test_away() {
    for options in [&[][..], &["--no-sandbox"]] {
        let world = correcting();
        let check = ["--no-strict", "--verify", "sed -i 's/ *$//' *.py && python3 -m unittest -q"];
        let outcome = world.run(&[&check, options].concat()).ends_after("completed", &[]);
        assert_eq!(warnings(&outcome), ["tests-weakened"]);
        holds(world.read("test_calc.py"), &["calc\n", ", 5)"]);
        world.shell("python3 -m unittest -q");
        let landed = world.host(&["land", id(&outcome)]).exits(0).json();
        let test = world.shell(&format!("git show {}:test_calc.py", landed["commit"]));
        assert_eq!(test, world.read("test_calc.py"));
    }
}

#[test]
fn an_edit_during_either_check_stays() {
    let world = working(&["echo agent >> test_calc.py"]);
    world.shell("echo old > test_calc.py; git add -A; git commit -qm test");
    let marks = world.root.display();
    let check = format!(
        "grep -q agent {marks}/*/test_calc.py || exit 0
         n=$(ls {marks} | grep -c began); touch {marks}/began$n; until [ -e {marks}/go$n ]; do sleep 0.1; done"
    );
    // The edits cause further runs of the check.
    for round in 2..8 {
        world.write(&format!("../go{round}"), "");
    }
    let run = world.start(&["run", FIX, "--verify", &check]);
    for round in 0..2 {
        wait_until("the check", || world.has(&format!("../began{round}")));
        assert!(world.read("test_calc.py").starts_with("old\nagent\n"));
        world.shell(&format!("echo user{round} >> test_calc.py; touch ../go{round}"));
    }
    run.finish().ends("completed");
    assert_eq!(world.read("test_calc.py"), "old\nagent\nuser0\nuser1\n");
}

#[test]
fn a_task_does_not_land_by_itself_if_its_tree_cannot_be_compared_with_the_checked_one() {
    let mut world = working(&["echo 1 > a"]);
    // Only the comparison refreshes a copy of the index.
    let git = "#!/bin/sh\ncase \"$*\" in *' --refresh') exit 1;; esac\nexec /usr/bin/git \"$@\"\n";
    world.write("../bin/git", git);
    world.shell("chmod +x ../bin/git");
    world.set("PATH", &format!("{}/bin:/usr/bin:/bin", world.root.display()));
    let outcome = world.run(&["--verify", "true", "--land"]).ends("completed");
    assert_eq!(
        (warnings(&outcome), &outcome["landed"]),
        (vec!["unproven", "unchecked"], &Value::Null)
    );
    holds(&outcome["warnings"], &["cannot be compared"]);
}

#[test]
fn a_git_that_would_run_the_repositorys_hooks_is_refused() {
    let mut world = working(&["echo 1 > a"]);
    let outcome = world.run(&[]).ends("completed");
    world.shell(
        r#"mkdir ../bin; real=$(command -v git)
           printf '#!/bin/sh\n[ "$1" = version ] && exec echo git version 2.30.2\nexec %s "$@"\n' $real > ../bin/git
           chmod +x ../bin/git"#,
    );
    let path = format!("{}/bin:{}", world.root.display(), std::env::var("PATH").unwrap());
    world.set("PATH", &path);
    for done in [
        world.run(&[]),
        world.run(&["--worktree"]),
        world.host(&["land", id(&outcome)]),
        world.host(&["doctor"]),
    ] {
        assert_ne!(done.code, Some(0));
        holds(done.stdout + &done.stderr, &["2.30.2", "2.32 or later"]);
    }
    assert!(!world.has("../fake/launch-1"));
}

#[test]
fn a_host_that_a_git_hook_has_started_leads_no_agent_into_that_repository() {
    let mut world = working(&["git rev-parse --git-dir > seen"]);
    world.shell("git init -q ../other");
    let other = format!("{}/other/.git", world.root.display());
    world.set("GIT_DIR", &other);
    world.run(&[]).ends("completed");
    assert_eq!(world.read("seen"), ".git\n");
}
