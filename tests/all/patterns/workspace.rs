//! These tests cover the `workspace` import.

use serde_json::json;

use super::{add_stager, launch};
use crate::support::{World, holds};

fn first_prompt(world: &World) -> String {
    world.run(&["--pattern", "stager", "--dry-run"]).exits(0).json()["prompt"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn a_pattern_reads_its_folder_after_routing_and_nothing_that_a_stranger_may_not() {
    let world = World::new();
    world.write("../outside.txt", "CANARY");
    world.write(".claude/settings.json", r#"{"permissions":{"deny":["Read(./private/**)"]}}"#);
    for path in ["private/notes.txt", "../host home/token"] {
        world.write(path, "CANARY");
    }
    world.write("src/ünï.txt", "\u{feff}text");
    world.shell("ln -s ../outside.txt out; ln -s .. up; ln -s private/notes.txt alias; ln -s calc.py twin; mkfifo pipe");
    let outside = world.root.join("outside.txt");
    let denied = [
        "../outside.txt",
        outside.to_str().unwrap(),
        "out",
        "up/outside.txt",
        "private/notes.txt",
        "alias",
        "pipe",
        "src",
        "gone",
        "~/x",
    ];
    let mut looks = denied.map(|path| format!("read {path}")).to_vec();
    looks.extend(
        ["list .", "list ..", "list up", "list pipe", "read twin", "read src/ünï.txt", "changes"]
            .map(String::from),
    );
    add_stager(&world, &format!("settings.looks = {}", json!(looks)));

    let prompt = first_prompt(&world);
    assert!(!prompt.contains("CANARY") && !prompt.contains("host home/"), "{prompt}");
    for look in denied.map(|path| format!("read {path}")).iter().chain(&looks[11..14]) {
        holds(&prompt, &[&format!("{look} => Err")]);
    }
    holds(
        &prompt,
        &[
            "Ok(\".claude/ calc.py pipe private/ src/ twin \")",
            "return a - b",
            "Ok(\"text\")",
            "changes => Ok(\"\")",
            "Read(./private/**)",
        ],
    );
    holds(&world.host(&["route", "stager"]).json()["reasoning"], &["only once a task is routed"]);
}

#[test]
fn each_call_into_a_pattern_may_read_only_so_much() {
    let world = World::new();
    world.write("large", &"x".repeat(80));
    let looks = "settings.looks = ['read large', 'read large', 'read calc.py', 'read calc.py']";
    add_stager(
        &world,
        &format!("{looks}\nlimits = {{ workspace-bytes = 120, workspace-calls = 3 }}"),
    );
    let prompt = first_prompt(&world);
    let replies: Vec<_> = prompt.lines().skip(1).collect();
    for (reply, part) in
        replies.iter().zip(["xxx", "limits.workspace-bytes", "a - b", "limits.workspace-calls"])
    {
        holds(reply, &[part]);
    }
    assert_eq!(replies.len(), 4);
}

#[test]
fn in_a_worktree_it_sees_that_and_after_a_stage_the_changes_that_it_may_read() {
    let world = World::faked(json!([launch("echo new > a.txt; echo CANARY > b.key")]));
    world.write(".claude/settings.json", r#"{"permissions":{"deny":["Read(*.key)"]}}"#);
    world.commit_all();
    world.write("calc.py", "uncommitted");
    add_stager(&world, "settings.looks = ['read calc.py', 'changes', 'diff']");
    let outcome = world.run(&["--pattern", "stager", "--worktree"]).ends("completed");
    holds(&outcome["summary"], &["a - b", "Ok(\"added a.txt \")", "+new", "1 only: [\"a.txt\"]"]);
    assert!(!outcome["summary"].to_string().contains("CANARY"));
    assert_eq!(outcome["changes"]["files"][1]["path"], "b.key");
}
