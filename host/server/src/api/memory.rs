//! These routes give access to what the host remembers.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::{Reply, Shared, from_index, to_its_end};
use super::request::{Body, TaskId};
use crate::problem::Problem;
use hermes_core::pattern::MemoryHit;
use hermes_engine::tasks::Refusal;
use hermes_memory::{GroupStats, Grouping, Lesson, PatternStats, Period};
use hermes_util::error::Error;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Scope {
    /// The period starts on this UTC day, such as `2026-03-01`. `7d` means the last seven days,
    /// today included.
    since: Option<String>,
    /// The period ends with this UTC day.
    until: Option<String>,
    /// The figures in `groups` are grouped by this.
    #[param(inline)]
    by: Option<Grouping>,
}

#[derive(Serialize, ToSchema)]
pub struct Statistics {
    period: Period,
    patterns: Vec<PatternStats>,
    days: Vec<PatternStats>,
    /// Only a request with `by` gets groups. The costliest comes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<GroupStats>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// The search is for a task with this text.
    text: String,
    /// Only this pattern's tasks are searched.
    pattern: Option<String>,
    /// Only the tasks that a run in this folder may be given are searched. A folder outside the
    /// host's roots counts as none.
    dir: Option<String>,
    /// The limit is 5 by default, and at most 1,000.
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Latest {
    /// The reply has at most this many lessons. The default is 100.
    limit: Option<usize>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Unlearn {
    /// A lesson is named by its id, or by the start of its id.
    lesson: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forgotten {
    task_id: String,
    forgotten: bool,
}

/// Get each pattern's figures, in all and by UTC day, and by any other grouping that is asked for
#[utoipa::path(get, path = "/v1/stats", params(Scope), responses((status = OK, description = "Success", body = Statistics)))]
pub async fn stats(
    State(api): Shared,
    scope: Result<Query<Scope>, QueryRejection>,
) -> Reply<Json<Statistics>> {
    let Query(Scope { since, until, by }) =
        scope.map_err(|error| Problem::bad_request(error.body_text()))?;
    let period = Period::parse(since.as_deref(), until.as_deref())?;
    let question = api.memory.ask(move |index| {
        Ok(Statistics {
            period,
            patterns: index.stats_in(period)?,
            days: index.daily_stats(period)?,
            groups: by.map(|by| index.grouped_stats(by, period)).transpose()?,
        })
    });
    Ok(Json(from_index(question).await?))
}

/// Find the past tasks that a run would be given
#[utoipa::path(
    post, path = "/v1/memory/search", request_body = Search,
    responses((status = OK, description = "Success", body = Vec<MemoryHit>)),
)]
pub async fn search(State(api): Shared, Body(body): Body<Search>) -> Reply<Json<Vec<MemoryHit>>> {
    let Search { text, pattern, dir, limit } = body;
    let is_served =
        |dir: &String| std::fs::canonicalize(dir).is_ok_and(|real| api.roots.hold(&real));
    let (dir, limit) = (dir.filter(is_served).unwrap_or_default(), limit.unwrap_or(5));
    if limit > MOST_HITS {
        return Err(Problem::bad_request(format!(
            "a search gives at most {MOST_HITS} tasks. Lower its limit"
        )));
    }
    let query = hermes_memory::Query { text, pattern, dir, limit };
    Ok(Json(from_index(api.planner.search(query)).await?))
}

/// List what runs have taught, the latest first
#[utoipa::path(get, path = "/v1/memory/lessons", params(Latest), responses((status = OK, description = "Success", body = Vec<Lesson>)))]
pub async fn lessons(
    State(api): Shared,
    latest: Result<Query<Latest>, QueryRejection>,
) -> Reply<Json<Vec<Lesson>>> {
    let Query(Latest { limit }) =
        latest.map_err(|error| Problem::bad_request(error.body_text()))?;
    let question = api.memory.ask(move |index| index.lessons(None, limit.unwrap_or(100)));
    let lessons = from_index(question).await?.into_iter();
    Ok(Json(lessons.map(|lesson| lesson.redacted(&api.config.redactor)).collect()))
}

/// Delete a lesson, so that no run is told it again
#[utoipa::path(
    post, path = "/v1/memory/unlearn", request_body = Unlearn,
    responses((status = OK, description = "Success", body = Lesson)),
)]
pub async fn unlearn(State(api): Shared, Body(body): Body<Unlearn>) -> Reply<Json<Lesson>> {
    to_its_end(async move {
        match api.tasks.unlearn(&body.lesson).await {
            Ok(lesson) => Ok(lesson.redacted(&api.config.redactor)),
            Err(Error::Usage(why)) => Err(Refusal::Invalid(why)),
            Err(error) => Err(error.into()),
        }
    })
    .await
}

/// Erase an ended task, here and in the memory plugin
#[utoipa::path(post, path = "/v1/tasks/{id}/forget", params(TaskId), responses((status = OK, description = "Success", body = Forgotten)))]
pub async fn forget(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<Forgotten>> {
    to_its_end(async move {
        Reply::Ok(Forgotten { task_id: api.tasks.forget(&id).await?, forgotten: true })
    })
    .await
}

const MOST_HITS: usize = 1000;
