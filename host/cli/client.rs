//! The commands that are clients of `serve`.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::args::{Client as Command, Connection};
use super::output::{Output, log};
use super::{exit_code, history};
use crate::config::TOKEN_VARIABLE;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::orchestrator::Orchestrator;
use crate::task::{Status, Task};
use crate::text::{dollars, one_line};
use crate::web;

struct Client {
    url: Url,
    token: String,
}

pub async fn run(host: &Orchestrator, command: Command, output: Output) -> Result<u8> {
    let whole_id = |id: String| history::find(host, &id).map_or(id, |task| task.task_id);
    let (connection, id, action, body) = match command {
        Command::Submit { task, key, follow, connection } => {
            let client = Client::new(host, connection)?;
            let reply = client.json(Method::POST, &[], &submission(task.into_task()?, key)).await?;
            let id = reply["taskId"].as_str().unwrap_or_default();
            if follow {
                return client.follow(id, output).await;
            }
            output.print(&reply, || id.into());
            return Ok(0);
        }
        Command::Follow { task, connection } => {
            return Client::new(host, connection)?.follow(&whole_id(task), output).await;
        }
        Command::Cancel { task, connection } => (connection, task, "cancel", json!({})),
        Command::Nudge { task, text, connection } => {
            (connection, task, "nudge", json!({ "text": text }))
        }
        Command::Approve { task, question, pattern, connection } => (
            connection,
            task,
            "approve",
            json!({ "questionId": question, "pattern": pattern, "by": user() }),
        ),
        Command::Deny { task, reason, connection } => {
            (connection, task, "deny", json!({ "reason": reason, "by": user() }))
        }
    };
    let id = whole_id(id);
    let reply = Client::new(host, connection)?.json(Method::POST, &[&id, action], &body).await?;
    output.print(&reply, || {
        format!("{action}: sent to task {id}\n{}", reply["question"].as_str().unwrap_or_default())
    });
    Ok(0)
}

fn user() -> Option<String> {
    std::env::var("USER").ok()
}

fn submission(task: Task, key: Option<String>) -> Value {
    let time =
        |time: Option<Duration>| time.map(|time| humantime::format_duration(time).to_string());
    let mut body = json!({ "idempotencyKey": key, "dir": std::path::absolute(&task.dir).unwrap_or_default().to_string_lossy() });
    for (name, value) in [
        ("verifyTimeout", task.verify_timeout),
        ("stuckTimeout", task.stuck_timeout),
        ("timeLimit", task.time_limit),
    ] {
        body[name] = json!(time(value));
    }
    let mut all = json!(Task { dir: Default::default(), ..task });
    all.as_object_mut()
        .into_iter()
        .for_each(|all| all.extend(body.as_object().cloned().unwrap_or_default()));
    all
}

impl Client {
    fn new(host: &Orchestrator, connection: Connection) -> Result<Self> {
        let read = |path| std::fs::read_to_string(path).ok();
        let not_serving = || {
            Error::Usage(format!(
                "no host is serving this home. Start `{} serve`, or pass --url",
                host.command()
            ))
        };
        let url = connection.url.or_else(|| read(host.home.url())).ok_or_else(not_serving)?;
        let parsed = url.trim().parse().ok().filter(|url: &Url| url.scheme().starts_with("http"));
        let url = parsed.ok_or_else(|| {
            Error::Usage(format!("{url:?} is not a URL. Write it like http://127.0.0.1:7465"))
        })?;
        let token = std::env::var(TOKEN_VARIABLE).ok().or_else(|| read(host.home.token()));
        let token = token
            .ok_or_else(|| Error::Usage(format!("there is no token. Set {TOKEN_VARIABLE}")))?;
        Ok(Self { url, token: token.trim().into() })
    }

    /// `path` follows `/v1/tasks`.
    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .into_iter()
            .for_each(|mut it| _ = it.pop_if_empty().extend(["v1", "tasks"]).extend(path));
        Ok(web::client(&url).map_err(Error::Usage)?.request(method, url).bearer_auth(&self.token))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let unreachable = |error| {
            Error::Usage(format!(
                "cannot reach {}: {}. Is `serve` running?",
                self.url,
                web::cause(&error)
            ))
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        Err(Error::Usage(
            body["error"]
                .as_str()
                .map_or_else(|| format!("{} answered {status}", self.url), String::from),
        ))
    }

    async fn json(&self, method: Method, path: &[&str], body: &Value) -> Result<Value> {
        let response = self
            .send(self.request(method, path)?.json(body).timeout(Duration::from_secs(60)))
            .await?;
        response
            .json()
            .await
            .map_err(|_| Error::Usage(format!("{} is not a hermes-host. Check --url", self.url)))
    }

    /// Until the task has ended, or awaits an answer before its start. It rides out a restart.
    async fn follow(&self, id: &str, output: Output) -> Result<u8> {
        let (mut last_id, mut failures, mut shown_question) = (None, 0, Value::Null);
        let mut task = self.json(Method::GET, &[id], &json!({})).await?;
        loop {
            let read = self.read_events(id, &mut last_id).await;
            match read.and(self.json(Method::GET, &[id], &json!({})).await) {
                Ok(now) => (task, failures) = (now, 0),
                Err(error) if failures >= 60 => return Err(error),
                Err(_) => {
                    failures += 1;
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            }
            if task["question"] != shown_question {
                shown_question = task["question"].clone();
                let question = shown_question["id"].as_str().unwrap_or_default();
                shown_question["text"].as_str().into_iter().for_each(|text| {
                    log(&format!(
                        "{text}\nAnswer with `approve {id} --question {question}` or `deny {id}`."
                    ))
                });
            }
            if let Ok(status) = Status::deserialize(&task["status"]) {
                _ = self.read_events(id, &mut last_id).await;
                let text = |key: &str| task[key].as_str().unwrap_or_default();
                output.print(&task, || {
                    format!(
                        "{}\n\n{status}: {}, {}",
                        text("summary"),
                        text("pattern"),
                        dollars(task["costUsd"].as_f64())
                    )
                });
                return Ok(exit_code(status));
            }
        }
    }

    /// Shows events until the stream ends or falls quiet, which may mean an open question.
    async fn read_events(&self, id: &str, last_id: &mut Option<String>) -> Result<()> {
        let request = last_id.iter().fold(self.request(Method::GET, &[id, "events"])?, |it, id| {
            it.header("last-event-id", id)
        });
        let (mut response, mut pending) = (self.send(request).await?, Vec::new());
        while let Ok(Ok(Some(chunk))) =
            tokio::time::timeout(Duration::from_secs(1), response.chunk()).await
        {
            pending.extend(chunk);
            while let Some(end) = pending.windows(2).position(|pair| pair == b"\n\n") {
                for line in String::from_utf8_lossy(pending.drain(..end + 2).as_slice()).lines() {
                    match line.split_once(": ") {
                        Some(("id", id)) => *last_id = Some(id.into()),
                        Some(("data", data)) => {
                            serde_json::from_str(data).into_iter().for_each(show)
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }
}

fn show(event: Value) {
    let event =
        Event::new("", event["kind"].as_str().unwrap_or_default(), event["payload"].clone());
    match event.kind.as_str() {
        "call" => log(event.text("headline")),
        "text" | "note" => log(&one_line(event.text("text"), 200)),
        "completed" | "failed" => {}
        _ => crate::delivery::describe(&event).into_iter().for_each(|line| log(&line)),
    }
}
