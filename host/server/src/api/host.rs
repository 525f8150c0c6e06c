//! These routes are about the host as a whole.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::context::{Reply, Shared};
use super::request::{Body, Text};
use crate::caller::Caller;
use hermes_engine::routing::Route;
use hermes_engine::tasks::{ForgeView, ScheduleView};

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

#[derive(Serialize, ToSchema)]
#[schema(as = HostFacts)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    version: &'static str,
    roots: Vec<String>,
    /// A task may name the repositories that match these globs.
    repos: Vec<String>,
    /// If this is true, a task in a git repository gets a worktree unless the task says otherwise.
    worktree: bool,
    /// The queue takes this many more tasks. It is null while the store does not answer.
    queue_room: Option<u32>,
    problems: Vec<String>,
}

/// Check whether the host is up
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, description = "Success", body = Health)))]
pub async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Find which pattern would take a task
#[utoipa::path(post, path = "/v1/route", request_body = Text, responses((status = OK, description = "Success", body = Route)))]
pub async fn route(State(api): Shared, Body(body): Body<Text>) -> Reply<Json<Route>> {
    Ok(Json(api.routing.route(&body.text).await?))
}

/// Show where tasks may work, and what is wrong with the host
#[utoipa::path(get, path = "/v1/host", responses((status = OK, description = "Success", body = Host)))]
pub async fn about(State(api): Shared) -> Json<Host> {
    let (config, mut problems) = (api.config.load(), Vec::new());
    problems.extend(config.as_ref().err().map(|error| format!("No task starts: {error}")));
    let folders = api.routing.registry.unreadable_folders().into_iter();
    problems
        .extend(folders.map(|error| format!("The plugins of a folder are out of use: {error}")));
    if let Ok(config) = &config {
        problems.extend(api.sandbox_check.problem(config).await);
        for ForgeView { name, problem, .. } in api.tasks.forges(config).await.unwrap_or_default() {
            problems.extend(problem.map(|why| format!("The forge {name} does not work: {why}")));
        }
    }
    let counts = api.store.counts().await.ok();
    Json(Host {
        queue_room: counts.map(|it| api.longest_queue.saturating_sub(it.queued + it.waiting)),
        worktree: config.as_ref().map_or(true, |config| config.serve.worktree),
        version: env!("CARGO_PKG_VERSION"),
        roots: api.roots.0.iter().map(|root| root.to_string_lossy().into()).collect(),
        repos: config
            .map(|config| config.serve.repos)
            .unwrap_or_default()
            .iter()
            .map(|glob| api.config.redactor.text(glob))
            .collect(),
        problems,
    })
}

/// List the schedules, as `schedule list` does
#[utoipa::path(get, path = "/v1/schedules", responses((status = OK, description = "Success", body = Vec<ScheduleView>)))]
pub async fn schedules(State(api): Shared) -> Reply<Json<Vec<ScheduleView>>> {
    Ok(Json(api.tasks.schedules().await?))
}

/// List the forges, with the pull requests that the host follows there
#[utoipa::path(get, path = "/v1/forges", responses((status = OK, description = "Success", body = Vec<ForgeView>)))]
pub async fn forges(State(api): Shared) -> Reply<Json<Vec<ForgeView>>> {
    Ok(Json(api.tasks.forges(&api.config.load()?).await?))
}

/// Show the name and role of the request's token
#[utoipa::path(get, path = "/v1/whoami", responses((status = OK, description = "Success", body = Caller)))]
pub async fn whoami(caller: Caller) -> Json<Caller> {
    Json(caller)
}
