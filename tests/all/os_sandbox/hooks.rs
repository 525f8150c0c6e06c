//! The hooks that would run for the user run in the sandbox, in a task's worktree too.

use serde_json::json;

use super::git::{COMMIT, repository};
use crate::support::script::{bash, says};
use crate::support::{World, built, holds};

const REFUSE: &str = "printf '#!/bin/sh\\necho the hook says $((40 + 2)); exit 1\\n'";

#[track_caller]
fn the_hook_refuses_everywhere(world: World) {
    let mut world = world.bare();
    world.script(json!([bash(COMMIT), says("Done.")]));
    world.run(&["--worktree"]).ends("completed");
    assert!(world.model_saw("the hook says 42"), "{:?}", world.requests().last());
    let done = world.inside(COMMIT).exits(1);
    holds(done.stdout + &done.stderr, &["the hook says 42"]);
}

fn with_husky() -> World {
    let world = repository().with_tools("node/node_modules/.bin");
    world.shell(&format!("husky; {REFUSE} > .husky/pre-commit; git add -A; git commit -qnm husky"));
    world
}

#[test]
fn huskys_hooks_run_without_a_set_up() {
    the_hook_refuses_everywhere(with_husky());
}

#[test]
fn husky_can_install_itself_again_and_nothing_of_that_comes_out() {
    let world = with_husky();
    world.write(".hermes-host.toml", "setup = 'test -z \"$(husky 2>&1)\"'");
    let before = world.read(".husky/_/h");
    world.inside("test -z \"$(husky 2>&1)\"; echo 'touch ran' > .husky/_/h").exits(0);
    assert_eq!(world.read(".husky/_/h"), before);
    the_hook_refuses_everywhere(world);
}

#[test]
fn hooks_at_an_absolute_or_a_global_path_run() {
    let world = with_husky();
    world.shell("git config core.hooksPath \"$PWD/.husky/_\"");
    the_hook_refuses_everywhere(world);

    let world = repository();
    world.shell(&format!(
        "mkdir ~/.githooks; {REFUSE} > ~/.githooks/pre-commit; chmod +x ~/.githooks/*
         git config --global core.hooksPath '~/.githooks'"
    ));
    the_hook_refuses_everywhere(world);
}

#[test]
fn a_hook_that_links_to_a_tracked_script_runs_and_cannot_be_changed() {
    let world = repository();
    world.shell(&format!(
        "{REFUSE} > check; chmod +x check; git add -A; git commit -qm check; ln -s ../../check .git/hooks/pre-commit"
    ));
    world.inside("echo 'touch ran' > check").exits(1);
    the_hook_refuses_everywhere(world);
}

#[test]
fn pre_commit_runs_the_hooks_that_the_user_has_installed() {
    let world = repository();
    world.write(
        "../hooks/.pre-commit-hooks.yaml",
        "[{id: refuse, name: refuse, entry: refuse.sh, language: script, always_run: true}]",
    );
    world.shell(&format!(
        r#"(cd ../hooks; {REFUSE} > refuse.sh; chmod +x refuse.sh; git init -q; git add -A; git commit -qm hooks; git tag v1)
           echo "repos: [{{repo: '$(realpath ../hooks)', rev: v1, hooks: [{{id: refuse}}]}}]" > .pre-commit-config.yaml
           git add -A; git commit -qm hooks; '{}' install --install-hooks; echo canary > ~/.cache/pre-commit/patch1"#,
        built("tools/python/bin/pre-commit").display()
    ));
    world.only_outside("cat ~/.cache/pre-commit/patch1");
    the_hook_refuses_everywhere(world);
}

#[test]
fn a_checkout_that_cannot_write_a_hook_is_said_to_be_half_done() {
    let world = with_husky();
    world.shell("git checkout -qb newer; echo true > .husky/pre-commit; git commit -qnam newer; git checkout -q work");
    let done = world.inside("git switch -c fix newer || true");
    holds(done.stderr, &["another version of .husky/pre-commit"]);
}
