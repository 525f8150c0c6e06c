//! The real claude CLI on a scripted model: what the host adds to a run, and how soon a nudge lands.

use crate::measure::{Row, by_turns, process};
use crate::support::{FIX, World, built};

pub fn run() -> Vec<Row> {
    let mut world = World::new();
    // A version manager's slow `python3` would pad both sides, and flatter the ratio.
    world.set("PATH", "/usr/bin:/bin");
    let buggy = world.read("calc.py");
    let [hosted, bare] = by_turns(51, |side| {
        world.play("bug-fix");
        world.write("calc.py", &buggy);
        let mut command = if side == 0 { world.command(&["run", FIX]) } else { bare_cli(&world) };
        let used = process(&mut command);
        assert!(world.read("calc.py").contains("a + b"));
        used.ms
    });
    vec![Row {
        work: "`run` of the scripted bug fix",
        result: format!("{:.2} ×: {hosted:.0} ms against {bare:.0} ms", hosted / bare),
        target: "1.10 × the bare `claude` CLI",
        is_met: hosted <= 1.10 * bare,
    }]
}

/// With the pattern's tools and no settings to read, as the host starts it.
fn bare_cli(world: &World) -> std::process::Command {
    let (mut command, tools) =
        (world.program(built("tools/claude/claude")), "Bash,Read,Edit,Write,Grep,Glob");
    command.args([
        "--print",
        FIX,
        "--setting-sources=",
        "--strict-mcp-config",
        "--disable-slash-commands",
    ]);
    command.args([format!("--tools={tools}"), format!("--allowedTools={tools}")]);
    command
}

pub fn nudge() -> Vec<Row> {
    let [interrupt, resume] = by_turns(11, |side| {
        let world = World::scenario("tool-loop");
        let outcome = world.run(&["--steer", ["interrupt", "resume"][side]]).ends("completed");
        let decided: jiff::Timestamp =
            outcome["interventions"][0]["occurredAt"].as_str().unwrap().parse().unwrap();
        let requests = world.lines("../requests.jsonl");
        let nudged =
            requests.iter().find(|it| it["body"]["messages"].to_string().contains("Supervisor:"));
        nudged.unwrap()["time"].as_f64().unwrap() * 1e3 - decided.as_millisecond() as f64
    });
    vec![Row {
        work: "A nudge, from the decision to the model's request",
        result: format!("1/{:.1}: {interrupt:.0} ms against {resume:.0} ms", resume / interrupt),
        target: "1/5 of `--steer resume`",
        is_met: interrupt * 5.0 <= resume,
    }]
}
