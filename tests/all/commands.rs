//! These tests cover the commands that need no model.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Terminal, World, holds, repository, rig};

#[test]
fn the_demo_is_nudged_out_of_a_loop_remembers_and_is_sent_back_for_proof() {
    let world = World::new();
    let done = world.host(&["demo"]).exits(0);
    holds(&done.stderr, &["scripted", "Past similar tasks", "Outcome: Fixed add"]);
    let outcomes = done.json();
    assert_eq!(outcomes[0]["interventions"][0]["acted"], true);
    assert_eq!((&outcomes[0]["verified"], &outcomes[1]["verified"]), (&json!(true), &json!(true)));
    holds(&done.stderr, &["nothing shows that your change works"]);
    assert_eq!(outcomes[1]["proven"], true);
    assert!(!world.home.join("memory.jsonl").exists());
    assert_eq!(fs::read_dir(world.root.join("tmp")).unwrap().count(), 0);
}

#[test]
fn route_takes_one_task_from_each_line_of_a_file() {
    let world = World::new();
    world.write(
        "tasks.txt",
        "\u{feff}fix the crash\r\n\r\nwater the suffixes and the prefixes\r \n\n",
    );
    let routes = world.host(&["route", "--each", "tasks.txt"]).exits(0).stdout;
    let patterns: Vec<_> =
        routes.lines().map(|line| line.parse::<Value>().unwrap()["pattern"].clone()).collect();
    assert_eq!(patterns, ["hermes-bug-fix", "unknown", "unknown"]);
}

#[test]
fn an_unclaimed_task_waits_with_the_command_to_go_on() {
    let world = World::faked(json!(vec![json!([{ "hear": "user" }, init(), success(0.1)]); 3]));
    let text = "water the plants; it's $(dry)";
    let outcome = world.host(&["run", text, "--verify", "touch checked"]).ends("awaiting-confirm");
    holds(
        world.shell(outcome["summary"].as_str().unwrap().lines().last().unwrap()),
        &["completed: general-task"],
    );
    assert!(world.has("checked") && world.read("../fake/log.jsonl").contains(text));

    let terminal = Terminal::start(world.command(&["run", "--json", "sing a song"]));
    assert_eq!(
        terminal.answer("general-task", "y").finish().ends("completed")["pattern"],
        "general-task"
    );
    world.config("fallback-pattern = 'general-task'");
    assert_eq!(world.host(&["run", "paint a fence"]).ends("completed")["pattern"], "general-task");
}

#[test]
fn bad_input_is_refused_with_its_cause_and_cure() {
    let world = World::new();
    world.host(&["run", " \n"]).refuses(&["the task is empty", "Say what to do"]);
    world.run(&["--dir", "absent"]).refuses(&["absent", "existing folder"]);
    world.run(&["--pattern", "hermes-bugfix"]).refuses(&["Did you mean \"hermes-bug-fix\"?"]);
    world.run(&["--runner", "cloud"]).refuses(&["no runner is named", "claude"]);
    world.run(&["--cost-cap", "NaN"]).refuses(&["above 0"]);
    world.run(&["--stuck-timeout", "soon"]).refuses(&["60s"]);
    world.host(&["show", "nothing"]).refuses(&["history"]);
    holds(world.shell("yes | hermes-host run - 2>&1 || true"), &["longer than 1000000 bytes"]);
    world.config("stuck-timout = '5s'");
    world.run(&[]).refuses(&["config.toml", "line 1", "Did you mean \"stuck-timeout\"?"]);
    assert!(!world.home.join("memory.jsonl").exists());
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let mut world = World::new();
    world.config("claude-bin = 'from-file'");
    holds(&world.run(&["--claude-bin", "from-flag"]).json()["summary"], &["from-flag"]);
    holds(&world.run(&[]).json()["summary"], &["no-agent-in-this-test"]);
    world.unset("HERMES_HOST_CLAUDE_BIN");
    holds(&world.run(&[]).json()["summary"], &["from-file"]);
}

#[test]
fn the_home_folder_is_made_private_on_first_use() {
    let mut world = World::new();
    world.unset("HERMES_HOST_HOME");
    assert_eq!(world.host(&["history"]).exits(0).json(), json!([]));
    assert_eq!(
        fs::metadata(world.root.join("user/.hermes-host")).unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn the_originals_memory_opens_whatever_surrounds_its_lines() {
    let world = World::new();
    let original = fs::read_to_string(repository("tests/fixtures/original-memory.jsonl")).unwrap();
    world.write(
        "../host home/memory.jsonl",
        &format!(
            "\u{feff}{}\nnot json\n[]\n{{\"taskId\":\"torn",
            original.replace('\n', "\r\n\r\n")
        ),
    );
    let count = || world.host(&["history"]).exits(0).json().as_array().unwrap().len();
    assert_eq!(count(), 8);
    world.run(&[]).ends("failed");
    assert_eq!(count(), 9);
    assert_eq!(world.events("classified").last().unwrap()["taskText"], FIX);
}

#[test]
fn an_agents_text_cannot_drive_the_terminal() {
    let mut ending = success(0.1);
    ending["result"] = "\u{1b}]0;title\u{7}\u{9b}2J".into();
    let world = World::faked(json!([[init(), ending]]));
    let run = world.plain(&["run", "fix \u{1b}[2J the bug"]).exits(0);
    let id = world.host(&["history"]).json()[0]["taskId"].as_str().unwrap().to_owned();
    for done in
        [run, world.plain(&["history"]), world.plain(&["show", &id]), world.host(&["show", &id])]
    {
        assert!(!(done.stdout + &done.stderr).contains(['\u{1b}', '\u{7}', '\u{9b}']));
    }
}

#[test]
fn recorded_streams_replay_clean_and_a_bad_file_spares_the_others() {
    let world = World::new();
    for stream in fs::read_dir(rig("streams")).unwrap() {
        let path = stream.unwrap().path().into_os_string().into_string().unwrap();
        let findings = world.host(&["replay", &path]).exits(0).json()["findings"].clone();
        assert!(
            findings.as_array().unwrap().iter().all(|it| it["kind"] != "loop"),
            "{path}: {findings}"
        );
    }
    let bare: String =
        ["a", "b", "c"].map(|id| format!("{}\n{}\n", call_line(id), result_line(id))).concat();
    world.write("bare.jsonl", &bare);
    let done = world.host(&["replay", "calc.py", "bare.jsonl"]);
    assert_eq!(done.json()["findings"][0]["toolCall"], 3);
    done.refuses(&["calc.py", "no line of an agent's run"]);
}
