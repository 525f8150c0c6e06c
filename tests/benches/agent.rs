//! Measures, with the real claude CLI on a scripted model, what the host adds to a run and how soon
//! a nudge lands.

use std::fs;
use std::process::Command;

use crate::measure::{Row, by_turns, process};
use crate::support::{FIX, World, built, rig};

pub fn run() -> Vec<Row> {
    let (plain, repository) = (time_runs(&mut World::new()), time_runs(&mut in_repository()));
    let row = |work, ms: f64, times: &Times, target, most: f64| Row {
        work,
        result: format!(
            "{ms:.0} ms: {:.2} × the trimmed CLI's {:.0} ms, and {:.2} × the bare CLI's {:.0} ms",
            ms / times.trimmed,
            times.trimmed,
            ms / times.bare,
            times.bare,
        ),
        target,
        is_met: ms <= most * times.trimmed,
    };
    let [outside, inside] = ["1.10 × the trimmed CLI", "1.20 × the trimmed CLI"];
    vec![
        row(
            "`run --no-sandbox` in a git repository",
            repository.hosted,
            &repository,
            outside,
            1.10,
        ),
        row("The same in the sandbox", repository.sandboxed, &repository, inside, 1.20),
        row("`run --no-sandbox` in a plain folder", plain.hosted, &plain, outside, 1.10),
        row("The same in the sandbox", plain.sandboxed, &plain, inside, 1.20),
    ]
}

/// These are the median times of the scripted bug fix, in milliseconds.
struct Times {
    hosted: f64,
    sandboxed: f64,
    bare: f64,
    trimmed: f64,
}

fn in_repository() -> World {
    let world = World::new();
    world.commit_all();
    world
}

fn time_runs(world: &mut World) -> Times {
    let [hosted, sandboxed, bare, trimmed] = by_turns(41, |side| {
        fix(world, |world| match side {
            0 => world.command(&["run", FIX, "--no-sandbox"]),
            1 => world.command(&["run", FIX, "--sandbox"]),
            2 => bare_cli(world),
            _ => trimmed_cli(world),
        })
    });
    Times { hosted, sandboxed, bare, trimmed }
}

/// Times a task with a slow check, whose first run on the commit an earlier task has made.
pub fn second_task() -> Vec<Row> {
    const CHECK: &str = "sleep 10";
    let mut world = in_repository();
    let task = |world: &World| world.command(&["run", FIX, "--sandbox", "--verify", CHECK]);
    fix(&mut world, task);
    let mut round = 0;
    let [hosted, alone] = by_turns(5, |side| {
        // Files that have passed the check are not checked again, so each fix is another.
        round += 1;
        let script = fs::read_to_string(rig("scripts/bug-fix.json")).unwrap();
        let script = script.replace("a + b", &format!("a + b  # {round}"));
        world.script(script.parse().unwrap());
        match side {
            0 => fix_as_scripted(&world, task(&world)),
            _ => {
                let agent = fix_as_scripted(&world, trimmed_cli(&world));
                agent + process(world.program("sh").args(["-c", CHECK])).ms
            }
        }
    });
    assert!(hosted > 10_000.0, "the check has not run");
    vec![Row {
        work: "A second task from one commit, with a check of 10 s",
        result: format!(
            "{:.1} s: {:.2} × the {:.1} s of the trimmed CLI and one check",
            hosted / 1e3,
            hosted / alone,
            alone / 1e3
        ),
        target: "1.10 ×",
        is_met: hosted <= 1.10 * alone,
    }]
}

/// Returns the milliseconds in which a command does the scripted bug fix.
fn fix(world: &mut World, command: impl Fn(&World) -> Command) -> f64 {
    // A version manager's slow `python3` would pad both sides, and flatter the ratio.
    world.set("PATH", "/usr/bin:/bin");
    world.play("bug-fix");
    fix_as_scripted(world, command(world))
}

fn fix_as_scripted(world: &World, mut command: Command) -> f64 {
    let buggy = world.read("calc.py");
    let used = process(&mut command);
    assert!(world.read("calc.py").contains("a + b"));
    world.write("calc.py", &buggy);
    used.ms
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
