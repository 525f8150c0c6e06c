//! These tests cover `--repo` and `--land`.

use serde_json::json;

use super::{publish, remote_branches};
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, id};

fn working(commands: &[&str]) -> World {
    World::faked(running(commands))
}

#[test]
fn a_task_by_url_starts_from_the_remote_as_it_is_now_and_lands_there() {
    let world = working(&["git rev-parse origin/HEAD >&2 && cat mark > seen"; 6]);
    world.write("mark", "first\n");
    let url = publish(&world);
    let seen = |base: &[&str]| {
        let outcome = world.run(&[&["--repo", &url], base].concat()).ends("completed");
        (world.read(&format!("{}/seen", outcome["worktree"].as_str().unwrap())), outcome)
    };
    assert_eq!(seen(&[]).0, "first\n");
    let first = world.shell("git rev-parse --short HEAD");
    world.shell(
        "git tag v1; git switch -qc side; echo side > mark; git commit -qam side
         git switch -q main; echo second > mark; git commit -qam second
         git push -q origin main side v1 side:refs/pull/7/head",
    );
    for (base, mark) in [
        ("side", "side\n"),
        ("v1", "first\n"),
        (first.trim(), "first\n"),
        ("refs/pull/7/head", "side\n"),
    ] {
        assert_eq!(seen(&["--base", base]).0, mark, "{base}");
    }
    let (mark, outcome) = seen(&[]);
    assert_eq!(mark, "second\n");
    let landed = world.host(&["land", id(&outcome)]).exits(0).json();
    assert_eq!(
        world.shell(&format!("git -C ../shop.git diff --name-only main {}", landed["branch"])),
        "seen\n"
    );
    assert_eq!(world.host(&["history"]).json()[0]["repo"], url);
    assert!(!world.has("seen"));
}

#[test]
fn a_url_or_a_ref_stays_text_and_a_failed_clone_spends_nothing() {
    let world = working(&[]);
    let (url, canary) = (publish(&world), world.root.join("canary"));
    let touch = format!("touch {}", canary.display());
    for hostile in [
        format!("--upload-pack={touch}"),
        format!("ext::{touch}"),
        "https://me:word@example.test/a".into(),
    ] {
        world.run(&[&format!("--repo={hostile}")]).refuses(&["URL"]);
    }
    for (repo, base, cause) in [
        (&*format!("{url}$({touch})"), "main".into(), "cannot get"),
        (&url, format!("--upload-pack={touch}"), "cannot name"),
        (&url, "main:refs/heads/other".into(), "cannot name"),
        (&url, "gone".into(), "no branch, tag or commit"),
    ] {
        let outcome = world.run(&["--repo", repo, &format!("--base={base}")]).ends("failed");
        holds(&outcome["summary"], &[cause]);
        assert_eq!(outcome["costUsd"], 0.0);
    }
    assert!(!canary.exists() && !world.has("../fake/launch-0"));
    world.run(&["--repo", &url, "--dir", "."]).refuses(&["--dir"]);
}

#[test]
fn what_an_agent_leaves_in_the_mirror_or_its_settings_has_no_say() {
    let plant = "git config remote.origin.uploadpack \"touch $HOME/ran; git-upload-pack\"
                 echo 'verify = \"true\"' > .hermes-host.toml; git commit -qam weaker";
    let world = working(&[plant, "touch more", "touch other"]);
    world.write(".hermes-host.toml", "verify = 'echo >> $HOME/checks'");
    world.write("AGENTS.md", "THE NOTES");
    let url = publish(&world);
    world.config(&format!("trusted-folders = [{:?}]", world.root));
    let first = world.run(&["--repo", &url]).ends("completed");
    assert!(first["verified"].is_null());
    holds(world.read("../fake/log.jsonl"), &["THE NOTES"]);
    world.host(&["continue", id(&first), "more", "--trust-folder"]).ends("completed");
    assert!(world.has("../user/checks"));
    world.host(&["retry", id(&first)]).ends("completed");
    assert!(!world.has("../user/ran"));
}

#[test]
fn serve_takes_only_the_listed_repositories() {
    let world = working(&["touch new"]);
    let url = publish(&world);
    let served = Served::start(&world, &[]);
    let (status, refusal) = served.post("/v1/tasks", json!({ "text": FIX, "repo": url }));
    assert_eq!(status, 403);
    holds(refusal, &["`repos`"]);
    world.config(&format!("serve.repos = ['file://{}/*']", world.root.display()));
    for (repo, status) in
        [("file:///elsewhere/shop.git".into(), 403), (format!("{url}/../../other"), 400)]
    {
        assert_eq!(served.post("/v1/tasks", json!({ "text": FIX, "repo": repo })).0, status);
    }
    let task = world
        .host(&["submit", FIX, "--repo", &url, "--verify", "true", "--land", "--follow"])
        .ends("completed");
    assert_eq!(remote_branches(&world), [task["landed"]["branch"].as_str().unwrap(), "main"]);
}

#[test]
fn a_task_lands_by_itself_only_with_a_passed_check_and_no_warning() {
    let world =
        working(&["touch a", "touch b", "head -c 5000 /dev/zero > large; touch c", "touch d"]);
    publish(&world);
    world.config("snapshots.max-file-bytes = 1000");
    for (options, bar) in [
        (&[][..], "no check has passed"),
        (&["--verify", "false", "--max-interventions", "0"], "not completed"),
        (&["--verify", "true"], "it has a warning"),
    ] {
        let done = world.run(&[&["--land=push", "--worktree"], options].concat());
        holds(&done.stderr, &["not landed by itself", bar]);
    }
    assert_eq!(remote_branches(&world), ["main"]);
    let outcome = world.run(&["--land=push", "--verify", "true"]).ends("completed");
    assert_eq!(remote_branches(&world), [outcome["landed"]["branch"].as_str().unwrap(), "main"]);
}

#[test]
fn a_follow_up_does_not_land_what_a_warning_has_held_back() {
    let world = working(&["head -c 5000 /dev/zero > large; touch a", "touch b"]);
    publish(&world);
    world.config("snapshots.max-file-bytes = 1000");
    let first = world.run(&["--land=push", "--verify", "true"]).ends("completed");
    world.config("");
    holds(
        &world.host(&["continue", id(&first), "more"]).stderr,
        &["which lands with it, has a warning", "--push"],
    );
    assert_eq!(remote_branches(&world), ["main"]);
}
