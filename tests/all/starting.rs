//! What a newcomer meets first: `init`, `--model`, `--attach`, and the warnings that come at once.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

#[test]
fn after_init_every_task_has_a_pattern_and_the_users_settings_stand() {
    let world = World::new();
    let _served = Served::start(&world, &[]);
    holds(world.host(&["submit", "water the plants"]).exits(0).stderr, &["no pattern claims"]);
    world.config("# mine\nstrict = false\n\n[serve]\nconcurrency = 1\n");
    world.host(&["init"]).exits(0);
    let written = world.read("../host home/config.toml");
    holds(
        &written,
        &["# mine\nstrict = false", "concurrency = 1", "resume = true", "sandbox = true"],
    );
    assert!(!world.host(&["submit", "water the plants"]).exits(0).stderr.contains("no pattern"));
    world.host(&["init"]).exits(0);
    assert_eq!(world.read("../host home/config.toml"), written);
}

#[test]
fn a_model_and_attachments_reach_the_agent_by_run_submit_and_the_api() {
    let world = World::scripted(json!([]));
    let picture = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    world.shell(&format!("echo by-file > ../build.log; echo {picture} | base64 -d > ../shot.png"));
    let options = ["--model", "haiku", "--attach", "../build.log", "--attach", "../shot.png"];
    holds(&world.run(&options).ends("completed")["model"], &["haiku"]);
    world.run(&["--attach", "missing.log"]).refuses(&["missing.log"]);
    let served = Served::start(&world, &[]);
    let queued = world.host(&[&["submit", FIX], &options[..]].concat()).json();
    let attach = json!([{ "name": "build.log", "data": "YnktZmlsZQ==" }, { "name": "shot.png", "data": picture }]);
    let posted = served.submit(json!({ "text": FIX, "model": "haiku", "attach": attach }));
    for id in [queued["taskId"].as_str().unwrap(), &posted] {
        holds(&served.reaches(id, "completed")["model"], &["haiku"]);
    }
    assert_eq!(world.requests().len(), 3);
    for request in world.requests() {
        holds(&request["model"], &["haiku"]);
        holds(&request["messages"], &["by-file", "image/png"]);
    }
}

#[test]
fn a_hint_that_is_dropped_is_said() {
    let world = World::faked(quick(1));
    world.add_probe("probe");
    world.config("[plugins.probe]\nsettings = { model = 'haiku' }");
    let said = world.plain(&["run", FIX, "--pattern", "probe"]).exits(0).stderr;
    holds(said, &["has not been granted", "--model haiku"]);
}

#[test]
fn doctor_names_the_login_and_the_endpoint_and_no_secret() {
    let world = World::scripted(json!([]));
    let report = world.plain(&["doctor"]).stdout;
    holds(&report, &["ANTHROPIC_API_KEY", "http://127.0.0.1:"]);
    assert!(!report.contains("dummy-key"));
}

#[test]
fn serve_warns_at_its_start_when_no_agent_can_be_started() {
    let world = World::new();
    let serve = world.start(&["serve", "--listen", "127.0.0.1:0"]);
    wait_until("the warning", || serve.stderr().contains("no agent can be started"));
}

#[test]
fn a_dead_end_says_the_way_out() {
    let world = World::new();
    let unclaimed = world.host(&["run", "water the plants"]).ends("awaiting-confirm");
    let id = unclaimed["taskId"].as_str().unwrap();
    world.host(&["approve", id]).refuses(&["ended without an answer", "`retry`"]);

    let advice = world.plain(&["init"]).exits(0).stdout;
    holds(&advice, &["in no git repository", "Next: hermes-host --home"]);
    assert!(!advice.contains("--worktree"), "{advice}");

    world.write(".hermes-host.toml", "verfy = 'true'");
    world.host(&["run", FIX, "--dry-run"]).refuses(&[".hermes-host.toml", "Did you mean"]);
    world.config("sandbx = true");
    let refusal = world.host(&["route", FIX]).exits(2).stderr;
    holds(&refusal, &[r#"Did you mean "sandbox"?"#]);
    assert!(!refusal.contains("expected one of"), "{refusal}");
}

#[test]
fn land_says_when_the_change_is_still_in_the_folder() {
    for (options, is_told) in [(&["--worktree"][..], false), (&[], true)] {
        let world = World::scenario("bug-fix");
        world.commit_all();
        let outcome = world.run(options).ends("completed");
        let said = world.plain(&["land", outcome["taskId"].as_str().unwrap()]).exits(0).stderr;
        assert_eq!(said.contains("still in the task's folder"), is_told, "{said}");
    }
}
