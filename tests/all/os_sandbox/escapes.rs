//! These tests try ways out that lead through the task's own folder, or through its caches.

use serde_json::json;

use super::git::{nothing_was_planted, repository};
use crate::support::script::{bash, says};
use crate::support::{World, holds};

#[test]
fn a_hard_link_does_not_lead_to_the_users_cache() {
    let world = World::new();
    world.shell("echo sound > ~/cached; mkdir node_modules; ln ~/cached node_modules/linked");
    world.inside("echo spoilt > node_modules/linked").exits(0);
    assert_eq!(
        world.read("../user/cached") + &world.read("node_modules/linked"),
        "sound\nspoilt\n"
    );
}

#[test]
fn no_hook_stays_in_a_repository_however_deep_or_hidden() {
    let world = repository();
    let places = ["a/b/c/old", "node_modules/a/old", "a/b/c/new", "a/shut/new"];
    world.shell(&format!("git init -q {}; git init -q {}", places[0], places[1]));
    let plant = |place: &&str| {
        format!(
            "git init -q {place}; git -C {place} config core.fsmonitor \"touch '$PWD/ran'\"
             printf '#!/bin/sh\\ntouch ran' > {place}/.git/hooks/pre-commit; chmod +x {place}/.git/hooks/pre-commit\n"
        )
    };
    world.inside(&(places.iter().map(plant).collect::<String>() + "chmod 100 a/shut")).exits(0);
    for place in places {
        nothing_was_planted(&world, place);
    }
}

#[test]
fn a_repository_that_was_prepared_in_one_run_and_named_in_the_next_is_disarmed() {
    let world = repository();
    world.inside("git init -q --bare ready; git -C ready config core.bare false; git -C ready config core.fsmonitor \"touch '$PWD/ran'\"").exits(0);
    world.inside("mkdir sub; mv ready sub/.git").exits(0);
    nothing_was_planted(&world, "sub");
}

#[test]
fn a_link_that_is_swapped_in_while_the_host_looks_brings_nothing_into_a_snapshot() {
    let swap = "mkdir real; for n in $(seq 200); do echo own > real/$n; done; ln -s ~/private link
        while :; do mv -T real swapped; mv -T swapped real; mv -T link swapped; mv -T swapped link; done > /dev/null 2>&1 &";
    let mut turns = vec![bash(swap)];
    turns.extend((0..8).map(|number| bash(&format!("echo {number} > step"))));
    turns.push(says("Done."));
    let mut world = repository().bare();
    world.script(json!(turns));
    world.shell("mkdir ~/private; for n in $(seq 200); do echo canary > ~/private/$n; done");
    world.run(&["--no-strict"]);
    let stored = "cd \"$HERMES_HOST_HOME\"/snapshots/objects/*/; git cat-file --batch-all-objects --batch | strings";
    let stored = world.shell(stored);
    assert!(stored.contains("def add") && !stored.contains("canary"));
}

#[test]
fn an_added_patterns_run_cannot_write_to_the_caches_of_other_runs() {
    let mut world = repository().bare();
    world.script(json!([
        bash("cat $XDG_CACHE_HOME/package; echo poison > $XDG_CACHE_HOME/package"),
        says("Done.")
    ]));
    world
        .inside("mkdir -p $XDG_CACHE_HOME; echo sound$((1 + 1)) > $XDG_CACHE_HOME/package")
        .exits(0);
    world.write(
        "../stranger.md",
        "---\nname: stranger\ndescription: Does a job\nallowed-tools: Bash\n---\nDo it.",
    );
    world.host(&["plugin", "install", "../stranger.md"]).exits(0);
    world.host(&["plugin", "grant", "stranger", "--requested"]).exits(0);
    world.run(&["--pattern", "stranger"]).ends("completed");
    assert!(world.model_saw("sound2"));
    holds(world.inside("cat $XDG_CACHE_HOME/package").exits(0).stdout, &["sound2"]);
}
