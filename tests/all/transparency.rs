//! The operator can see what a stranger's plugin does, and a plugin can see what it needs.

use serde_json::json;

use crate::support::script::{quick, running};
use crate::support::{FIX, Served, World, holds, id, probe, test_plugin};

fn with_probe(world: World, settings: &str) -> World {
    world.add_probe("probe");
    world.config(&format!(
        "[plugins.probe]\ntools = ['Read', 'Grep', 'Glob']\nsettings = {{ {settings} }}"
    ));
    world
}

#[test]
fn a_dry_run_looks_like_a_real_one_and_the_real_prompts_are_shown() {
    let world = with_probe(World::faked(quick(1)), "on-prepare = 'context', prompt = 'Do B.'");
    let options = ["--pattern", "probe", "--verify", "true"];
    let preview = world.run(&[&options[..], &["--dry-run"]].concat()).exits(0).json();
    let outcome = world.run(&options).ends("completed");
    let shown = world.host(&["show", id(&outcome)]).json()["prompts"][0].clone();
    let [dry, real] =
        [&preview, &shown].map(|it| it["systemPrompt"].as_str().unwrap().split_once(' ').unwrap());
    assert_eq!((dry.0.len(), dry.1), (id(&outcome).len(), real.1));
    holds(real.1, &[r#"("check-command", "true")"#, r#"("check-before", "passed")"#]);
    assert_eq!(shown["prompt"], "Do B.");
    holds(world.plain(&["show", id(&outcome)]).stdout, &["prompt:\n  | Do B."]);
}

#[test]
fn a_plan_is_told_that_the_check_has_failed_before() {
    let world = with_probe(World::faked(quick(1)), "on-prepare = 'context'");
    let outcome =
        world.run(&["--pattern", "probe", "--verify", "false", "--max-interventions", "0"]).json();
    let shown = world.host(&["show", id(&outcome)]).json();
    holds(
        shown["prompts"][0]["systemPrompt"].as_str().unwrap(),
        &[r#"("check-before", "failed")"#],
    );
}

#[test]
fn a_watcher_sees_the_change_before_the_finish() {
    let world = World::faked(running(&["echo fresh > new"]));
    world.add_plugin("stager");
    world.config("[plugins.stager]\ntools = ['Bash', 'Read']\nsettings.stops-with-diff = true");
    holds(&world.run(&["--pattern", "stager"]).ends("aborted")["summary"], &["+fresh"]);
}

#[test]
fn a_plugin_that_fails_is_shown_as_failing_everywhere_until_it_works() {
    let world = with_probe(World::new(), "on-classify = 'trap'");
    let served = Served::start(&world, &[]);
    assert_eq!(served.plugin("probe")["status"], "ready");
    assert_eq!(served.post("/v1/route", json!({ "text": FIX })).0, 200);
    assert_eq!(served.plugin("probe")["status"], "failing");
    holds(
        served.get("/v1/plugins?details=true"),
        &[r#""failure":"its last `classify` has failed"#],
    );
    holds(world.plain(&["plugin", "list"]).stdout, &["failing", "it trapped"]);
    holds(world.plain(&["doctor"]).exits(1).stdout, &["probe is failing"]);
    assert_eq!(with_probe(world, "").plugin("probe")["status"], "ready");
}

#[test]
fn what_check_refuses_is_not_installed() {
    let world = World::new();
    world.config("plugins.probe.settings.on-classify = 'trap'");
    for (file, cause) in
        [(probe(), "fails on every task"), (test_plugin("dialer"), "imports wasi:http")]
    {
        let file = file.to_str().unwrap();
        holds(world.plain(&["plugin", "check", file]).exits(1).stdout, &[cause]);
        world.host(&["plugin", "install", file]).refuses(&[cause]);
    }
    assert!(!world.has("../host home/plugins/probe.wasm"));
}
