//! These tests keep pull requests alive with the real CLI, under the defaults.

use serde_json::{Value, json};

use super::{add_remote, id, warnings};
use crate::support::script::{bash, says};
use crate::support::{World, holds};

fn proposing(message: &str) -> Value {
    says(&format!("Done.\n\n```commit\n{message}\n```"))
}

/// The remote takes only signed commits with conventional subjects.
const PRE_RECEIVE: &str = r#"#!/bin/sh
while read old new ref; do
  for commit in $(git rev-list --no-merges $new --not --all); do
    git verify-commit $commit 2>/dev/null || { echo "$commit is not signed"; exit 1; }
    git log -1 --format=%s $commit | grep -qE '^(feat|fix|docs): ' || { echo "$commit is not conventional"; exit 1; }
  done
done"#;

#[test]
fn two_tasks_that_conflict_both_merge_cleanly_with_only_their_own_changes() {
    let add = |name: &str| bash(&format!("echo {name} > {name}.txt; echo '- {name}' >> CHANGES"));
    let resolve = "git rebase origin/main; sed -i '/^[<=>]\\{7\\}/d' CHANGES; git add CHANGES; GIT_EDITOR=true git rebase --continue";
    let world = World::scripted(json!([
        add("one"),
        proposing("feat: add one"),
        add("two"),
        bash("git add -A; git commit -qm 'feat: add two'"),
        says("Done."),
        bash(resolve),
        says("Rebased."),
    ]))
    .bare();
    world.write("CHANGES", "Changes\n");
    world.write("test_calc.py", "import unittest, calc\nclass T(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(calc.add(3, 1), 2)\n");
    world.write(".hermes-host.toml", "verify = 'python3 -B -m unittest'");
    world.commit_all();
    world.shell("git commit -q --amend -m 'feat: begin'");
    add_remote(&world);
    world.write("../remote/hooks/pre-receive", PRE_RECEIVE);
    world.sign_commits();
    world.shell("chmod +x ../remote/hooks/pre-receive; git clone -qb main ../remote ../other");

    let run =
        |text: &str| world.host(&["run", text, "--worktree", "--land=push"]).ends("completed");
    let (one, two) =
        (run("add the file one.txt\n\nCloses #1"), run("add the file two.txt\n\nFixes #2"));
    assert!(world.model_saw("- feat: begin"));
    assert_eq!(
        (&one["landed"]["pushed"], &two["landed"]["pushed"]),
        (&json!(true), &json!(true)),
        "{one} {two}"
    );
    let (first, second) = (&one["branch"], &two["branch"]);
    world.shell(&format!(
        "cd ../other; git fetch -q; git merge -q --no-ff --no-edit origin/{first}
         sed -i 's/a - b/a + b/' calc.py; sed -i 's/, 2)/, 4)/' test_calc.py; git commit -qam 'fix: add'; git push -q
         git checkout -q {second}; echo more >> two.txt; git commit -qam 'docs: a suggestion' --author 'R <r@example.com>'; git push -q"
    ));
    assert_eq!(world.host(&["prune"]).exits(0).json()["worktrees"].as_array().unwrap().len(), 2);
    world
        .host(&["land", id(&two), "--rebase", "--push"])
        .refuses(&["conflicts with origin/main in CHANGES"]);

    let next = world
        .host(&["continue", id(&two), "Rebase onto origin/main, and resolve the conflicts."])
        .ends("completed");
    assert_eq!(
        (&next["landed"]["pushed"], &next["branch"], warnings(&next)),
        (&json!(true), second, vec![]),
        "{next}"
    );
    let merged = world.shell(&format!(
        "cd ../other; git fetch -q; git checkout -q main; git diff --name-only main origin/{second}
         git log --format='%an %G? %B' main..origin/{second}; git merge -q --ff-only origin/{second}; git push -q; cat CHANGES"
    ));
    assert_eq!(
        merged,
        "CHANGES\ntwo.txt\nR G docs: a suggestion\n\nTest G feat: add two\n\nCloses #2\n\nChanges\n- one\n- two\n"
    );
    assert_eq!(
        world.shell(&format!("git log -1 --format=%B origin/{first}")),
        "feat: add one\n\nCloses #1\n\n"
    );
    assert_eq!(world.host(&["prune"]).exits(0).json()["kept"], json!([]));
    assert_eq!(world.shell("git status --short; git branch --format='%(refname:short)'"), "main\n");
}

fn with_hooks(turns: Value) -> World {
    let world = World::scripted(turns).bare();
    world.commit_all();
    world.write(
        ".git/hooks/commit-msg",
        "#!/bin/sh\ngrep -q '^fix: ' \"$1\" || { echo Start with fix:; exit 1; }",
    );
    world.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch ~/ran; ! git diff --cached | grep TODO");
    world.shell("chmod +x .git/hooks/commit-msg .git/hooks/pre-commit");
    world
}

#[test]
fn a_hooks_refusal_is_shown_and_the_hook_runs_only_in_the_sandbox() {
    let world = with_hooks(json!([bash("echo x > new"), says("Done.")]));
    let outcome = world.run(&["--worktree"]).ends("completed");
    world.host(&["land", id(&outcome)]).refuses(&["commit-msg", "Start with fix:", "--message"]);
    assert_eq!(world.host(&["history"]).json()[0]["landed"], Value::Null);
    world.host(&["land", id(&outcome), "--message", "fix: add"]).exits(0);
    assert!(!world.has("../user/ran"));
}

#[test]
fn under_land_a_refusal_goes_back_to_the_agent_once() {
    let options = ["--worktree", "--pattern", "code-change", "--verify", "true", "--land"];
    let turns = |mend: &str| {
        json!([bash("echo TODO > new"), proposing("fix: add"), bash(mend), proposing("fix: add")])
    };
    let world = with_hooks(turns("echo x > new"));
    let outcome = world.run(&options).ends("completed");
    assert!(world.model_saw("+TODO") && outcome["landed"].is_object(), "{outcome}");

    let world = with_hooks(turns("true"));
    let done = world.run(&options);
    holds(&done.stderr, &["not landed by itself", "pre-commit"]);
    assert_eq!((&done.ends("completed")["landed"], world.requests().len()), (&Value::Null, 4));
}

#[test]
fn by_hand_a_formatters_changes_are_taken_and_named() {
    let world = with_hooks(json!([bash("echo 'x  ' > new"), proposing("fix: add")]));
    world.write(".git/hooks/pre-commit", "#!/bin/sh\nsed -i 's/ *$//' new; git add new");
    let outcome = world.run(&["--worktree"]).ends("completed");
    holds(world.host(&["land", id(&outcome)]).exits(0).stderr, &["hook has changed new"]);
    assert_eq!(world.shell(&format!("git show {}:new", outcome["branch"])), "x\n");
}

#[test]
fn a_follow_up_can_give_refused_work_a_better_message() {
    let world =
        with_hooks(json!([bash("echo x > new"), proposing("Bad"), proposing("fix: add a file")]));
    let first = world.run(&["--worktree"]).ends("completed");
    world.host(&["land", id(&first)]).refuses(&["\"Bad\""]);
    let second = world.host(&["continue", id(&first), "Make the hooks pass."]).json();
    let landed = world.host(&["land", id(&second)]).exits(0).json();
    assert_eq!(
        world.shell(&format!("git log --format=%s main..{}", landed["branch"])),
        "fix: add a file\n"
    );
}
