//! `land` works with the set-ups that plain git and gh work with.

use serde_json::{Value, json};

use super::{add_remote, id, working};
use crate::support::script::running;
use crate::support::{StandIn, World, holds};

fn pushed_files(world: &World, remote: &str, landed: &Value) -> String {
    world.shell(&format!("git -C {remote} diff --name-only main {}", landed["branch"]))
}

#[test]
fn a_conditional_include_decides_where_the_push_goes() {
    let world = working(&["echo x > new"]);
    add_remote(&world);
    world.shell(
        r#"git clone -q --bare ../remote ../work; git config -f ~/work.cfg url.../work.pushInsteadOf ../remote
           git config -f ~/work.cfg user.email ada@work.test; git config --global "includeIf.gitdir:$PWD/.path" ~/work.cfg"#,
    );
    let outcome = world.run(&["--worktree"]).ends("completed");
    let landed = world.host(&["land", id(&outcome), "--push"]).exits(0).json();
    assert_eq!(pushed_files(&world, "../work", &landed), "new\n");
    assert_eq!(
        world.shell(&format!("git log -1 --format=%ae {}", landed["commit"])),
        "ada@work.test\n"
    );
    assert_eq!(world.shell("git -C ../remote branch --list 'hermes/*'"), "");
}

#[test]
fn lfs_objects_are_pushed_so_that_a_clone_of_the_branch_works() {
    let world = working(&["echo one > a.bin; git add -A; git commit -qm one; echo two > a.bin"]);
    world.shell(
        "git lfs install --skip-repo; git lfs track '*.bin'; git add -A; git commit -qm lfs",
    );
    add_remote(&world);
    world.shell("git remote set-url origin \"file://$(realpath ../remote)\"");
    let outcome = world.run(&["--worktree"]).ends("completed");
    let landed = world.host(&["land", id(&outcome), "--push"]).exits(0).json();
    let clone = format!(
        "git clone -qb {} \"$(git remote get-url origin)\" ../clone; cd ../clone; cat a.bin; git checkout -q HEAD~; cat a.bin",
        landed["branch"]
    );
    assert_eq!(world.shell(&clone), "two\none\n");
    assert_eq!(world.shell("git status --short"), "");
}

#[test]
fn a_sparse_and_blobless_clone_lands_on_a_base_that_has_moved() {
    let world = working(&["echo x > new"; 2]);
    world.shell("mkdir far; echo x > far/file; git add -A; git commit -qm far");
    add_remote(&world);
    world.shell(
        "git -C ../remote config uploadpack.allowFilter true
         git clone -qb main --filter=blob:none --sparse \"file://$(realpath ../remote)\" ../thin
         echo y > far/file; echo y >> calc.py; git commit -qam moved; git push -q",
    );
    for place in ["--worktree", "--in-place"] {
        let outcome = world.run(&["--dir", "../thin", place, "--verify", "true"]).ends("completed");
        let landed = world.host(&["land", id(&outcome), "--push", "--rebase"]).exits(0).json();
        assert_eq!(pushed_files(&world, "../remote", &landed), "new\n");
    }
}

#[test]
fn a_repository_by_url_works_with_reftable_and_with_sha_256() {
    for setting in ["GIT_DEFAULT_REF_FORMAT=reftable", "GIT_DEFAULT_HASH=sha256"] {
        let mut world = World::faked(running(&["echo x > new"; 2]));
        let (name, value) = setting.split_once('=').unwrap();
        world.set(name, value);
        world.commit_all();
        add_remote(&world);
        world.shell("git -C ../remote symbolic-ref HEAD refs/heads/main");
        // The host must find the remote's kind of ids by itself.
        world.unset("GIT_DEFAULT_HASH");
        let url = format!("file://{}/remote", world.root.display());
        for place in [&["--repo", &url][..], &["--worktree"]] {
            let outcome = world.run(place).ends("completed");
            let landed = world.host(&["land", id(&outcome), "--push"]).exits(0).json();
            assert_eq!(pushed_files(&world, "../remote", &landed), "new\n", "{setting}");
        }
    }
}

/// Stands in for GitHub, where `ada/calc` is a fork of `team/calc`.
fn github(world: &mut World) -> StandIn {
    let github = StandIn::start(|request, _| {
        let query = request.body["query"].as_str().unwrap_or_default();
        let repository = |owner: &str| {
            json!({
                "id": owner, "name": "calc", "owner": { "login": owner }, "viewerPermission": "WRITE",
                "defaultBranchRef": { "name": "main" },
            })
        };
        let data = if query.contains("createPullRequest") {
            json!({ "createPullRequest": { "pullRequest": { "id": "P", "url": "http://github.localhost/pull/7" } } })
        } else if query.contains("pullRequests") {
            json!({ "repository": { "pullRequests": { "nodes": [] } } })
        } else if query.contains("repo_000") {
            json!({ "viewer": { "login": "ada" }, "repo_000": repository("team"), "repo_001": repository("ada") })
        } else {
            json!({ "repository": repository(request.body["variables"]["owner"].as_str().unwrap_or_default()) })
        };
        (200, json!({ "data": data }))
    });
    // gh speaks plain HTTP to this one name, and the proxy leads that to the stand-in.
    for (name, value) in
        [("GH_HOST", "github.localhost"), ("GH_TOKEN", "dummy"), ("HTTP_PROXY", &github.url)]
    {
        world.set(name, value);
    }
    github
}

#[test]
fn the_real_gh_opens_one_pull_request_from_a_fork_behind_an_ssh_alias() {
    let mut world = working(&["echo x > new"]);
    // This ssh knows one alias, and runs git's commands on this machine.
    world.write(
        "../bin/ssh",
        "#!/bin/bash\nif [ \"$1\" = -G ]; then echo hostname github.localhost; else cd ~/..; exec bash -c \"${@: -1}\"; fi",
    );
    world.set("PATH", &format!("{}/bin:{}", world.root.display(), std::env::var("PATH").unwrap()));
    world.shell(
        "chmod +x ../bin/ssh; for owner in team ada; do git clone -q --bare . ../$owner/calc.git; done
         git remote add origin git@work:ada/calc.git; git remote add company git@work:team/calc.git
         git fetch -q company; git branch -qu company/main; git config remote.pushDefault origin",
    );
    let outcome = world
        .host(&["run", "fix the bug in calc.py\n\nCloses #12", "--verify", "true"])
        .ends("completed");
    let github = github(&mut world);
    for _ in 0..2 {
        let landed = world.host(&["land", id(&outcome), "--pr"]).exits(0).json();
        assert_eq!(landed["pullRequest"], "http://github.localhost/pull/7");
        assert_eq!(pushed_files(&world, "../ada/calc.git", &landed), "new\n");
    }
    let mut opened = github.heard();
    opened.retain(|request| request.body.to_string().contains("createPullRequest"));
    assert_eq!(opened.len(), 1);
    let input = &opened[0].body["variables"]["input"];
    assert_eq!((&input["repositoryId"], &input["draft"]), (&json!("team"), &json!(true)));
    holds(&input["headRefName"], &["ada:hermes/fix"]);
    holds(&input["body"], &["All done.", "Check: passed", "(unproven)", "Closes #12"]);
}
