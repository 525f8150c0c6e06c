//! The routes about the host as a whole.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::context::{Reply, Shared, from_index};
use super::request::{Body, Text};
use crate::memory::PatternStats;
use crate::plugin::View;
use crate::routing::Route;
use crate::tasks::ScheduleView;

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

#[derive(Serialize, ToSchema)]
pub struct Statistics {
    patterns: Vec<PatternStats>,
    days: Vec<PatternStats>,
}

/// Whether the host is up
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, description = "Success", body = Health)))]
pub async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Which pattern would take a task
#[utoipa::path(post, path = "/v1/route", request_body = Text, responses((status = OK, description = "Success", body = Route)))]
pub async fn route(State(api): Shared, Body(body): Body<Text>) -> Reply<Json<Route>> {
    Ok(Json(api.routing.route(&body.text).await?))
}

/// As `plugin list`
#[utoipa::path(get, path = "/v1/plugins", responses((status = OK, description = "Success", body = Vec<View>)))]
pub async fn plugins(State(api): Shared) -> Reply<Json<Vec<View>>> {
    let plugins = api.routing.registry.scan(&api.config.load()?).await?;
    Ok(Json(plugins.iter().map(View::new).collect()))
}

/// As `schedule list`
#[utoipa::path(get, path = "/v1/schedules", responses((status = OK, description = "Success", body = Vec<ScheduleView>)))]
pub async fn schedules(State(api): Shared) -> Reply<Json<Vec<ScheduleView>>> {
    Ok(Json(api.tasks.schedules().await?))
}

/// Figures for each pattern, in all and by UTC day
#[utoipa::path(get, path = "/v1/stats", responses((status = OK, description = "Success", body = Statistics)))]
pub async fn stats(State(api): Shared) -> Reply<Json<Statistics>> {
    let question = api
        .memory
        .ask(|index| Ok(Statistics { patterns: index.stats()?, days: index.daily_stats()? }));
    Ok(Json(from_index(question).await?))
}
