//! These routes make a new task.

use std::collections::BTreeMap;
use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::context::{Api, Reply, Shared};
use super::narrow::check_fields;
use super::request::{Body, Taken, TaskId, idempotency_key};
use crate::caller::Caller;
use crate::problem::Problem;
use hermes_core::attachment::{Attachment, Encoded};
use hermes_core::changes::LandingWish;
use hermes_core::task::Task;
use hermes_engine::orchestrator::Preview;
use hermes_util::clock::parse_duration;
use hermes_util::files::expand_tilde;

/// What is left out has its default or, in a retry, is as in the earlier task.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Submission {
    /// The text says what to do. Only a retry may leave it out.
    text: Option<String>,
    /// The folder must be inside a root, or be a worktree that was made from one. A relative path
    /// starts at the first root.
    #[schema(value_type = Option<String>)]
    dir: Option<PathBuf>,
    /// A repository's URL may stand in place of `dir`, if `repos` under `[serve]` allows it.
    repo: Option<String>,
    /// Land the task if it completes with its check passed and no warning.
    land: Option<LandingWish>,
    pattern: Option<String>,
    runner: Option<String>,
    model: Option<String>,
    #[serde(alias = "attachments")]
    #[schema(value_type = Option<Vec<Encoded>>)]
    attach: Option<Vec<Attachment>>,
    /// The pattern's parameters get these values.
    #[serde(alias = "params")]
    param: Option<BTreeMap<String, String>>,
    cost_cap_usd: Option<f64>,
    verify: Option<String>,
    /// This is a duration such as `60s` or `30m`, as are `stuckTimeout` and `timeLimit`.
    verify_timeout: Option<String>,
    stuck_timeout: Option<String>,
    time_limit: Option<String>,
    max_interventions: Option<u32>,
    park: Option<bool>,
    trust_folder: Option<bool>,
    /// This says whether the task runs in the OS sandbox. `noSandbox: true` is the same as `false`
    /// here.
    sandbox: Option<bool>,
    no_sandbox: Option<bool>,
    /// This says whether the task works in a new worktree, as a task in a git repository does by
    /// default.
    worktree: Option<bool>,
    /// Work in the folder itself. This option does not go with `worktree: true`, `base` or `repo`.
    in_place: Option<bool>,
    /// The worktree starts from this base. Giving a base implies a worktree.
    base: Option<String>,
    attempts: Option<u32>,
    /// This says whether `no-change` and `tests-weakened` fail the task. `noStrict: true` is the
    /// same as `false` here.
    strict: Option<bool>,
    no_strict: Option<bool>,
    /// A task with a higher priority starts first. The default is 0.
    priority: Option<i32>,
    /// In a fleet, only a host with all of these labels runs the task. Labels need `repo`.
    #[serde(alias = "label")]
    labels: Option<Vec<String>>,
    /// Say what the agent would be started with, and queue nothing.
    dry_run: Option<bool>,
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
    fn over(self, task: Task, api: &Api) -> Reply<Task> {
        let is_in_place = self.in_place == Some(true);
        let moves = self.dir.is_some()
            || self.repo.is_some()
            || self.base.is_some()
            || self.worktree.is_some_and(|it| it != task.worktree)
            || (is_in_place && task.worktree);
        if moves && task.continuation.is_some() {
            return Err(Problem::bad_request(
                "a follow-up works where its task did. Leave out `dir`, `repo`, `base`, `worktree` and `inPlace`",
            ));
        }
        if self.dir.is_some() && self.repo.is_some() {
            return Err(Problem::bad_request("a task has either `dir` or `repo`. Leave one out"));
        }
        let has_repo = self.repo.is_some() || (task.repo.is_some() && self.dir.is_none());
        if is_in_place && (self.worktree == Some(true) || self.base.is_some() || has_repo) {
            return Err(Problem::bad_request(
                "`inPlace` does not go with `worktree`, `base` or `repo`, which give the task a worktree",
            ));
        }
        let time = |text: Option<String>| {
            text.as_deref().map(parse_duration).transpose().map_err(Problem::bad_request)
        };
        let task = Task {
            params: task.params_with(self.pattern.as_ref(), self.param.unwrap_or_default()),
            text: self.text.unwrap_or(task.text),
            host: task.host.filter(|_| self.dir.is_none() && self.repo.is_none()),
            priority: self.priority.or(task.priority),
            labels: self.labels.or(self.dir.is_none().then_some(task.labels)).unwrap_or_default(),
            repo: self.repo.or(task.repo.filter(|_| self.dir.is_none())),
            land: self.land.map_or(task.land, LandingWish::reach),
            origin: None,
            dir: self.dir.map_or(task.dir, |dir| api.roots.0[0].join(expand_tilde(&dir))),
            pattern: self.pattern.or(task.pattern),
            runner: self.runner.or(task.runner),
            model: self.model.or(task.model),
            attachments: self.attach.unwrap_or(task.attachments),
            cost_cap_usd: self.cost_cap_usd.or(task.cost_cap_usd),
            verify: self.verify.or(task.verify),
            verify_timeout: time(self.verify_timeout)?.or(task.verify_timeout),
            stuck_timeout: time(self.stuck_timeout)?.or(task.stuck_timeout),
            time_limit: time(self.time_limit)?.or(task.time_limit),
            max_interventions: self.max_interventions.or(task.max_interventions),
            park: self.park.or(task.park),
            sandbox: self.sandbox.or(off_if_set(self.no_sandbox)).or(task.sandbox),
            trust_folder: self.trust_folder.unwrap_or(task.trust_folder),
            base: self.base.or(task.base),
            attempts: self.attempts.or(task.attempts),
            strict: self.strict.or(off_if_set(self.no_strict)).or(task.strict),
            ..task
        };
        Ok(if is_in_place { task.in_place() } else { task.with_worktree(self.worktree) })
    }
}

/// Returns what a field such as `noSandbox` says about `sandbox`.
fn off_if_set(negation: Option<bool>) -> Option<bool> {
    (negation == Some(true)).then_some(false)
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
            check_fields(&caller, &serde_json::json!(body))?;
        }
        let task =
            Task { token: Some(caller.name.clone()), is_narrow, ..body.over(earlier, self)? };
        if is_narrow {
            self.check_narrow(&caller, &task).await?;
        }
        let key = idempotency_key(headers)?;
        super::folders::check_dir_exists(&task)?;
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
