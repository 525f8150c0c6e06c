//! A client of a serving host's API.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::{Value, json};
use sse_stream::SseByteStream;

use crate::config::{Home, TOKEN_VARIABLE};
use crate::model::task::Task;
use crate::tasks::FeedEvent;
use crate::util::clock::written;
use crate::util::error::{Error, Result};
use crate::util::json::merge;
use crate::util::web;

pub struct Remote {
    url: Url,
    token: String,
}

fn submission(task: Task) -> Value {
    let as_typed = json!({
        "dir": task.repo.is_none().then(|| std::path::absolute(&task.dir).unwrap_or_default().to_string_lossy().into_owned()),
        "verifyTimeout": task.verify_timeout.map(written),
        "stuckTimeout": task.stuck_timeout.map(written),
        "timeLimit": task.time_limit.map(written),
    });
    let mut body = json!(Task { dir: Default::default(), ..task });
    merge(&mut body, &as_typed);
    // An older host refuses the names of options that it does not have, even if they are not set.
    if let Value::Object(fields) = &mut body {
        fields.retain(|key, value| key != "dir" || value != "");
        fields.retain(|_, value| !value.is_null() && ![json!([]), json!({})].contains(value));
    }
    body
}

impl Remote {
    /// Without a URL, it is the host that serves this home.
    pub fn new(home: &Home, url: Option<String>) -> Result<Self> {
        let read = |path| std::fs::read_to_string(path).ok();
        let not_serving = || {
            Error::Usage(format!(
                "no host is serving this home. Start `{} serve`, or pass --url",
                home.command()
            ))
        };
        let url = url.or_else(|| read(home.url())).ok_or_else(not_serving)?;
        let parsed = url.trim().parse().ok().filter(|url: &Url| url.scheme().starts_with("http"));
        let url = parsed.ok_or_else(|| {
            Error::Usage(format!("{url:?} is not a URL. Write it like http://127.0.0.1:7465"))
        })?;
        let token = std::env::var(TOKEN_VARIABLE).ok().or_else(|| read(home.token()));
        let token = token
            .ok_or_else(|| Error::Usage(format!("there is no token. Set {TOKEN_VARIABLE}")))?;
        Ok(Self { url, token: token.trim().into() })
    }

    /// Returns the new task's id.
    pub async fn submit(&self, task: Task, key: Option<String>) -> Result<String> {
        let mut request = self.request(Method::POST, &["tasks"])?.json(&submission(task));
        if let Some(key) = key {
            request = request.header("idempotency-key", key.as_bytes());
        }
        Ok(self.json(request).await?["taskId"].as_str().unwrap_or_default().into())
    }

    /// The name of the pattern that would take a task.
    pub async fn route(&self, text: &str) -> Result<String> {
        let route = self
            .json(self.request(Method::POST, &["route"])?.json(&json!({ "text": text })))
            .await?;
        Ok(route["pattern"].as_str().unwrap_or_default().into())
    }

    pub async fn task(&self, id: &str) -> Result<Value> {
        self.json(self.request(Method::GET, &["tasks", id])?).await
    }

    pub async fn post(&self, id: &str, action: &str, body: &Value) -> Result<Value> {
        self.json(self.request(Method::POST, &["tasks", id, action])?.json(body)).await
    }

    /// Passes events on until their stream ends or has been quiet for a while.
    pub async fn read_events(
        &self,
        id: &str,
        last_id: &mut Option<String>,
        quiet: Duration,
        show: fn(FeedEvent),
    ) -> Result<()> {
        let mut request = self.request(Method::GET, &["tasks", id, "events"])?;
        if let Some(last_id) = last_id {
            request = request.header("last-event-id", &*last_id);
        }
        let mut frames = pin!(SseByteStream::new(self.send(request).await?.bytes_stream()));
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
}
