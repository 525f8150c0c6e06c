//! This module has the seam between a task and the host that has its files.

use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Diff, LandOptions, Refusal, Tasks};
use hermes_config::Config;
use hermes_core::state::{Input, TaskState};
use hermes_git::{Moment, Worktree};
use hermes_store::{Applied, HeldLock};
use hermes_util::error::Result;

/// A placement knows which host has a task's files. The defaults are those of a host that has all.
#[async_trait]
pub trait Placement: Send + Sync {
    /// Returns the task with this host's paths in place of those of the hosts that have had it.
    fn localised(&self, state: TaskState) -> Result<TaskState> {
        Ok(state)
    }

    /// Says whether this host may run a queued task on the repository with this URL.
    fn allows_repo(&self, url: &str, config: &Config) -> bool {
        config.serve.allows_repo(url)
    }

    /// Returns how long a plugin that another host has installed may take to arrive.
    fn sharing_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// Returns the id of the host that has the task's files, if that is another one.
    async fn other_keeper(&self, _state: &TaskState) -> Result<Option<String>> {
        Ok(None)
    }

    async fn custody_of(&self, _worktree: &Worktree) -> Result<Custody> {
        Ok(Custody::Here)
    }

    /// Returns the tasks of a worktree that several hosts may have had, oldest first.
    async fn tasks_in(&self, _worktree: &str) -> Result<Vec<TaskState>> {
        Ok(Vec::new())
    }

    /// Has the host with the task's files do the work. It returns `None` if they are here.
    async fn delegate(&self, _id: &str, _work: Work) -> Result<Option<Value>, Refusal> {
        Ok(None)
    }

    /// Returns the diff of a task whose files are on another host.
    async fn diff_from_elsewhere(
        &self,
        _id: &str,
        _attempt: Option<u32>,
    ) -> Result<Option<Diff>, Refusal> {
        Ok(None)
    }

    /// Makes the task's worktree here if another host has it, and says whether that was so.
    async fn take_over(&self, _state: TaskState) -> Result<bool, Refusal> {
        Ok(false)
    }

    /// Lets other hosts have the task's changes. `present` is the snapshot that shows its folder as
    /// it is, or `Latest` for a new one.
    async fn share(&self, _state: &TaskState, _present: Moment) -> Result<()> {
        Ok(())
    }

    /// Lets other hosts have the commit that has just been landed.
    async fn share_landing(&self, _tasks: &Tasks, _id: &str) -> Result<(), Refusal> {
        Ok(())
    }

    /// Ends, or queues again, a task whose lease has lapsed, and records what its run has left.
    async fn settle_lapse(
        &self,
        tasks: &Tasks,
        state: TaskState,
        lease: String,
        resume: bool,
    ) -> Result<()>;

    /// Records what this host's runs have left whose leases another host has settled.
    async fn salvage(&self, _tasks: &Tasks) -> Result<()> {
        Ok(())
    }
}

pub struct OnThisHost;

#[async_trait]
impl Placement for OnThisHost {
    async fn settle_lapse(
        &self,
        tasks: &Tasks,
        state: TaskState,
        lease: String,
        resume: bool,
    ) -> Result<()> {
        if let Some(findings) = tasks.clear_up_after(&state).await {
            tasks.apply(&state.id, Input::Salvage { lease: lease.clone(), findings }).await?;
        }
        if let Applied::Done(lapse) = tasks.apply(&state.id, Input::Lapse { lease, resume }).await?
        {
            tasks.close_snapshots(&lapse.state).await;
        }
        Ok(())
    }
}

/// This says whose a worktree on this machine is.
pub enum Custody {
    Here,
    /// It lies among the worktrees of another host.
    Elsewhere,
    /// Another host has taken it over, so this is a copy. It stays one while the lock is held.
    LeftBehind {
        no_takeover: Box<dyn HeldLock>,
    },
}

/// Only the host that has a task's files can do such work.
#[derive(Serialize, Deserialize)]
pub enum Work {
    Diff { attempt: Option<u32> },
    Undo,
    Discard,
    Land(LandOptions),
    PreviewLanding(LandOptions),
}

impl dyn Placement {
    /// Delegates the work, and reads its result.
    pub async fn result_from_elsewhere<T: DeserializeOwned>(
        &self,
        id: &str,
        work: Work,
    ) -> Result<Option<T>, Refusal> {
        let result = self.delegate(id, work).await?;
        result.map(serde_json::from_value).transpose().map_err(|_| Refusal::misfit())
    }
}
