//! These routes read tasks.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::{Reply, Shared, from_index};
use super::request::{Options, TaskId};
use hermes_core::approver::Question;
use hermes_core::history::TaskView;
use hermes_engine::replay::ReplayReport;
use hermes_engine::tasks::{Account, Refusal};
use hermes_memory::Listing;
use hermes_util::blocking::blocking;
use hermes_util::text::clip;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// The limit is from 1 to 200, and 50 by default.
    limit: Option<usize>,
    /// The cursor is the previous page's `next`.
    cursor: Option<String>,
    /// Only tasks with this status are listed. `waiting` stands for all that have an open question.
    status: Option<String>,
    pattern: Option<String>,
    /// The query holds words of the task, or the start of its id.
    q: Option<String>,
    /// Give each task's whole text, in place of its start.
    whole: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct Page {
    tasks: Vec<TaskView>,
    /// This cursor leads to the next page, if there is one.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recalled {
    task_id: String,
    /// The body is null if the task has been forgotten since, or if only a memory plugin has it.
    body: Option<String>,
}

/// List tasks, newest first
#[utoipa::path(get, path = "/v1/tasks", params(Filter), responses((status = OK, description = "Success", body = Page)))]
pub async fn list(State(api): Shared, Options(filter): Options<Filter>) -> Reply<Json<Page>> {
    let limit = filter.limit.unwrap_or(50).clamp(1, 200);
    let [before, status, pattern, text] = [filter.cursor, filter.status, filter.pattern, filter.q]
        .map(|it| it.filter(|it| !it.is_empty()));
    let listing = Listing { pattern, status, text, before, limit: limit + 1 };
    let mut tasks = match listing.status.as_deref() {
        Some("waiting") => from_index(api.tasks.list_waiting(listing)).await?,
        _ => from_index(api.tasks.list(listing)).await?,
    };
    let next = (tasks.len() > limit).then(|| tasks[limit - 1].task_id.clone());
    tasks.truncate(limit);
    for task in tasks.iter_mut().filter(|_| filter.whole != Some(true)) {
        task.task_text = clip(&task.task_text, 500).into();
    }
    Ok(Json(Page { tasks, next }))
}

/// Get one task
#[utoipa::path(get, path = "/v1/tasks/{id}", params(TaskId), responses((status = OK, description = "Success", body = TaskView)))]
pub async fn task(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<TaskView>> {
    Ok(Json(from_index(api.tasks.view(&id)).await?))
}

/// Get one task, with its events and what its agent did
#[utoipa::path(get, path = "/v1/tasks/{id}/account", params(TaskId), responses((status = OK, description = "Success", body = Account)))]
pub async fn account(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<Account>> {
    Ok(Json(from_index(api.tasks.account(&id)).await?))
}

/// Show what the supervisor finds in the task's stored run
#[utoipa::path(get, path = "/v1/tasks/{id}/replay", params(TaskId), responses((status = OK, description = "Success", body = ReplayReport)))]
pub async fn replay(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<ReplayReport>> {
    let log = api.config.home.run_log(&from_index(api.tasks.view(&id)).await?.task_id);
    if !log.exists() {
        let cause =
            "the task has no stored run: it was imported or pruned. `show` gives what is left";
        return Err(Refusal::Conflict(cause.into()).into());
    }
    let threshold = api.config.load()?.loop_threshold;
    let replay = move || {
        let mut findings = Vec::new();
        let replayed =
            hermes_engine::replay::replay(&log, threshold, |found| findings.push(found))?;
        Ok::<_, hermes_util::error::Error>(ReplayReport { findings, replayed })
    };
    Ok(Json(blocking(replay).await?))
}

/// List the past tasks that the task's run was given
#[utoipa::path(
    get, path = "/v1/tasks/{id}/memory", params(TaskId),
    responses((status = OK, description = "Success", body = Vec<Recalled>)),
)]
pub async fn recalled(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<Vec<Recalled>>> {
    let hits = from_index(api.tasks.recalled(&id)).await?;
    Ok(Json(hits.into_iter().map(|(task_id, body)| Recalled { task_id, body }).collect()))
}

/// List the open questions
#[utoipa::path(get, path = "/v1/questions", responses((status = OK, description = "Success", body = Vec<Question>)))]
pub async fn questions(State(api): Shared) -> Reply<Json<Vec<Question>>> {
    Ok(Json(api.tasks.questions().await?))
}
