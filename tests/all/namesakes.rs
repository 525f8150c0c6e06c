//! A grant that follows updates passes to a plugin's next version, and never to its namesake.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::{Fleet, Served, World, holds, probe, stager, wait_until};

const FOLLOW: [&str; 6] = ["plugin", "grant", "notes", "--tools", "Read,Bash", "--follow-updates"];

/// Returns the probe in other bytes, by adding a custom section.
fn version(number: u8) -> Vec<u8> {
    [&fs::read(probe()).unwrap()[..], b"\0\x02\x01", &[b'0' + number]].concat()
}

/// Returns a world whose plugin `notes` has a grant that follows updates, and that plugin's file.
fn granted() -> (World, PathBuf) {
    let world = World::new();
    world.add_probe("notes");
    world.host(&FOLLOW).exits(0);
    let file = world.home.join("plugins/notes.wasm");
    (world, file)
}

fn has_bash(plugin: &Value) -> bool {
    plugin["grant"]["tools"].to_string().contains("Bash")
}

#[test]
fn an_installed_or_uploaded_namesake_has_no_grant() {
    let (world, file) = granted();
    fs::remove_file(file).unwrap();
    fs::write(world.dir.join("notes.wasm"), version(1)).unwrap();
    let done = world.host(&["plugin", "install", "notes.wasm"]).exits(0);
    assert_eq!(done.json()["status"], "needs-grant");
    holds(&done.stderr, &["the grant of an earlier plugin"]);

    for name in [json!(null), json!("notes")] {
        let (world, file) = granted();
        let served = Served::start(&world, &[]);
        fs::remove_file(file).unwrap();
        let file = json!({ "name": "notes.md", "base64": BASE64_STANDARD.encode("Take notes.") });
        let (status, reply) = served.post("/v1/plugins", json!({ "file": file, "name": name }));
        assert_eq!((status, &reply["plugin"]["status"]), (200, &json!("needs-grant")), "{reply}");
        assert!(!has_bash(&served.plugin("notes")));
    }
}

#[test]
fn a_dropped_namesake_has_no_grant_until_it_gets_its_own() {
    // No command has seen the deletion, but the new file says that it is another plugin.
    let (world, file) = granted();
    fs::remove_file(&file).unwrap();
    fs::copy(stager(), &file).unwrap();
    holds(&world.plugin("notes")["reason"], &["made for another plugin"]);
    world.host(&["plugin", "install", probe().to_str().unwrap(), "--name", "notes"]).exits(0);
    assert!(has_bash(&world.plugin("notes")), "the bytes that were granted are back");

    world.host(&["plugin", "disable", "notes"]).exits(0);
    fs::remove_file(&file).unwrap();
    world.host(&["plugin", "list"]).exits(0);
    fs::write(&file, version(1)).unwrap();
    assert!(!has_bash(&world.host(&["plugin", "enable", "notes"]).exits(0).json()));
    fs::write(world.dir.join("notes.wasm"), version(2)).unwrap();
    assert!(!has_bash(&world.host(&["plugin", "install", "notes.wasm"]).exits(0).json()));

    world.host(&FOLLOW).exits(0);
    fs::write(&file, version(3)).unwrap();
    assert!(has_bash(&world.plugin("notes")));
}

#[test]
fn every_kind_of_update_keeps_the_grant() {
    let (world, file) = granted();
    let source = world.dir.join("notes.wasm");
    let still_has_it = |way: &str| assert!(has_bash(&world.plugin("notes")), "{way}");
    fs::write(&source, version(1)).unwrap();
    fs::rename(&source, &file).unwrap();
    still_has_it("moved over it");
    fs::copy(stager(), &file).unwrap();
    still_has_it("copied over it, with a new name in its manifest");
    fs::write(&source, version(2)).unwrap();
    world.host(&["plugin", "install", "notes.wasm"]).exits(0);
    still_has_it("installed");
    fs::copy(stager(), &source).unwrap();
    world.host(&["plugin", "update", "notes"]).exits(0);
    still_has_it("updated");
    world.host(&["plugin", "rollback", "notes"]).exits(0);
    still_has_it("rolled back");
    fs::rename(&file, &source).unwrap();
    world.host(&["plugin", "list"]).exits(0);
    fs::rename(&source, &file).unwrap();
    still_has_it("moved away and back");
    fs::write(&file, version(3)).unwrap();
    still_has_it("updated after that");
}

#[test]
fn a_grant_may_be_written_before_its_plugin_is_there() {
    let world = World::new();
    world.config("plugins.probe.tools = ['Bash']\nplugins.extra.tools = ['Bash']");
    world.host(&["plugin", "list"]).exits(0);
    assert!(has_bash(&world.host(&["plugin", "install", probe().to_str().unwrap()]).json()));

    // A command that is not given the second folder does not take its plugins for deleted.
    world.write("more/README", "");
    for number in [1, 2] {
        fs::write(world.dir.join("more/extra.wasm"), version(number)).unwrap();
        assert!(has_bash(&world.host(&["--plugins", "more", "plugin", "show", "extra"]).json()));
        world.host(&["plugin", "list"]).exits(0);
    }
}

#[test]
fn no_host_of_a_fleet_passes_a_grant_to_a_namesake() {
    let fleet = Fleet::new(World::new(), "");
    let file = |host: &str| fleet.home(host).join("plugins/notes.wasm");
    let comes_to = |host: &Served, bytes: &[u8]| {
        let digest = crate::support::digest(bytes);
        wait_until("the plugin", || host.plugin("notes")["digest"] == digest);
        host.plugin("notes")
    };
    fs::write(file("a"), version(1)).unwrap();
    fleet.on("a", &FOLLOW).exits(0);
    let [a, b, away] = ["a", "b", "away"].map(|host| fleet.serve(host, &[]));
    assert!(has_bash(&comes_to(&away, &version(1))));
    away.kill();
    fs::write(file("b"), version(2)).unwrap();
    assert!(has_bash(&comes_to(&a, &version(2))) && has_bash(&comes_to(&b, &version(2))));

    fs::remove_file(file("a")).unwrap();
    wait_until("the deletion", || b.plugin("notes").is_null());
    fs::write(file("b"), version(3)).unwrap();
    assert!(!has_bash(&comes_to(&a, &version(3))));
    let away = fleet.serve("away", &[]);
    assert!(!has_bash(&comes_to(&away, &version(3))) && !has_bash(&comes_to(&b, &version(3))));
    fleet.on("b", &FOLLOW).exits(0);
    wait_until("its own grant", || [&a, &away].iter().all(|host| has_bash(&host.plugin("notes"))));

    // A home that joins does not give its own plugin's grant to the fleet's plugin of that name.
    fleet.on("b", &["plugin", "revoke", "notes"]).exits(0);
    let shared_grants =
        || fleet.database.ask("SELECT path FROM hermes.files WHERE path LIKE 'grants/%'");
    wait_until("the revocation", || shared_grants().is_empty() && !has_bash(&a.plugin("notes")));
    fs::write(file("late"), version(4)).unwrap();
    fleet.on("late", &FOLLOW).exits(0);
    let import = fleet.on("late", &["fleet", "import", "--database", &fleet.database.url]);
    assert_eq!(import.exits(0).json()["leftOut"], json!(["grants/notes", "plugins/notes.wasm"]));
    assert!(!has_bash(&comes_to(&fleet.serve("late", &[]), &version(3))));
    assert_eq!(shared_grants(), "");
}
