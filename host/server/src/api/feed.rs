//! This module sends a task's events as server-sent events. An event's id is its place in the
//! task's log.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event as Frame, KeepAlive, Sse};
use futures_util::StreamExt;

use super::context::{Reply, Shared, from_index};
use super::request::TaskId;
use crate::caller::Caller;
use crate::problem::Problem;
use hermes_engine::tasks::{Feed, FeedEvent};
use hermes_util::error::Result;

/// Follow server-sent events until the task ends or the request's token is revoked
#[utoipa::path(
    get, path = "/v1/tasks/{id}/events",
    params(TaskId, ("Last-Event-ID" = Option<String>, Header, description = "Resume after this event")),
    responses((status = OK, description = "Success", body = FeedEvent, content_type = "text/event-stream")),
)]
pub async fn events(
    State(api): Shared,
    caller: Caller,
    TaskId(id): TaskId,
    headers: HeaderMap,
) -> Reply<impl IntoResponse> {
    let place = match headers.get("last-event-id") {
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()),
        None => Some(0),
    };
    let place = place
        .ok_or_else(|| Problem::bad_request("Last-Event-ID is not an id that this host gave"))?;
    let feed = from_index(api.tasks.feed(&id, place)).await?;
    let revocation = async move { caller.revocation(&*api.tokens).await };
    let frames = futures_util::stream::try_unfold(feed, next_frame).take_until(revocation);
    Ok(Sse::new(frames).keep_alive(KeepAlive::default()))
}

async fn next_frame(mut feed: Feed) -> Result<Option<(Frame, Feed)>> {
    let Some(event) = feed.next().await? else { return Ok(None) };
    let mut frame = Frame::default().data(serde_json::json!(event).to_string());
    if let Some(place) = event.place {
        frame = frame.id(place.to_string());
    }
    Ok(Some((frame, feed)))
}
