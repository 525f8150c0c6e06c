//! These tests cover what a newcomer meets first: `init`, `--model`, `--attach`, and the warnings
//! that come at once.

use serde_json::json;

use crate::support::script::*;
use crate::support::{FIX, Served, Terminal, World, holds, wait_until};

#[test]
fn init_leaves_the_settings_alone_where_the_sandbox_works() {
    let world = World::new().bare();
    holds(world.plain(&["init"]).exits(0).stdout, &["The sandbox works, and is on"]);
    assert!(!world.has("../host home/config.toml"));
    world.config("# mine\nsandbox = false\n");
    holds(world.plain(&["init"]).exits(0).stdout, &["The sandbox is off"]);
    assert_eq!(world.own_config(), "# mine\nsandbox = false\n");
}

#[test]
fn where_the_sandbox_cannot_start_only_a_yes_at_a_terminal_switches_it_off() {
    let mut world = World::new().bare();
    world.set("PATH", "/absent");
    let unattended = world.host(&["init"]).exits(0);
    holds(&unattended.stderr, &["apt install bubblewrap", "sandbox = false"]);
    assert_eq!(unattended.json()["wrote"], json!([]));
    for (before, answer, after) in [
        ("# mine\n", "n", "# mine\n"),
        ("# mine\n", "y", "# mine\nsandbox = false\n"),
        ("sandbox = true # mine\n", "y", "sandbox = false # mine\n"),
        ("[serve]\nconcurrency = 2\n", "y", "sandbox = false\n[serve]\nconcurrency = 2\n"),
    ] {
        world.config(before);
        let terminal = Terminal::start(world.command(&["init"]));
        terminal.answer("Switch the sandbox off?", answer).finish().exits(0);
        assert_eq!(world.own_config(), after);
    }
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
