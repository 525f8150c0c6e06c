//! The routes for an ended task's changes.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::context::{Reply, Shared};
use super::request::{Body, TaskId};
use crate::model::changes::{Landed, Reach};
use crate::server::problem::Problem;
use crate::tasks::{Diff, Discarded, Refusal, Undone};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// A failed attempt, counted from 1.
    attempt: Option<u32>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Landing {
    /// Also push the branch.
    push: bool,
    /// Also push it and open a pull request.
    pr: bool,
}

/// What the task changed
#[utoipa::path(get, path = "/v1/tasks/{id}/diff", params(TaskId, Which), responses((status = OK, description = "Success", body = Diff)))]
pub async fn diff(
    State(api): Shared,
    TaskId(id): TaskId,
    which: Result<Query<Which>, QueryRejection>,
) -> Reply<Json<Diff>> {
    let Query(which) = which.map_err(|error| Problem::bad_request(error.body_text()))?;
    Ok(Json(api.tasks.diff(&id, which.attempt).await?))
}

/// Put back what the task changed; a second time, bring its changes back
#[utoipa::path(post, path = "/v1/tasks/{id}/undo", params(TaskId), responses((status = OK, description = "Success", body = Undone)))]
pub async fn undo(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<Undone>> {
    to_its_end(async move { api.tasks.undo(&id).await }).await
}

/// Commit the task's changes to a branch
#[utoipa::path(
    post, path = "/v1/tasks/{id}/land", params(TaskId), request_body = Landing,
    responses((status = OK, description = "Success", body = Landed)),
)]
pub async fn land(
    State(api): Shared,
    TaskId(id): TaskId,
    Body(body): Body<Landing>,
) -> Reply<Json<Landed>> {
    to_its_end(async move { api.tasks.land(&id, Reach::new(body.push, body.pr)).await }).await
}

/// Remove the task's worktree and branch
#[utoipa::path(post, path = "/v1/tasks/{id}/discard", params(TaskId), responses((status = OK, description = "Success", body = Discarded)))]
pub async fn discard(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<Discarded>> {
    to_its_end(async move { api.tasks.discard(&id).await }).await
}

/// A client that hangs up must not leave a change made and not recorded.
async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Reply<Json<T>> {
    let stopped = |_| {
        Problem(
            axum::http::StatusCode::SERVICE_UNAVAILABLE,
            "the host has stopped. Try again".into(),
        )
    };
    Ok(Json(tokio::spawn(work).await.map_err(stopped)??))
}
