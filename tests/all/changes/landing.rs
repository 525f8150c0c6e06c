//! These tests cover `land`, `discard` and `prune`.

use serde_json::json;

use super::{add_remote, id, working};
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
        &["All done.", "Check: passed", "Cost: $0.1", "hermes/fix", "(unproven)", "\"draft\":true"],
    );
}

#[test]
fn the_commands_pass_on_their_options_and_remarks() {
    let world = working(&["echo x > new"; 2]);
    let [landed, unlanded] = [(); 2].map(|()| world.run(&["--worktree"]).ends("completed"));
    world.write(&format!("{}/by-hand", landed["worktree"].as_str().unwrap()), "the user's");
    holds(world.host(&["land", id(&landed)]).exits(0).stderr, &["not landed: by-hand"]);
    let tip = world.shell("git rev-parse main");
    assert_eq!(world.host(&["discard", id(&landed)]).exits(0).json()["commit"], tip.trim());

    let worktree = unlanded["worktree"].as_str().unwrap();
    assert_eq!(world.host(&["prune"]).exits(0).json()["kept"][0]["worktree"], worktree);
    for (options, is_kept) in [(&["--unlanded", "--dry-run"][..], true), (&["--unlanded"], false)] {
        let pruned = world.host(&[&["prune"], options].concat()).exits(0).json();
        assert_eq!((&pruned["worktrees"], world.has(worktree)), (&json!([worktree]), is_kept));
    }
}
