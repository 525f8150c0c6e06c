//! This module plays through a night and a morning, with the real CLI.

use serde_json::json;

use super::{add_remote, changed, everything, id, warnings};
use crate::support::script::*;
use crate::support::{Served, World, holds};

#[test]
fn three_bugs_are_fixed_at_night_then_landed_undone_and_discarded() {
    let bugs = ["alpha", "beta", "gamma"];
    let routes = bugs.map(|bug| {
        let fix = bash(&format!("echo fixed > {bug}.txt"));
        let turns =
            json!([fix, says(&format!("Mended {bug}.")), bash("echo x > notes"), says("Noted.")]);
        json!({ "match": format!("bug in {bug}"), "turns": turns })
    });
    let world = World::scripted(json!({ "turns": [], "routes": routes }));
    for bug in bugs {
        world.write(&format!("{bug}.txt"), "broken\n");
    }
    world.write(".gitignore", "deps\n");
    world.write(
        ".hermes-host.toml",
        "setup = 'touch deps'\nverify = 'test -e deps && grep fixed *.txt'",
    );
    world.commit_all();
    add_remote(&world);
    world.config(&format!("strict = true\ntrusted-folders = [{:?}]", world.dir.to_str().unwrap()));
    world.write("draft", "the user's own");
    let before = everything(&world);

    let served = Served::start(&world, &["--concurrency", "3"]);
    let queued = bugs
        .map(|bug| world.host(&["submit", &format!("fix the bug in {bug}"), "--worktree"]).json());
    let [alpha, beta, gamma] = queued.map(|task| served.reaches(id(&task), "completed"));
    for (task, bug) in [&alpha, &beta, &gamma].into_iter().zip(bugs) {
        assert_eq!(changed(task), [format!("{bug}.txt")]);
        assert_eq!((&task["verified"], warnings(task)), (&json!(true), vec![]));
    }

    let follow_up = world.host(&["continue", id(&alpha), "now add notes"]).ends("completed");
    assert_eq!((changed(&follow_up), &follow_up["worktree"]), (vec!["notes"], &alpha["worktree"]));
    holds(
        &world.requests().last().unwrap()["messages"],
        &["echo fixed > alpha.txt", "now add notes"],
    );
    assert_eq!(follow_up["costUsd"].as_f64().map(cents), alpha["costUsd"].as_f64().map(cents));
    let landed = world.host(&["land", id(&follow_up), "--push"]).exits(0).json();
    let on_remote = format!("git -C ../remote diff --name-only main {}", landed["branch"]);
    assert_eq!(world.shell(&on_remote), "alpha.txt\nnotes\n");

    world.host(&["undo", id(&beta)]).exits(0);
    assert_eq!(world.read(&format!("{}/beta.txt", beta["worktree"].as_str().unwrap())), "broken\n");
    world.host(&["discard", id(&gamma)]).exits(0);
    assert_eq!(world.host(&["prune"]).exits(0).json()["kept"], json!([]));
    // As after any push, git remembers the remote's branch.
    world.shell(&format!("git branch -qdr origin/{}", landed["branch"]));
    assert_eq!(everything(&world), before);
}

fn cents(dollars: f64) -> String {
    format!("{:.2}", dollars * 100.0)
}
