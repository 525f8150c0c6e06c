//! `/metrics`, in Prometheus's text format.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::problem::Problem;
use super::routes::{Shared, blocking};
use crate::memory::PatternStats;
use crate::store::JobState;

pub async fn metrics(State(service): Shared) -> Result<impl IntoResponse, Problem> {
    let text = blocking(move || {
        let mut text = header("tasks", "gauge", "Tasks that have not ended, by state");
        for state in [JobState::Queued, JobState::Running, JobState::Waiting] {
            text += &format!(
                "hermes_tasks{{state=\"{}\"}} {}\n",
                state.name(),
                service.host.store.count(state)?
            );
        }
        text += &header("open_questions", "gauge", "Questions that await an answer");
        text += &format!("hermes_open_questions {}\n", service.desk.questions().len());
        let stats = service.host.memory.ask(|index| index.stats(false))?;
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
        Ok(text)
    });
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], text.await?))
}

fn header(name: &str, kind: &str, help: &str) -> String {
    format!("# HELP hermes_{name} {help}\n# TYPE hermes_{name} {kind}\n")
}
