//! The routes of `openapi.json`.

use std::path::PathBuf;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::guard::{self, Guard, LARGEST_BODY};
use super::problem::Problem;
use super::service::Service;
use super::{feed, metrics, page};
use crate::memory::{Listing, hit};
use crate::model::approver::Answer;
use crate::model::task::Task;
use crate::orchestrator::repository_of;
use crate::plugin::View;
use crate::util::clock::parse_duration;
use crate::util::text::one_line;

pub type Shared = State<Arc<Service>>;
type Reply<T = Json<Value>> = Result<T, Problem>;

pub fn router(service: Arc<Service>, guard: Guard) -> Router {
    let described =
        || async { ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json")) };
    page::routes()
        .route("/healthz", get(|| async { Json(json!({ "status": "ok" })) }))
        .route("/metrics", get(metrics::metrics))
        .route("/openapi.json", get(described))
        .route("/v1/tasks", post(submit).get(list))
        .route("/v1/tasks/{id}", get(task))
        .route("/v1/tasks/{id}/events", get(feed::events))
        .route("/v1/tasks/{id}/memory", get(recalled))
        .route("/v1/tasks/{id}/cancel", post(cancel))
        .route("/v1/tasks/{id}/nudge", post(nudge))
        .route("/v1/tasks/{id}/approve", post(|service, id, body| answer(true, service, id, body)))
        .route("/v1/tasks/{id}/deny", post(|service, id, body| answer(false, service, id, body)))
        .route(
            "/v1/questions",
            get(|State(service): Shared| async move { Json(service.desk.questions()) }),
        )
        .route("/v1/route", post(route))
        .route("/v1/plugins", get(plugins))
        .route("/v1/stats", get(stats))
        .fallback(|| async {
            Problem(StatusCode::NOT_FOUND, "no such route. GET /openapi.json lists them".into())
        })
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(service)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Submission {
    text: String,
    dir: Option<PathBuf>,
    pattern: Option<String>,
    runner: Option<String>,
    cost_cap_usd: Option<f64>,
    verify: Option<String>,
    verify_timeout: Option<String>,
    stuck_timeout: Option<String>,
    time_limit: Option<String>,
    max_interventions: Option<u32>,
    park: Option<bool>,
    #[serde(default)]
    trust_folder: bool,
    #[serde(default)]
    worktree: bool,
}

async fn submit(
    State(service): Shared,
    headers: HeaderMap,
    body: Body,
) -> Reply<impl IntoResponse> {
    let it: Submission = read(body).await?;
    let key = headers
        .get("idempotency-key")
        .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    if key.as_ref().is_some_and(|key| key.is_empty() || key.len() > 200) {
        return Err(Problem::bad_request("an idempotency key has 1 to 200 bytes"));
    }
    let time = |text: Option<String>| {
        text.as_deref().map(parse_duration).transpose().map_err(Problem::bad_request)
    };
    let task = Task {
        pattern: it.pattern,
        runner: it.runner,
        cost_cap_usd: it.cost_cap_usd,
        verify: it.verify,
        verify_timeout: time(it.verify_timeout)?,
        stuck_timeout: time(it.stuck_timeout)?,
        time_limit: time(it.time_limit)?,
        max_interventions: it.max_interventions,
        park: it.park,
        trust_folder: it.trust_folder,
        worktree: it.worktree,
        ..Task::new(it.text, service.roots[0].join(it.dir.unwrap_or_default()))
    }
    .checked()?;
    if !service.serves(&task.dir) {
        let (dir, roots) = (task.dir.display(), &service.roots);
        return Err(Problem(
            StatusCode::FORBIDDEN,
            format!("{dir} is outside the roots {roots:?}. Start `serve` with another --root"),
        ));
    }
    if task.worktree {
        repository_of(&task.dir).await?;
    }
    // With a broken config the task still waits in the queue, and is checked when it starts.
    if let Ok(config) = service.host.config() {
        task.runner.as_ref().map(|name| service.host.runner(name, &config)).transpose()?;
        if let Some(name) = &task.pattern {
            service.host.usable(name, &config).await?;
        }
    }
    let id = blocking(move || service.submit(task, key.as_deref())).await?;
    Ok((
        StatusCode::ACCEPTED,
        [(header::LOCATION, format!("/v1/tasks/{id}"))],
        Json(json!({ "taskId": id })),
    ))
}

#[derive(Deserialize)]
struct Page {
    limit: Option<usize>,
    cursor: Option<String>,
    status: Option<String>,
    pattern: Option<String>,
    q: Option<String>,
}

async fn list(State(service): Shared, page: Result<Query<Page>, QueryRejection>) -> Reply {
    let Query(page) = page.map_err(|error| Problem::bad_request(error.body_text()))?;
    blocking(move || {
        let limit = page.limit.unwrap_or(50).clamp(1, 200);
        let [before, status, pattern, text] = [&page.cursor, &page.status, &page.pattern, &page.q].map(|it| it.as_deref().filter(|it| !it.is_empty()));
        let mut tasks = service.host.memory.ask(|index| index.list(&Listing { pattern, status, text, before, limit: limit + 1 }))?;
        let next = (tasks.len() > limit).then(|| tasks[limit - 1].task_id.clone());
        tasks.truncate(limit);
        tasks.iter_mut().for_each(|task| task.task_text = crate::util::text::clip(&task.task_text, 500).into());
        Ok(Json(json!({ "tasks": tasks.iter().map(|task| service.view(task)).collect::<Vec<_>>(), "next": next })))
    })
    .await
}

async fn task(State(service): Shared, Path(id): Path<String>) -> Reply {
    blocking(move || {
        Ok(Json(service.view(&service.task(&id)?.ok_or_else(|| Problem::no_task(&id))?)))
    })
    .await
}

/// A hit's text is looked up now, so that a forgotten task is gone from here too.
async fn recalled(State(service): Shared, Path(id): Path<String>) -> Reply {
    blocking(move || {
        let memory = &service.host.memory;
        let events = memory.events_of(&service.task(&id)?.ok_or_else(|| Problem::no_task(&id))?)?;
        let ids = events
            .iter()
            .filter_map(|event| event.payload.get("recalled")?.as_array())
            .flatten()
            .filter_map(Value::as_str);
        let body = |id| Some(memory.redactor.text(&hit(&memory.task(id).ok()??, 0.0).body));
        Ok(Json(ids.map(|id| json!({ "taskId": id, "body": body(id) })).collect()))
    })
    .await
}

async fn cancel(State(service): Shared, Path(id): Path<String>) -> Reply {
    blocking(move || service.cancel(&id).map(|()| taken(&id))).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Text {
    text: String,
}

async fn nudge(State(service): Shared, Path(id): Path<String>, body: Body) -> Reply {
    let Text { text } = read(body).await?;
    if text.trim().is_empty() || text.len() > 10_000 {
        return Err(Problem::bad_request("a nudge has 1 to 10000 bytes of text"));
    }
    blocking(move || service.nudge(&id, text).map(|()| taken(&id))).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Decision {
    question_id: Option<String>,
    pattern: Option<String>,
    reason: Option<String>,
    by: Option<String>,
}

async fn answer(
    approved: bool,
    State(service): Shared,
    Path(id): Path<String>,
    body: Body,
) -> Reply {
    let Decision { question_id, pattern, reason, by } = read(body).await?;
    let closed = || {
        Problem::conflict("the task has no such open question. It may have been answered already")
    };
    let Some(question) =
        service.desk.question(&id).filter(|it| question_id.as_ref().is_none_or(|id| *id == it.id))
    else {
        return Err(service.task(&id)?.map_or_else(|| Problem::no_task(&id), |_| closed()));
    };
    if pattern.as_ref().is_some_and(|name| !question.choices.contains(name)) {
        return Err(Problem::bad_request(format!(
            "the patterns on offer for this question are {:?}",
            question.choices
        )));
    }
    let by = by.map_or("api".into(), |name| format!("api:{}", one_line(&name, 100)));
    let answer = Answer { choice: pattern, reason, ..Answer::new(approved, by) };
    service
        .desk
        .reply(&question, answer)
        .then(|| Json(json!({ "taskId": id, "question": question.text })))
        .ok_or_else(closed)
}

async fn route(State(service): Shared, body: Body) -> Reply {
    let Text { text } = read(body).await?;
    Ok(Json(json!(service.host.route(&text).await?)))
}

async fn plugins(State(service): Shared) -> Reply<Json<Vec<View>>> {
    Ok(Json(
        service.host.registry.scan(&service.host.config()?).await?.iter().map(View::new).collect(),
    ))
}

async fn stats(State(service): Shared) -> Reply {
    let (patterns, days) = blocking(move || {
        Ok(service.host.memory.ask(|index| Ok((index.stats(false)?, index.stats(true)?)))?)
    })
    .await?;
    Ok(Json(json!({ "patterns": patterns, "days": days })))
}

fn taken(id: &str) -> Json<Value> {
    Json(json!({ "taskId": id }))
}

/// No body at all counts as an empty object.
async fn read<T: DeserializeOwned>(body: Body) -> Reply<T> {
    let bytes = to_bytes(body, LARGEST_BODY).await.map_err(|_| guard::too_large())?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let parsed = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes });
    parsed.map_err(|error| {
        Problem::bad_request(format!(
            "the body does not fit: {}. See /openapi.json",
            one_line(&error.to_string(), 400)
        ))
    })
}

/// For work that waits on the disk.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Reply<T> + Send + 'static,
) -> Reply<T> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Problem(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())))
}
