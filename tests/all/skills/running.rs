//! These tests cover a skill's files in a run of the real CLI.

use serde_json::{Value, json};

use super::TALLY;
use crate::conformance::opencode;
use crate::support::script::*;
use crate::support::{World, holds};

/// Returns a call of the scripted model, which learns the skill's folder only from its prompt.
pub fn in_skill(mut turn: Value) -> Value {
    turn["find"] = r"which are in (/\S+)".into();
    turn
}

#[test]
fn with_no_grant_the_agent_reads_the_skills_files_and_nothing_beside_them() {
    let world = World::scripted(json!([
        in_skill(reads("{found}/references/units.md")),
        in_skill(reads("{found}/../../settings.json")),
        says("Done."),
    ]));
    world.write_tally("1", "Read", "");
    world.manage(&["install", TALLY]);
    world.host(&["run", "/tally calc.py"]).ends("completed");
    assert!(world.model_saw("given in furlongs") && world.model_saw("this pattern has no grant"));
    assert!(!world.model_saw("additionalDirectories") && !world.model_saw("CLAUDE_SKILL_DIR"));
    assert_eq!(world.shell("ls -A . ../tmp | grep -c 'hermes-\\|units' || true").trim(), "0");
}

#[test]
fn outside_the_sandbox_a_script_from_windows_runs_and_the_next_task_recalls_this_one() {
    let world = World::scripted(json!([
        in_skill(bash("{found}/scripts/tally.sh calc.py > tally.txt")),
        in_skill(writes("{found}/scripts/more.py")),
        says("It has two lines."),
    ]));
    world.write_tally("1", "Bash Write", "");
    world.shell("sed -i 's/$/\\r/' ../tally/scripts/tally.sh");
    world.manage(&["install", TALLY]);
    world.manage(&["grant", "tally", "--requested"]);
    world.host(&["run", "/tally count the lines in the source of calc.py"]).ends("completed");
    assert_eq!(world.read("tally.txt"), "2 lines\n");
    assert!(world.model_saw("the pattern's own files are only for reading"));
    let next = world.preview("/tally count the source lines of calc.py again");
    holds(&next["systemPrompt"], &["Past similar tasks", "It has two lines."]);
}

#[test]
fn a_follow_up_is_told_where_the_files_are_now() {
    let mut read = reads("{found}/references/units.md");
    read["find"] = r"have moved to (/\S+)".into();
    let world = World::scripted(json!([says("Nothing to do yet."), read, says("Done.")]));
    world.write_tally("1", "Read", "");
    world.manage(&["install", TALLY]);
    let first = world.host(&["run", "/tally calc.py"]).ends("completed");
    world.host(&["continue", first["taskId"].as_str().unwrap(), "now count"]).ends("completed");
    assert!(world.model_saw("given in furlongs"));
}

#[test]
fn opencode_reads_and_runs_the_files_too() {
    let find = r"which are in (/\S+)";
    let command = json!({ "command": "{found}/scripts/tally.sh calc.py > tally.txt", "description": "count" });
    let steps = json!([
        { "tool": "read", "args": { "filePath": "{found}/references/units.md" }, "find": find },
        { "tool": "bash", "args": command, "find": find },
        { "text": "Done." },
    ]);
    for sandbox in ["--no-sandbox", "--sandbox"] {
        let rig = opencode(json!({ "count calc.py": steps }));
        rig.world.write_tally("1", "Bash", "");
        rig.world.manage(&["install", TALLY]);
        rig.world.manage(&["grant", "tally", "--requested"]);
        rig.world.host(&["run", "/tally count calc.py", sandbox]).ends("completed");
        assert!(rig.world.model_saw("given in furlongs"), "{sandbox}");
        assert_eq!(rig.world.read("tally.txt"), "2 lines\n");
    }
}

#[test]
fn a_large_skill_is_loaded_without_its_files_until_it_changes() {
    let mut read = reads("{found}/references/units.md");
    read["find"] = r"run (/\S+)/scripts/tally".into();
    let world = World::scripted(json!([read, says("Done.")]));
    let install = |version, rule| {
        world.write_tally(version, "Read", rule);
        world.shell("truncate -s 3M ../tally/data");
        world.manage(&["install", TALLY]);
    };
    install("1", "Count up.");
    let listed = world.plugin("tally");
    let entries = "find \"$HERMES_HOST_HOME/cache\" -name '*.skill' -size -1024k";
    assert_eq!(world.shell(entries).lines().count(), 1);
    assert_eq!(world.plugin("tally"), listed);
    world.host(&["run", "/tally calc.py"]).ends("completed");
    assert!(world.model_saw("given in furlongs"));

    world.shell(&format!("{entries} -exec sed -i 's/Count up/Count on/' {{}} +"));
    holds(world.preview("/tally calc.py"), &["Count up."]);
    world.shell("sed -i 's/Count up/Count me/' \"$HERMES_HOST_HOME/plugins/tally.wasm\"");
    holds(world.preview("/tally calc.py"), &["Count me."]);
}
