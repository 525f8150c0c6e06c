//! `init`, `doctor` and a failure say what would go wrong in the sandbox, and what cures it.

use serde_json::json;

use super::git::repository;
use crate::support::script::says;
use crate::support::{World, holds};

fn node_project_with_ci() -> World {
    let world = World::new().bare();
    let scripts =
        json!({ "build": "touch built", "lint": "false", "test": "test -e built && node --test" });
    world.write("package.json", &json!({ "scripts": scripts }).to_string());
    world.write("a.test.js", "for (const name of 'ab') require('node:test')(name, () => {})");
    world.write(
        ".github/workflows/ci.yml",
        "on: [pull_request]\njobs:\n  all:\n    steps:\n      - run: npm run lint && npm run build\n      - run: npm test\n",
    );
    world.commit_all();
    world
}

#[test]
fn init_tries_what_ci_runs_and_keeps_what_passes() {
    let world = node_project_with_ci();
    let done = world.plain(&["init"]).exits(0);
    holds(done.stderr, &["trying the set-up", "trying the check"]);
    holds(done.stdout, &["The check passed in", "with 2 tests", "`npm run lint` failed"]);
    let settings = world.read(".hermes-host.toml");
    assert!(settings.contains("npm run build") && !settings.contains("lint"), "{settings}");
    assert_eq!(
        world.shell("git status --short; git worktree list | wc -l"),
        "?? .hermes-host.toml\n1\n"
    );
}

#[test]
fn init_runs_nothing_if_it_is_told_so_or_would_have_no_sandbox() {
    for (config, options) in [("", &["init", "--no-try"][..]), ("sandbox = false", &["init"])] {
        let world = node_project_with_ci();
        world.config(config);
        let done = world.plain(options).exits(0);
        assert!(done.stdout.contains("not tried") && !done.stderr.contains("trying"), "{done:?}");
    }
}

#[test]
fn doctor_checks_the_repository_and_is_silent_about_what_is_not_in_use() {
    let mut world = repository().bare();
    world.script(json!([]));
    world.write(".hermes-host.toml", "setup = 'true'\nverify = 'echo Ran 3 tests'");
    world.sign_commits();
    world.shell("chmod 700 \"$HERMES_HOST_HOME\"");
    let said = world.plain(&["doctor"]).exits(0).stdout;
    holds(
        &said,
        &["set-up: passed", "with 3 tests", "signing: works", "LFS: not used", "hooks: none"],
    );
    assert!(!said.contains("telegram") && !said.contains("opencode"), "{said}");
    holds(
        world.plain(&["doctor", "--all", "--no-try"]).exits(0).stdout,
        &["telegram", "opencode", "check: not tried"],
    );

    world.write("../user/.npmrc", "registry=http://127.0.0.1:1/");
    world.shell(
        "echo '*.bin filter=lfs' > .gitattributes; touch big.bin; git add -A; git commit -qm lfs; rm ~/signing-key*
         printf '#!/bin/sh\\nno-such-linter' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    );
    let said = world.plain(&["doctor"]).exits(1).stdout;
    holds(
        said,
        &["cannot be signed", "git lfs install", "no-such-linter", "(~/.npmrc) does not answer"],
    );
}

#[test]
fn a_failure_names_the_hidden_file_or_the_refused_host_with_the_line_to_add() {
    let mut world = repository().bare();
    world.script(json!([says("Done.")]));
    world.write("../user/tools/settings", "");
    world.write(".hermes-host.toml", "setup = 'cat ~/tools/settings'");
    let outcome = world.run(&[]).ends("failed");
    holds(&outcome["summary"], &[r#"add read = ["~/tools/settings"] under [sandbox-access]"#]);

    world.write(".hermes-host.toml", "verify = 'curl -sf http://packages.example.test/'");
    holds(
        world.run(&["--max-interventions", "0"]).stderr,
        &["packages.example.test", "more-hosts"],
    );
}
