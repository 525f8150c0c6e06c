//! These tests cover a release's snapshots and worktrees.

use std::path::Path;

use serde_json::json;

use super::{frozen, releases_since_1_1, restore_folders};
use crate::support::{World, holds};

#[test]
fn a_released_tasks_change_is_shown_undone_brought_back_and_landed() {
    for release in releases_since_1_1() {
        let (world, outcome) =
            (with_home_and_folders_of(&release), frozen(&release, "outcome.json"));
        let task = outcome["taskId"].as_str().unwrap();
        let changed = || world.shell("git -C ../srv/project status --porcelain");
        assert_eq!(changed(), " M calc.py\n D old.txt\n?? notes.txt\n");

        let patch = world.plain(&["diff", task]).exits(0).stdout;
        holds(
            &patch,
            &["-    return a - b", "+    return a + b", "-Nothing reads", "+add() adds."],
        );
        world.host(&["undo", task]).exits(0);
        assert_eq!(changed(), "");
        world.host(&["undo", task]).exits(0);
        assert_eq!(changed(), " M calc.py\n D old.txt\n?? notes.txt\n");
        assert_eq!(world.plain(&["diff", task]).exits(0).stdout, patch);

        let landed = world.host(&["land", task]).exits(0).json();
        let branch = landed["branch"].as_str().unwrap();
        let files = world.shell(&format!("git -C ../srv/project diff --name-status main {branch}"));
        assert_eq!(files, "M\tcalc.py\nA\tnotes.txt\nD\told.txt\n");
    }
}

#[test]
fn a_released_tasks_worktree_is_landed_and_then_pruned() {
    for release in releases_since_1_1() {
        let world = with_home_and_folders_of(&release);
        let tasks =
            world.host(&["history", "--pattern", "watching-staged-pattern"]).exits(0).json();
        let task = tasks[0]["taskId"].as_str().unwrap();
        let landed = world.host(&["land", task]).exits(0).json();
        let branch = landed["branch"].as_str().unwrap();
        let readme = world.shell(&format!("git -C ../srv/project show {branch}:README.md"));
        assert_eq!(readme, "Adds two numbers.\n");

        let worktree = format!("..{}", tasks[0]["worktree"].as_str().unwrap());
        assert!(world.has(&worktree));
        world.host(&["prune"]).exits(0);
        assert!(!world.has(&worktree));
    }
}

/// The home lies where it was written, beside its worktrees.
fn with_home_and_folders_of(release: &Path) -> World {
    let mut world = super::with_home_of(release, json!([]));
    restore_folders(&mut world, release);
    world.shell(r#"mv "$HERMES_HOST_HOME" ../srv/home"#);
    world.set("HERMES_HOST_HOME", "/srv/home");
    world
}
