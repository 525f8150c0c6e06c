//! These tests cover `land`, `discard` and `prune`.

use serde_json::json;

use super::{add_remote, everything, id, working};
use crate::support::{StandIn, holds};

#[test]
fn land_commits_the_tasks_changes_and_none_of_the_users() {
    let world = working(&["sed -i 1s/1/agent/ long; echo x > new"]);
    world.shell(
        "seq 20 > long; git add long; git commit -qm long; echo user >> long; echo x > mine",
    );
    let outcome = world.run(&[]).ends("completed");
    let status = world.shell("git status --porcelain --branch");
    let landed = world.host(&["land", id(&outcome)]).exits(0).json();
    let branch = landed["branch"].as_str().unwrap();
    assert!(branch.starts_with("hermes/fix-the-bug-in-calc-py-"), "{branch}");
    assert_eq!(
        world.shell(&format!("git diff --numstat main {branch}")),
        "1\t1\tlong\n1\t0\tnew\n"
    );
    holds(world.shell(&format!("git log -1 {branch}")), &["fix the bug in calc.py", "All done."]);
    assert_eq!(world.shell("git status --porcelain --branch"), status);
    assert_eq!(world.host(&["land", id(&outcome)]).exits(0).json(), landed);
    world.host(&["land", id(&outcome), "--push"]).refuses(&["no remote"]);
}

#[test]
fn the_hosts_git_runs_nothing_that_the_agent_has_planted() {
    let plant = r#"echo x > new; ran="touch $HOME/ran"
        git config core.fsmonitor "$ran"; git config filter.x.clean "$ran"; echo '* filter=x' > .gitattributes
        git config remote.origin.receivepack "$ran"; git config remote.origin.url ../elsewhere
        git config commit.gpgSign true; git config gpg.program "$PWD/.git/hooks/pre-push"
        for hook in pre-push pre-commit reference-transaction post-index-change; do
          printf '#!/bin/sh\n%s\n' "$ran" > .git/hooks/$hook; chmod +x .git/hooks/$hook; done"#;
    let world = working(&[plant]);
    add_remote(&world);
    let outcome = world.run(&[]).ends("completed");
    for command in [&["diff"][..], &["land", "--push"], &["undo"]] {
        world.host(&[command, &[id(&outcome)]].concat()).exits(0);
        assert!(!world.has("../user/ran"), "{command:?}");
    }
    holds(world.shell("git -C ../remote branch"), &["hermes/fix"]);
}

#[test]
fn the_real_gh_opens_one_pull_request_with_the_facts() {
    let github = StandIn::start(|request, _| {
        let query = request.body["query"].as_str().unwrap_or_default();
        let repository = json!({
            "id": "R", "name": "calc", "owner": { "login": "team" }, "viewerPermission": "WRITE",
            "defaultBranchRef": { "name": "main" },
        });
        let data = if query.contains("createPullRequest") {
            json!({ "createPullRequest": { "pullRequest": { "id": "P", "url": "http://github.localhost/pull/7" } } })
        } else if query.contains("pullRequests") {
            json!({ "repository": { "pullRequests": { "nodes": [] } } })
        } else if query.contains("repo_000") {
            json!({ "viewer": { "login": "team" }, "repo_000": repository })
        } else {
            json!({ "repository": repository })
        };
        (200, json!({ "data": data }))
    });
    let mut world = working(&["echo x > new"]);
    add_remote(&world);
    // gh speaks plain HTTP to this one name, and the proxy leads that to the stand-in.
    let url = "http://github.localhost/team/calc.git";
    world.shell(&format!(
        "git remote set-url origin {url}; git config url.../remote.insteadOf {url}"
    ));
    let outcome = world.run(&["--verify", "true"]).ends("completed");
    for (name, value) in
        [("GH_HOST", "github.localhost"), ("GH_TOKEN", "dummy"), ("HTTP_PROXY", &github.url)]
    {
        world.set(name, value);
    }
    for _ in 0..2 {
        let landed = world.host(&["land", id(&outcome), "--pr"]).exits(0).json();
        assert_eq!(landed["pullRequest"], "http://github.localhost/pull/7");
    }
    let mut opened = github.heard();
    opened.retain(|request| request.body.to_string().contains("createPullRequest"));
    assert_eq!(opened.len(), 1);
    holds(
        &opened[0].body["variables"],
        &["All done.", "Check: passed", "Cost: $0.1", "hermes/fix"],
    );
}

#[test]
fn prune_keeps_unlanded_work_until_it_is_told() {
    let world = working(&["echo x > new", "echo y > new"]);
    let before = everything(&world);
    let [unlanded, edited] = [(); 2].map(|()| world.run(&["--worktree"]).ends("completed"));
    let landed = world.host(&["land", id(&edited)]).exits(0).json();
    world.write(&format!("{}/later", edited["worktree"].as_str().unwrap()), "the user's");
    for options in [&["prune", "--older-than", "0s"][..], &["prune", "--unlanded", "--dry-run"]] {
        world.host(options).exits(0);
        assert!([&unlanded, &edited].iter().all(|it| world.has(it["worktree"].as_str().unwrap())));
    }
    world.host(&["diff", id(&unlanded)]).exits(0);
    world.host(&["prune", "--unlanded"]).exits(0);
    world.shell(&format!("git branch -qD {}", landed["branch"]));
    assert_eq!(everything(&world), before);
}

#[test]
fn prune_keeps_an_edit_that_a_landed_follow_up_only_started_from() {
    let world = working(&["echo x > one", "echo y > two"]);
    let first = world.run(&["--worktree"]).ends("completed");
    let worktree = first["worktree"].as_str().unwrap();
    world.write(&format!("{worktree}/by-hand"), "the user's");
    let next = world.host(&["continue", id(&first), "more"]).ends("completed");
    world.host(&["land", id(&next)]).exits(0);
    assert_eq!(world.host(&["prune"]).exits(0).json()["kept"][0]["worktree"], worktree);
    std::fs::remove_dir_all(worktree).unwrap();
    world.host(&["undo", id(&next)]).refuses(&["moved or deleted"]);
    assert_eq!(world.host(&["prune"]).exits(0).json()["worktrees"], json!([worktree]));
}

#[test]
fn prune_keeps_the_work_of_a_forgotten_task_whose_follow_up_was_landed() {
    let world = working(&["echo x > one", "echo y > two"]);
    let first = world.run(&["--worktree"]).ends("completed");
    let next = world.host(&["continue", id(&first), "more"]).ends("completed");
    world.host(&["memory", "forget", id(&first)]).exits(0);
    world.host(&["land", id(&next)]).exits(0);
    assert_eq!(world.host(&["prune"]).exits(0).json()["kept"][0]["worktree"], first["worktree"]);
}

#[test]
fn land_leaves_out_what_has_been_undone_and_pushes_whenever_it_is_asked() {
    let world = working(&["echo x > one", "echo y > two"]);
    add_remote(&world);
    let first = world.run(&["--worktree"]).ends("completed");
    for command in ["land", "undo"] {
        world.host(&[command, id(&first)]).exits(0);
    }
    let next = world.host(&["continue", id(&first), "another way"]).ends("completed");
    for _ in 0..2 {
        let branch = &world.host(&["land", id(&next), "--push"]).exits(0).json()["branch"];
        let script =
            format!("cd ../remote; git diff --name-only main {branch}; git branch -qD {branch}");
        assert_eq!(world.shell(&script), "two\n");
    }
}

#[test]
fn land_refuses_a_file_that_the_repositorys_own_filter_would_encrypt() {
    let world = working(&["echo password > new.key"]);
    world.shell(
        "git config filter.secret.clean 'tr a-z n-za-m'; echo '*.key filter=secret' > .gitattributes
         git add -A; git commit -qm filter",
    );
    world.host(&["land", id(&world.run(&[]).ends("completed"))]).refuses(&["new.key", "filter"]);
}

#[test]
fn a_task_lands_without_its_undone_follow_up_and_names_the_edits_that_it_leaves() {
    let world = working(&["echo x > one", "echo y > two"]);
    let first = world.run(&["--worktree"]).ends("completed");
    let next = world.host(&["continue", id(&first), "more"]).ends("completed");
    for command in ["land", "undo"] {
        world.host(&[command, id(&next)]).exits(0);
    }
    world.write(&format!("{}/by-hand", first["worktree"].as_str().unwrap()), "the user's");
    let landed = world.host(&["land", id(&first)]).exits(0);
    holds(&landed.stderr, &["not landed: by-hand"]);
    let script = format!("git diff --name-only main {}", landed.json()["commit"]);
    assert_eq!(world.shell(&script), "one\n");
    let tip = world.shell("git rev-parse main");
    assert_eq!(world.host(&["discard", id(&first)]).exits(0).json()["commit"], tip.trim());
}

#[test]
fn an_ignored_file_that_the_agent_commits_is_a_part_of_its_change() {
    let world =
        working(&["echo x > new.gen; echo y > other.gen; git add -f new.gen; git commit -qm x"]);
    world.shell("echo '*.gen' > .gitignore; git add -A; git commit -qm ignore");
    let outcome = world.run(&["--worktree"]).ends("completed");
    assert_eq!(super::changed(&outcome), ["new.gen"]);
    let branch = &world.host(&["land", id(&outcome)]).exits(0).json()["branch"];
    assert_eq!(world.shell(&format!("git diff --name-only main {branch}")), "new.gen\n");
}
