//! The change is the result: it is recorded, checked, and then landed or undone. All these tests
//! use real git.

mod branches;
mod detours;
mod ignored;
mod interleaved;
mod judging;
mod landing;
mod night;
mod project;
mod pull_requests;
mod remotes;
mod storage;
mod truth;
mod undo;
mod whose;

use serde_json::Value;

use crate::support::script::running;
use crate::support::{World, id};

/// Makes a repository whose agent, at each launch, runs the next of these commands and finishes.
fn working(commands: &[&str]) -> World {
    let world = World::faked(running(commands));
    world.commit_all();
    world
}

/// Returns the names of the files that a commit changes.
fn landed_files(world: &World, landed: &Value) -> String {
    world.shell(&format!("git diff --name-only {0}~ {0}", landed["commit"]))
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).collect()
}

fn changed(outcome: &Value) -> Vec<&str> {
    column(&outcome["changes"]["files"], "path")
}

fn warnings(outcome: &Value) -> Vec<&str> {
    column(&outcome["warnings"], "kind")
}

/// Lists the type, mode, target and content of every file.
fn files(world: &World) -> String {
    world.shell(
        "find . -name .git -prune -o ! -type d -printf '%y %m %p %l\\n' | sort | cat -v
         find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r sha1sum | cat -v",
    )
}

/// Lists the files, and all that git shows of the repository but for the branch `agents-own`, which
/// stays.
fn everything(world: &World) -> String {
    files(world)
        + &world.shell(
            "git for-each-ref | grep -v agents-own; git symbolic-ref HEAD; git stash list; git worktree list
             git ls-files --stage; git status --porcelain; cat .git/config",
        )
}

fn add_remote(world: &World) {
    world.shell(
        "git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main",
    );
}
