//! Measures, with the real claude CLI on a scripted model, what the host adds to a run and how soon
//! a nudge lands.

use std::process::Command;

use crate::measure::{Row, by_turns, process};
use crate::support::{FIX, World, built};

pub fn run() -> Vec<Row> {
    let mut world = World::new();
    // A version manager's slow `python3` would pad both sides, and flatter the ratio.
    world.set("PATH", "/usr/bin:/bin");
    let buggy = world.read("calc.py");
    let [hosted, sandboxed, bare, trimmed] = by_turns(41, |side| {
        world.play("bug-fix");
        world.write("calc.py", &buggy);
        let mut command = match side {
            0 => world.command(&["run", FIX, "--no-sandbox"]),
            1 => world.command(&["run", FIX, "--sandbox"]),
            2 => bare_cli(&world),
            _ => trimmed_cli(&world),
        };
        let used = process(&mut command);
        assert!(world.read("calc.py").contains("a + b"));
        used.ms
    });
    vec![
        Row {
            work: "`run --no-sandbox` of the scripted bug fix",
            result: format!(
                "{hosted:.0} ms: {:.2} × the trimmed CLI's {trimmed:.0} ms, and {:.2} × the bare CLI's {bare:.0} ms",
                hosted / trimmed,
                hosted / bare
            ),
            target: "1.05 × the trimmed CLI, and 1.10 × the bare one",
            is_met: hosted <= 1.05 * trimmed && hosted <= 1.10 * bare,
        },
        Row {
            work: "The same in the sandbox",
            result: format!("{sandboxed:.0} ms: {:.2} × the trimmed CLI", sandboxed / trimmed),
            target: "1.15 × the trimmed CLI",
            is_met: sandboxed <= 1.15 * trimmed,
        },
    ]
}

/// Returns the CLI's command as one would run it by hand, with just enough approved for the script.
fn bare_cli(world: &World) -> Command {
    let mut command = world.program(built("tools/claude/claude"));
    command.args(["--print", FIX, "--allowedTools", TOOLS]);
    command
}

/// Returns the CLI's command as the host starts it, with only the pattern's tools and no settings.
/// The CLI starts sooner that way, which shows all that the host and its gate add.
fn trimmed_cli(world: &World) -> Command {
    let mut command = bare_cli(world);
    command.args([
        "--tools",
        TOOLS,
        "--setting-sources=",
        "--strict-mcp-config",
        "--disable-slash-commands",
    ]);
    command
}

const TOOLS: &str = "Bash,Read,Edit,Write,Grep,Glob";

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
