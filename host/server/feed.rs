//! A task's events as server-sent events. They are read from its log, so a slow reader slows only
//! itself, and an event's id is a place in that file.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event as Frame, KeepAlive, Sse};
use tokio::sync::watch;

use super::problem::Problem;
use super::routes::{Shared, blocking};
use super::service::Service;
use crate::model::event::Event;
use crate::store::{Line, run_log_path};
use crate::supervisor::Input;

pub async fn events(
    State(service): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let resume_at = headers.get("last-event-id").map(|id| id.to_str().ok()?.parse::<u64>().ok());
    let offset = resume_at
        .unwrap_or(Some(0))
        .ok_or_else(|| Problem::bad_request("Last-Event-ID is not an id that this host gave"))?;
    let feed = blocking(move || {
        let task = service.task(&id)?.ok_or_else(|| Problem::no_task(&id))?;
        let (path, mut ready) = (run_log_path(&service.host.home, &id), VecDeque::new());
        // An imported task has no log.
        if !path.exists() && task.status.is_some() {
            ready.extend(service.host.memory.events_of(&task)?.iter().map(frame));
        }
        Ok(Feed { news: service.news.subscribe(), service, id, path, offset, ready })
    });
    let frames = futures_util::stream::unfold(feed.await?, async |feed| feed.next().await);
    Ok(Sse::new(frames).keep_alive(KeepAlive::default()))
}

struct Feed {
    service: Arc<Service>,
    news: watch::Receiver<()>,
    id: String,
    path: PathBuf,
    offset: u64,
    ready: VecDeque<Frame>,
}

impl Feed {
    async fn next(mut self) -> Option<(Result<Frame, Infallible>, Self)> {
        loop {
            if let Some(frame) = self.ready.pop_front() {
                return Some((Ok(frame), self));
            }
            self.news.mark_unchanged();
            let look = move || {
                let mut has_read = self.read().unwrap_or(false);
                let is_open = has_read || self.service.is_open(&self.id);
                // Its last lines may have been written since the first look.
                has_read = has_read || (!is_open && self.read().unwrap_or(false));
                (has_read, is_open, self)
            };
            let (has_read, is_open);
            (has_read, is_open, self) = tokio::task::spawn_blocking(look).await.ok()?;
            if !has_read {
                is_open.then_some(())?;
                tokio::time::sleep(Duration::from_millis(30)).await;
                // A task of another process's brings no news.
                _ = tokio::time::timeout(Duration::from_secs(1), self.news.changed()).await;
            }
        }
    }

    /// Reads on for a while. False if there was no whole line.
    fn read(&mut self) -> std::io::Result<bool> {
        let (mut file, start) = (BufReader::new(File::open(&self.path)?), self.offset);
        file.seek(SeekFrom::Start(start))?;
        let mut line = Vec::new();
        while self.offset - start < 256 << 10
            && file.read_until(b'\n', &mut line)? > 0
            && line.ends_with(b"\n")
        {
            self.offset += line.len() as u64;
            let event = match serde_json::from_slice(&std::mem::take(&mut line)) {
                Ok(Line::Event { event }) => Some(event),
                Ok(Line::Entry { at_ms, input: Input::Agent(event) }) => {
                    event.as_event().map(|(kind, mut payload)| {
                        payload["atMs"] = at_ms.into();
                        let payload =
                            payload.as_object_mut().map(std::mem::take).unwrap_or_default();
                        Event {
                            task_id: self.id.clone(),
                            kind: kind.into(),
                            payload,
                            occurred_at: String::new(),
                        }
                    })
                }
                _ => None,
            };
            self.ready.extend(event.map(|event| frame(&event).id(self.offset.to_string())));
        }
        Ok(self.offset > start)
    }
}

fn frame(event: &Event) -> Frame {
    let mut data = serde_json::json!(event);
    // The agent's events have `atMs`, the time since the spawn, instead.
    data.as_object_mut()
        .filter(|_| event.occurred_at.is_empty())
        .map(|fields| fields.remove("occurredAt"));
    Frame::default().data(data.to_string())
}
