//! What a snapshot adds to a run in a large repository.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::measure::{Row, by_turns, process};
use crate::support::World;
use crate::support::script::success;

pub fn snapshot() -> Vec<Row> {
    let world = World::new();
    for number in 0..50_000 {
        let path = format!("part{}/unit{}/file{number}.txt", number % 50, number % 2500);
        world.write(&path, &format!("line of file {number}\n").repeat(40));
    }
    world.commit_all();
    let agent = format!(
        "#!/bin/sh\n[ $1 = --version ] && exit\necho $$ > calc.py\necho '{}'\n",
        success(0.0)
    );
    world.write("../agent", &agent);
    fs::set_permissions(world.root.join("agent"), fs::Permissions::from_mode(0o700)).unwrap();
    let run = |config: &str| {
        world.config(config);
        let arguments = ["run", "work", "--pattern", "general-task", "--claude-bin", "../agent"];
        process(&mut world.command(&arguments)).ms
    };
    // Git reads a file again for as long as it is as new as the index.
    world.shell("sleep 2; git status; git gc --quiet || true");
    let first = run("");
    let [with, without, status] = by_turns(15, |side| match side {
        0 => run(""),
        1 => run("snapshots.max-files = 0"),
        _ => process(world.program("git").arg("status")).ms,
    });
    let each = (with - without) / 2.0;
    vec![Row {
        work: "A snapshot of 50,000 files, after the first",
        result: format!(
            "{each:.0} ms: {:.2} × `git status`'s {status:.0} ms. The first run takes {:.1} s",
            each / status,
            first / 1e3
        ),
        target: "2 × `git status`",
        is_met: each <= 2.0 * status,
    }]
}
