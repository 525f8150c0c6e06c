//! This module serves `/metrics` in Prometheus's text format.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::context::{Reply, Shared};
use hermes_memory::{Index, PatternStats};
use hermes_store::Counts;
use hermes_util::clock::within;

/// Get the Prometheus metrics
#[utoipa::path(
    get, path = "/metrics",
    responses((status = OK, description = "Success", body = String, content_type = "text/plain")),
)]
pub async fn metrics(State(api): Shared) -> Reply<impl IntoResponse> {
    let Counts { queued, waiting, running } = api.tasks.counts().await?;
    let mut text = header("tasks", "gauge", "Tasks that have not ended, by state");
    for (state, count) in [("queued", queued), ("running", running), ("waiting", waiting)] {
        text += &format!("hermes_tasks{{state=\"{state}\"}} {count}\n");
    }
    text += &header("open_questions", "gauge", "Questions that await an answer");
    text += &format!("hermes_open_questions {}\n", api.tasks.questions().await?.len());

    // While the index is being built, a scrape still gets the gauges.
    let stats =
        within(INDEX_TIME, api.memory.ask(Index::stats)).await.transpose()?.unwrap_or_default();
    let mut counter = |name: &str, help: &str, value: fn(&PatternStats) -> f64| {
        text += &header(name, "counter", help);
        for it in &stats {
            let pattern =
                it.pattern.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            text += &format!("hermes_{name}{{pattern=\"{pattern}\"}} {}\n", value(it));
        }
    };
    counter("runs_total", "Runs that have ended", |it| it.runs.into());
    counter("runs_completed_total", "Runs that completed", |it| it.completed.into());
    counter("cost_usd_total", "What ended runs are known to have cost", |it| it.cost_usd);
    counter("interventions_total", "Interventions in ended runs", |it| it.interventions.into());
    counter("recoveries_total", "Interventions after which the agent recovered", |it| {
        it.recoveries.into()
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}

fn header(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP hermes_{name} {help}\n# TYPE hermes_{name} {kind}\n")
}

const INDEX_TIME: std::time::Duration = std::time::Duration::from_secs(5);
