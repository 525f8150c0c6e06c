//! These tests cover memory as a plugin: the bundled Bonfires adapter against a stand-in, and an
//! adapter's limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Heard, StandIn, World, holds, repository};

const BONFIRE_ID: &str = "0123456789abcdef01234567";
const KEY: &str = "the/real+key-0123";

fn bonfire_world(service: &StandIn, more: &str) -> World {
    let mut world = World::faked(quick(6));
    world.set("BONFIRE", KEY);
    let url = &service.url;
    world.config(&format!(
        "memory = 'bonfire-memory'\n[plugins.bonfire-memory]\norigins = ['{url}']\n{more}
         settings = {{ bonfire-id = '{BONFIRE_ID}', api-base = '{url}' }}\nsecrets.api-key.env = 'BONFIRE'"
    ));
    world
}

/// Gives back every episode that the stand-in has taken, and one by another writer.
fn graph(request: &Heard, before: &[Heard]) -> (u16, Value) {
    let episode = |it: &Heard| json!({ "name": it.body["name"], "content": json!({ "content": it.body["episode_body"] }).to_string(), "source_description": it.body["source_description"] });
    let episodes =
        before.iter().filter(|it| it.status == 200 && it.path.ends_with("create")).map(episode);
    let episodes: Vec<_> =
        episodes.chain([json!({ "content": "from a stranger" }), json!({})]).collect();
    (
        200,
        if request.path == "/delve" {
            json!({ "success": true, "episodes": episodes })
        } else {
            json!({ "success": true })
        },
    )
}

/// Runs commands until the backlog is delivered. A command stays only briefly for its plugins, and
/// an import with nothing new is the cheapest command.
fn deliver_all(world: &World) {
    crate::support::wait_until("the backlog", || {
        world.host(&["memory", "import", "../host home/memory.jsonl"]).exits(0);
        world.host(&["plugin", "show", "bonfire-memory"]).json()["backlog"] == 0
    });
}

fn system_prompt(world: &World) -> String {
    world.run(&["--dry-run"]).exits(0).json()["systemPrompt"].to_string()
}

#[test]
fn episodes_go_out_masked_come_back_as_hits_and_can_be_forgotten() {
    let service = StandIn::start(graph);
    let world = bonfire_world(&service, "");
    let outcome = world
        .host(&["run", &format!("{FIX} for a.b@example.org, +44 20 7946 0958, key {KEY}")])
        .ends("completed");
    deliver_all(&world);
    let episodes = service.took("/knowledge_graph/episode/create");
    assert!(episodes.iter().all(
        |it| it.authorization == format!("Bearer {KEY}") && it.body["bonfire_id"] == BONFIRE_ID
    ));
    holds(
        &episodes.last().unwrap().body["episode_body"],
        &[FIX, "[e-mail], [phone], key [redacted]", "All done"],
    );
    assert!(service.heard().iter().all(
        |it| !it.body.to_string().contains(KEY) && !it.body.to_string().contains("example.org")
    ));

    let prompt = system_prompt(&world);
    assert!(
        prompt.contains("ended as completed")
            && !prompt.contains("stranger")
            && !prompt.contains("2. On"),
        "{prompt}"
    );
    for is_example in [false, true] {
        world.host(&["undo", outcome["taskId"].as_str().unwrap()]).exits(0);
        assert_eq!(system_prompt(&world).contains("All done"), is_example);
    }
    world.host(&["memory", "forget", outcome["taskId"].as_str().unwrap()]).exits(0);
    deliver_all(&world);
    assert!(!system_prompt(&world).contains("All done"));
}

#[test]
fn an_outage_delays_events_and_loses_none_and_no_secret_comes_back() {
    let fault = Arc::new(AtomicU16::new(0));
    let status = fault.clone();
    let service = StandIn::start(move |request, before| match status.load(Relaxed) {
        0 => graph(request, before),
        202 => (202, json!({ "success": false })),
        status => (
            status,
            json!({ "message": format!("echo {} {}", request.authorization, KEY.replace('/', "%2F")) }),
        ),
    });
    let world = bonfire_world(&service, "");
    for status in [500, 302, 202, 401, 429] {
        fault.store(status, Relaxed);
        let done = world.run(&[]);
        holds(&done.stderr, &["recalling from the file"]);
        assert!(
            status == 202 || status == 429 || done.stderr.contains("echo Bearer"),
            "{}",
            done.stderr
        );
        assert!(!done.stderr.contains("key-0123"));
        done.ends("completed");
    }
    assert!(service.heard().iter().all(|it| it.path != "/elsewhere"));
    holds(system_prompt(&world), &["Outcome: All done"]);
    let shown = world.host(&["plugin", "show", "bonfire-memory"]).json();
    assert_eq!(shown["backlog"], 20);
    holds(&shown["lastError"], &["429"]);
    world.host(&["plugin", "ping", "bonfire-memory"]).exits(1);

    fault.store(0, Relaxed);
    deliver_all(&world);
    let mut ids: Vec<_> = service
        .took("create")
        .iter()
        .map(|it| json!(it.body["name"].as_str().unwrap().rsplit(':').next()))
        .collect();
    ids.dedup();
    assert!(
        ids.iter().eq(world
            .lines("../host home/memory.jsonl")
            .iter()
            .map(|it| &it["payload"]["eventId"]))
    );
    world.host(&["plugin", "ping", "bonfire-memory"]).exits(0);
}

#[test]
fn an_adapter_reaches_only_granted_origins_within_its_limits() {
    let service = StandIn::start(|_, _| (200, json!({ "padding": "x".repeat(5000) })));
    let ping =
        |world: &World| world.host(&["plugin", "ping", "bonfire-memory"]).json()["error"].clone();
    let world = bonfire_world(&service, "");
    world.host(&["plugin", "grant", "bonfire-memory", "--origin", "http://127.0.0.1:1"]).exits(0);
    holds(ping(&world), &["not granted"]);
    assert!(service.heard().is_empty());
    world
        .host(&["plugin", "grant", "bonfire-memory", "--origin", "http://a/path"])
        .refuses(&["not an origin"]);
    assert_eq!(ping(&bonfire_world(&service, "limits.http-bytes = 6000")), Value::Null);
    holds(ping(&bonfire_world(&service, "limits.http-bytes = 4000")), &["BodySize"]);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let world = bonfire_world(&service, "limits.call-timeout = '1s'");
    world.config(
        &world
            .read("../host home/config.toml")
            .replace(&service.url, &format!("http://{}", silent.local_addr().unwrap())),
    );
    holds(ping(&world), &["timed out"]);
    world.run(&[]).ends("completed");
    world.config("memory = 'bonfire'");
    world.run(&[]).refuses(&["`memory`", "bonfire-memory"]);
}

#[test]
fn storage_has_a_quota_and_outlives_the_plugin_unless_purged() {
    let service = StandIn::start(graph);
    let world = bonfire_world(&service, "limits.storage-bytes = 100");
    let ids =
        [0, 1].map(|_| world.run(&[]).ends("completed")["taskId"].as_str().unwrap().to_owned());
    deliver_all(&world);
    ids.iter().for_each(|id| drop(world.host(&["memory", "forget", id]).exits(0)));
    holds(
        &world.host(&["plugin", "show", "bonfire-memory"]).json()["lastError"],
        &["limits.storage-bytes"],
    );

    let config = world.read("../host home/config.toml");
    for (remove, hits) in [
        (&["plugin", "remove", "bonfire-memory"][..], 1),
        (&["plugin", "remove", "bonfire-memory", "--purge"], 2),
    ] {
        world
            .host(&[
                "plugin",
                "install",
                repository("plugins/bonfire-memory.wasm").to_str().unwrap(),
            ])
            .exits(0);
        world.host(remove).exits(0);
        world.config(&config);
        assert_eq!(system_prompt(&world).matches("ended as completed").count(), hits);
    }
}

#[test]
fn a_mistyped_bonfire_id_skips_no_event() {
    let service =
        StandIn::start(|request, before| match request.body["bonfire_id"] == BONFIRE_ID {
            true => graph(request, before),
            false => (422, json!({ "detail": "no such bonfire" })),
        });
    let world = bonfire_world(&service, "");
    let config = world.read("../host home/config.toml");
    for (id, error) in [("0123-4567", "24 hexadecimal digits"), (&"f".repeat(24), "bonfire-id")] {
        world.config(&config.replace(BONFIRE_ID, id));
        world.run(&[]).ends("completed");
        holds(&world.host(&["plugin", "ping", "bonfire-memory"]).json()["error"], &[error]);
    }
    assert!(service.heard().iter().all(|it| it.body["bonfire_id"] != "0123-4567"));
    world.config(&config);
    deliver_all(&world);
    assert_eq!(service.took("create").len(), world.lines("../host home/memory.jsonl").len());
}
