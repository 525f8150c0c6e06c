//! These tests cover the supervision that patterns do themselves.

use serde_json::json;

use crate::support::script::*;
use crate::support::{Running, Terminal, World, holds, rig};

fn watched(turns: serde_json::Value, settings: &str) -> World {
    let world = World::scripted(turns);
    world.add_probe("probe");
    world.config(&format!("max-withheld = 5\n[plugins.probe]\ntools = ['Bash']\nsettings = {{ tools = ['Bash'], {settings} }}"));
    world
}

#[test]
fn an_agent_that_edits_and_runs_nothing_is_sent_back_once() {
    let world = World::scripted(json!([
        writes("new.py"),
        says("Fixed."),
        writes("newer.py"),
        says("Really.")
    ]));
    let outcome = world.run(&["--max-interventions", "0"]).ends_after("completed", &["watcher"]);
    assert_eq!(outcome["summary"], "Really.");
    assert!(world.model_saw("Supervisor: You edited code and ran nothing"));
}

#[test]
fn a_site_that_refused_a_fetch_is_not_tried_again() {
    let mut world = World::new();
    world.shell(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=site \
         -addext subjectAltName=IP:127.0.0.1",
    );
    let mut site = Running::start(
        world.program(rig("refusing_site.py")).args(["cert.pem", "key.pem", "fetched"]),
    );
    let port = site.first_line();
    let fetch = |page| {
        calls(
            "WebFetch",
            json!({ "url": format!("https://127.0.0.1:{port}/{page}"), "prompt": "read" }),
        )
    };
    world.script(json!([fetch("one"), fetch("two"), says("Marked unread.")]));
    world.set("NODE_EXTRA_CA_CERTS", "cert.pem");
    // Otherwise the CLI first asks its makers about the site.
    world.write(".claude/settings.json", r#"{"skipWebFetchPreflight": true}"#);
    let outcome = world
        .host(&["run", "research the site", "--trust-folder"])
        .ends_after("completed", &["watcher"]);
    holds(
        &outcome["interventions"][0]["message"],
        &["Supervisor:", "already refused", "WebSearch"],
    );
    assert_eq!(world.read("fetched"), "/one\n");
    assert!(world.model_saw("already refused"));
}

#[test]
fn a_watchers_nudges_have_their_own_cap() {
    let world = watched(json!([until(bash("touch ran"), "never")]), "on-call = 'nudge'");
    let kinds = [["watcher"; 5].as_slice(), &["withheld"]].concat();
    world.run(&[]).ends_after("aborted", &kinds);
    assert!(!world.has("ran") && world.model_saw("Supervisor: the probe objects"));
}

#[test]
fn a_failing_watcher_denies_and_then_aborts() {
    let world = watched(json!([until(bash("touch ran"), "never")]), "on-call = 'trap'");
    holds(
        &world.run(&[]).ends_after("aborted", &["watcher"; 3])["summary"],
        &["failed 3 times", "trapped"],
    );
    assert!(!world.has("ran"));
    watched(json!([]), "on-finish = 'trap'").run(&[]).ends_after("aborted", &["watcher"]);
}

#[test]
fn a_watcher_gets_each_step_once_and_its_own_notes() {
    let world = watched(
        json!([bash("echo one"), bash("git push -f origin main"), bash("echo two")]),
        "on-finish = 'stop'",
    );
    holds(
        &world.run(&[]).ends("aborted")["summary"],
        &["the probe saw [Bash []]<one>[Bash []]<two>."],
    );
}

#[test]
fn a_watcher_can_ask_the_operator() {
    let world = watched(json!([bash("touch first"), bash("touch second")]), "on-call = 'confirm'");
    let terminal = Terminal::start(world.command(&["run", "anything", "--json"]));
    terminal
        .answer("may the probe go on?", "n")
        .answer("touch second", "y")
        .finish()
        .ends("completed");
    assert!(!world.has("first") && world.has("second"));
}
