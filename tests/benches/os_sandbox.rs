//! Measures what the OS sandbox adds to a run of the real claude CLI on a scripted model.

use crate::measure::{Row, by_turns, process};
use crate::support::{FIX, World};

pub fn run() -> Vec<Row> {
    let repository =
        "git init -q; git add -A; git -c user.name=A -c user.email=a@example.test commit -qm first";
    vec![
        compare("`run --sandbox` of the scripted bug fix", "true"),
        compare("The same, in a git repository", repository),
    ]
}

fn compare(work: &'static str, set_up: &str) -> Row {
    let mut world = World::new();
    // A version manager's slow `python3` would pad both sides, and flatter the ratio.
    world.set("PATH", "/usr/bin:/bin");
    world.shell(set_up);
    let buggy = world.read("calc.py");
    let [inside, outside] = by_turns(41, |side| {
        world.play("bug-fix");
        world.write("calc.py", &buggy);
        let used = process(&mut world.command(&["run", FIX, ["--sandbox", "--no-sandbox"][side]]));
        assert!(world.read("calc.py").contains("a + b"));
        used.ms
    });
    Row {
        work,
        result: format!("{inside:.0} ms: {:.2} × the {outside:.0} ms outside", inside / outside),
        target: "1.10 × the same run outside",
        is_met: inside <= 1.10 * outside,
    }
}
