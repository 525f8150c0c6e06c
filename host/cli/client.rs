//! The commands that are clients of `serve`.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::SseByteStream;

use super::args::{Client as Command, Connection};
use super::output::{Output, log};
use super::{exit_code, history};
use crate::config::TOKEN_VARIABLE;
use crate::model::event::Event;
use crate::model::task::{Status, Task};
use crate::orchestrator::Orchestrator;
use crate::util::clock::written;
use crate::util::error::{Error, Result};
use crate::util::json::merge;
use crate::util::text::{dollars, one_line};
use crate::util::web;

struct Client {
    url: Url,
    token: String,
    /// The start of a command that reaches the same home.
    command: String,
}

pub async fn run(host: &Orchestrator, command: Command, output: Output) -> Result<u8> {
    let whole_id = |id: String| history::find(host, &id).map_or(id, |task| task.task_id);
    let (connection, id, action, body) = match command {
        Command::Submit { task, key, follow, connection } => {
            let client = Client::new(host, connection)?;
            let request = client.request(Method::POST, &[])?.json(&submission(task.into_task()?));
            let reply = client
                .json(
                    key.iter()
                        .fold(request, |it, key| it.header("idempotency-key", key.as_bytes())),
                )
                .await?;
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
    let client = Client::new(host, connection)?;
    let reply = client.json(client.request(Method::POST, &[&id, action])?.json(&body)).await?;
    output.print(&reply, || {
        format!("{action}: sent to task {id}\n{}", reply["question"].as_str().unwrap_or_default())
    });
    Ok(0)
}

fn user() -> Option<String> {
    std::env::var("USER").ok()
}

fn submission(task: Task) -> Value {
    let as_typed = json!({
        "dir": std::path::absolute(&task.dir).unwrap_or_default().to_string_lossy(),
        "verifyTimeout": task.verify_timeout.map(written),
        "stuckTimeout": task.stuck_timeout.map(written),
        "timeLimit": task.time_limit.map(written),
    });
    let mut body = json!(Task { dir: Default::default(), ..task });
    merge(&mut body, &as_typed);
    body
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
        Ok(Self { url, token: token.trim().into(), command: host.command() })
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

    async fn json(&self, request: RequestBuilder) -> Result<Value> {
        let response = self.send(request.timeout(Duration::from_secs(60))).await?;
        response
            .json()
            .await
            .map_err(|_| Error::Usage(format!("{} is not a hermes-host. Check --url", self.url)))
    }

    /// Until the task has ended, or awaits an answer before its start. It rides out a restart.
    async fn follow(&self, id: &str, output: Output) -> Result<u8> {
        let (mut last_id, mut failures, mut shown_question) = (None, 0, Value::Null);
        let mut task = self.json(self.request(Method::GET, &[id])?).await?;
        loop {
            let read = self.read_events(id, &mut last_id).await;
            match read.and(self.json(self.request(Method::GET, &[id])?).await) {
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
                        "{text}\nAnswer with `{0} approve {id} --question {question}` or `{0} deny {id}`.", self.command
                    ))
                });
            }
            if let Ok(status) = Status::deserialize(&task["status"]) {
                _ = self.read_events(id, &mut last_id).await;
                let text = |key: &str| task[key].as_str().unwrap_or_default();
                output.print(&task, || {
                    format!(
                        "{}\n\n{status}: {}, {} (task {id})",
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
        let mut frames = pin!(SseByteStream::new(self.send(request).await?.bytes_stream()));
        while let Ok(Some(Ok(frame))) =
            tokio::time::timeout(Duration::from_secs(1), frames.next()).await
        {
            *last_id = frame.id.or(last_id.take());
            frame.data.and_then(|data| serde_json::from_str(&data).ok()).into_iter().for_each(show);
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
