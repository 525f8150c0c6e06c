//! This module lists the least role that each route of the API takes.

use hermes_core::token::Role::{self, Admin, Read, Submit};

/// `path` is as the router has it. A route that is not listed has no role, and only `admin` gets in.
pub fn role_of(method: &str, path: &str) -> Option<Role> {
    let method = if method == "HEAD" { "GET" } else { method };
    ROUTES.iter().find(|route| (route.0, route.1) == (method, path)).map(|route| route.2)
}

const ROUTES: &[(&str, &str, Role)] = &[
    ("GET", "/metrics", Read),
    ("GET", "/openapi.json", Read),
    ("GET", "/v1/memory/lessons", Read),
    ("GET", "/v1/briefing", Read),
    ("GET", "/v1/host", Read),
    ("GET", "/v1/fleet", Read),
    ("GET", "/v1/forges", Read),
    ("GET", "/v1/plugins", Read),
    ("GET", "/v1/plugins/{name}/skill", Read),
    ("GET", "/v1/questions", Read),
    ("GET", "/v1/schedules", Read),
    ("GET", "/v1/stats", Read),
    ("GET", "/v1/tasks", Read),
    ("GET", "/v1/tasks/{id}", Read),
    ("GET", "/v1/tasks/{id}/account", Read),
    ("GET", "/v1/tasks/{id}/report", Read),
    ("GET", "/v1/tasks/{id}/log", Read),
    ("GET", "/v1/tasks/{id}/changes", Read),
    ("GET", "/v1/tasks/{id}/diff", Read),
    ("GET", "/v1/tasks/{id}/landing", Read),
    ("GET", "/v1/tasks/{id}/events", Read),
    ("GET", "/v1/tasks/{id}/memory", Read),
    ("GET", "/v1/tasks/{id}/replay", Read),
    ("GET", "/v1/whoami", Read),
    ("POST", "/v1/memory/search", Read),
    ("POST", "/v1/route", Read),
    ("POST", "/v1/tasks", Submit),
    // These four also check that the task is the token's own.
    ("POST", "/v1/tasks/{id}/answer", Submit),
    ("POST", "/v1/tasks/{id}/cancel", Submit),
    ("POST", "/v1/tasks/{id}/continue", Submit),
    ("POST", "/v1/tasks/{id}/retry", Submit),
    ("POST", "/v1/memory/unlearn", Admin),
    ("POST", "/v1/plugins", Admin),
    ("DELETE", "/v1/plugins/{name}", Admin),
    ("POST", "/v1/plugins/{name}/grant", Admin),
    ("POST", "/v1/plugins/{name}/revoke", Admin),
    ("POST", "/v1/plugins/{name}/disable", Admin),
    ("POST", "/v1/plugins/{name}/enable", Admin),
    ("POST", "/v1/plugins/{name}/rollback", Admin),
    ("POST", "/v1/fleet/hosts/{id}/drain", Admin),
    ("POST", "/v1/fleet/hosts/{id}/resume", Admin),
    ("POST", "/v1/prune", Admin),
    ("POST", "/v1/tasks/{id}/approve", Admin),
    ("POST", "/v1/tasks/{id}/deny", Admin),
    ("POST", "/v1/tasks/{id}/discard", Admin),
    ("POST", "/v1/tasks/{id}/dismiss", Admin),
    ("POST", "/v1/tasks/{id}/forget", Admin),
    ("POST", "/v1/tasks/{id}/land", Admin),
    ("POST", "/v1/tasks/{id}/nudge", Admin),
    ("POST", "/v1/tasks/{id}/undo", Admin),
];
