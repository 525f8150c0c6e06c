//! These tests cover a repository's own settings, and what a worktree starts with.

use serde_json::json;

use super::{changed, working};
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds};

#[test]
fn a_repositorys_commands_run_only_where_it_is_trusted() {
    let world = working(&["echo 1 > a", "echo 2 > a"]);
    world.write(
        ".hermes-host.toml",
        "\u{feff}setup = 'touch ready'\r\nverify = 'test -e ready'\r\n",
    );
    holds(world.plain(&["run", FIX]).exits(0).stderr, &["skipped", "--trust-folder"]);
    assert!(!world.has("ready"));
    let outcome = world.run(&["--trust-folder"]).ends("completed");
    assert_eq!((changed(&outcome), &outcome["verified"]), (vec!["a"], &json!(true)));
}

#[test]
fn a_no_break_space_in_a_command_is_named() {
    for key in ["setup", "verify"] {
        let world = working(&["echo 1 > a"]);
        world.write(".hermes-host.toml", &format!("{key} = 'ls\u{a0}calc.py'"));
        let done = world.plain(&["run", FIX, "--trust-folder"]).exits(1);
        holds(done.stdout + &done.stderr, &["a special space (U+00A0)"]);
    }
}

#[test]
fn a_worktree_gets_submodules_and_the_named_ignored_files() {
    let world =
        working(&["cat lib/code .env local/keys > seen; test ! -e other.log; ls *.txt >> seen"]);
    world.shell(
        "git init -q ../lib; echo code > ../lib/code; git -C ../lib add .; git -C ../lib commit -qm lib
         git config --global protocol.file.allow always; git submodule -q add ../lib
         printf '.env\\nlocal\\n*.log\\nkept.txt' > .gitignore; printf '# Keys\\r./local/ \\r*.txt' > .worktreeinclude
         echo 'copy = [\".env\"]' > .hermes-host.toml; git add -A; git commit -qm more
         mkdir local; echo env > .env; echo keys > local/keys; touch other.log draft.txt kept.txt; echo mine >> calc.py",
    );
    holds(world.plain(&["run", FIX, "--worktree"]).exits(0).stderr, &["left behind"]);
    let task = &world.host(&["history"]).json()[0];
    assert_eq!(
        world.read(&format!("{}/seen", task["worktree"].as_str().unwrap())),
        "code\nenv\nkeys\nkept.txt\n"
    );
    world.shell("printf 'caf\\351' > .worktreeinclude");
    holds(&world.run(&["--worktree"]).ends("failed")["summary"], &[".worktreeinclude", "as UTF-8"]);
}

#[test]
fn the_start_is_fixed_at_submission() {
    let log = "git log --format=%s > log";
    let world = working(&["echo > started; until [ -e go ]; do sleep 0.1; done", log, log]);
    let served = Served::start(&world, &[]);
    served.submit(FIX);
    world.shell("git tag old; git commit -qm second --allow-empty");
    let submit = |options: &[&str]| world.host(&[&["submit", FIX, "--worktree"], options].concat());
    submit(&["--base", "nowhere"]).refuses(&["nowhere"]);
    let queued = [(submit(&[]), "second\nfirst\n"), (submit(&["--base", "old"]), "first\n")];
    world.shell(
        "git checkout -qb private; git commit -qm private --allow-empty; git tag -f old; touch go",
    );
    for (reply, log) in queued {
        let task = served.reaches(reply.json()["taskId"].as_str().unwrap(), "completed");
        assert_eq!(world.read(&format!("{}/log", task["worktree"].as_str().unwrap())), log);
    }
}

#[test]
fn init_guesses_the_commands_and_overwrites_nothing() {
    for (file, text, guess) in [
        ("package.json", r#"{"scripts":{"test":"jest"}}"#, "npm test"),
        ("Cargo.toml", "", "cargo test"),
        ("pyproject.toml", "", "pytest"),
        ("test_a.py", "def test_a(): assert False", "pytest"),
        ("go.mod", "", "go test"),
        ("Makefile", "test:\n\ttrue", "make test"),
    ] {
        let world = World::faked(quick(0));
        world.write(file, text);
        world.commit_all();
        world.host(&["init"]).exits(0);
        holds(world.read(".hermes-host.toml"), &[guess]);
        world.write(".hermes-host.toml", "# mine");
        assert_eq!(world.host(&["init"]).exits(0).json()["wrote"], json!([]));
        assert_eq!(world.read(".hermes-host.toml"), "# mine");
    }
}
