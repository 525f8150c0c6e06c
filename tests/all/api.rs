//! These tests hold the API's replies to its own description.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{FIX, Fleet, Served, World, holds, wait_until};

/// This client sends requests, and holds each one and its reply to the document.
pub struct Checked<'a> {
    served: &'a Served,
    document: Value,
    pub succeeded: BTreeSet<String>,
}

impl<'a> Checked<'a> {
    pub fn new(served: &'a Served) -> Self {
        Self { document: served.get("/openapi.json"), served, succeeded: BTreeSet::new() }
    }

    #[track_caller]
    pub fn send(&mut self, route: &str, id: &str, body: Value, status: u16) -> Value {
        let (method, path) = route.split_once(' ').unwrap();
        let operation = self.document["paths"][path][method.to_lowercase()].clone();
        let path = path.replace("{id}", id).replace("{name}", id);
        let mut request = self.served.request(method.parse().unwrap(), &path);
        if !body.is_null() {
            self.validate(&operation["requestBody"]["content"]["application/json"], &body);
            request = request.json(&body);
        }
        let reply = request.send().unwrap();
        let kind =
            reply.headers()["content-type"].to_str().unwrap().split(';').next().unwrap().to_owned();
        let (got, text) = (reply.status().as_u16(), reply.text().unwrap());
        assert_eq!(got, status, "{route}: {text}");
        let described = if status < 400 { status.to_string() } else { "default".into() };
        let content = &operation["responses"][described]["content"][&kind];
        let values: Vec<Value> = match kind.as_str() {
            "text/plain" => vec![text.into()],
            "text/event-stream" => {
                text.lines().filter_map(|it| it.strip_prefix("data: ")?.parse().ok()).collect()
            }
            _ => vec![text.parse().unwrap()],
        };
        for value in &values {
            self.validate(content, value);
        }
        self.succeeded.extend((status < 400).then(|| route.into()));
        values[0].clone()
    }

    #[track_caller]
    fn validate(&self, content: &Value, value: &Value) {
        assert!(content["schema"].is_object(), "no schema describes {value}");
        let schema =
            json!({ "allOf": [content["schema"]], "components": self.document["components"] });
        if let Err(error) = jsonschema::validate(&schema, value) {
            panic!("{error} at {} in {value}", error.instance_path());
        }
    }

    pub fn routes(&self) -> BTreeSet<String> {
        let paths = self.document["paths"].as_object().unwrap().iter();
        paths
            .flat_map(|(path, methods)| {
                methods
                    .as_object()
                    .unwrap()
                    .keys()
                    .map(move |method| format!("{} {path}", method.to_uppercase()))
            })
            .collect()
    }
}

#[test]
fn every_route_answers_as_the_document_says() {
    let world =
        World::faked(json!([quick(1)[0], held(1)[0], quick(1)[0], quick(1)[0], quick(1)[0]]));
    world.commit_all();
    let served = Served::start(&world, &[]);
    let (mut api, none) = (Checked::new(&served), Value::Null);
    let mut submit = |text: &str| {
        let reply = api.send("POST /v1/tasks", "", json!({ "text": text, "timeLimit": "1h" }), 202);
        reply["taskId"].as_str().unwrap().to_owned()
    };
    let [done, running, approved, denied] =
        [FIX, FIX, "water the plants", "feed the cat"].map(&mut submit);
    wait_until("the agent", || world.has("started"));
    api.send("POST /v1/tasks/{id}/nudge", &running, json!({ "text": "hurry" }), 200);
    api.send("POST /v1/tasks/{id}/retry", &running, json!({}), 409);
    assert_eq!(
        api.send("GET /v1/tasks/{id}/memory", &running, none.clone(), 200)[0]["taskId"],
        done
    );
    api.send("POST /v1/tasks/{id}/cancel", &running, none.clone(), 200);
    served.reaches(&denied, "awaiting-confirm");
    for route in [
        "/healthz", "/metrics", "/openapi.json", "/v1/tasks", "/v1/questions", "/v1/plugins",
        "/v1/fleet", "/v1/stats", "/v1/whoami", "/v1/schedules", "/v1/host", "/v1/briefing",
        "/v1/forges",
    ] {
        api.send(&format!("GET {route}"), "", none.clone(), 200);
    }
    api.send("POST /v1/tasks/{id}/approve", &approved, json!({ "pattern": "general-task" }), 200);
    api.send("POST /v1/tasks/{id}/deny", &denied, json!({ "reason": "no" }), 200);
    api.send("POST /v1/tasks/{id}/deny", &denied, json!({}), 409);
    api.send("POST /v1/tasks/{id}/retry", &denied, json!({}), 202);
    api.send("POST /v1/route", "", json!({ "text": FIX }), 200);
    for id in [&done, &running] {
        api.send("GET /v1/tasks/{id}/events", id, none.clone(), 200);
        api.send("GET /v1/tasks/{id}", id, none.clone(), 200);
        api.send("GET /v1/tasks/{id}/account", id, none.clone(), 200);
        api.send("GET /v1/tasks/{id}/replay", id, none.clone(), 200);
    }
    let apart = served.submit(json!({ "text": FIX, "worktree": true }));
    served.reaches(&apart, "completed");
    let next = api.send("POST /v1/tasks/{id}/continue", &apart, json!({ "text": "go on" }), 202);
    let next = next["taskId"].as_str().unwrap();
    served.reaches(next, "completed");
    api.send("GET /v1/tasks/{id}/diff", next, none.clone(), 200);
    for part in ["report", "log", "changes", "landing"] {
        api.send(&format!("GET /v1/tasks/{{id}}/{part}"), next, none.clone(), 200);
    }
    api.send("POST /v1/tasks/{id}/dismiss", next, json!({}), 200);
    let installed = ["One.", "Two."].map(|text| {
        world.write("notes.md", text);
        api.send("POST /v1/plugins", "", json!({ "source": "notes.md" }), 200)
    });
    let digest = &installed[1]["plugin"]["digest"];
    api.send(
        "POST /v1/plugins/{name}/grant",
        "notes",
        json!({ "digest": digest, "requested": true }),
        200,
    );
    api.send("POST /v1/plugins/{name}/rollback", "notes", json!({ "digest": digest }), 200);
    api.send("POST /v1/plugins/{name}/rollback", "notes", json!({ "digest": digest }), 409);
    for verb in ["revoke", "disable", "enable"] {
        api.send(&format!("POST /v1/plugins/{{name}}/{verb}"), "notes", none.clone(), 200);
    }
    api.send("GET /v1/plugins/{name}/skill", "notes", none.clone(), 200);
    api.send("DELETE /v1/plugins/{name}", "notes", none.clone(), 200);
    api.send("POST /v1/tasks/{id}/land", next, json!({}), 200);
    api.send("POST /v1/tasks/{id}/undo", next, none.clone(), 200);
    api.send("POST /v1/tasks/{id}/discard", next, none.clone(), 200);
    api.send("POST /v1/tasks/{id}/undo", next, none.clone(), 409);
    api.send("GET /v1/tasks/{id}", next, none.clone(), 200);
    api.send("POST /v1/tasks", "", json!({ "text": FIX, "dryRun": true }), 200);
    api.send("POST /v1/memory/search", "", json!({ "text": FIX }), 200);
    let lessons = api.send("GET /v1/memory/lessons", "", none.clone(), 200);
    api.send("POST /v1/memory/unlearn", "", json!({ "lesson": lessons[0]["id"] }), 200);
    api.send("POST /v1/memory/unlearn", "", json!({ "lesson": lessons[0]["id"] }), 400);
    api.send("POST /v1/prune", "", json!({ "dryRun": true, "olderThan": "0s" }), 200);
    api.send("POST /v1/tasks/{id}/forget", next, none.clone(), 200);
    api.send("GET /v1/tasks/{id}", "none", none, 404);

    let fleet = Fleet::new(World::new(), "");
    let member = fleet.serve("a", &[]);
    let mut in_fleet = Checked::new(&member);
    let host = in_fleet.send("GET /v1/fleet", "", Value::Null, 200)["hosts"][0]["id"].clone();
    for verb in ["drain", "resume"] {
        let route = format!("POST /v1/fleet/hosts/{{id}}/{verb}");
        in_fleet.send(&route, host.as_str().unwrap(), Value::Null, 200);
        api.send(&route, "any", Value::Null, 400);
    }

    let asking = World::scripted(json!([calls("mcp__hermes__ask", json!({ "question": "Why?" }))]));
    let host = Served::start(&asking, &[]);
    let (id, mut asked) = (host.submit(FIX), Checked::new(&host));
    wait_until("the question", || !host.task(&id)["question"].is_null());
    asked.send("POST /v1/tasks/{id}/answer", &id, json!({ "text": "Because." }), 200);
    assert_eq!(&(&api.succeeded | &in_fleet.succeeded) | &asked.succeeded, api.routes());
}

#[test]
fn every_refusal_is_json_with_a_cause() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let wrong_method = served.request(Method::DELETE, "/v1/tasks").send().unwrap();
    holds(wrong_method.headers()["allow"].to_str().unwrap(), &["POST"]);
    let many_headers = "X-A: b\r\n".repeat(200);
    for (start, headers, status, cause) in [
        ("DELETE /v1/tasks", "", 405, "another method"),
        ("POST /", "", 405, "another method"),
        ("GET /v1/tasks/%FF", "", 400, "not UTF-8"),
        ("POST /v1/tasks/%FF/cancel", "", 400, "not UTF-8"),
        ("GET /v1/tasks?limit=many", "", 400, "limit"),
        (&format!("GET /v1/tasks?q={}", "a".repeat(70_000)), "", 414, "too long"),
        ("GET /v1/tasks", &many_headers, 431, "headers"),
        ("GET /a b", "", 400, "HTTP/1.1"),
    ] {
        let mut stream = TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
        let usual = format!(
            "Host: localhost\r\nConnection: close\r\nAuthorization: Bearer {}",
            served.token
        );
        stream
            .write_all(format!("{start} HTTP/1.1\r\n{headers}{usual}\r\n\r\n").as_bytes())
            .unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        holds(head, &[&format!(" {status} "), "application/json"]);
        holds(&body.parse::<Value>().unwrap()["error"], &[cause]);
    }
}

#[test]
fn a_submission_that_does_not_fit_is_told_which_field_is_wrong() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    for (body, cause) in [
        (json!({ "text": "x", "attempts": "2" }), "attempts: invalid type"),
        (json!({ "text": 1 }), "text: invalid type"),
        (json!({ "text": "x", "timelimit": "1h" }), "`timeLimit`"),
    ] {
        let reply = served.request(Method::POST, "/v1/tasks").json(&body).send().unwrap();
        assert_eq!(reply.status(), 400);
        holds(reply.text().unwrap(), &[cause]);
    }
}

#[test]
fn the_log_of_serve_is_json_on_request_and_names_the_task() {
    let world = World::faked(quick(1));
    let served = Served::start(&world, &[]);
    let id = served.submit(json!({ "text": FIX, "verify": "true # \u{1b}[2J" }));
    wait_until("the ending", || served.process.stderr().contains("All done."));
    let lines: Vec<Value> =
        served.process.stderr().lines().map(|line| line.parse().unwrap()).collect();
    for part in ["started hermes-bug-fix", "checking: true # \\u{1b}", "completed"] {
        let line =
            lines.iter().find(|line| line["message"].as_str().unwrap().contains(part)).unwrap();
        assert_eq!(line["span"]["id"], id);
    }
}
