//! These tests cover skills that join another pattern's run.

use serde_json::json;

use super::TALLY;
use crate::support::script::{bash, reads, says};
use crate::support::{FIX, Served, World, holds, id};

fn add_granted(world: &World, name: &str, front: &str, text: &str) {
    world.add_markdown(name, &format!("---\n{front}\n---\n{text}"));
    world.manage(&["grant", name, "--requested"]);
}

#[test]
fn skills_join_by_name_by_fit_and_by_mention_and_take_no_task_from_a_pattern() {
    let world = World::new();
    let task = "fix the crash when rounding invoice totals";
    let about = "description: Fix a crash in rounding invoice totals";
    add_granted(
        &world,
        "rounding",
        &format!("{about}\ntools: WebFetch"),
        "Then use house-style, for a pdf.",
    );
    add_granted(&world, "house-style", "description: Our style", "See the `commas` skill.");
    for name in ["commas", "pdf"] {
        add_granted(&world, name, "description: Other", "Go.");
    }
    world.add_markdown("stranger", &format!("---\n{about}\n---\nGo."));

    let (preview, usual) = (world.preview(task), world.preview(FIX));
    assert_eq!(preview["skills"], json!(["rounding", "house-style", "commas"]));
    assert!(usual["skills"].is_null());
    for field in ["pattern", "allowedTools", "maxCostUsd"] {
        assert_eq!(preview[field], usual[field]);
    }
    let named = world.host(&["run", "--dry-run", FIX, "--skill", "pdf"]).exits(0).json();
    assert_eq!(named["skills"], json!(["pdf"]));
    assert!(world.preview(&format!("/stranger {task}"))["skills"].is_null());
    let _served = Served::start(&world, &[]);
    for command in ["run", "submit"] {
        world.host(&[command, FIX, "--skill", "stranger"]).refuses(&["no granted skill is named"]);
    }
    world.shell("sed -i '/plugins.rounding/a weight = 5.0' \"$HERMES_HOST_HOME/config.toml\"");
    assert_eq!(world.preview(task)["pattern"], "rounding");
}

#[test]
fn the_agent_reads_a_skill_and_runs_its_script_in_the_sandbox_and_a_follow_up_keeps_it() {
    let (mut read, mut run) =
        (reads("{found}/SKILL.md"), bash("{found}/scripts/tally.sh calc.py > tally.txt"));
    (read["find"], run["find"]) =
        (r"tally, in (/\S+)/SKILL".into(), r"then run (/\S+)/scripts".into());
    let world = World::scripted(json!([read, run, says("Counted."), says("Two.")])).bare();
    world.write_tally("1", "Read", "");
    world.manage(&["install", TALLY]);
    world.manage(&["grant", "tally", "--requested"]);
    let outcome = world
        .host(&["run", "add a note", "--pattern", "code-change", "--skill", "tally"])
        .ends("completed");
    assert_eq!(
        (&outcome["skills"], world.read("tally.txt")),
        (&json!(["tally"]), "2 lines\n".into())
    );
    holds(world.plain(&["show", id(&outcome)]).stdout, &["skills offered: tally"]);
    let next = world.host(&["continue", id(&outcome), "how many?"]).ends("completed");
    assert_eq!(next["skills"], json!(["tally"]));
}
