//! These routes make a new task.

use std::path::Path;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{Object, Schema, SchemaType, Type};
use utoipa::{PartialSchema, ToSchema};

use super::context::{Api, Reply, Shared};
use super::narrow::check_options;
use super::request::{Body, Taken, TaskId, idempotency_key};
use crate::caller::Caller;
use crate::problem::Problem;
use hermes_core::task::{Spelling, Task, TaskOptions};
use hermes_engine::orchestrator::Preview;
use hermes_util::files::expand_tilde;

#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct Submission {
    text: Option<String>,
    dry_run: Option<bool>,
    options: TaskOptions,
}

/// With `#[serde(flatten)]`, an error would name neither the wrong field nor the known ones.
impl TryFrom<Map<String, Value>> for Submission {
    type Error = String;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, String> {
        fn take<T: DeserializeOwned>(
            fields: &mut Map<String, Value>,
            name: &str,
        ) -> Result<T, String> {
            let value = fields.remove(name).unwrap_or_default();
            T::deserialize(value).map_err(|error| format!("{name}: {error}"))
        }
        let (text, dry_run) = (take(&mut fields, "text")?, take(&mut fields, "dryRun")?);
        let options = serde_path_to_error::deserialize(Value::Object(fields));
        Ok(Self { text, dry_run, options: options.map_err(|error| error.to_string())? })
    }
}

/// A derived schema would be an `allOf`, each part of which refuses the fields of the other.
impl PartialSchema for Submission {
    fn schema() -> RefOr<Schema> {
        let own_fields = [
            ("text", Type::String, "The text says what to do. Only a retry may leave it out."),
            (
                "dryRun",
                Type::Boolean,
                "Say what the agent would be started with, and queue nothing.",
            ),
        ];
        let mut schema = TaskOptions::schema();
        if let RefOr::T(Schema::Object(object)) = &mut schema {
            for (name, kind, description) in own_fields {
                let field = Object::builder()
                    .schema_type(SchemaType::from_iter([kind, Type::Null]))
                    .description(Some(description));
                object.properties.insert(name.into(), field.into());
            }
        }
        schema
    }
}

impl ToSchema for Submission {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        TaskOptions::schemas(schemas);
    }
}

/// Queue a task; it is on disk before the answer
#[utoipa::path(
    post, path = "/v1/tasks", request_body = Submission,
    params(("Idempotency-Key" = Option<String>, Header, description = "The same key and body give the same task")),
    responses(
        (status = ACCEPTED, description = "Queued", body = Taken),
        (status = OK, description = "A dry run", body = Preview),
    ),
)]
pub async fn submit(
    State(api): Shared,
    caller: Caller,
    headers: HeaderMap,
    Body(body): Body<Submission>,
) -> Reply<Response> {
    if body.text.is_none() {
        return Err(Problem::bad_request(
            "the body does not fit: missing field `text`. See /openapi.json",
        ));
    }
    api.queue(caller, body, Task::new("", &api.roots.0[0]), &headers).await
}

/// Queue an ended task again, as a new one
#[utoipa::path(
    post, path = "/v1/tasks/{id}/retry", params(TaskId), request_body = Submission,
    responses(
        (status = ACCEPTED, description = "Queued", body = Taken),
        (status = OK, description = "A dry run", body = Preview),
    ),
)]
pub async fn retry(
    State(api): Shared,
    caller: Caller,
    TaskId(id): TaskId,
    headers: HeaderMap,
    Body(body): Body<Submission>,
) -> Reply<Response> {
    api.check_owner(&caller, &id).await?;
    api.queue(caller, body, api.tasks.retry_of(&id).await?, &headers).await
}

/// Queue a follow-up to an ended task, in its folder and its session
#[utoipa::path(
    post, path = "/v1/tasks/{id}/continue", params(TaskId), request_body = Submission,
    responses(
        (status = ACCEPTED, description = "Queued", body = Taken),
        (status = OK, description = "A dry run", body = Preview),
    ),
)]
pub async fn follow_up(
    State(api): Shared,
    caller: Caller,
    TaskId(id): TaskId,
    headers: HeaderMap,
    Body(body): Body<Submission>,
) -> Reply<Response> {
    api.check_owner(&caller, &id).await?;
    let task = api.tasks.follow_up(&id, String::new()).await?;
    api.queue(caller, body, task, &headers).await
}

impl Submission {
    /// A relative folder starts at `root`.
    fn over(self, task: Task, root: &Path) -> Reply<Task> {
        let dir = self.options.dir.as_deref().map(|dir| root.join(expand_tilde(dir)));
        let task = Task { text: self.text.unwrap_or(task.text), ..task };
        Ok(TaskOptions { dir, ..self.options }.over(task, Spelling::Field)?)
    }
}

impl Api {
    /// `earlier` has what the body leaves out.
    async fn queue(
        &self,
        caller: Caller,
        body: Submission,
        earlier: Task,
        headers: &HeaderMap,
    ) -> Reply<Response> {
        let (is_dry_run, is_narrow) = (body.dry_run == Some(true), !caller.is_admin());
        if is_narrow {
            check_options(&caller, &body.options)?;
        }
        let has_own_place = body.options.dir.is_some()
            || body.options.repo.is_some()
            || earlier.parent_id.is_some();
        let task = self.tasks.chained(body.over(earlier, &self.roots.0[0])?, has_own_place).await?;
        for id in &task.after {
            self.check_owner(&caller, id).await?;
        }
        let task = Task { token: Some(caller.name.clone()), is_narrow, ..task };
        if is_narrow {
            self.check_narrow(&caller, &task).await?;
        }
        let key = idempotency_key(headers)?;
        let task = task.checked()?;
        match &task.repo {
            Some(url) => self.check_repo(url)?,
            // The host that has the folder checks it against its own roots.
            None if task.host.is_some() => {}
            None => self.check_folder(&caller, &task.dir).await?,
        }
        if is_dry_run {
            return Ok(Json(self.planner.preview(&self.routing, task).await?).into_response());
        }
        // With a broken config the task still waits in the queue.
        let task = self.intake.accept_for_queue(task, self.config.load().ok().as_ref()).await?;
        if self.closing.is_cancelled() {
            let text = "the host is shutting down. Submit again later";
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, text));
        }
        let key = key.map(|key| caller.own_key(key));
        let task_id = self.tasks.submit(task, key, self.longest_queue).await?;
        let location = [(header::LOCATION, format!("/v1/tasks/{task_id}"))];
        Ok((StatusCode::ACCEPTED, location, Json(Taken { task_id })).into_response())
    }
}
