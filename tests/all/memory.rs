//! These tests cover the memory file, its index and its commands.

use std::fs;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, World, holds, repository};

const FILE: &str = "../host home/memory.jsonl";

fn remembered(id: &str, text: &str, extra: Value) -> String {
    let mut payload = json!({ "pattern": "hermes-bug-fix", "taskText": text, "summary": "Done.", "costUsd": 0.1 });
    payload.as_object_mut().unwrap().extend(extra.as_object().cloned().unwrap_or_default());
    format!(
        "{}\n",
        json!({ "taskId": id, "kind": "completed", "payload": payload, "occurredAt": "2026-01-01T00:00:00.000Z" })
    )
}

fn search(world: &World, text: &str) -> Vec<String> {
    let hits = world
        .host(&["memory", "search", text, "--pattern", "hermes-bug-fix", "--limit", "3"])
        .exits(0)
        .json();
    hits.as_array().unwrap().iter().map(|hit| hit["taskId"].as_str().unwrap().into()).collect()
}

#[test]
fn recall_ranks_by_words_in_any_script_and_gives_only_what_resembles() {
    let world = World::new();
    let tasks = [
        ("stem", "uploads crashing"),
        ("camel", "parseHTTPHeader in src/net/wire_format.rs"),
        ("han", "修复登录页面的崩溃"),
        ("cyrillic", "Ошибка экспорта"),
        ("accent", "café menu"),
        ("older", "one"),
        ("newer", "two"),
    ];
    world.write(
        FILE,
        &(tasks.map(|(id, text)| remembered(id, text, json!({}))).concat()
            + &remembered("other", "uploads crashing", json!({ "pattern": "x" }))),
    );
    for (text, id) in [
        ("the upload crashed", "stem"),
        ("http header", "camel"),
        ("wire_format.rs", "camel"),
        ("登录失败", "han"),
        ("ошибка", "cyrillic"),
        ("CAFE", "accent"),
        ("\"upload\" OR (NEAR", "stem"),
    ] {
        assert_eq!(search(&world, text), [id], "{text}");
    }
    assert!(search(&world, "fix the bug in src/calc.rs").is_empty());
}

#[test]
fn among_equals_the_same_project_and_a_passed_check_come_before_the_newest() {
    let world = World::new();
    let extras = [
        ("both", json!({ "dir": world.dir, "verified": true })),
        ("here", json!({ "dir": world.dir })),
        ("old", json!({})),
        ("new", json!({})),
    ];
    world.write(FILE, &extras.map(|(id, extra)| remembered(id, "slow query", extra)).concat());
    assert_eq!(search(&world, "slow query"), ["both", "here", "new"]);
}

#[test]
fn the_index_follows_whatever_happens_to_the_file_or_to_itself() {
    let (world, line) = (World::new(), |id| remembered(id, "slow query", json!({})));
    let index = world.home.join("memory.index");
    for ids in [&["a"][..], &["a", "b"], &["c", "d"], &["c"], &["e", "f", "g"], &[]] {
        world.write(FILE, &ids.iter().copied().map(line).collect::<String>());
        assert!(search(&world, "query").iter().rev().eq(ids), "{ids:?}");
    }
    world.write(FILE, line("h").trim_end());
    fs::write(&index, "junk").unwrap();
    assert_eq!(search(&world, "query"), ["h"]);
    fs::remove_file(&index).unwrap();
    assert_eq!(search(&world, "query"), ["h"]);
}

#[test]
fn many_processes_append_whole_lines() {
    let world = World::new();
    let runs: Vec<_> =
        (0..12).map(|n| world.start(&["run", &format!("{n} {}", "la ".repeat(30_000))])).collect();
    runs.into_iter().for_each(|run| drop(run.finish().ends("awaiting-confirm")));
    assert_eq!((world.read(FILE).lines().count(), world.lines(FILE).len()), (24, 24));
}

#[test]
fn a_write_that_fails_half_way_leaves_whole_lines_and_is_made_up_for() {
    let world = World::new();
    world.write(FILE, &remembered("old", &"la ".repeat(341_000), json!({})));
    let limited =
        "trap '' XFSZ; ulimit -f 1000; hermes-host run \"$(seq 2000)\" 2>&1 | grep warning";
    holds(world.shell(limited), &["events wait in the store"]);
    assert_eq!(world.read(FILE).lines().count(), 1);
    assert_eq!(world.host(&["history"]).json()[0]["status"], "awaiting-confirm");
    assert_eq!((world.read(FILE).lines().count(), world.lines(FILE).len()), (3, 3));
}

#[test]
fn import_adds_once_stats_add_up_and_forget_erases() {
    let world = World::faked(quick(1));
    let id = world.host(&["run", "fix the zebra bug"]).ends("completed")["taskId"]
        .as_str()
        .unwrap()
        .to_owned();
    let original = repository("tests/fixtures/original-memory.jsonl");
    let import = || world.host(&["memory", "import", original.to_str().unwrap()]).exits(0).json();
    assert_eq!(import()["imported"], import()["known"]);
    world.host(&["memory", "import", "calc.py"]).refuses(&["holds no event"]);
    let runs = || {
        world
            .host(&["memory", "stats"])
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["runs"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(runs(), 8);

    world.host(&["memory", "forget", &id[..8]]).exits(0);
    assert_eq!(runs(), 7);
    assert_eq!(world.shell("grep -rl zebra \"$HERMES_HOST_HOME\" || true"), "");
    assert_eq!(world.read(FILE).lines().count(), world.lines(FILE).len());
}

#[test]
fn keys_never_reach_memory() {
    let mut world = World::faked(quick(1));
    world.set("DEPLOY_TOKEN", "no-shape-at-all");
    world
        .host(&["run", &format!("{FIX} with sk-ant-api03-abcdefghijkl and no-shape-at-all")])
        .ends("completed");
    assert_eq!(
        world.events("classified")[0]["taskText"],
        format!("{FIX} with [redacted] and [redacted]")
    );
    assert!(world.read("../fake/log.jsonl").contains("no-shape-at-all"));
}

#[test]
fn an_imported_forgetting_erases_here_too() {
    let world = World::new();
    world.write(FILE, &remembered("a", "zebra", json!({})));
    world.write(
        "other.jsonl",
        r#"{"taskId":"a","kind":"forgotten","payload":{},"occurredAt":"2026-01-02T00:00:00Z"}"#,
    );
    world.host(&["memory", "import", "other.jsonl"]).exits(0);
    assert!(!world.read(FILE).contains("zebra"));
}
