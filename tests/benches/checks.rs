//! Counts how often tasks run their check.

use crate::measure::{Row, process};
use crate::snapshot::{RUN, write_agent};
use crate::support::World;

const CODE: &str = "echo \"# $PWD\" >> calc.py";
const FIX: &str = "sed -i 's/a - b/a + b/' calc.py";
const NEW_TEST: &str = "echo 'grep -q \"a + b\" calc.py' > test_sum.sh";
const CHANGED_TEST: &str = "sed -i 's/a - b/a + b/' test_old.sh";

pub fn checks() -> Vec<Row> {
    let world = World::new();
    world.write("test_old.sh", "grep -q 'a - b' calc.py\n");
    world.commit_all();
    let count = world.root.join("runs");
    let check = format!("echo >> {}; for t in test_*.sh; do sh $t || exit; done", count.display());
    let runs = |work: &str, tasks: usize| {
        write_agent(&world, work);
        world.write("../runs", "");
        for _ in 0..tasks {
            process(world.command(&RUN).args(["--worktree", "--verify", &check]));
        }
        world.read("../runs").len()
    };
    let (ten, unchanged) = (runs(CODE, 10), runs("true", 1));
    let new_test = runs(&format!("sed -i 's/a - b/a + b # a - b/' calc.py; {NEW_TEST}"), 1);
    let changed_test = runs(&format!("{FIX}; {CHANGED_TEST}"), 1);
    let row = |work, runs: usize, target, most| Row {
        work,
        result: format!("{runs} runs"),
        target,
        is_met: runs <= most,
    };
    vec![
        row("Checks for ten tasks from one commit that touch no test", ten, "11", 11),
        row("Checks for a further task that changes nothing", unchanged, "0", 0),
        row("Checks for a further task that adds a test", new_test, "None", usize::MAX),
        row("Checks for a further task that changes a test", changed_test, "None", usize::MAX),
    ]
}
