//! The plugin for GitHub, against a stand-in that keeps to GitHub's own description.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::github_description::Operation;
use super::tasks;
use crate::support::script::running;
use crate::support::{Served, World, digest, holds, wait_until};

const LABELLED_AT: &str = "2026-01-01T10:00:00Z";

#[derive(Default)]
struct Hub {
    url: String,
    /// These are the host's comments, each with the number of its issue.
    comments: Vec<(String, Value)>,
    pull: Value,
    reviews: Vec<Value>,
    runs: Vec<Value>,
    limited_until: Option<Instant>,
    unchanged: u32,
    faults: Vec<String>,
}

impl Hub {
    fn serve(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &Value) -> Response {
        let url: reqwest::Url = format!("{}{uri}", self.url).parse().unwrap();
        match url.path() {
            "/log" if !headers.contains_key("authorization") => return LOG.into_response(),
            // The description covers no GraphQL.
            "/graphql" => {
                let time = (body["variables"]["number"] == 3).then_some("2026-01-01T10:00:05Z");
                let issue = json!({ "issue": { "lastEditedAt": time } });
                return json!({ "data": { "repository": issue } }).to_string().into_response();
            }
            _ => {}
        }
        let Some(end) = self.limited_until else {
            self.limited_until = Some(Instant::now() + Duration::from_secs(1));
            return (StatusCode::FORBIDDEN, [("retry-after", "2")], "secondary rate limit")
                .into_response();
        };
        let is_polite = end < Instant::now() && headers.contains_key("user-agent");
        let replied = Operation::of(method.as_str(), &url, body).and_then(|operation| {
            let (status, reply) = self.answer(operation.id(), &url, body)?;
            Ok((status, operation.reply(status, &reply)?.to_string()))
        });
        let (status, text) = match replied {
            Ok(reply) if is_polite && headers["authorization"] == "Bearer the-real-token" => reply,
            wrong => {
                self.faults.push(format!("{method} {uri}: {wrong:?}"));
                return StatusCode::BAD_REQUEST.into_response();
            }
        };
        let tag = format!("\"{}\"", digest(text.as_bytes()));
        if headers.get("if-none-match").is_some_and(|known| *known == tag) {
            self.unchanged += 1;
            return StatusCode::NOT_MODIFIED.into_response();
        }
        let mut headers = vec![("etag", tag), ("location", format!("{}/log", self.url))];
        if uri.to_string().contains("labels=") && !uri.to_string().contains("page=2") {
            headers.push(("link", format!("<{url}&page=2>; rel=\"next\"")));
        }
        (StatusCode::from_u16(status).unwrap(), axum::response::AppendHeaders(headers), text)
            .into_response()
    }

    fn answer(
        &mut self,
        operation: &str,
        url: &reqwest::Url,
        body: &Value,
    ) -> Result<(u16, Value), String> {
        let (part, user) =
            (url.path().split('/').nth(5).unwrap_or_default(), |name| json!({ "login": name }));
        let issue = |number: u64| {
            json!({ "number": number, "title": "Count", "state": "open", "user": user("stranger"),
                "labels": [{ "name": "hermes" }], "updated_at": "2026-01-01T11:00:00Z" })
        };
        let reply = match operation {
            "repos/get" => json!({ "default_branch": "main", "permissions": { "push": true } }),
            "repos/get-collaborator-permission-level" => {
                json!({ "permission": if part == "owner" { "admin" } else { "read" } })
            }
            "issues/list-for-repo" => {
                json!([issue(if url.as_str().contains("page=2") { 1 } else { 3 })])
            }
            "issues/get" => issue(part.parse().unwrap()),
            "issues/list-events" => json!([{ "id": 5, "event": "labeled", "actor": user("owner"),
                "label": { "name": "hermes" }, "created_at": LABELLED_AT }]),
            "issues/list-comments" => {
                json!([{ "id": 90, "user": user("stranger"), "body": "STRANGE" }])
            }
            "issues/create-comment" => {
                self.comments.push((part.into(), body["body"].clone()));
                return Ok((201, json!({ "id": self.comments.len() })));
            }
            "issues/update-comment" => {
                let id: usize = url.path().rsplit('/').next().unwrap().parse().unwrap();
                self.comments[id - 1].1 = body["body"].clone();
                json!({ "id": id })
            }
            "pulls/list" if self.pull.is_null() => json!([]),
            "pulls/list" => json!([self.pull]),
            "pulls/create" if self.pull.is_null() => {
                self.pull = json!({ "number": 2, "state": "open", "body": body["body"], "head": { "sha": "abc" },
                    "base": { "ref": body["base"] }, "html_url": "https://github.com/acme/shop/pull/2" });
                return Ok((201, self.pull.clone()));
            }
            "pulls/update" => {
                self.pull["body"] = body["body"].clone();
                self.pull.clone()
            }
            "pulls/get" => self.pull.clone(),
            "pulls/list-reviews" => json!(self.reviews),
            "pulls/list-review-comments" => json!([
                { "id": 1, "pull_request_review_id": 1, "user": user("owner"), "path": "a", "line": 1, "body": "Two." },
                { "id": 2, "pull_request_review_id": 2, "user": user("owner"), "path": "a", "body": "UNSENT" },
            ]),
            "checks/list-for-ref" => {
                json!({ "check_runs": if part == "abc" { &self.runs[..] } else { &[] } })
            }
            "repos/get-combined-status-for-ref" => {
                json!({ "statuses": [{ "context": "a", "state": "success" }] })
            }
            "actions/download-job-logs-for-workflow-run" => return Ok((302, Value::Null)),
            other => return Err(format!("{other} is not expected")),
        };
        Ok((200, reply))
    }
}

const LOG: &str = "2026-01-01T10:00:00.1Z \u{1b}[31mexpected 2\u{1b}[0m\n\
    2026-01-01T10:00:01.1Z ##[error]Exit code 1\n2026-01-01T10:00:02.1Z TIDYING up\n";

#[test]
fn the_plugin_pages_waits_asks_conditionally_and_sends_only_what_is_described() {
    let mut world = World::faked(running(&["echo 1 > a", "echo 2 > a"]));
    let (hub, runtime) =
        (Arc::new(Mutex::new(Hub::default())), tokio::runtime::Runtime::new().unwrap());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, own) = (format!("http://{}", listener.local_addr().unwrap()), hub.clone());
    hub.lock().url.clone_from(&url);
    let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        own.lock().serve(&method, &uri, &headers, &body.parse().unwrap_or_default())
    };
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handle)).into_future());
    world.commit_all();
    world.shell(
        "git clone -q --bare . ../remote
         git config --global url.$(realpath ../remote).insteadOf https://github.com/acme/shop.git",
    );
    world.set("FORGE_TOKEN", "the-real-token");
    world.config(&format!(
        "[plugins.github]\norigins = ['{url}']\nsettings.url = '{url}'\nsecrets.token.env = 'FORGE_TOKEN'
         [forges.shop]\nplugin = 'github'\nrepo = 'https://github.com/acme/shop.git'\npoll = '300ms'
         sandbox = false\npattern = 'general-task'"
    ));
    let _served = Served::start(&world, &[]);
    let says = |issue: &str, text: &str| {
        wait_until(text, || {
            let hub = hub.lock();
            assert_eq!(hub.faults, [""; 0]);
            hub.comments.iter().any(|it| it.0 == issue && it.1.as_str().unwrap().contains(text))
        })
    };
    says("3", "may have been edited");
    says("1", "ready for review");
    {
        let (mut hub, owner) = (hub.lock(), json!({ "login": "owner" }));
        hub.reviews = vec![
            json!({ "id": 1, "state": "CHANGES_REQUESTED", "user": owner }),
            json!({ "id": 2, "state": "PENDING", "user": owner }),
        ];
        hub.runs =
            vec![json!({ "id": 7, "name": "test", "status": "completed", "conclusion": "failure",
            "app": { "slug": "github-actions" } })];
    }
    wait_until("the new body", || hub.lock().pull["body"].to_string().contains("Address the"));
    {
        let mut hub = hub.lock();
        (hub.pull["state"], hub.pull["merged_at"]) = (json!("closed"), json!(LABELLED_AT));
    }
    says("1", "has been merged");

    let all = tasks(&world);
    assert_eq!(all.iter().map(|task| &task["verdict"]).collect::<Vec<_>>(), ["merged"; 2]);
    holds(&all[1]["taskText"], &["    expected 2\n    ##[error]Exit code 1\n", "on a:1:\nTwo."]);
    assert!(["TIDYING", "UNSENT", "STRANGE"].iter().all(|it| !json!(all).to_string().contains(it)));
    assert!(hub.lock().unchanged > 0 && hub.lock().comments.len() == 2);
}
