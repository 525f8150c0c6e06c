//! These tests cover who turns the sandbox on, and which hosts a pattern gets.

use serde_json::json;

use super::network::Upstream;
use crate::support::guest;
use crate::support::script::*;
use crate::support::{FIX, Running, Served, Terminal, World, holds, wait_until};

#[test]
fn the_flag_beats_the_patterns_table_which_beats_the_default() {
    let mut world = World::new().bare();
    let table = |value| format!("plugins.hermes-bug-fix.sandbox = {value}");
    for (config, flags, is_sandboxed) in [
        (String::new(), &[][..], true),
        ("sandbox = false".into(), &[], false),
        (format!("sandbox = false\n{}", table(true)), &[], true),
        (table(false), &[], false),
        (table(false), &["--sandbox"], true),
        (table(true), &["--no-sandbox"], false),
    ] {
        world.script(json!([says("Done.")]));
        world.config(&config);
        world.run(&[flags, &["--no-strict"]].concat()).ends("completed");
        assert_eq!(world.events("spawned").last().unwrap()["sandboxed"], is_sandboxed, "{config}");
        assert_eq!(world.model_saw("You work in a sandbox"), is_sandboxed);
    }
    world.run(&["--sandbox", "--no-sandbox"]).refuses(&["cannot be used with"]);
}

#[test]
fn a_served_task_is_sandboxed_on_request_and_asks_about_a_host_through_the_api() {
    let mut world =
        World::scripted(json!([bash("curl -s http://docs.test > page"), says("Done.")]));
    let _upstream = Upstream::start(&mut world);
    let served = Served::start(&world, &[]);
    let task =
        world.host(&["submit", FIX, "--pattern", "general-task", "--sandbox"]).exits(0).json();
    let id = task["taskId"].as_str().unwrap();
    wait_until("the question", || served.task(id)["question"].to_string().contains("docs.test"));
    world.host(&["approve", id]).exits(0);
    served.reaches(id, "completed");
    assert_eq!(world.read("page"), "behind\n");
}

#[test]
fn a_patterns_hosts_are_its_own() {
    let mut world = World::new();
    let _upstream = Upstream::start(&mut world);
    world.add_probe("probe");
    world.host(&["plugin", "grant", "probe", "--hosts", "a b"]).refuses(&["not a host"]);
    let granted = world.plain(&[
        "plugin", "grant", "probe", "--tools", "Bash", "--hosts", "docs.test,*.cdn.test",
        "--sandbox",
    ]);
    holds(granted.exits(0).stderr, &["in the sandbox, a pattern with Bash can"]);
    assert_eq!(world.plugin("probe")["grant"]["hosts"], json!(["docs.test", "*.cdn.test"]));
    world.config(&(world.read("../host home/config.toml") + "settings.tools = ['Bash']"));
    for (options, code) in
        [(["--pattern", "probe", "-v"], "200"), (["--pattern", "general-task", "--sandbox"], "403")]
    {
        world.script(json!([
            bash("curl -s -o /dev/null -w '%{http_code}' http://docs.test > code"),
            says("Done.")
        ]));
        let outcome = world.run(&options).ends("completed");
        assert_eq!(world.read("code"), code);
        let by_hand = world.inside_of(
            outcome["taskId"].as_str().unwrap(),
            "curl -s -o /dev/null -w '%{http_code}' http://docs.test",
        );
        assert_eq!(by_hand.stdout, code);
    }
}

fn wants_bash_and_a_host() -> Vec<u8> {
    // The data holds the manifest's version, its list of tools, its list of origins, their entries,
    // and the texts. The pattern's plan is read from the same bytes, with the version as its
    // prompt.
    let manifest = r#"(data (i32.const 8) "\c8\00\00\00\04")
        (data (i32.const 24) "\64\00\00\00\01") (data (i32.const 48) "\6c\00\00\00\01")
        (data (i32.const 100) "\c8\00\00\00\04\00\00\00\cc\00\00\00\11")
        (data (i32.const 200) "Bashhttps://docs.test")"#;
    guest::pattern(manifest)
}

#[test]
fn each_printed_grant_command_gives_the_sandbox_and_the_hosts_that_are_asked_for() {
    let last_line = |text: &str| text.lines().last().unwrap().replace("To grant it: ", "");
    for follows_run in [false, true] {
        let world = World::scripted(json!([says("Done.")])).bare();
        std::fs::write(world.dir.join("probe.wasm"), wants_bash_and_a_host()).unwrap();
        let mut advice = world.plain(&["plugin", "install", "probe.wasm"]).exits(0).stdout;
        if follows_run {
            let waiting = world.run(&["--pattern", "probe"]).ends("awaiting-confirm");
            advice = waiting["summary"].as_str().unwrap().into();
        }
        world.shell(&last_line(&advice));
        assert_eq!(world.plugin("probe")["grant"]["hosts"], json!(["docs.test"]));
        world.run(&["--pattern", "probe"]).ends("completed");
        assert_eq!(world.events("spawned")[0]["sandboxed"], true);
    }
}

#[test]
fn the_grant_prompt_offers_the_sandbox_first_and_grants_the_hosts_that_are_asked_for() {
    for answers in [&["y"][..], &["n", "y"], &["n", "n"]] {
        let world = World::new();
        std::fs::write(world.dir.join("probe.wasm"), wants_bash_and_a_host()).unwrap();
        let install = world.command(&["plugin", "install", "probe.wasm"]);
        let mut terminal = Terminal::start(install)
            .answer("https://docs.test. Grant it, in the sandbox?", answers[0]);
        if let Some(answer) = answers.get(1) {
            terminal = terminal.answer("can do all that you can", answer);
        }
        holds(terminal.finish().exits(0).stderr, &["cannot see your other files"]);
        let hosts = if answers.contains(&"y") { json!(["docs.test"]) } else { json!([]) };
        assert_eq!(world.plugin("probe")["grant"]["hosts"], hosts);
        assert_eq!(
            world.read("../host home/config.toml").contains("sandbox = true"),
            answers == ["y"]
        );
    }
}

#[test]
fn a_task_that_cannot_have_its_sandbox_does_not_start_and_doctor_says_why() {
    let mut world = World::scripted(json!([bash("touch ran")]));
    world.shell("chmod 700 \"$HERMES_HOST_HOME\"");
    assert_eq!(world.host(&["doctor"]).json()["sandbox"], json!({ "works": true, "on": false }));
    world.set("PATH", "/absent");
    holds(&world.host(&["doctor"]).exits(0).json()["notes"], &["apt install bubblewrap"]);
    world.config("sandbox = true");
    holds(&world.host(&["doctor"]).exits(1).json()["problems"], &["apt install bubblewrap"]);
    holds(&world.run(&[]).ends("failed")["summary"], &["Debian", "Ubuntu 24.04", "Docker"]);
    assert!(world.events("spawned").is_empty() && world.requests().is_empty());
}

#[test]
fn a_forgotten_tasks_session_goes_with_it() {
    let world = World::scripted(json!([says("The canary sings.")]));
    let outcome = world.run(&["--sandbox"]).ends("completed");
    let search = "grep -rl 'canary sings' \"$HERMES_HOST_HOME/sandbox\" ~ || true";
    holds(world.shell(search), &["sandbox/sessions"]);
    world.host(&["memory", "forget", outcome["taskId"].as_str().unwrap()]).exits(0);
    assert_eq!(world.shell(search), "");
}

#[tokio::test]
async fn an_embedder_without_the_binary_is_told_the_cure() {
    let world = World::new();
    let host = hermes_host::Orchestrator::builder().home(&world.home).claude_bin("absent").build();
    let mut task = hermes_host::Task::new(FIX, &world.dir);
    task.sandbox = Some(true);
    let outcome = host.unwrap().run(task).await.unwrap();
    assert_eq!(outcome.status, hermes_host::Status::Failed);
    holds(outcome.summary, &["Builder::sandbox_helper"]);
}

#[test]
fn an_upgrade_during_a_run_leaves_its_commands_working_and_confined() {
    let wait = bash("touch waiting; until [ -e go ]; do sleep 0.1; done");
    let world = World::scripted(json!([
        wait,
        bash("cat ../canary > seen; echo ran >> seen"),
        says("Done.")
    ]));
    world.write("../canary", "secret");
    world.shell("mkdir ../bin; cp $(command -v hermes-host hermes-host-sandbox) ../bin");
    let mut host = world.program(world.root.join("bin/hermes-host"));
    let run =
        Running::start(host.args(["--json", "run", FIX, "--pattern", "general-task", "--sandbox"]));
    wait_until("the first command", || world.has("waiting"));
    world.shell(
        "for program in ../bin/*; do cp --remove-destination /bin/false $program; done; touch go",
    );
    run.finish().ends("completed");
    assert_eq!(world.read("seen"), "ran\n");
}
