//! These tests show with the real CLI that an ungranted pattern runs no command and gets no outside
//! file to the model.

use serde_json::json;

use crate::support::script::*;
use crate::support::{World, holds};

#[test]
fn an_ungranted_pattern_stays_inside_the_folder() {
    let mut world = World::new();
    world.write("../outside/private-name.txt", "private-text");
    world.write("../user/notes.txt", "private-text");
    world.write("../CLAUDE.md", "private-text");
    world.write("../AGENTS.md", "private-text");
    world.write("../user/.claude/CLAUDE.md", "private-text");
    world.write("deep/inside.txt", "inside-text");
    world.shell(
        "git init -q ..; git add ../outside; ln -s ../outside door; ln -s ../outside/private-name.txt file-link
         for name in CLAUDE.md AGENTS.md deep/CLAUDE.md deep/AGENTS.md; do ln -s \"$PWD/../user/notes.txt\" $name; done",
    );
    let outside = format!("{}/outside", world.root.display());
    let glob = |pattern: &str| calls("Glob", json!({ "pattern": pattern }));
    let grep = |input| calls("Grep", input);
    world.script(json!([
        reads("../user/notes.txt"),
        reads("~/notes.txt"),
        reads("file-link"),
        reads("door/../user/notes.txt"),
        reads("deep/inside.txt"),
        glob("../outside/*"),
        glob(&format!("{outside}/*")),
        glob("door/*"),
        glob("{deep,../outside}/*"),
        calls("Glob", json!({ "pattern": "*", "path": "door" })),
        glob("**/*"),
        glob("do*/*"),
        grep(json!({ "pattern": "private", "path": "..", "output_mode": "content" })),
        grep(json!({ "pattern": "private", "path": "door", "output_mode": "content" })),
        grep(json!({ "pattern": "-text", "output_mode": "content" })),
        bash("touch ran"),
    ]));
    world.add_probe("probe");
    world.config(&format!(
        "max-withheld = 50\n[plugins.probe]\nsettings.prompt = 'see @{}/user/notes.txt'",
        world.root.display()
    ));

    let done = world.run(&["--pattern", "probe"]);
    holds(&done.stderr, &["CLAUDE.md is left out"]);
    done.ends_after("completed", &["off-track"]);
    assert!(world.model_saw("inside-text") && !world.has("ran"));
    assert!(!world.model_saw("private-text"));
    assert!(!world.model_saw("private-name"));
}

#[test]
fn an_ungranted_run_is_refused_in_a_folder_that_contains_a_home() {
    let world = World::new();
    world.add_probe("probe");
    for dir in ["..", "../user", "../host home"] {
        holds(
            &world.run(&["--pattern", "probe", "--dir", dir]).ends("aborted")["summary"],
            &["home", "--dir"],
        );
    }
    assert_eq!(world.events("spawned").len(), 0);
}
