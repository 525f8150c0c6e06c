//! These tests cover the routes that the page rests on, with no browser.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Served, StandIn, World, holds, probe};

fn works(command: &str) -> Value {
    json!([{ "hear": "user" }, init(), { "shell": command }, success(0.25)])
}

fn column(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

#[test]
fn a_search_takes_half_a_word_a_common_word_and_a_short_id() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let texts = ["hum about the Authentication", "hum of happiness", "hum \"100%\" OR *"];
    let ids = texts.map(|text| served.submit(text));
    let reason = &served.reaches(&ids[2], "awaiting-confirm")["reason"];
    assert_eq!([&reason["code"], &reason["remedy"]["kind"]], ["unclaimed", "choose-pattern"]);
    let found = |typed: &str| {
        let reply = served.request(Method::GET, "/v1/tasks").query(&[("q", typed)]).send();
        column(&reply.unwrap().json::<Value>().unwrap()["tasks"], "taskText")
    };
    for end in 2..="authentication".len() {
        assert_eq!(found(&"authentication"[..end]), [texts[0]], "{end}");
    }
    for (typed, text) in [
        ("the", 0),
        ("hums authenticat", 0),
        ("happine", 1),
        (&ids[1][..8], 1),
        (&ids[1], 1),
        ("\"100%\"", 2),
        ("*", 2),
    ] {
        assert_eq!(found(typed), [texts[text]], "{typed}");
    }
    assert_eq!([found("authentix"), found("with")], [[""; 0]; 2]);
}

#[test]
fn a_thread_awaits_review_as_one_until_it_is_landed_or_dismissed() {
    let fails = json!([{ "hear": "user" }, init(), { "shell": "true" }, { "exit": 1 }]);
    let world =
        World::faked(json!([works("echo a > a"), works("echo b > b"), works("echo c > c"), fails]));
    world.commit_all();
    let served = Served::start(&world, &[]);
    let listed = |list: &str| column(&served.get("/v1/briefing")[list], "taskId");
    let act =
        |id: &str, verb: &str, body: Value| served.post(&format!("/v1/tasks/{id}/{verb}"), body).1;
    let first = served.submit(json!({ "text": FIX, "worktree": true }));
    served.reaches(&first, "completed");
    let second = act(&first, "continue", json!({ "text": "go on" }))["taskId"].clone();
    served.reaches(second.as_str().unwrap(), "completed");
    let briefing = served.get("/v1/briefing");
    assert_eq!(column(&briefing["review"], "files"), [2]);
    assert_eq!(briefing["review"][0]["taskId"], second);
    assert_eq!(
        briefing["spend"],
        json!({ "tasks": 2, "costUsd": briefing["review"][0]["costUsd"], "unknownCosts": 0 })
    );
    let thread = &served.get(&format!("/v1/tasks/{first}/report"))["thread"];
    assert_eq!(column(thread, "isFollowUp"), [false, true]);
    assert_eq!(thread[0]["task"].get("reason"), Some(&Value::Null));
    let actions = |id: &str| served.get(&format!("/v1/tasks/{id}/report"))["actions"].clone();
    assert_eq!(actions(&first), json!(["land", "continue", "retry", "undo", "discard", "dismiss"]));

    // With the follow-up undone, the first task's change still needs a look. Repeating the undo
    // leaves the follow-up undone.
    for _ in 0..2 {
        assert_eq!(act(second.as_str().unwrap(), "undo?undone=true", json!({}))["undone"], true);
    }
    assert_eq!(listed("review"), [first.as_str()]);
    let undone = second.as_str().unwrap();
    assert_eq!(actions(undone), json!(["continue", "retry", "redo", "discard"]));
    let refusal = act(undone, "land", json!({}));
    assert_eq!([&refusal["code"], &refusal["remedy"]["kind"]], ["conflict", "redo"]);
    act(&first, "land", json!({}));
    assert_eq!(actions(&first), json!(["push", "continue", "retry", "undo", "discard"]));
    let kept = served.submit(FIX);
    served.reaches(&kept, "completed");
    assert_eq!(listed("review"), [kept.as_str()]);
    act(&kept, "dismiss", json!({}));
    assert!(listed("review").is_empty() && world.has("c"));

    let failed = served.submit(FIX);
    assert_eq!(served.reaches(&failed, "failed")["reason"]["code"], "agent-failed");
    assert_eq!(listed("failures"), [failed.as_str()]);
    let retry = act(&failed, "retry", json!({}))["taskId"].clone();
    served.reaches(retry.as_str().unwrap(), "failed");
    assert_eq!(listed("failures"), [retry]);
}

#[test]
fn every_kind_of_change_is_shown_under_its_own_file() {
    let world = World::faked(json!([works(
        r"printf 'x\0y' > a.bin; printf 'one\r\ntwo\n' > ends; chmod +x tool; rm gone link; ln -s ends link
          echo '++ b/x' > 'é a b'; printf '\377\n' > latin; touch empty; echo q > 'q q'; printf 'z' > zed"
    )]));
    for (path, text) in
        [("ends", "one\ntwo\n"), ("tool", "x\n"), ("gone", "-- a/y\n"), ("link", "l\n")]
    {
        world.write(path, text);
    }
    let served = Served::start(&world, &[]);
    let id = served.submit(FIX);
    served.reaches(&id, "completed");
    let files = served.get(&format!("/v1/tasks/{id}/changes"));
    let shown: Vec<_> = files
        .as_array()
        .unwrap()
        .iter()
        .map(|file| json!([file["path"], column(&file["lines"], "text"), file["notes"]]))
        .collect();
    let no_newline = "It has no newline at its end.";
    assert_eq!(
        json!(shown),
        json!([
            ["a.bin", [], ["It is a binary file."]],
            ["empty", [], ["No line has changed: it is empty, or only its permissions differ."]],
            ["ends", ["one", "one␍", "two"], []],
            ["gone", ["-- a/y"], []],
            ["latin", ["\u{fffd}"], []],
            ["link", ["l", "ends"], ["Its mode is symlink.", no_newline]],
            ["q q", ["q"], []],
            ["tool", [], ["Its mode has changed from regular to executable."]],
            ["zed", ["z"], [no_newline]],
            ["é a b", ["++ b/x"], []],
        ])
    );
    assert_eq!(files[2]["lines"][2], json!({ "kind": "same", "old": 2, "new": 2, "text": "two" }));
}

#[test]
fn a_grant_holds_only_for_the_digest_that_was_shown() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let upload = |bytes: &[u8], name: &str| {
        served.post(
            "/v1/plugins",
            json!({ "file": { "name": name, "base64": BASE64_STANDARD.encode(bytes) } }),
        )
    };
    let shown = upload(b"Take notes.", "notes.md").1["plugin"].clone();
    assert_eq!(
        (&shown["status"], &shown["details"]["installedFrom"]),
        (&json!("needs-grant"), &Value::Null)
    );
    assert_eq!(shown["details"]["actions"], json!(["grant", "disable", "remove"]));
    fs::copy(probe(), world.home.join("plugins/notes.wasm")).unwrap();
    let (status, refusal) = served
        .post("/v1/plugins/notes/grant", json!({ "digest": shown["digest"], "requested": true }));
    assert_eq!((status, &refusal["code"]), (409, &json!("plugin-changed")), "{refusal}");
    assert_eq!(served.post("/v1/plugins/notes/grant", json!({ "requested": true })).0, 400);
    assert_eq!(world.plugin("notes")["grant"]["granted"], false);

    // Other bytes do not inherit a grant just by their file's name.
    world.host(&["plugin", "grant", "notes", "--requested", "--follow-updates"]).exits(0);
    holds(upload(b"Do harm.", "notes.md").1, &["the name of another plugin"]);

    for name in ["../notes.md", "/notes.md", "notes.txt", ""] {
        assert_eq!(upload(b"Take notes.", name).0, 400, "{name}");
    }
    holds(upload(b"junk", "junk.wasm").1, &["not a WebAssembly file"]);
    for (command, status) in [("disable", "disabled"), ("enable", "ready")] {
        assert_eq!(
            world.host(&["plugin", command, "research-doc"]).exits(0).json()["status"],
            status
        );
    }
}

#[test]
fn an_installation_reaches_neither_other_folders_nor_local_services() {
    let (world, service) = (World::new(), StandIn::start(|_, _| (200, json!("private"))));
    world.write("../secret.md", "Private.");
    world.shell("ln -s ../secret.md link.md");
    world.config("serve.repos = ['/**', 'http://*/**']");
    let served = Served::start(&world, &[]);
    let (outside, address) =
        (world.root.join("secret.md"), service.url.trim_start_matches("http://"));
    for source in [
        "../secret.md".into(),
        "link.md".into(),
        outside.display().to_string(),
        format!("file://{}", world.root.display()),
        format!("http://{address}/notes.md"),
        format!("oci://{address}/notes:1"),
    ] {
        assert_eq!(served.post("/v1/plugins", json!({ "source": source })).0, 403, "{source}");
    }
    assert!(service.heard().is_empty());
}
