//! These tests cover what a fleet shares: plugins, tokens, memory and its delivery, and a home's
//! past.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use super::*;
use crate::support::{StandIn, holds, probe};

const SKILL: &str = "---\nname: tidy\ndescription: Tidies the zebra files\nallowed-tools: Read, Edit, Bash\n---\nTidy up.\n";

#[test]
fn a_plugin_and_its_grant_follow_to_every_host_and_so_does_their_end() {
    let fleet = working(&["touch x"]);
    let request = with(by_url(&fleet.world), "pattern", json!("tidy"));
    fleet.world.write("../tidy.md", SKILL);
    let (a, b) = (fleet.serve("a", &NO_TASKS), fleet.serve("b", &[]));
    fleet.on("a", &["plugin", "install", "../tidy.md"]).exits(0);
    wait_until("the plugin", || a.plugin("tidy").is_object());
    let id = a.submit(request);
    a.reaches(&id, "awaiting-confirm");
    fleet.on("a", &["plugin", "grant", "tidy", "--requested"]).exits(0);
    a.reaches(&id, "completed");
    assert_eq!(b.plugin("tidy")["grant"], a.plugin("tidy")["grant"]);

    // A host that was away hears of the plugin and its grant when it is back, and keeps what it had
    // of its own.
    fs::copy(probe(), fleet.home("c").join("plugins/tidy.wasm")).unwrap();
    let late = fleet.serve("c", &NO_TASKS);
    assert_eq!(late.plugin("tidy")["digest"], a.plugin("tidy")["digest"]);
    assert_eq!(
        fs::read(fleet.home("c").join("fleet/replaced/plugins-tidy.wasm")).unwrap(),
        fs::read(probe()).unwrap()
    );
    late.kill();

    fleet.on("b", &["plugin", "revoke", "tidy"]).exits(0);
    wait_until("the revocation", || a.plugin("tidy")["grant"]["granted"] == false);
    fleet.on("b", &["plugin", "remove", "tidy"]).exits(0);
    wait_until("the removal", || a.plugin("tidy").is_null());
    assert!(fleet.serve("c", &NO_TASKS).plugin("tidy").is_null());
}

#[test]
fn a_broken_config_revokes_nothing_and_a_token_holds_on_every_host() {
    let fleet = working(&[]);
    fleet.configure("a", "plugins.hermes-bug-fix.disabled = true");
    let (a, mut b) = (fleet.serve("a", &[]), fleet.serve("b", &[]));
    assert_eq!(b.plugin("hermes-bug-fix")["status"], "disabled");
    let token = fleet.on("a", &["token", "create", "wall", "--role", "read"]).exits(0).json();
    b.token = token["token"].as_str().unwrap().into();
    assert_eq!(b.get("/v1/whoami")["name"], "wall");
    assert_eq!(b.post("/v1/fleet/hosts/a/drain", json!({})).0, 403);

    fleet.configure("a", "not toml");
    wait_until("the warning", || a.process.stderr().contains("plugins are not shared"));
    assert_eq!(fleet.database.ask("SELECT path FROM hermes.files"), "grants/hermes-bug-fix");
    fleet.on("b", &["token", "revoke", "wall"]).exits(0);
    assert_eq!(b.post("/v1/route", json!({ "text": FIX })).0, 401);
}

#[test]
fn an_adapter_gets_each_episode_once_and_what_is_forgotten_goes_everywhere() {
    let service = StandIn::start(|_, _| (200, json!({ "success": true, "episodes": [] })));
    let mut fleet = working(&["touch $$"; 4]);
    fleet.world.set("BONFIRE", "the-key-0123");
    fleet.config += &format!(
        "memory = 'bonfire-memory'\n[plugins.bonfire-memory]\norigins = ['{0}']
         settings = {{ bonfire-id = '{1}', api-base = '{0}' }}\nsecrets.api-key.env = 'BONFIRE'",
        service.url,
        "a".repeat(24)
    );
    let hosts = [fleet.serve("a", &[]), fleet.serve("b", &[])];
    let ids = [0, 1, 2, 3].map(|number| hosts[number % 2].submit(format!("{FIX} secret{number}")));
    for id in &ids {
        hosts[0].reaches(id, "completed");
    }
    wait_until("the backlog", || {
        fleet.on("b", &["plugin", "show", "bonfire-memory"]).json()["backlog"] == 0
    });
    let episodes: Vec<_> = service.took("create").iter().map(|it| it.body.to_string()).collect();
    assert!(
        episodes.len() >= 4 && episodes.len() == BTreeSet::from_iter(&episodes).len(),
        "{episodes:?}"
    );

    act(&hosts[1], &ids[0], "forget", json!({}));
    let fresh = fleet.serve("c", &NO_TASKS);
    let copies = ["a", "b", "c"].map(|name| {
        fleet.on(name, &["history"]).exits(0);
        fs::read_to_string(fleet.home(name).join("fleet/memory.jsonl")).unwrap()
    });
    assert!(copies.iter().all(|copy| *copy == copies[0]) && !copies[0].contains("secret0"));
    assert_eq!(fresh.get("/v1/tasks")["tasks"].as_array().unwrap().len(), 3);
    let dump = fleet.world.shell(&format!("pg_dump '{}'", fleet.database.url));
    let has = |text: &str| dump.contains(text) || dump.contains(&hex::encode(text));
    assert!(has("secret1") && !has("secret0"));

    // A copy that was cut short is made again.
    fs::write(fleet.home("c").join("fleet/memory.jsonl"), &copies[0][..50]).unwrap();
    assert_eq!(fresh.get("/v1/stats")["patterns"][0]["runs"], 3);
}

#[test]
fn a_homes_past_moves_in_once_and_can_be_exported_again() {
    let fleet = working(&["echo old > old"]);
    fleet.world.write("../tidy.md", SKILL);
    let id =
        fleet.on("old", &["run", FIX]).ends("completed")["taskId"].as_str().unwrap().to_owned();
    fleet.on("old", &["plugin", "install", "../tidy.md"]).exits(0);
    fleet.on("old", &["plugin", "grant", "tidy", "--requested"]).exits(0);
    let past = fleet.world.lines("../old/memory.jsonl");

    fleet.on("old", &["fleet", "import"]).refuses(&["--database"]);
    let import =
        || fleet.on("old", &["fleet", "import", "--database", &fleet.database.url]).exits(0).json();
    assert_eq!(
        import(),
        json!({ "events": past.len(), "tasks": 1, "plugins": 1, "grants": 1, "leftOut": [] })
    );
    assert_eq!(
        import(),
        json!({ "events": 0, "tasks": 0, "plugins": 0, "grants": 0, "leftOut": [] })
    );

    let host = fleet.serve("new", &[]);
    assert_eq!(host.plugin("tidy")["grant"]["granted"], true);
    assert_eq!(
        host.get(&format!("/v1/tasks/{id}/account")),
        fleet.on("old", &["show", &id]).json()
    );
    holds(host.get(&format!("/v1/tasks/{id}/diff")), &["+old"]);
    fleet.on("new", &["fleet", "export", "../out.jsonl"]).exits(0);
    fleet.on("new", &["fleet", "export", "../out.jsonl"]).refuses(&["exists"]);
    assert_eq!(fleet.world.lines("../out.jsonl"), past);
    assert_eq!(fleet.world.lines("../old/memory.jsonl"), past);
}
