//! These tests cover the bundled patterns for work on code, and their place in the vote.

use serde_json::{Value, json};

use super::stage_names;
use crate::support::script::*;
use crate::support::{FIX, Served, World, holds, wait_until};

fn verdict(verdict: Value) -> Value {
    says(&format!("```json\n{verdict}\n```"))
}

fn rejection_and_repair(in_the_repair: Value) -> World {
    let edit = |from, to| {
        calls("Edit", json!({ "file_path": "calc.py", "old_string": from, "new_string": to }))
    };
    World::scripted(json!([
        says("THE PLAN: change the operator."),
        reads("calc.py"),
        edit("a - b", "a * b"),
        says("MY OWN ACCOUNT"),
        verdict(
            json!({ "verdict": "reject", "findings": [{ "file": "calc.py", "problem": "It multiplies." }] })
        ),
        in_the_repair,
        bash("sed -i 's/a \\* b/a + b/' calc.py"),
        says("Repaired."),
        verdict(json!({ "verdict": "approve", "findings": [] })),
    ]))
}

fn assert_repaired(world: &World, task: &Value) {
    assert_eq!(stage_names(task), ["plan", "change", "review", "repair", "review"]);
    assert_eq!(
        [&task["stages"][2]["result"]["verdict"], &task["result"]["verdict"]],
        ["reject", "approve"]
    );
    assert_eq!((&task["interventions"], &task["warnings"]), (&json!([]), &json!([])));
    let requests = world.requests();
    assert!(
        (task["costUsd"].as_f64().unwrap() - 0.006 * requests.len() as f64).abs() < 1e-6,
        "{task}"
    );
    holds(&requests[1]["messages"], &["THE PLAN"]);
    holds(&requests[4]["messages"], &["+    return a * b"]);
    assert!(!requests[4].to_string().contains("MY OWN ACCOUNT"));
    holds(&requests[6]["messages"], &["MY OWN ACCOUNT", "It multiplies."]);
    holds(world.read("calc.py"), &["a + b"]);
}

#[test]
fn a_reviewed_change_is_rejected_repaired_and_accepted_across_a_restart() {
    let world =
        rejection_and_repair(bash("touch ../asleep; python3 -c 'import time; time.sleep(1000)'"));
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "pattern": "reviewed-change" }));
    wait_until("the repair", || world.has("../asleep"));
    wait_until("its cost", || served.task(&id)["costUsd"].as_f64() > Some(0.036 - 1e-6));
    served.kill();
    assert_repaired(&world, &Served::start(&world, &[]).reaches(&id, "completed"));
    assert!(world.model_saw("You were last asked"));
}

#[test]
fn a_reviewed_change_runs_in_the_sandbox_with_its_check() {
    let world = rejection_and_repair(bash("true"));
    world.commit_all();
    let outcome = world
        .run(&["--pattern", "reviewed-change", "--sandbox", "--verify", "grep return calc.py"])
        .ends("completed");
    assert_repaired(&world, &outcome);
    assert_eq!(outcome["verified"], true);
    // Five sessions have asked the CLI for its version once.
    assert_eq!(world.shell("ls \"$HERMES_HOST_HOME\"/cache/*.vetted | wc -l"), "1\n");
}

#[test]
fn a_review_reads_git_changes_nothing_and_gives_findings() {
    let findings = json!({ "summary": "One fault.", "findings": [{ "file": "calc.py", "line": 2, "severity": "high", "problem": "It divides." }] });
    let world = World::scripted(json!([
        bash("git log --format='%an <%ae>' && git diff HEAD | head -200"),
        bash("git checkout ."),
        verdict(findings.clone())
    ]));
    world.commit_all();
    world.shell("sed -i 's|a - b|a / b|' calc.py");
    let outcome = world.host(&["run", "review my uncommitted changes"]).ends("completed");
    assert_eq!((&outcome["pattern"], &outcome["result"]), (&json!("code-review"), &findings));
    assert!(world.model_saw("+    return a / b") && world.read("calc.py").contains("a / b"));
}

#[test]
fn writing_tests_is_kept_to_test_files() {
    let world = World::scripted(json!([
        writes("helper.py"),
        writes("test_calc.py"),
        bash("true"),
        says("Done.")
    ]));
    let outcome = world.host(&["run", "add unit tests for calc.py"]).ends("completed");
    assert_eq!(
        (&outcome["pattern"], &outcome["interventions"][0]["kind"]),
        (&json!("write-tests"), &json!("watcher"))
    );
    assert!(world.has("test_calc.py") && !world.has("helper.py"));
}

#[test]
fn an_upgrade_gets_only_its_own_projects_commands() {
    for (file, own, other) in [
        ("package.json", "npm", "cargo"),
        ("Cargo.toml", "cargo", "pip"),
        ("requirements.txt", "pip", "npm"),
    ] {
        let world = World::new();
        world.write(file, "{}");
        let preview = world.host(&["run", "upgrade the dependencies", "--dry-run"]).exits(0).json();
        let tools = preview["allowedTools"].to_string();
        assert!(
            tools.contains(&format!("Bash({own}"))
                && !tools.contains(other)
                && !tools.contains("\"Bash\""),
            "{tools}"
        );
    }
}

#[test]
fn a_pattern_leaves_a_task_that_it_cannot_run_to_another() {
    let (world, upgrade) = (World::faked(quick(1)), "upgrade the dependencies");
    assert_eq!(world.host(&["route", upgrade]).json()["pattern"], "dependency-upgrade");
    assert_eq!(
        world.host(&["run", upgrade, "--dry-run"]).exits(0).json()["pattern"],
        "code-change"
    );
    assert_eq!(world.host(&["run", upgrade]).ends("completed")["pattern"], "code-change");
    world.host(&["run", upgrade, "--pattern", "dependency-upgrade"]).ends("failed");
    let on_codex = world.host(&["run", "review this branch", "--runner", "codex", "--dry-run"]);
    assert_ne!(on_codex.json()["pattern"], "code-review");
}

#[test]
fn everyday_prompts_get_a_pattern_and_other_talk_gets_none() {
    let world = World::new();
    for (text, pattern) in [
        ("merge conflicts...", "code-change"),
        ("let's make that flag hidden", "code-change"),
        ("CI is red on main", "hermes-bug-fix"),
        ("ordinalize(13) gives 13rd", "hermes-bug-fix"),
        (
            "Implement the following plan:\n\n# Fix the failing cache tests\n1. Add a lock",
            "code-change",
        ),
        ("where is the retry logic defined?", "code-question"),
        ("what is a good recipe for lentils?", "unknown"),
    ] {
        assert_eq!(world.host(&["route", text]).json()["pattern"], pattern, "{text}");
    }
}
