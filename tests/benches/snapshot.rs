//! Measures what snapshots cost in a large repository, and for a large change.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::measure::{Row, by_turns, process};
use crate::support::script::success;
use crate::support::{World, id};

pub fn snapshot() -> Vec<Row> {
    let world = World::new();
    for number in 0..50_000 {
        let path = format!("part{}/unit{}/file{number}.txt", number % 50, number % 2500);
        world.write(&path, &format!("line of file {number}\n").repeat(40));
    }
    world.commit_all();
    write_agent(&world, "echo $$ > calc.py");
    let run = |config: &str| {
        world.config(config);
        process(&mut world.command(&RUN)).ms
    };
    // Git reads a file again for as long as the file is as new as the index.
    world.shell("sleep 2; git status; git gc --quiet || true");
    let first = run("");
    let [with, without, status] = by_turns(15, |side| match side {
        0 => run(""),
        1 => run("snapshots.max-files = 0"),
        _ => process(world.program("git").arg("status")).ms,
    });
    let each = (with - without) / 2.0;
    let time = Row {
        work: "A snapshot of 50,000 files, after the first",
        result: format!(
            "{each:.0} ms: {:.2} × `git status`'s {status:.0} ms. The first run takes {:.1} s",
            each / status,
            first / 1e3
        ),
        target: "2 × `git status`",
        is_met: each <= 2.0 * status,
    };
    vec![time, growth(&world)]
}

/// The user commits between tasks, so git's index is a new one each time.
fn growth(world: &World) -> Row {
    world.config("");
    let used = || {
        let printed = world.shell("du -sk \"$HERMES_HOST_HOME/snapshots\" | cut -f1");
        printed.trim().parse::<f64>().unwrap() * 1.024
    };
    let mut largest: f64 = 0.0;
    for options in [&[][..], &["--worktree"]] {
        for _ in 0..2 {
            world.shell("git commit -qam next --allow-empty");
            let before = used();
            process(world.command(&RUN).args(options));
            largest = largest.max(used() - before);
        }
    }
    Row {
        work: "What a one-line task among them adds to `snapshots/`",
        result: format!("{largest:.0} kB at most"),
        target: "200 kB",
        is_met: largest < 200.0,
    }
}

pub fn large_change() -> Vec<Row> {
    let world = World::new();
    world.commit_all();
    let mut peaks = [0.0_f64; 3];
    // The second task changes most lines of the file that the first one makes.
    for numbers in ["seq 12345680", "seq 12345680 | tr 1 2"] {
        write_agent(&world, &format!("{numbers} > ids.csv"));
        let run = process(&mut world.command(&RUN));
        let task = &world.host(&["history"]).json()[0];
        assert_eq!(task["changes"]["files"][0]["path"], "ids.csv");
        // No reviewer can read so large a diff, so the change is held.
        let land = process(&mut world.command(&["land", id(task), "--accept-findings"]));
        let [undo, _redo] = [(); 2].map(|()| process(&mut world.command(&["undo", id(task)])));
        for (peak, used) in peaks.iter_mut().zip([run, land, undo]) {
            *peak = peak.max(used.megabytes);
        }
        world
            .shell("test $(stat -c %s ids.csv) -ge 100000000; git add ids.csv; git commit -qm ids");
    }
    let [run, land, undo] = peaks;
    vec![Row {
        work: "Memory for a change of 100 MB of text",
        result: format!("`run` {run:.0} MB, `land` {land:.0} MB, `undo` {undo:.0} MB"),
        target: "300 MB",
        is_met: peaks.iter().all(|peak| *peak <= 300.0),
    }]
}

pub fn write_agent(world: &World, work: &str) {
    let agent = format!("#!/bin/sh\n[ $1 = --version ] && exit\n{work}\necho '{}'\n", success(0.0));
    world.write("../agent", &agent);
    fs::set_permissions(world.root.join("agent"), fs::Permissions::from_mode(0o700)).unwrap();
}

pub const RUN: [&str; 6] = ["run", "work", "--pattern", "general-task", "--claude-bin", "../agent"];
