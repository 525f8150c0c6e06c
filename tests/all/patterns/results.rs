//! These tests cover a plan's answer, and a manifest's parameters and models.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds};

fn with_hints(world: &World, hints: &str) {
    world.add_probe("probe");
    world.config(&format!(
        "[plugins.probe]\ntools = ['Read', 'Grep', 'Glob']\n[plugins.probe.settings.hints]\n{hints}"
    ));
}

const SCHEMA: &str = r#"result-schema = '{"type":"object","required":["count"],"properties":{"count":{"type":"integer"}}}'"#;

#[test]
fn an_answer_that_does_not_fit_goes_back_once() {
    let turns =
        [r#"{"count":"two"}"#, "Here:\n```json\n{\"count\": 2}\n```", "Two.", "I said two."];
    let world = World::scripted(json!(turns.map(says)));
    with_hints(&world, SCHEMA);
    let outcome = world.run(&["--pattern", "probe"]).ends("completed");
    assert_eq!(
        (&outcome["result"], &outcome["interventions"]),
        (&json!({ "count": 2 }), &json!([]))
    );
    assert!(world.model_saw("must fit this JSON Schema") && world.model_saw("at /count"));
    assert_eq!(world.host(&["history"]).json()[0]["result"], outcome["result"]);

    let outcome = world.run(&["--pattern", "probe"]).ends("failed");
    holds(&outcome["summary"], &["does not fit", "no JSON", "I said two."]);
    assert_eq!((&outcome["result"], world.requests().len()), (&json!(null), 4));
}

#[test]
fn a_broken_schema_spends_nothing() {
    let world = World::new();
    with_hints(&world, "result-schema = '{'");
    holds(
        &world.run(&["--pattern", "probe"]).ends("failed")["summary"],
        &["result-schema is not JSON"],
    );
}

#[test]
fn a_plan_can_spare_its_agent_the_check_but_not_the_task() {
    let world = World::faked(json!([
        super::launch("true"),
        super::launch("touch new"),
        super::launch("true")
    ]));
    world.write(".hermes-host.toml", "verify = 'echo >> ../checks; echo red; false'");
    with_hints(&world, "check = 'none'");
    let run =
        |more: &[&str]| world.run(&[&["--pattern", "probe", "--trust-folder"], more].concat());
    assert!(run(&[]).ends("completed")["verified"].is_null() && !world.has("../checks"));
    for more in [&[][..], &["--verify", "echo red; false"]] {
        let outcome = run(more).ends("failed");
        assert_eq!((&outcome["verified"], &outcome["interventions"]), (&json!(false), &json!([])));
        holds(&outcome["summary"], &["All done.", "red"]);
    }
}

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
