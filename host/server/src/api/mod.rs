//! This module has the routes of the API, and the OpenAPI document that is generated from them.

mod actions;
mod context;
mod feed;
mod fleet;
mod folders;
mod host;
mod memory;
mod metrics;
mod narrow;
mod offers;
mod once;
mod plugin_details;
mod plugin_source;
mod plugins;
mod reading;
mod report;
mod request;
mod review;
mod submission;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use utoipa::openapi::extensions::Extensions;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa::{Modify, OpenApi};

pub use self::context::Api;
pub use self::fleet::require_database;
use super::problem::ProblemBody;
use super::roles::role_of;
use hermes_core::note::Note;

pub fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/healthz", get(host::health))
        .route("/metrics", get(metrics::metrics))
        .route("/openapi.json", get(describe))
        .route("/v1/tasks", post(submission::submit).get(reading::list))
        .route("/v1/tasks/{id}", get(reading::task))
        .route("/v1/tasks/{id}/events", get(feed::events))
        .route("/v1/tasks/{id}/memory", get(reading::recalled))
        .route("/v1/tasks/{id}/account", get(reading::account))
        .route("/v1/tasks/{id}/replay", get(reading::replay))
        .route("/v1/tasks/{id}/report", get(report::report))
        .route("/v1/tasks/{id}/log", get(report::log))
        .route("/v1/tasks/{id}/changes", get(report::changes))
        .route("/v1/tasks/{id}/dismiss", post(report::dismiss))
        .route("/v1/tasks/{id}/forget", post(memory::forget))
        .route("/v1/tasks/{id}/cancel", post(actions::cancel))
        .route("/v1/tasks/{id}/nudge", post(actions::nudge))
        .route("/v1/tasks/{id}/answer", post(actions::answer))
        .route("/v1/tasks/{id}/approve", post(actions::approve))
        .route("/v1/tasks/{id}/deny", post(actions::deny))
        .route("/v1/tasks/{id}/retry", post(submission::retry))
        .route("/v1/tasks/{id}/continue", post(submission::follow_up))
        .route("/v1/tasks/{id}/diff", get(review::diff))
        .route("/v1/tasks/{id}/undo", post(review::undo))
        .route("/v1/tasks/{id}/land", post(review::land))
        .route("/v1/tasks/{id}/landing", get(review::landing))
        .route("/v1/tasks/{id}/discard", post(review::discard))
        .route("/v1/prune", post(review::prune))
        .route("/v1/memory/search", post(memory::search))
        .route("/v1/memory/lessons", get(memory::lessons))
        .route("/v1/memory/unlearn", post(memory::unlearn))
        .route("/v1/whoami", get(host::whoami))
        .route("/v1/questions", get(reading::questions))
        .route("/v1/route", post(host::route))
        .route("/v1/plugins", get(plugin_details::list).post(plugins::install))
        .route("/v1/plugins/{name}", axum::routing::delete(plugins::remove))
        .route("/v1/plugins/{name}/skill", get(plugin_details::skill))
        .route("/v1/plugins/{name}/grant", post(plugins::grant))
        .route("/v1/plugins/{name}/revoke", post(plugins::revoke))
        .route("/v1/plugins/{name}/disable", post(plugins::disable))
        .route("/v1/plugins/{name}/enable", post(plugins::enable))
        .route("/v1/plugins/{name}/rollback", post(plugins::rollback))
        .route("/v1/host", get(host::about))
        .route("/v1/briefing", get(report::briefing))
        .route("/v1/schedules", get(host::schedules))
        .route("/v1/forges", get(host::forges))
        .route("/v1/fleet", get(fleet::roster))
        .route("/v1/fleet/hosts/{id}/drain", post(fleet::drain))
        .route("/v1/fleet/hosts/{id}/resume", post(fleet::resume))
        .route("/v1/stats", get(memory::stats))
}

#[derive(OpenApi)]
#[openapi(
    info(title = "hermes-host", version = "1", description = "Queue, follow and review the tasks of coding agents."),
    paths(
        report::briefing, report::dismiss, report::report, report::log, report::changes, plugin_details::list,
        plugins::install, plugins::grant, plugins::revoke, plugins::disable, plugins::enable, plugins::rollback, plugins::remove, plugin_details::skill,
        host::health, metrics::metrics, describe, submission::submit, reading::list, reading::task,
        feed::events, reading::recalled, actions::cancel, actions::nudge, actions::answer, actions::approve,
        actions::deny, submission::retry, reading::questions, host::route, host::about, host::schedules, host::forges,
        memory::stats, reading::account, reading::replay, memory::forget, memory::search, review::prune,
        memory::lessons, memory::unlearn,
        host::whoami, submission::follow_up, review::diff, review::undo, review::land, review::landing, review::discard,
        fleet::roster, fleet::drain, fleet::resume,
    ),
    components(schemas(ProblemBody, Note)),
    security(("token" = [])),
    modifiers(&CommonParts),
)]
struct Document;

/// Get this description
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, description = "Success", body = Object)))]
async fn describe() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], Document::openapi().to_json().unwrap_or_default())
}

/// This modifier adds the token, the role that each route takes, and the refusal that any route may
/// give.
struct CommonParts;

impl Modify for CommonParts {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", token);
        let body = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
        let refusal = ResponseBuilder::new()
            .description("A refusal")
            .content("application/json", body)
            .build();
        for (path, item) in &mut document.paths.paths {
            for (method, operation) in
                [("GET", &mut item.get), ("POST", &mut item.post), ("DELETE", &mut item.delete)]
            {
                let Some(operation) = operation else { continue };
                operation.extensions = role_of(method, path)
                    .map(|role| Extensions::from_iter([("x-role", role.to_string())]));
                operation.tags = None;
                operation.responses.responses.insert("default".into(), refusal.clone().into());
            }
        }
    }
}
