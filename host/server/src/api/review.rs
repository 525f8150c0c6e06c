//! These routes deal with an ended task's changes.

use axum::Json;
use axum::extract::State;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::{Reply, Shared, to_its_end};
use super::request::{Body, Options, TaskId};
use crate::problem::Problem;
use hermes_core::landing::Reach;
use hermes_engine::tasks::{
    Diff, Discarded, LandOptions, Landing as RemarkedLanding, LandingPreview, PruneOptions, Pruned,
    Undone,
};
use hermes_util::clock::parse_duration;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// The number picks a failed attempt, counted from 1.
    pub attempt: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Goal {
    /// This says whether the task is to be undone afterwards. If the task is in that state already,
    /// nothing is done.
    undone: Option<bool>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Landing {
    /// Also push the branch.
    push: bool,
    /// Also push the branch and open a pull request.
    pr: bool,
    /// First move the change onto the base as the remote has it, and check it there.
    rebase: bool,
    /// Land it although a reviewer plugin holds it.
    #[serde(rename = "acceptFindings")]
    accept_findings: bool,
    /// The last commit gets this message.
    message: Option<String>,
    /// The branch gets this name.
    branch: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wording {
    /// The last commit gets this message.
    message: Option<String>,
    /// The branch gets this name.
    branch: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pruning {
    /// Say what would go, and remove nothing.
    dry_run: bool,
    /// Also remove worktrees whose work is not landed.
    unlanded: bool,
    /// A task's log and snapshots go from this age on. The default is `30d`.
    older_than: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExactDiff {
    #[serde(flatten)]
    diff: Diff,
    /// This holds the patch's exact bytes, if they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_base64: Option<String>,
}

/// Show what the task changed
#[utoipa::path(get, path = "/v1/tasks/{id}/diff", params(TaskId, Which), responses((status = OK, description = "Success", body = ExactDiff)))]
pub async fn diff(
    State(api): Shared,
    TaskId(id): TaskId,
    Options(which): Options<Which>,
) -> Reply<Json<ExactDiff>> {
    let diff = api.tasks.diff(&id, which.attempt).await?;
    let is_lossy = diff.patch.as_bytes() != diff.exact_patch;
    let patch_base64 = is_lossy.then(|| BASE64_STANDARD.encode(&diff.exact_patch));
    Ok(Json(ExactDiff { diff, patch_base64 }))
}

/// Put back what the task changed; a second time, bring its changes back
#[utoipa::path(post, path = "/v1/tasks/{id}/undo", params(TaskId, Goal), responses((status = OK, description = "Success", body = Undone)))]
pub async fn undo(
    State(api): Shared,
    TaskId(id): TaskId,
    Options(goal): Options<Goal>,
) -> Reply<Json<Undone>> {
    to_its_end(async move {
        let _one_at_a_time = api.turn.lock().await;
        match goal.undone {
            Some(undone) if api.tasks.view(&id).await?.undone == undone => {
                Ok(Undone { task_id: id, undone, files: Vec::new(), remarks: Vec::new() })
            }
            _ => api.tasks.undo(&id).await,
        }
    })
    .await
}

/// Commit the task's changes to a branch
#[utoipa::path(
    post, path = "/v1/tasks/{id}/land", params(TaskId), request_body = Landing,
    responses((status = OK, description = "Success", body = RemarkedLanding)),
)]
pub async fn land(
    State(api): Shared,
    TaskId(id): TaskId,
    Body(body): Body<Landing>,
) -> Reply<Json<RemarkedLanding>> {
    let Landing { push, pr, rebase, message, branch, accept_findings } = body;
    let options =
        LandOptions { rebase, message, branch, accept_findings, ..Reach::new(push, pr).into() };
    to_its_end(async move { api.tasks.land(&id, options).await }).await
}

/// Show the commits, files and warnings that a landing would put on its branch
#[utoipa::path(get, path = "/v1/tasks/{id}/landing", params(TaskId, Wording), responses((status = OK, description = "Success", body = LandingPreview)))]
pub async fn landing(
    State(api): Shared,
    TaskId(id): TaskId,
    Options(Wording { message, branch }): Options<Wording>,
) -> Reply<Json<LandingPreview>> {
    let options = LandOptions { message, branch, ..LandOptions::default() };
    Ok(Json(api.tasks.preview_landing(&id, options).await?))
}

/// Remove the task's worktree and branch
#[utoipa::path(post, path = "/v1/tasks/{id}/discard", params(TaskId), responses((status = OK, description = "Success", body = Discarded)))]
pub async fn discard(State(api): Shared, TaskId(id): TaskId) -> Reply<Json<Discarded>> {
    to_its_end(async move { api.tasks.discard(&id).await }).await
}

/// Clear worktrees that are untouched or landed, and old logs and snapshots
#[utoipa::path(post, path = "/v1/prune", request_body = Pruning, responses((status = OK, description = "Success", body = Pruned)))]
pub async fn prune(State(api): Shared, Body(body): Body<Pruning>) -> Reply<Json<Pruned>> {
    let Pruning { dry_run, unlanded, older_than } = body;
    let older_than =
        parse_duration(older_than.as_deref().unwrap_or("30d")).map_err(Problem::bad_request)?;
    to_its_end(async move { api.tasks.prune(PruneOptions { dry_run, unlanded, older_than }).await })
        .await
}
