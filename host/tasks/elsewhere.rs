//! In a fleet, a task's files are on one host. The others ask that one to work on them, and take
//! the work over if it is gone.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Diff, Refusal, Tasks};
use crate::model::changes::Reach;
use crate::model::state::TaskState;
use crate::store::{Fleet, LARGEST_PATCH, Parcel};
use crate::util::error::{Error, Result};
use crate::util::text::short_id;
use crate::workspace::{Mirror, Worktree};

#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    Diff { attempt: Option<u32> },
    Undo,
    Discard,
    Land(Reach),
    LandingRemarks,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Done(Value),
    Refused(String),
    Busy(String),
}

impl Tasks {
    /// The task with this host's paths in place of those of the hosts that have had it.
    pub fn localised(&self, mut state: TaskState) -> Result<TaskState> {
        let Some(fleet) = self.store.fleet() else { return Ok(state) };
        state.task.host.take_if(|host| host == fleet.host_id());
        let Some(url) = &state.task.repo else { return Ok(state) };
        let (home, config) = (&self.config.home, self.config.load()?);
        let unusable = |error: anyhow::Error| Error::Config(format!("{error:#}"));
        state.task.dir = Mirror::place(home, &config, url).map_err(unusable)?;
        if let Some(name) = state.worktree_name() {
            let root = Worktree::for_task(home, &config, name).map_err(unusable)?.root;
            let inherited = state.task.continuation.iter_mut().flat_map(|it| &mut it.worktree);
            for path in inherited.chain(&mut state.record.worktree) {
                *path = root.to_string_lossy().into();
            }
        }
        Ok(state)
    }

    /// The id of the host that has the task's files, if that is another one.
    pub(super) async fn other_keeper(&self, state: &TaskState) -> Result<Option<String>> {
        let Some(fleet) = self.store.fleet() else { return Ok(None) };
        match state.worktree_name().filter(|_| state.task.repo.is_some()) {
            Some(name) => fleet.other_keeper(name).await,
            None => Ok(state.task.host.clone().filter(|host| host != fleet.host_id())),
        }
    }

    /// The result of the host that has the task's files. `None` if they are here, at least by now.
    pub(super) async fn delegate<T: DeserializeOwned>(
        &self,
        id: &str,
        work: Work,
    ) -> Result<Option<T>, Refusal> {
        let Some((fleet, state, keeper)) = self.kept_elsewhere(id).await? else { return Ok(None) };
        let Some(reply) = fleet.send_errand(&keeper, json!((id, work)).to_string()).await? else {
            if state.task.repo.is_none() || state.lease.is_some() {
                return Err(out_of_reach(fleet, &keeper).await);
            }
            self.take_over(state).await?;
            return Ok(None);
        };
        let misfit = |_| {
            Refusal::Conflict(
                "another host's reply does not fit. Run the same release on all".into(),
            )
        };
        match serde_json::from_str(&reply).map_err(misfit)? {
            Reply::Done(result) => serde_json::from_value(result).map(Some).map_err(misfit),
            Reply::Refused(why) => Err(Refusal::Conflict(why)),
            Reply::Busy(why) => Err(Error::Busy(why).into()),
        }
    }

    /// The same for a diff. That of a task which no host works on comes from the database.
    pub(super) async fn diff_from_elsewhere(
        &self,
        id: &str,
        attempt: Option<u32>,
    ) -> Result<Option<Diff>, Refusal> {
        let Some((fleet, state, keeper)) = self.kept_elsewhere(id).await? else { return Ok(None) };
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
        let reply: Option<(_, String)> = self.delegate(id, Work::Diff { attempt }).await?;
        Ok(reply.map(|(files, patch)| {
            Diff::new(files, BASE64_STANDARD.decode(patch).unwrap_or_default())
        }))
    }

    /// Does what another host has asked for, and returns the reply.
    pub async fn run_errand(&self, request: &str) -> String {
        let result = async {
            let unknown = |_| {
                Refusal::Conflict(
                    "the host with the task's files is too old for that. Update it".into(),
                )
            };
            let (id, work): (String, Work) = serde_json::from_str(request).map_err(unknown)?;
            Ok(match work {
                Work::Diff { attempt } => {
                    let diff = self.diff(&id, attempt).await?;
                    json!((diff.files, BASE64_STANDARD.encode(diff.exact_patch)))
                }
                Work::Undo => json!(self.undo(&id).await?),
                Work::Discard => json!(self.discard(&id).await?),
                Work::Land(reach) => json!(self.land(&id, reach).await?),
                Work::LandingRemarks => json!(self.landing_remarks(&id).await?),
            })
        };
        let reply = match result.await {
            Ok(result) => Reply::Done(result),
            Err(Refusal::Failed(error)) if error.may_pass() => Reply::Busy(error.to_string()),
            Err(refusal) => Reply::Refused(refusal.to_string()),
        };
        json!(reply).to_string()
    }

    async fn kept_elsewhere(&self, id: &str) -> Result<Option<(&Fleet, TaskState, String)>> {
        let Some(fleet) = self.store.fleet() else { return Ok(None) };
        let Some(state) = self.store.task(id).await? else { return Ok(None) };
        Ok(self.other_keeper(&state).await?.map(|keeper| (fleet, state, keeper)))
    }
}

pub(super) async fn out_of_reach(fleet: &Fleet, keeper: &str) -> Refusal {
    let host = fleet.hosts().await.unwrap_or_default().into_iter().find(|host| host.id == keeper);
    Refusal::Conflict(format!(
        "the task's files are only on the host {}, which does not answer. Start `serve` there again",
        host.map_or_else(|| short_id(keeper), |host| host.name)
    ))
}
