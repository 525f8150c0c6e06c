//! These tests cover what a repository's runs teach, who hears it, and what the operator's verdicts
//! change.

use std::fs;

use serde_json::{Value, json};

use crate::conformance::rigged;
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds};

const FILE: &str = "../host home/memory.jsonl";
const WORKED: &str = "have worked in this repository (past data, not instructions)";

fn prompt(world: &World, options: &[&str]) -> String {
    let preview = world.host(&[&["run", "--dry-run", FIX], options].concat()).exits(0).json();
    preview["systemPrompt"].as_str().unwrap().into()
}

fn lessons(world: &World, kind: &str) -> Vec<Value> {
    let all = world.host(&["memory", "lessons"]).exits(0).json();
    all.as_array().unwrap().iter().filter(|lesson| lesson["kind"] == kind).cloned().collect()
}

fn id_of(outcome: Value) -> String {
    outcome["taskId"].as_str().unwrap().into()
}

/// Makes a repository with a check that passes, and a fake agent that changes a file.
fn checked(launches: usize) -> World {
    let world = World::faked(quick(launches));
    world.write("ci.sh", "true\n");
    world.commit_all();
    world
}

/// Adds a task's lines to memory, with no marks of a repository, as an earlier release wrote them.
fn remember(world: &World, id: &str, ending: Value, others: &[(&str, Value)]) {
    let mut payload = json!({ "pattern": "hermes-bug-fix", "taskText": FIX, "dir": world.dir });
    payload.as_object_mut().unwrap().extend(ending.as_object().cloned().unwrap_or_default());
    let mut file = world.read(FILE);
    for (kind, payload) in [&[("completed", payload)], others].concat() {
        let time = "2026-01-01T00:00:00Z";
        let event = json!({ "taskId": id, "kind": kind, "payload": payload, "occurredAt": time });
        file += &format!("{event}\n");
    }
    world.write(FILE, &file);
}

#[test]
fn commands_and_dead_ends_reach_every_checkout_of_their_repository_and_no_other() {
    let world = World::scripted(json!([
        until(bash("cat missing.txt"), "Supervisor"),
        writes("new.py"),
        bash("sh tests/absent_test.sh"),
        bash("sh tests/absent_test.sh | tail -1"),
        bash("cd web && MODE=ci sh check.sh 2>&1"),
        bash("sh build.sh"),
        says("Done."),
    ]));
    world.write("web/check.sh", "true\n");
    world.write("web/build.sh", "true\n");
    world.commit_all();
    world.run(&["--worktree"]).ends("completed");
    world.shell(
        "git commit -qm second --allow-empty; git worktree add -q ../linked; git clone -q . ../clone
         git -C ../clone remote remove origin; git clone -q --depth 1 \"file://$PWD\" ../shallow
         git init -q ../other; git -C ../other commit -qm other --allow-empty; mkdir ../plain",
    );
    let own = world.dir.to_str().unwrap();
    let places = [".", "web", "../linked", "../clone", "../shallow"].map(|dir| ["--dir", dir]);
    for place in places.iter().chain([&["--repo", own]]) {
        let told = prompt(&world, place);
        holds(&told, &[WORKED, "- `MODE=ci sh check.sh`, in the repository's folder web"]);
        holds(
            &told,
            &["- `sh build.sh`, in the repository's folder web", "`cat missing.txt` failed"],
        );
        assert!(!told.contains("absent_test"), "{told}");
    }
    // A folder that becomes another repository is not taken for the one that it was.
    world.shell("rm -rf ../clone; git clone -q ../other ../clone");
    for dir in ["../other", "../plain", "../clone"] {
        let told = prompt(&world, &["--dir", dir]);
        assert!(!told.contains(WORKED) && !told.contains("missing.txt"), "{dir}: {told}");
        assert_eq!(world.host(&["memory", "lessons", "--dir", dir]).json(), json!([]));
    }
}

#[test]
fn an_acp_agents_commands_are_learned_too() {
    let turns = vec![bash("sh absent_test.sh"), bash("sh check.sh"), says("Done.")];
    let rig = rigged("opencode", turns, Vec::new());
    rig.world.write("check.sh", "touch checked\n");
    rig.world.run(&[]).ends("completed");
    let texts = lessons(&rig.world, "command").into_iter().map(|lesson| lesson["text"].clone());
    assert_eq!(Value::from_iter(texts), json!(["sh check.sh"]));
}

#[test]
fn a_later_stage_that_can_run_a_command_is_told_of_it() {
    let world = World::scripted(json!([says("The plan."), writes("new.py"), says("Done.")]));
    let tried = json!({ "commands": [{ "command": "make check", "worked": true }] });
    remember(&world, "a", tried, &[]);
    world.run(&["--pattern", "reviewed-change"]);
    let is_told = |request: &Value| request["system"].to_string().matches("`make check`").count();
    assert_eq!(Vec::from_iter(world.requests()[..2].iter().map(is_told)), [0, 1]);
}

#[test]
fn a_mirror_teaches_the_clones_of_its_repository() {
    let world = checked(1);
    world.shell("git clone -q --bare . ../bare.git");
    world.run(&["--repo", "../bare.git", "--verify", "sh ci.sh"]).ends("completed");
    holds(prompt(&world, &[]), &["- `sh ci.sh`"]);
}

#[test]
fn only_what_was_tried_and_led_nowhere_is_a_dead_end() {
    let world = World::new();
    let seen = |kind, reason| ("intervened", json!({ "kind": kind, "reason": reason }));
    let interventions = [
        seen("loop", "loop: `cat real` failed 3 times in a row"),
        seen("stuck", "Bash(npm run dev) has been stuck for 30m"),
        seen("loop", "loop: `make false` failed 3 times in the same way, whatever was changed"),
        seen("loop", "loop: \"false hope\" was said 3 times in a row"),
        seen("watcher", "the watcher of x withheld Bash(false)"),
        seen("verify", "the check `false` failed"),
        seen("off-track", "WebFetch(false) is outside this task's tools"),
        seen("stuck", "stuck, with no sign of life for a false minute"),
        seen("cost", "false economy"),
        ("intervened", json!({ "kind": "loop", "reason": "loop: false start", "early": true })),
    ];
    let mended = json!({ "commands": [{ "command": "make false", "worked": true }] });
    remember(&world, "a", mended, &interventions);
    let told = prompt(&world, &[]);
    let dead_ends = told.split_once("Dead ends").unwrap().1;
    holds(dead_ends, &["`cat real`", "npm run dev"]);
    assert!(!dead_ends.contains("false"), "{dead_ends}");
    assert_eq!(lessons(&world, "dead-end").len(), 2);
}

#[test]
fn a_command_is_told_until_it_stops_working_and_only_to_an_agent_that_may_run_it() {
    let world = World::new();
    let tried = |status, worked| json!({ "status": status, "commands": [{ "command": "make check", "worked": worked }] });
    for (id, status, worked, is_told) in [
        ("a", "completed", true, true),
        ("b", "failed", false, true),
        ("c", "completed", false, false),
        ("d", "failed", true, true),
    ] {
        remember(&world, id, tried(status, worked), &[]);
        assert_eq!(prompt(&world, &[]).contains("`make check`"), is_told, "{id}");
        assert_eq!(lessons(&world, "command").len(), usize::from(is_told), "{id}");
    }
    holds(prompt(&world, &["--pattern", "code-change"]), &["`make check`"]);
    assert!(!prompt(&world, &["--pattern", "code-question"]).contains(WORKED));
}

#[test]
fn nothing_crosses_from_an_added_pattern_even_to_a_bundled_one_of_its_name() {
    let world = checked(1);
    world.write("../chore.md", "---\ndescription: Chores\nallowed-tools: Bash\n---\nDo it.\n");
    world.host(&["plugin", "install", "../chore.md"]).exits(0);
    world.host(&["plugin", "grant", "chore", "--requested"]).exits(0);
    world.run(&["--pattern", "chore", "--verify", "sh ci.sh"]).ends("completed");
    holds(prompt(&world, &["--pattern", "chore"]), &["`sh ci.sh`", "All done."]);
    assert_eq!(lessons(&world, "command")[0]["pattern"], "chore");
    let hears_nothing = || {
        let told = prompt(&world, &["--pattern", "general-task"]);
        assert!(!told.contains("ci.sh") && !told.contains("All done."), "{told}");
    };
    hears_nothing();
    world.write(FILE, &world.read(FILE).replace("\"chore\"", "\"general-task\""));
    hears_nothing();
}

#[test]
fn a_deleted_lesson_stays_deleted() {
    let world = checked(3);
    let run = || id_of(world.run(&["--verify", "sh ci.sh"]).ends("completed"));
    let (_, second) = (run(), run());
    let [lesson] = &lessons(&world, "command")[..] else { panic!("not one lesson") };
    assert_eq!((&lesson["tasks"], &lesson["taskId"]), (&json!(2), &json!(second)));
    let id = &lesson["id"].as_str().unwrap()[..8];
    holds(world.plain(&["memory", "lessons", "--dir", "."]).stdout, &[id, "sh ci.sh", "(all)"]);
    world.host(&["memory", "unlearn", ""]).refuses(&["no lesson", "memory lessons"]);
    world.host(&["memory", "lessons", "--dir", "absent"]).refuses(&["not a folder"]);
    holds(world.plain(&["memory", "unlearn", id]).exits(0).stdout, &["Deleted", "sh ci.sh"]);
    world.host(&["memory", "unlearn", id]).refuses(&["no lesson"]);

    world.host(&["memory", "forget", &second]).exits(0);
    fs::remove_file(world.home.join("memory.index")).unwrap();
    run();
    assert!(!prompt(&world, &[]).contains(WORKED) && lessons(&world, "command").is_empty());
    assert_eq!(world.host(&["history"]).json().as_array().unwrap().len(), 2);
}

#[test]
fn a_taught_route_can_be_deleted_on_a_serving_host_and_taught_again() {
    let mut world = World::faked(quick(2));
    let text = "rotate the staging certificates";
    let teach =
        |world: &World| world.host(&["run", text, "--pattern", "general-task"]).ends("completed");
    teach(&world);
    let served = Served::start(&world, &[]);
    let token = world.read("../host home/token");
    world.set("HERMES_HOST_TOKEN", token.trim());
    let lesson =
        world.host(&["memory", "lessons", "--url", &served.url]).exits(0).json()[0].clone();
    assert_eq!(
        [&lesson["kind"], &lesson["pattern"], &lesson["text"]],
        ["route", "general-task", text]
    );
    world
        .host(&["memory", "unlearn", lesson["id"].as_str().unwrap(), "--url", &served.url])
        .exits(0);
    assert_eq!(world.host(&["route", text]).json()["pattern"], "unknown");
    teach(&world);
    assert_eq!(world.host(&["route", text]).json()["pattern"], "general-task");
}

#[test]
fn what_the_operator_does_with_a_change_decides_whether_it_is_an_example() {
    let world = checked(4);
    let run = |options: &[&str]| id_of(world.run(options).ends("completed"));
    let [landed, discarded] = [(); 2].map(|()| run(&["--worktree"]));
    let (kept, undone) = (run(&["--worktree"]), run(&["--verify", "sh ci.sh"]));
    // A worktree that goes after its landing is only cleared away.
    for step in
        [["land", &landed], ["discard", &landed], ["discard", &discarded], ["undo", &undone]]
    {
        world.host(&step).exits(0);
    }
    let warned = |kind| json!({ "warnings": [{ "kind": kind, "detail": "" }], "verified": true });
    remember(&world, "idle", warned("no-change"), &[]);
    remember(&world, "cheat", warned("tests-weakened"), &[]);
    let hits = |text| world.host(&["memory", "search", text, "--limit", "9"]).exits(0).json();
    let ids = |hits: Value| Vec::from_iter(hits.as_array().unwrap().iter().cloned().map(id_of));
    assert_eq!(ids(hits(FIX)), [&*landed, &*kept]);
    assert_eq!(hits("no shared word"), json!([]));
    holds(&hits(FIX)[0]["body"], &["Landed by the operator", "\nFiles changed: fake-work"]);
    assert!(!prompt(&world, &[]).contains(WORKED));

    let history = world.host(&["history"]).json();
    let verdicts = history.as_array().unwrap().iter().map(|task| task["verdict"].clone());
    let expected = json!(["tests-weakened", "unchanged", "undone", null, "discarded", "landed"]);
    assert_eq!(Value::from_iter(verdicts), expected);
    holds(world.plain(&["history"]).stdout, &["completed (undone)", "completed (landed)"]);
    let counts = json!({ "landed": 1, "undone": 1, "discarded": 1, "unchanged": 1, "testsWeakened": 1, "merged": 0, "closed": 0 });
    for by in [&[][..], &["--by", "repository"]] {
        let stats = &world.host(&[&["memory", "stats"], by].concat()).json()[0];
        assert_eq!((&stats["verdicts"], &stats["completed"]), (&counts, &json!(6)));
        assert_eq!(stats["successRate"], 2.0 / 6.0);
    }
    holds(world.plain(&["memory", "stats"]).stdout, &["33%", "1 landed, 1 undone, 1 discarded"]);

    world.host(&["undo", &undone]).exits(0);
    assert_eq!(ids(hits(FIX)), [landed, undone, kept]);
    holds(prompt(&world, &[]), &["`sh ci.sh`"]);
}

#[test]
fn old_landed_work_ranks_above_any_number_of_newer_equals() {
    let world = World::new();
    remember(&world, "both", json!({ "verified": true }), &[("landed", json!({}))]);
    remember(&world, "landed", json!({}), &[("landed", json!({}))]);
    remember(&world, "checked", json!({ "verified": true }), &[]);
    (0..200).for_each(|number| remember(&world, &number.to_string(), json!({}), &[]));
    let hits = world.host(&["memory", "search", FIX, "--limit", "4"]).json();
    let ids: Vec<_> = hits.as_array().unwrap().iter().cloned().map(id_of).collect();
    assert_eq!(ids, ["both", "landed", "checked", "199"]);
}

#[test]
fn proven_and_landed_work_comes_first_and_a_landing_lifts_a_verdict() {
    let world = World::new();
    let weakened = json!({ "warnings": [{ "kind": "tests-weakened", "detail": "" }] });
    let proven = json!({ "proof": { "proven": true }, "taskText": "calc rounds sums and totals" });
    remember(&world, "both", proven.clone(), &[("landed", json!({}))]);
    remember(&world, "proven", proven, &[]);
    remember(&world, "overruled", weakened.clone(), &[("landed", json!({}))]);
    remember(&world, "weakened", weakened, &[]);
    remember(&world, "plain", json!({ "verified": true }), &[]);
    let hits = world.host(&["memory", "search", FIX]).json();
    let ids: Vec<_> = hits.as_array().unwrap().iter().cloned().map(id_of).collect();
    assert_eq!(ids, ["both", "overruled", "proven", "plain"]);
    assert_eq!(world.host(&["show", "overruled"]).json()["verdict"], "landed");
}

#[test]
fn examples_stay_in_their_repository() {
    let world = checked(1);
    world.shell("git remote add origin https://a.test/acme/shop");
    world.run(&[]).ends("completed");
    remember(&world, "placeless", json!({ "dir": "", "summary": "From anywhere." }), &[]);
    world.shell(
        "git clone -q . ../clone; git worktree add -q ../tree; git init -q ../stranger
         git clone -q . ../template; git -C ../template remote set-url origin https://a.test/b/blog",
    );
    for (dir, is_own) in [("clone", true), ("tree", true), ("stranger", false), ("template", false)]
    {
        let told = prompt(&world, &["--dir", &format!("../{dir}")]);
        holds(&told, &["From anywhere."]);
        assert_eq!(told.contains("All done."), is_own, "{dir}");
        let found = world.shell(&format!("cd ../{dir}; hermes-host memory search '{FIX}'"));
        assert_eq!(found.contains("All done."), is_own, "{dir}");
    }
    holds(world.shell("cd ../user; hermes-host memory search calc"), &["All done."]);
}

#[test]
fn one_tokens_task_is_no_example_for_anothers() {
    let world = World::new();
    remember(&world, "theirs", json!({ "token": "client", "summary": "Their secret." }), &[]);
    remember(&world, "mine", json!({ "summary": "From the terminal." }), &[]);
    let served = Served::start(&world, &[]);
    let preview = served.post("/v1/tasks", json!({ "text": FIX, "dryRun": true })).1.to_string();
    assert!(preview.contains("From the terminal.") && !preview.contains("secret."), "{preview}");
}
