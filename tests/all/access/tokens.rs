//! These tests cover a token's life, and the routes that its role opens.

use reqwest::Method;
use serde_json::json;

use super::{Holder, create_token, id};
use crate::api::Checked;
use crate::support::script::*;
use crate::support::{FIX, Served, Terminal, World, holds, wait_until};

#[test]
fn a_secret_is_printed_once_and_kept_nowhere() {
    let world = World::faked(quick(1));
    let secret = create_token(&world, "ci", "submit");
    let bare = world.plain(&["token", "create", "wall", "--role", "read"]).exits(0).stdout;
    assert_eq!(bare.trim().len(), secret.len());
    world.host(&["token", "create", "ci", "--role", "admin"]).refuses(&["already", "Revoke"]);
    world.host(&["token", "create", "home", "--role", "read"]).refuses(&["another name"]);
    world.host(&["token", "create", "a\u{1b}[2J", "--role", "read"]).refuses(&["ASCII letters"]);
    world.host(&["token", "create", "x", "--role", "root"]).refuses(&["read, submit, admin"]);
    world.host(&["token", "revoke", "wal"]).refuses(&["no token is named", "wall"]);
    world.host(&["token", "revoke", "home"]).refuses(&["restart `serve`"]);
    let list = world.host(&["token", "list"]).exits(0).json();
    assert_eq!([&list[0]["name"], &list[0]["role"], &list[1]["role"]], ["ci", "submit", "read"]);

    let served = Served::start(&world, &[]);
    let ci = Holder { served: &served, secret };
    served.reaches(&ci.submit(json!({ "text": FIX })), "completed");
    world.shell(&format!("! grep -rqF {} '../host home'", &ci.secret[4..]));
    let pasted = ci.submit(json!({ "text": format!("hum {} hum", ci.secret) }));
    assert_eq!(served.task(&pasted)["taskText"], "hum [redacted] hum");
}

/// Returns the least role of a route. The roles are written out apart from the host's own table.
fn least_role(route: &str) -> &'static str {
    match route.split_once(' ').unwrap() {
        ("GET", _) | (_, "/v1/route" | "/v1/memory/search") => "read",
        (_, "/v1/tasks") => "submit",
        (_, path)
            if ["/answer", "/cancel", "/retry", "/continue"]
                .iter()
                .any(|it| path.ends_with(it)) =>
        {
            "submit"
        }
        _ => "admin",
    }
}

#[test]
fn every_route_of_the_document_admits_its_role_and_no_lesser_one() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let roles = ["read", "submit", "admin"];
    let holders = roles.map(|role| Holder::new(&world, &served, role, role));
    let stranger = Holder { served: &served, secret: format!("hht_{}", "0".repeat(64)) };
    let (document, mut routes) = (served.get("/openapi.json"), Checked::new(&served).routes());
    assert!(routes.remove("GET /healthz") && routes.len() > 20);

    for route in routes {
        let (method, path) = route.split_once(' ').unwrap();
        let least = least_role(&route);
        assert_eq!(document["paths"][path][method.to_lowercase()]["x-role"], least, "{route}");
        let status = |holder: &Holder| {
            let request = holder.request(method.parse().unwrap(), &path.replace("{id}", "none"));
            request.send().unwrap().status().as_u16()
        };
        assert_eq!(status(&stranger), 401, "{route}");
        let first = roles.iter().position(|role| *role == least).unwrap();
        for (rank, holder) in holders.iter().enumerate() {
            let expected: &[u16] = if rank < first { &[403] } else { &[200, 400, 404] };
            assert!(expected.contains(&status(holder)), "{route} for {}", roles[rank]);
        }
    }
    let status = |method| holders[0].request(method, "/v1/tasks").send().unwrap().status();
    assert_eq!([status(Method::HEAD), status(Method::DELETE)], [200, 403]);
}

#[test]
fn a_revocation_needs_no_restart_and_ends_the_tokens_streams() {
    let mut world = World::faked(held(1));
    let served = Served::start(&world, &[]);
    let [gone, other] = ["gone", "other"].map(|name| Holder::new(&world, &served, name, "read"));
    let task = served.submit(FIX);
    wait_until("the agent", || world.has("started"));
    let events = format!("/v1/tasks/{task}/events");
    let [cut, whole] = [&gone, &other].map(|it| it.request(Method::GET, &events).send().unwrap());
    world.set("HERMES_HOST_TOKEN", &gone.secret);
    let whoami = world.host(&["token", "whoami"]).exits(0).json();
    assert_eq!(whoami, json!({ "name": "gone", "role": "read" }));
    let follower = world.start(&["follow", &task, "--url", &served.url]);
    wait_until("the follower", || follower.stderr().contains("started"));

    world.host(&["token", "revoke", "gone"]).exits(0);
    assert_eq!(gone.status_of("/v1/tasks"), 401);
    // A new token of the same name does not keep the old one alive.
    create_token(&world, "gone", "read");
    assert_eq!(cut.status(), 200);
    assert!(!cut.text().unwrap().contains("\"completed\""));
    follower.finish().refuses(&["revoked"]);
    world.write("go", "");
    holds(whole.text().unwrap(), &["\"completed\""]);
}

#[test]
fn tasks_and_answers_record_the_name_of_their_token() {
    let world = World::faked(quick(2));
    let served = Served::start(&world, &[]);
    let (ci, boss) = (
        Holder::new(&world, &served, "ci", "submit"),
        Holder::new(&world, &served, "boss", "admin"),
    );
    let [yes, no] = ["hum", "sing"].map(|text| ci.submit(json!({ "text": text })));
    served.reaches(&no, "awaiting-confirm");
    ci.post(&format!("/v1/tasks/{yes}/approve"), json!({}), 403);
    boss.post(&format!("/v1/tasks/{no}/deny"), json!({ "by": "somebody else" }), 200);
    boss.post(&format!("/v1/tasks/{yes}/approve"), json!({}), 200);
    assert_eq!(served.reaches(&yes, "completed")["token"], "ci");
    let denial = world.events("gated").into_iter().find(|it| it["allowed"] == false).unwrap();
    assert_eq!([&denial["by"], &denial["token"]], ["api:somebody else", "boss"]);
    holds(world.events("classified"), &["with the token boss"]);

    // A retry is the task of whoever asks for it.
    let again = served.post(&format!("/v1/tasks/{no}/retry"), json!({})).1;
    assert_eq!(served.task(id(&again))["token"], "home");
    let local = world.host(&["retry", &yes, "--pattern", "general-task"]).ends("completed");
    assert_eq!(served.task(id(&local))["token"], json!(null));
    let groups = served.get("/v1/stats?by=token")["groups"].clone();
    assert_eq!(groups.as_array().unwrap().iter().find(|it| it["name"] == "ci").unwrap()["runs"], 2);
}

#[test]
fn the_link_goes_to_a_terminal_or_to_whoever_asks_and_never_into_a_log() {
    let world = World::new();
    world.host(&["page"]).refuses(&["no host is serving"]);
    let served = Served::start(&world, &[]);
    let link = format!("{}/#token={}", served.url, served.token);
    assert_eq!(world.plain(&["page"]).exits(0).stdout.trim(), link);
    wait_until("the hint", || served.process.stderr().contains("page` prints"));
    assert!(!served.process.stderr().contains(&served.token));
    let secret = format!("/#token={}", served.token);
    served.kill();
    world.host(&["page"]).refuses(&["cannot reach"]);

    let terminal = Terminal::start(world.command(&["serve", "--listen", "127.0.0.1:0"]));
    wait_until("the link", || terminal.screen().contains(&secret));
}
