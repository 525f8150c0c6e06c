//! These routes act on a task. What they acknowledge is on disk.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::context::{Api, Reply, Shared};
use super::request::{Body, Taken, TaskId, Text, idempotency_key};
use crate::caller::Caller;
use hermes_core::approver::Answer;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Decision {
    /// Answer only if this is still the open question.
    question_id: Option<String>,
    /// The pattern must be one of the question's choices.
    pattern: Option<String>,
    /// The reason is passed to the agent.
    reason: Option<String>,
    /// This names who answers, for the record.
    by: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AnswerToAgent {
    /// The text is one of the question's choices, or anything else.
    text: String,
    /// Answer only if this is still the open question.
    question_id: Option<String>,
    /// This names who answers, for the record.
    by: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answered {
    task_id: String,
    /// This question has been answered.
    question: String,
}

/// End a queued, waiting or running task as aborted
#[utoipa::path(
    post, path = "/v1/tasks/{id}/cancel", params(TaskId),
    responses((status = OK, description = "Success", body = Taken)),
)]
pub async fn cancel(
    State(api): Shared,
    caller: Caller,
    TaskId(task_id): TaskId,
) -> Reply<Json<Taken>> {
    api.check_owner(&caller, &task_id).await?;
    api.tasks.cancel(&task_id).await?;
    Ok(Json(Taken { task_id }))
}

/// Interrupt the agent with a message
#[utoipa::path(
    post, path = "/v1/tasks/{id}/nudge", request_body = Text,
    params(TaskId, ("Idempotency-Key" = Option<String>, Header, description = "The same key sends it only once")),
    responses((status = OK, description = "Success", body = Taken)),
)]
pub async fn nudge(
    State(api): Shared,
    TaskId(task_id): TaskId,
    headers: HeaderMap,
    Body(body): Body<Text>,
) -> Reply<Json<Taken>> {
    let nudge = api.tasks.nudge(&task_id, body.text);
    api.nudges.once(idempotency_key(&headers)?, &task_id, nudge).await?;
    Ok(Json(Taken { task_id }))
}

/// Say yes to the task's open question
#[utoipa::path(
    post, path = "/v1/tasks/{id}/approve", params(TaskId), request_body = Decision,
    responses((status = OK, description = "Success", body = Answered)),
)]
pub async fn approve(
    State(api): Shared,
    caller: Caller,
    TaskId(id): TaskId,
    Body(body): Body<Decision>,
) -> Reply<Json<Answered>> {
    decide(&api, caller, id, true, body).await
}

/// Say no to the task's open question
#[utoipa::path(
    post, path = "/v1/tasks/{id}/deny", params(TaskId), request_body = Decision,
    responses((status = OK, description = "Success", body = Answered)),
)]
pub async fn deny(
    State(api): Shared,
    caller: Caller,
    TaskId(id): TaskId,
    Body(body): Body<Decision>,
) -> Reply<Json<Answered>> {
    decide(&api, caller, id, false, body).await
}

/// Answer the question that the task's agent has asked
#[utoipa::path(
    post, path = "/v1/tasks/{id}/answer", params(TaskId), request_body = AnswerToAgent,
    responses((status = OK, description = "Success", body = Answered)),
)]
pub async fn answer(
    State(api): Shared,
    caller: Caller,
    TaskId(task_id): TaskId,
    Body(AnswerToAgent { text, question_id, by }): Body<AnswerToAgent>,
) -> Reply<Json<Answered>> {
    api.check_owner(&caller, &task_id).await?;
    let answer = Answer { token: Some(caller.name), ..Answer::through_api(true, by) };
    let question = api.tasks.answer_agent(&task_id, question_id, text, answer).await?;
    Ok(Json(Answered { task_id, question: question.text }))
}

async fn decide(
    api: &Api,
    caller: Caller,
    task_id: String,
    approved: bool,
    decision: Decision,
) -> Reply<Json<Answered>> {
    let Decision { question_id, pattern, reason, by } = decision;
    let token = Some(caller.name);
    let answer = Answer { choice: pattern, reason, token, ..Answer::through_api(approved, by) };
    let question = api.tasks.answer(&task_id, question_id, answer).await?;
    Ok(Json(Answered { task_id, question: question.text }))
}
