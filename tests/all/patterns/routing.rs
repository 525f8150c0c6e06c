//! These tests cover what takes a task that no pattern claims.

use crate::support::script::*;
use crate::support::{Served, World, holds};

const UNCLAIMED: &str = "water the plants";

#[test]
fn a_fallback_that_cannot_be_used_holds_up_only_the_tasks_that_need_it() {
    for (config, cause) in [
        ("fallback-pattern = 'general-task'\nplugins.general-task.disabled = true", "disabled"),
        ("fallback-pattern = 'general-tsak'", "no pattern has that name"),
        ("fallback-pattern = 'junk'", "not a WebAssembly file"),
    ] {
        let world = World::faked(quick(3));
        world.write("../host home/plugins/junk.wasm", "junk");
        world.config(config);
        world.host(&["run", "what does calc.py do?"]).ends("completed");
        holds(&world.host(&["run", UNCLAIMED]).ends("awaiting-confirm")["summary"], &[cause]);
        holds(world.host(&["doctor"]).stdout, &["`fallback-pattern`"]);

        let served = Served::start(&world, &[]);
        let unclaimed = served.submit(UNCLAIMED);
        let waiting = served.reaches(&unclaimed, "awaiting-confirm");
        holds(&waiting["summary"], &["the fallback", cause, "`fallback-pattern`"]);
        served.reaches(&served.submit("what does calc.py do?"), "completed");
        world.host(&["approve", &unclaimed, "--pattern", "code-question"]).exits(0);
        served.reaches(&unclaimed, "completed");
    }
}
