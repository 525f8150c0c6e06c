//! These routes give tasks ready for reading, as the page shows them.

use axum::Json;
use axum::extract::State;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::{Reply, Shared, from_index};
use super::offers::may_take;
use super::request::{Body, Options, Taken, TaskId};
use super::review::Which;
use crate::caller::Caller;
use crate::problem::Problem;
use crate::render::diff::{self, FileDiff, Lines};
use crate::render::markdown::{self, Node};
use hermes_core::history::TaskView;
use hermes_core::note::Note;
use hermes_engine::tasks::{
    Briefing, FeedEvent, PullRequestView, Situation, TaskAction, Turn, verdict_in_words,
};
use hermes_util::blocking::blocking;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Lookback {
    /// Failures and costs count for this many hours before now. The default is 24.
    hours: Option<u16>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Place {
    /// Read on from this place, which is the last reply's `next`.
    after: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Dismissal {
    /// False puts the task back on the briefing. The default is true.
    dismissed: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The thread has the tasks that led to this one, the task itself, and all that came of it.
    thread: Vec<RenderedTurn>,
    /// The caller can do these things with the task now.
    actions: Vec<TaskAction>,
    /// The host follows this open pull request of the task's.
    pull_request: Option<PullRequestView>,
    #[serde(flatten)]
    situation: Situation,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RenderedTurn {
    task: TaskView,
    /// This is true if the task continues an earlier one. Otherwise the task is the first, or a
    /// retry.
    is_follow_up: bool,
    /// The verdict says in one plain sentence what the task has come to.
    verdict: String,
    summary: Vec<Node>,
    /// This is the cause in the task's reason, which is the summary without the remedy.
    cause: Option<Vec<Node>>,
    stage_summaries: Vec<Vec<Node>>,
}

#[derive(Serialize, ToSchema)]
pub struct LogPage {
    /// The list is empty if there are no more events for now.
    events: Vec<RenderedEvent>,
    next: u64,
}

#[derive(Serialize, ToSchema)]
struct RenderedEvent {
    #[serde(flatten)]
    event: FeedEvent,
    /// The markup shows what the agent said.
    #[serde(skip_serializing_if = "Option::is_none")]
    markup: Option<Vec<Node>>,
    /// The diff shows what a call means to do to a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<Lines>,
}

/// Show what needs a person, and what the period has cost
#[utoipa::path(get, path = "/v1/briefing", params(Lookback), responses((status = OK, description = "Success", body = Briefing)))]
pub async fn briefing(State(api): Shared, Options(it): Options<Lookback>) -> Reply<Json<Briefing>> {
    let period = SignedDuration::from_hours(it.hours.unwrap_or(24).into());
    Ok(Json(from_index(api.tasks.briefing(period)).await?))
}

/// Take an ended task off the briefing, and change nothing else
#[utoipa::path(
    post, path = "/v1/tasks/{id}/dismiss", params(TaskId), request_body = Dismissal,
    responses((status = OK, description = "Success", body = Taken)),
)]
pub async fn dismiss(
    State(api): Shared,
    TaskId(task_id): TaskId,
    Body(body): Body<Dismissal>,
) -> Reply<Json<Taken>> {
    api.tasks.dismiss(&task_id, body.dismissed.unwrap_or(true)).await?;
    Ok(Json(Taken { task_id }))
}

/// Get the task in its thread, with the summaries rendered
#[utoipa::path(get, path = "/v1/tasks/{id}/report", params(TaskId), responses((status = OK, description = "Success", body = Report)))]
pub async fn report(State(api): Shared, caller: Caller, TaskId(id): TaskId) -> Reply<Json<Report>> {
    let turns = from_index(api.tasks.turns(&id)).await?;
    let situation = api.tasks.situation(&id).await?;
    let mut actions = from_index(api.tasks.actions(&id, &turns)).await?;
    let owner =
        turns.iter().find(|it| it.task.task_id == id).and_then(|it| it.task.token.as_deref());
    actions.retain(|action| may_take(&caller, *action, owner));
    let has_changes = |task: &TaskView| task.changes.as_ref().is_some_and(|it| !it.is_empty());
    let has_any_changes = turns.iter().any(|turn| has_changes(&turn.task) && !turn.task.undone);
    let forges = match api.config.load() {
        Ok(config) => api.tasks.forges(&config).await?,
        Err(_) => Vec::new(),
    };
    let mut followed = forges.into_iter().flat_map(|forge| forge.pull_requests);
    let pull_request = followed.find(|pull| pull.task_ids.contains(&id));
    let render = move |Turn { task, is_follow_up }| RenderedTurn {
        is_follow_up,
        verdict: verdict_in_words(&task, has_changes(&task) || (is_follow_up && has_any_changes)),
        summary: markdown::render(&task.summary),
        cause: task.reason.as_ref().map(|reason| markdown::render(&reason.cause)),
        stage_summaries: task.stages.iter().map(|it| markdown::render(&it.summary)).collect(),
        task,
    };
    let thread = blocking(move || Ok(turns.into_iter().map(render).collect())).await?;
    Ok(Json(Report { thread, actions, pull_request, situation }))
}

/// Get the events that are there now. Unlike `events`, this route holds no connection open
#[utoipa::path(get, path = "/v1/tasks/{id}/log", params(TaskId, Place), responses((status = OK, description = "Success", body = LogPage)))]
pub async fn log(
    State(api): Shared,
    TaskId(id): TaskId,
    Options(place): Options<Place>,
) -> Reply<Json<LogPage>> {
    let after = place.after.unwrap_or(0);
    if i64::try_from(after).is_err() {
        return Err(Problem::bad_request("`after` is not one that this host gave"));
    }
    let (events, next) = from_index(api.tasks.feed(&id, after)).await?.page(PAGE_EVENTS).await?;
    let events = blocking(move || Ok(events.into_iter().map(RenderedEvent::new).collect())).await?;
    Ok(Json(LogPage { events, next }))
}

/// Show what the task changed, as numbered lines by file
#[utoipa::path(get, path = "/v1/tasks/{id}/changes", params(TaskId, Which), responses((status = OK, description = "Success", body = Vec<FileDiff>)))]
pub async fn changes(
    State(api): Shared,
    TaskId(id): TaskId,
    Options(which): Options<Which>,
) -> Reply<Json<Vec<FileDiff>>> {
    let diff = api.tasks.diff(&id, which.attempt).await?;
    Ok(Json(blocking(move || Ok(diff::by_file(diff))).await?))
}

impl RenderedEvent {
    fn new(mut event: FeedEvent) -> Self {
        upgrade_note(&mut event);
        let text = |key: &str| event.payload.get(key).and_then(|value| value.as_str());
        let markup = text("text").filter(|_| event.kind == "text").map(markdown::render);
        let call = text("tool").zip(event.payload.get("input"));
        Self { markup, diff: call.and_then(|(tool, input)| diff::of_call(tool, input)), event }
    }
}

/// Release 1.1.0 stored the hosts that a run reached only in words. An agent's own note has no
/// time, and is no evidence of where it has been.
fn upgrade_note(event: &mut FeedEvent) {
    let text = event.payload.get("text").and_then(|text| text.as_str());
    let own_note = text.filter(|_| event.kind == "note" && event.occurred_at.is_some());
    if let Some(host) = own_note.and_then(|text| text.strip_prefix("sandbox: reached ")) {
        let about = serde_json::json!(Note::Reached { host: host.into() });
        event.payload.entry("about").or_insert(about);
    }
}

const PAGE_EVENTS: usize = 1000;
