//! What takes effect is what is both requested and granted.

use std::fs;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Terminal, World, holds, probe};

const GREEDY: &str =
    "# my note\n[plugins.probe]\nsettings = { tools = ['Read', 'Bash'], cost = 9 } # another\n";

fn greedy(world: World) -> World {
    world.add_probe("probe");
    world.config(GREEDY);
    world
}

fn preview(world: &World) -> Value {
    world.run(&["--dry-run", "--pattern", "probe"]).json()
}

/// Gives the same component other bytes, by adding a custom section.
fn upgrade(world: &World) {
    let path = world.home.join("plugins/probe.wasm");
    fs::write(&path, [&fs::read(&path).unwrap()[..], b"\0\x02\x01v"].concat()).unwrap();
}

#[test]
fn more_tools_need_a_grant_and_the_outcome_gives_the_command() {
    let world = greedy(World::scripted(json!([bash("touch ran")])));
    let outcome = world.run(&["--pattern", "probe"]).ends("awaiting-confirm");
    assert!(world.requests().is_empty());
    assert_eq!(preview(&world)["allowedTools"], json!(["Read"]));

    world.shell(outcome["summary"].as_str().unwrap().lines().last().unwrap());
    holds(world.own_config(), &["# my note", "# another", "digest = \"sha256:"]);
    world.run(&["--pattern", "probe"]).ends("completed");
    assert!(world.has("ran"));

    assert_eq!(world.host(&["plugin", "revoke", "probe"]).exits(0).json()["status"], "needs-grant");
    assert_eq!(world.own_config(), GREEDY);
}

#[test]
fn a_terminal_is_asked_for_one_run() {
    let world = greedy(World::scripted(json!([bash("touch ran")])));
    let start = || Terminal::start(world.command(&["run", FIX, "--json", "--pattern", "probe"]));
    start().answer("Bash", "").finish().ends("awaiting-confirm");
    start().answer("Bash", "yes").finish().ends("completed");
    assert!(world.has("ran"));
    assert_eq!(world.plugin("probe")["status"], "needs-grant");
}

#[test]
fn hints_apply_only_where_granted() {
    let world = World::scripted(json!([]));
    world.add_probe("probe");
    world.config("[plugins.probe]\nsettings = { model = 'haiku', runner = 'other' }");
    world.run(&["--pattern", "probe"]).ends("completed");
    world.host(&["plugin", "grant", "probe", "--model", "haiku"]).exits(0);
    world.run(&["--pattern", "probe"]).ends("completed");
    let is_haiku: Vec<_> =
        world.requests().iter().map(|it| it["model"].as_str().unwrap().contains("haiku")).collect();
    assert_eq!(is_haiku, [false, true]);
    world.host(&["plugin", "grant", "probe", "--runner", "other"]).exits(0);
    holds(
        &world.run(&["--pattern", "probe"]).ends("failed")["summary"],
        &["no runner is named \"other\""],
    );
}

#[test]
fn a_grant_holds_for_one_files_bytes_unless_it_follows_updates() {
    let world = greedy(World::new());
    world.host(&["plugin", "grant", "probe", "--requested"]).exits(0);
    assert_eq!(world.plugin("probe")["status"], "ready");
    upgrade(&world);
    assert_eq!(world.plugin("probe")["status"], "needs-grant");
    assert_eq!(preview(&world)["maxCostUsd"], 0.5);

    world.host(&["plugin", "grant", "probe", "--requested", "--follow-updates"]).exits(0);
    upgrade(&world);
    assert_eq!(world.plugin("probe")["status"], "ready");
    world.config(
        &world
            .read("../host home/config.toml")
            .replace("['Read', 'Bash'], cost = 9", "['Write', 'Bash'], cost = 20"),
    );
    let preview = preview(&world);
    assert_eq!((&preview["allowedTools"], &preview["maxCostUsd"]), (&json!(["Bash"]), &json!(9.0)));
    world.run(&["--pattern", "probe"]).ends("awaiting-confirm");
}

#[test]
fn a_file_with_a_bundled_name_inherits_no_grant() {
    let world = World::new();
    world.host(&["plugin", "grant", "hermes-bug-fix", "--max-cost", "7"]).exits(0);
    world.add_probe("hermes-bug-fix");
    let plugin = world.plugin("hermes-bug-fix");
    assert_eq!(
        (&plugin["status"], &plugin["grant"]["maxCostUsd"]),
        (&json!("needs-grant"), &json!(0.5))
    );
}

#[test]
fn install_validates_offers_the_grant_and_remove_takes_it_along() {
    let world = World::new();
    world.write("junk.wasm", "junk");
    world.host(&["plugin", "install", "junk.wasm"]).refuses(&["not a WebAssembly file"]);
    assert_eq!(world.host(&["plugin", "check", "junk.wasm"]).exits(1).json()["status"], "broken");
    let probe = probe().into_os_string().into_string().unwrap();
    world.host(&["plugin", "check", &probe]).exits(0);
    assert_eq!(fs::read_dir(world.home.join("plugins")).unwrap().count(), 0);

    holds(
        world.plain(&["plugin", "install", &probe]).exits(0).stdout,
        &["asks for: Read", "plugin grant probe"],
    );
    Terminal::start(world.command(&["plugin", "install", &probe]))
        .answer("Read, Grep, Glob", "y")
        .finish()
        .exits(0);
    assert_eq!(world.plugin("probe")["status"], "ready");

    world.host(&["plugin", "remove", "probe"]).exits(0);
    world.host(&["plugin", "show", "probe"]).refuses(&["no plugin is named"]);
    world.add_probe("probe");
    assert_eq!(world.plugin("probe")["status"], "needs-grant");
    world.host(&["plugin", "remove", "research-doc"]).refuses(&["bundled", "disabled = true"]);
    world.host(&["plugin", "grant", "probe", "--tools", "Bash(*)"]).refuses(&["not a tool name"]);
}

#[test]
fn a_second_plugin_folder_has_the_same_rules() {
    let world = World::new();
    world.write("more/README", "not a plugin");
    fs::copy(probe(), world.dir.join("more/extra.wasm")).unwrap();
    holds(
        &world.host(&["--plugins", "more", "route", FIX]).json()["reasoning"],
        &["--plugins", "plugin grant extra"],
    );
    world.host(&["--plugins", "absent", "route", FIX]).refuses(&["absent is not a folder"]);
}
