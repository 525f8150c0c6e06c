//! These tests cover `submit --each`, and what the command line says of tasks afterwards.

use serde_json::json;

use crate::support::script::*;
use crate::support::{Served, World, holds, id};

#[test]
fn a_backlog_is_checked_whole_and_then_queued_with_its_price() {
    let world = World::new();
    world.config("serve.max-queue = 4");
    let served = Served::start(&world, &["--concurrency", "0"]);
    let submit = |text: &str, options: &[&str]| {
        world.write("TODO.md", text);
        world.plain(&[&["submit", "--each", "TODO.md", "--cost-cap", "1.5"], options].concat())
    };
    let list =
        "\u{feff}# Tonight\r\n- [ ] fix the bug\r\n  in calc.py\r\n- [x] done\r\n- add a note\r\n";
    submit(list, &["--pattern", "absent"]).refuses(&["line 2", "no plugin is named"]);
    submit("- [x] done\n", &[]).refuses(&["has 0 tasks"]);
    submit("a\nb\nc\nd\ne\n", &["--pattern", "code-change"]).refuses(&["room for 4 of these 5"]);
    holds(submit(list, &["--dry-run"]).exits(0).stdout, &["2 tasks", "$3.00"]);
    holds(world.plain(&["submit", "fix the bug", "--dry-run"]).exits(0).stdout, &["cost cap"]);
    assert_eq!(served.get("/v1/briefing")["queued"], 0);

    for _ in 0..2 {
        holds(
            submit(list, &["--key", "tonight"]).exits(0).stderr,
            &["Queued 2 tasks", "at most $3.00"],
        );
    }
    let tasks = served.get("/v1/tasks?whole=true")["tasks"].clone();
    let texts: Vec<_> = tasks.as_array().unwrap().iter().map(|task| &task["taskText"]).collect();
    assert_eq!(texts, ["add a note", "fix the bug\nin calc.py"]);
    holds(world.plain(&["history"]).stdout, &["REPOSITORY", "prøject"]);
}

#[test]
fn a_failed_checks_output_is_printed_once_and_show_has_the_nudge_in_its_place() {
    let world = World::scripted(json!([
        bash("touch one"),
        says("Done."),
        bash("touch two"),
        forever(says("Done."))
    ]));
    world.write("check.sh", "seq -f 'test %g ... ok' 60; echo THE-CAUSE; exit 1");
    let done = world.plain(&["run", "add a note", "--verify", "sh check.sh"]).exits(1);
    let printed = done.stdout + &done.stderr;
    assert_eq!(printed.matches("THE-CAUSE").count(), 1, "{printed}");
    assert!(!printed.contains("test 59") && printed.contains("has 60 more lines"), "{printed}");

    let shown = world.plain(&["show", id(&world.host(&["history"]).json()[0])]).stdout;
    let place = |text| shown.find(text).unwrap();
    assert!(
        place("touch one") < place("intervention 1")
            && place("intervention 1") < place("touch two")
    );
    holds(&shown, &["test 59"]);
}
