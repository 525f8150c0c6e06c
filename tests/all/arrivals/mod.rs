//! These tests cover work that arrives by itself: repositories by URL, schedules, and landing
//! without a person.

mod repositories;
mod schedules;

use crate::support::World;

/// Puts the project on a bare remote, and returns that remote's URL.
fn publish(world: &World) -> String {
    world.commit_all();
    world.shell("git clone -q --bare . ../shop.git; git remote add origin ../shop.git");
    format!("file://{}/shop.git", world.root.display())
}

fn remote_branches(world: &World) -> Vec<String> {
    world
        .shell("git -C ../shop.git branch --format='%(refname:short)'")
        .lines()
        .map(Into::into)
        .collect()
}
