//! This module is a client of a serving host's API.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sse_stream::SseByteStream;

use hermes_config::{Home, TOKEN_VARIABLE};
use hermes_core::history::TaskView;
use hermes_core::task::{Task, TaskOptions};
use hermes_engine::orchestrator::Preview;
use hermes_engine::routing::Route;
use hermes_engine::tasks::{FeedEvent, Refusal};
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::plain_text::{USUAL_LIMIT, read_text, without_bom};
use hermes_util::text::{one_line, shell_word};
use hermes_web as web;

pub struct Remote {
    url: Url,
    token: String,
    /// This says whether the host was found through the home, and so has this machine's folders.
    pub is_own: bool,
}

#[derive(Deserialize)]
struct Page {
    tasks: Vec<TaskView>,
    next: Option<String>,
}

/// Returns the body of a request for a task. It has only the options that were given, since any
/// other would replace the host's default or, in a retry, the earlier task's.
pub fn submission(text: Option<&str>, options: TaskOptions) -> Result<Value> {
    let mut body = options.with_files_read()?.to_json();
    body["text"] = text.into();
    Ok(body)
}

/// Returns the API's path for an action on a task.
pub fn task_path<'a>(id: &'a str, action: &'a str) -> Result<[&'a str; 3]> {
    // In a URL these ids would be steps to another route.
    if ["", ".", ".."].contains(&id) {
        return Err(Refusal::NoSuchTask(id.into()).into());
    }
    Ok(["tasks", id, action])
}

impl Remote {
    /// Makes a client of the host at the URL or, without one, of the host that serves this home.
    pub fn new(home: &Home, url: Option<String>) -> Result<Self> {
        let read = |path: PathBuf| read_text(&path, USUAL_LIMIT).ok();
        let not_serving = || {
            Error::Usage(format!(
                "no host is serving this home. Start `{} serve`, or pass --url",
                home.command()
            ))
        };
        let is_own = url.is_none();
        let url = url.or_else(|| read(home.url())).ok_or_else(not_serving)?;
        let parsed = url.trim().parse().ok().filter(|url: &Url| url.scheme().starts_with("http"));
        let url = parsed.ok_or_else(|| {
            Error::Usage(format!("{url:?} is not a URL. Write it like http://127.0.0.1:7465"))
        })?;
        let token = std::env::var(TOKEN_VARIABLE).ok().or_else(|| read(home.token()));
        let token = token
            .ok_or_else(|| Error::Usage(format!("there is no token. Set {TOKEN_VARIABLE}")))?;
        Ok(Self { url, token: without_bom(&token).trim().into(), is_own })
    }

    /// Returns the option that a command needs to reach this host, with a space before it.
    pub fn option(&self) -> String {
        match self.is_own {
            true => String::new(),
            false => format!(" --url {}", shell_word(self.url.as_str().trim_end_matches('/'))),
        }
    }

    pub fn page_link(&self) -> String {
        format!("{}/#token={}", self.url.as_str().trim_end_matches('/'), self.token)
    }

    /// A host on this machine gets the folder that the user sees. Any other reads `--dir` as one of its
    /// own. `task` is what the options make on this machine.
    fn body_for(&self, task: &Task, mut options: TaskOptions) -> Result<Value> {
        let here = std::path::absolute(&task.dir).at(&task.dir)?;
        let is_loopback = self.url.host_str().is_some_and(hermes_util::url::is_loopback);
        let is_local = self.is_own || (is_loopback && here.is_dir());
        let inherits_place = options.dir.is_none() && !task.after.is_empty();
        if is_local && task.repo.is_none() && !inherits_place {
            options.dir = Some(here);
        }
        submission(Some(&task.text), options)
    }

    pub async fn preview(&self, task: &Task, options: TaskOptions) -> Result<Preview> {
        let mut body = self.body_for(task, options)?;
        body["dryRun"] = true.into();
        self.post(&["tasks"], &body).await
    }

    /// Refuses a number of tasks that the queue could not take.
    pub async fn check_room(&self, tasks: usize) -> Result<()> {
        let host: Value = self.get(&["host"], &()).await?;
        match host["queueRoom"].as_u64().filter(|room| *room < tasks as u64) {
            None => Ok(()),
            Some(room) => Err(Error::Usage(format!(
                "nothing is queued: the queue has room for {room} of these {tasks} tasks. Raise max-queue under [serve]"
            ))),
        }
    }

    /// Returns the new task's id.
    pub async fn submit(
        &self,
        task: &Task,
        options: TaskOptions,
        key: Option<String>,
    ) -> Result<String> {
        let body = self.body_for(task, options)?;
        let mut request = self.request(Method::POST, &["tasks"])?.json(&body);
        if let Some(key) = key {
            request = request.header("idempotency-key", key.as_bytes());
        }
        let reply: Value = self.body(self.send(request.timeout(WORK_TIME)).await?).await?;
        self.read(reply["taskId"].clone())
    }

    pub async fn route(&self, text: &str) -> Result<Route> {
        self.post(&["route"], &json!({ "text": text })).await
    }

    pub async fn task(&self, id: &str) -> Result<Value> {
        self.get(&task_path(id, "")?[..2], &()).await
    }

    /// Lists tasks newest first, over as many pages as it takes.
    pub async fn history(&self, pattern: Option<String>, limit: usize) -> Result<Vec<TaskView>> {
        let (mut tasks, mut cursor) = (Vec::new(), None);
        while tasks.len() < limit {
            let left = limit - tasks.len();
            let query =
                json!({ "pattern": pattern, "cursor": cursor, "limit": left, "whole": true });
            let page: Page = self.get(&["tasks"], &query).await?;
            tasks.extend(page.tasks);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        Ok(tasks)
    }

    /// `query` is an object or nothing. Its nulls are left out.
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T> {
        let mut query = json!(query).as_object().cloned().unwrap_or_default();
        query.retain(|_, value| !value.is_null());
        let request = self.request(Method::GET, path)?.query(&query);
        self.body(self.send(request.timeout(READ_TIME)).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &Value) -> Result<T> {
        let request = self.request(Method::POST, path)?.json(body);
        self.body(self.send(request.timeout(WORK_TIME)).await?).await
    }

    /// Reads a reply, or a part of one, as the type that it should be.
    pub fn read<T: DeserializeOwned>(&self, reply: Value) -> Result<T> {
        serde_json::from_value(reply).map_err(|error| {
            Error::Usage(format!(
                "the reply of {} does not fit ({}). Run the same release of hermes-host on both sides",
                self.url,
                one_line(&error.to_string(), 200)
            ))
        })
    }

    /// Passes events on until their stream ends or has been quiet for a while.
    pub async fn read_events(
        &self,
        id: &str,
        last_id: &mut Option<String>,
        quiet: Duration,
        show: fn(FeedEvent),
    ) -> Result<()> {
        let mut request = self.request(Method::GET, &task_path(id, "events")?)?;
        if let Some(last_id) = last_id {
            request = request.header("last-event-id", &*last_id);
        }
        let response = self.accepted(self.send(request).await?).await?;
        let mut frames = pin!(SseByteStream::new(response.bytes_stream()));
        while let Ok(Some(Ok(frame))) = tokio::time::timeout(quiet, frames.next()).await {
            *last_id = frame.id.or(last_id.take());
            if let Some(event) = frame.data.and_then(|data| serde_json::from_str(&data).ok()) {
                show(event);
            }
        }
        Ok(())
    }

    /// `path` follows `/v1`.
    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        Ok(web::client(&url).map_err(Error::Usage)?.request(method, url).bearer_auth(&self.token))
    }

    /// Here and below, `Busy` stands for a failure that a restart of the host would explain.
    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(|error| self.unreachable(&error))
    }

    async fn accepted(&self, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        let text = body["error"]
            .as_str()
            .map_or_else(|| format!("{} answered {status}", self.url), String::from);
        Err(if status.is_server_error() { Error::Busy(text) } else { Error::Usage(text) })
    }

    async fn body<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let bytes = self.accepted(response).await?.bytes().await;
        let reply = serde_json::from_slice(&bytes.map_err(|error| self.unreachable(&error))?);
        let foreign = |_| Error::Usage(format!("{} is not a hermes-host. Check --url", self.url));
        self.read(reply.map_err(foreign)?)
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        Error::Busy(format!(
            "cannot reach {}: {}. Is `serve` running?",
            self.url,
            web::cause(error)
        ))
    }
}

const READ_TIME: Duration = Duration::from_secs(60);
/// A push or a pruning may take long.
const WORK_TIME: Duration = Duration::from_mins(15);
