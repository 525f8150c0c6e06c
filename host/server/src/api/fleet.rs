//! This module has the routes for the fleet's hosts, and makes the API depend on the fleet's
//! database.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::context::{Reply, Shared};
use crate::problem::Problem;
use hermes_fleet::Roster;
use hermes_fleet::postgres::FleetHost;
use hermes_util::clock::within;

/// List the fleet's hosts, with their labels, load and last heartbeat
#[utoipa::path(get, path = "/v1/fleet", responses((status = OK, description = "Success", body = Roster)))]
pub async fn roster(State(api): Shared) -> Reply<Json<Roster>> {
    Ok(Json(match &api.fleet {
        Some(fleet) => Roster::of(fleet).await?,
        None => Roster::default(),
    }))
}

/// Let a host finish its tasks and start no more
#[utoipa::path(
    post, path = "/v1/fleet/hosts/{id}/drain",
    params(("id" = String, Path, description = "The host's name or id")),
    responses((status = OK, description = "Success", body = FleetHost)),
)]
pub async fn drain(State(api): Shared, Path(id): Path<String>) -> Reply<Json<FleetHost>> {
    Ok(Json(hermes_fleet::drain(hermes_fleet::require(&api.fleet)?, &id, true).await?))
}

/// Let a drained host start tasks again
#[utoipa::path(
    post, path = "/v1/fleet/hosts/{id}/resume",
    params(("id" = String, Path, description = "The host's name or id")),
    responses((status = OK, description = "Success", body = FleetHost)),
)]
pub async fn resume(State(api): Shared, Path(id): Path<String>) -> Reply<Json<FleetHost>> {
    Ok(Json(hermes_fleet::drain(hermes_fleet::require(&api.fleet)?, &id, false).await?))
}

/// A host of a fleet answers with all that the others have stored, or with 503.
pub async fn require_database(State(api): Shared, request: Request, next: Next) -> Reply<Response> {
    let path = request.uri().path();
    if api.fleet.is_some() && (path.starts_with("/v1/") || path == "/metrics") {
        let reads_memory = request.method() == Method::GET || path.starts_with("/v1/memory");
        let ready = async {
            if reads_memory { api.tasks.catch_up().await } else { api.store.check().await }
        };
        let silent = || {
            let text = "the fleet's database does not answer. Try again";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, text)
        };
        within(PATIENCE, ready).await.ok_or_else(silent)??;
    }
    Ok(next.run(request).await)
}

const PATIENCE: Duration = Duration::from_secs(10);
