//! These tests cover a manifest's parameters and models.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds};

#[test]
fn parameters_reach_the_pattern_and_a_missing_or_unknown_one_is_a_usage_error() {
    let world = World::faked(quick(3));
    world.add_probe("probe");
    world.config(
        "[plugins.probe]\ntools = ['Read', 'Grep', 'Glob']\n[plugins.probe.settings.extra]\n\
         'param.base' = 'The branch'\n'param.depth' = 'How deep'\n'param.depth.default' = '1'",
    );
    for named in [&[][..], &["--pattern", "probe"]] {
        world.run(named).refuses(&["needs the parameter base (The branch)", "--param base="]);
        world.run(&[named, &["--param", "bsae=x"]].concat()).refuses(&["bsae", "base, depth"]);
    }
    world.run(&["--param", "base"]).refuses(&["KEY=VALUE"]);
    world.run(&["--pattern", "general-task", "--param", "a=b"]).refuses(&["takes no parameter"]);
    assert_eq!(world.host(&["history"]).json(), json!([]));
    holds(world.plain(&["plugin", "show", "probe"]).stdout, &["base (required): The branch"]);

    let first = world.run(&["--param", "base=a=b ü"]).ends("completed");
    let again = world.host(&[
        "retry",
        first["taskId"].as_str().unwrap(),
        "--param",
        "depth=2",
        "--dry-run",
    ]);
    holds(&again.exits(0).json()["systemPrompt"], &["param.base=a=b ü", "param.depth=2"]);
    let served = Served::start(&world, &[]);
    assert_eq!(served.post("/v1/tasks", json!({ "text": FIX })).0, 400);
    served.reaches(&served.submit(json!({ "text": FIX, "param": { "base": "x" } })), "completed");
    world.host(&["submit", FIX, "--param", "base=x", "--follow"]).ends("completed");
}

#[test]
fn a_requested_grant_covers_the_models_of_the_manifest() {
    let world = World::scripted(json!([says("Done.")]));
    world.add_probe("probe");
    world.config("[plugins.probe.settings]\nmodel = 'small-one'\nextra.model = 'small-one'");
    holds(world.plain(&["plugin", "show", "probe"]).stdout, &["the model small-one"]);
    world.host(&["plugin", "grant", "probe", "--requested"]).exits(0);
    world.run(&[]).ends("completed");
    assert_eq!(world.requests()[0]["model"], "small-one");
}
