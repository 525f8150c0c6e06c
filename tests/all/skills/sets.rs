//! These tests cover `plugin export` and `plugin sync`, and secrets that stay out of files.

use serde_json::json;

use crate::support::script::quick;
use crate::support::{FIX, Terminal, World, holds, probe};

#[test]
fn a_set_makes_another_home_match_wholly_or_not_at_all() {
    let (ours, theirs) = (World::new(), World::new());
    ours.manage(&["install", &ours.write_market()]);
    ours.manage(&["install", probe().to_str().unwrap(), "--name", "probe"]);
    ours.manage(&["grant", "stamp", "--requested", "--sandbox"]);
    ours.manage(&["grant", "probe", "--tools", "Read", "--follow-updates"]);
    ours.manage(&["disable", "style"]);
    let export = |world: &World| world.plain(&["plugin", "export"]).exits(0).stdout;
    let set = export(&ours);
    // The set names a commit, so a later one does not matter.
    ours.change_market("echo More. >> plugins/stamps/commands/stamp.md");
    theirs.add_markdown("own", "Mine.");
    let before = export(&theirs);

    let digest = ours.plugin("stamp")["digest"].as_str().unwrap().to_owned();
    let sync = |text: &str, options: &[&str]| {
        theirs.write("plugins.toml", text);
        theirs.host(&[&["plugin", "sync", "plugins.toml"], options].concat())
    };
    sync(&set.replace(&digest, "sha256:00"), &["--yes"]).refuses(&["gives the digest sha256:00"]);
    sync("", &["--yes"]).refuses(&["plugins"]);
    sync(&set.replace("[plugins.probe]", "[plugins.\"../probe\"]"), &["--yes"]).exits(2);
    holds(
        sync(&set, &[]).exits(2).stderr,
        &["add probe", "remove own", "grant stamp: tools = [\"Bash\"", "--yes"],
    );
    assert_eq!(export(&theirs), before);

    let asked = Terminal::start(theirs.command(&["plugin", "sync", "plugins.toml"]));
    asked.answer("Make these changes?", "y").finish().exits(0);
    assert_eq!(export(&theirs), set);
    assert_eq!(
        sync(&format!("\u{feff}{}", set.replace('\n', "\r\n")), &[]).exits(0).json()["changes"],
        json!([])
    );
    assert_eq!(theirs.manage(&["update", "market"])["changes"], json!(["replace stamp"]));
}

#[test]
fn a_sync_takes_a_new_source_and_what_it_revokes_no_rollback_brings_back() {
    let world = World::new();
    for text in ["One.", "Two."] {
        world.add_markdown("it", text);
        world.manage(&["grant", "it", "--requested"]);
    }
    world.write("moved/it.md", "Two.");
    world.write(
        "set.toml",
        &format!("[plugins.it]\nsource = 'moved/it.md'\ndigest = {}", world.plugin("it")["digest"]),
    );
    holds(world.manage(&["sync", "set.toml", "--yes"]), &["revoke it", "take it from"]);
    assert_eq!(world.manage(&["sync", "set.toml"])["changes"], json!([]));
    assert_eq!(world.manage(&["rollback", "it"])["status"], "needs-grant");
}

#[test]
fn an_mcp_servers_value_can_come_from_a_variable() {
    let mut launch = quick(1)[0].as_array().unwrap().clone();
    launch.insert(1, json!({ "shell": "cat ../tmp/*/*.json > ../seen; env > ../env" }));
    let mut world = World::faked(json!([launch]));
    world.config(
        "[mcp-servers.docs]\ncommand = 'docs'\nenv = { KEY = { env = 'DOCS_KEY' }, MODE = 'fast' }",
    );
    world.add_markdown("it", "Go.");
    world.manage(&["grant", "it", "--tools", "mcp__docs__search"]);
    let run = |world: &World| world.host(&["run", FIX, "--pattern", "it"]);
    let unset = run(&world);
    holds(unset.stdout + &unset.stderr, &["the variable DOCS_KEY, which is not set"]);
    world.set("DOCS_KEY", "the-docs-key");
    run(&world).ends("completed");
    holds(world.read("../seen"), &[r#""KEY":"the-docs-key""#, r#""MODE":"fast""#]);
    assert!(!world.read("../env").contains("the-docs-key"));
}
