//! These tests cover scoped commands, in plans and in grants.

use serde_json::json;

use crate::support::script::*;
use crate::support::{World, holds};

#[test]
fn a_scoped_grant_narrows_a_plan_and_holds_for_the_real_agent() {
    let turns = [
        bash("touch one | wc -l"),
        bash("touch two; mkdir three"),
        bash("touch $(mkdir four)"),
        says("Done."),
    ];
    let world = World::scripted(json!(turns));
    world.add_probe("probe");
    world.config("plugins.probe.settings.tools = ['Bash', 'Read']");
    world
        .host(&["plugin", "grant", "probe", "--tools", "Bash(touch; rm)"])
        .refuses(&["plain words"]);
    world.host(&["plugin", "grant", "probe", "--tools", "Read,Bash(touch *),Bash(wc -l)"]).exits(0);
    let outcome = world.run(&["--pattern", "probe"]).ends("completed");
    assert_eq!(
        ["one", "two", "three", "four"].map(|name| world.has(name)),
        [true, false, false, false]
    );
    assert_eq!(outcome["warnings"][0]["kind"], "denied");
    assert!(
        world.model_saw("you may run only these commands")
            && world.model_saw("it runs `mkdir three`")
    );
    assert_eq!(
        world.events("spawned")[0]["tools"],
        json!(["Bash(touch:*)", "Bash(wc -l)", "Read"])
    );
}

#[test]
fn a_scope_beyond_the_grant_is_asked_for_with_a_command_that_a_shell_takes() {
    let world = World::faked(quick(1));
    world.add_probe("probe");
    world.config("[plugins.probe]\ntools = ['Bash(npm:*)']\nsettings.tools = ['Bash(npm test)', 'Bash(cargo:*)']");
    let summary = &world.run(&["--pattern", "probe"]).ends("awaiting-confirm")["summary"];
    holds(summary, &["granted: Bash(cargo:*)."]);
    world.shell(summary.as_str().unwrap().lines().last().unwrap());
    world.run(&["--pattern", "probe"]).ends("completed");
    assert_eq!(world.events("spawned")[0]["tools"], json!(["Bash(npm test)", "Bash(cargo:*)"]));
}

#[test]
fn a_runner_that_cannot_enforce_a_scope_is_refused_it() {
    let world = World::new();
    world.add_probe("probe");
    world.config("[plugins.probe]\ntools = ['Bash(npm:*)']\nsettings.tools = ['Bash']");
    let outcome = world.run(&["--pattern", "probe", "--runner", "codex"]).ends("aborted");
    holds(&outcome["summary"], &["without a scope"]);
}
