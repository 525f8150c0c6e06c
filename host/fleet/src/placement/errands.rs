//! Asks the host that has a task's files to work on them, and does what other hosts ask.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::AmongHosts;
use crate::postgres::{Fleet, LARGEST_PATCH, Parcel};
use hermes_core::reason::Reason;
use hermes_core::remedy::Remedy;
use hermes_core::state::TaskState;
use hermes_engine::tasks::{Diff, Placement, Refusal, Tasks, Work};
use hermes_store::Store;
use hermes_util::error::{Error, Result};
use hermes_util::text::short_id;

#[derive(Serialize, Deserialize)]
enum Reply {
    Done(Value),
    Refused(String),
    Barred(String, Remedy),
    Unusable(Reason),
    NoSuchTask(String),
    Busy(String),
}

impl AmongHosts {
    /// Takes the work over, and returns `None`, if the host that has the files is gone.
    pub(super) async fn send_errand(&self, id: &str, work: Work) -> Result<Option<Value>, Refusal> {
        let Some((state, keeper)) = self.kept_elsewhere(id).await? else { return Ok(None) };
        let fleet = &self.fleet;
        let Some(reply) = fleet.send_errand(&keeper, json!((id, work)).to_string()).await? else {
            if state.task.repo.is_none() || state.lease.is_some() {
                return Err(out_of_reach(fleet, &keeper).await);
            }
            self.take_over(state).await?;
            return Ok(None);
        };
        match serde_json::from_str(&reply).map_err(|_| Refusal::misfit())? {
            Reply::Done(result) => Ok(Some(result)),
            Reply::Refused(why) => Err(Refusal::Conflict(why)),
            Reply::Barred(cause, remedy) => Err(Refusal::Barred(cause, remedy)),
            Reply::Unusable(reason) => Err(Refusal::Unusable(reason)),
            Reply::NoSuchTask(id) => Err(Refusal::NoSuchTask(id)),
            Reply::Busy(why) => Err(Error::Busy(why).into()),
        }
    }

    /// The diff of a task on which no host works comes from the database.
    pub(super) async fn fetch_diff(
        &self,
        id: &str,
        attempt: Option<u32>,
    ) -> Result<Option<Diff>, Refusal> {
        let Some((state, keeper)) = self.kept_elsewhere(id).await? else { return Ok(None) };
        let fleet = &self.fleet;
        if state.lease.is_none() && attempt.is_none() {
            if let Some(Parcel { files, patch, .. }) = fleet.parcel(id).await? {
                return Ok(Some(Diff::new(files, patch)));
            }
            let is_up = fleet.hosts().await?.iter().any(|host| host.id == keeper && host.is_alive);
            if state.record.has_spawned && !is_up {
                return Err(Refusal::Conflict(format!(
                    "the database lacks this diff, because it is over {} MB, its host was lost \
                     during the run, or it has been pruned. So {}",
                    LARGEST_PATCH >> 20,
                    out_of_reach(fleet, &keeper).await
                )));
            }
        }
        let reply: Option<(_, String)> =
            (self as &dyn Placement).result_from_elsewhere(id, Work::Diff { attempt }).await?;
        Ok(reply.map(|(files, patch)| {
            Diff::new(files, BASE64_STANDARD.decode(patch).unwrap_or_default())
        }))
    }

    async fn kept_elsewhere(&self, id: &str) -> Result<Option<(TaskState, String)>> {
        let Some(state) = self.fleet.task(id).await? else { return Ok(None) };
        Ok(self.other_keeper(&state).await?.map(|keeper| (state, keeper)))
    }
}

/// Does what another host has asked for, and returns the reply.
pub async fn run_errand(tasks: &Tasks, request: &str) -> String {
    let result = async {
        let unknown = |_| {
            Refusal::Conflict(
                "the host with the task's files is too old for that. Update it".into(),
            )
        };
        let (id, work): (String, Work) = serde_json::from_str(request).map_err(unknown)?;
        Ok(match work {
            Work::Diff { attempt } => {
                let diff = tasks.diff(&id, attempt).await?;
                json!((diff.files, BASE64_STANDARD.encode(diff.exact_patch)))
            }
            Work::Undo => json!(tasks.undo(&id).await?),
            Work::Discard => json!(tasks.discard(&id).await?),
            Work::Land(options) => json!(tasks.land(&id, options).await?),
            Work::PreviewLanding(options) => json!(tasks.preview_landing(&id, options).await?),
        })
    };
    let reply = match result.await {
        Ok(result) => Reply::Done(result),
        Err(Refusal::Failed(error)) if error.may_pass() => Reply::Busy(error.to_string()),
        Err(Refusal::Barred(cause, remedy) | Refusal::Mistaken(cause, remedy)) => {
            Reply::Barred(cause, remedy)
        }
        Err(Refusal::Unusable(reason)) => Reply::Unusable(reason),
        Err(Refusal::NoSuchTask(id)) => Reply::NoSuchTask(id),
        Err(refusal) => Reply::Refused(refusal.to_string()),
    };
    json!(reply).to_string()
}

pub(super) async fn out_of_reach(fleet: &Fleet, keeper: &str) -> Refusal {
    let host = fleet.hosts().await.unwrap_or_default().into_iter().find(|host| host.id == keeper);
    Refusal::Conflict(format!(
        "the task's files are only on the host {}, which does not answer. Start `serve` there again",
        host.map_or_else(|| short_id(keeper), |host| host.name)
    ))
}
