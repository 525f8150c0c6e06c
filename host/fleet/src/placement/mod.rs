//! In a fleet, a task's files are on one host. The other hosts ask that host to work on the files,
//! and take the work over if it is gone.

mod errands;
mod parcels;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

pub use self::errands::run_errand;
use crate::postgres::Fleet;
use hermes_config::{Config, ConfigSource};
use hermes_core::event::Observer;
use hermes_core::reason::ReasonCode;
use hermes_core::state::{Input, Phase, TaskState};
use hermes_core::task::Ending;
use hermes_engine::tasks::{Custody, Diff, Placement, Refusal, Tasks, Work};
use hermes_git::{Mirror, Moment, Worktree};
use hermes_store::Store;
use hermes_util::error::{Error, Result};

pub struct AmongHosts {
    pub fleet: Arc<Fleet>,
    pub config: ConfigSource,
    pub observer: Observer,
}

#[async_trait]
impl Placement for AmongHosts {
    fn localised(&self, mut state: TaskState) -> Result<TaskState> {
        state.task.host.take_if(|host| host == self.fleet.host_id());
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

    /// The host that accepted the task has checked its repository.
    fn allows_repo(&self, _url: &str, _config: &Config) -> bool {
        true
    }

    fn sharing_delay(&self) -> Duration {
        Duration::from_secs(15)
    }

    async fn other_keeper(&self, state: &TaskState) -> Result<Option<String>> {
        match state.worktree_name().filter(|_| state.task.repo.is_some()) {
            Some(name) => self.fleet.other_keeper(name).await,
            None => Ok(state.task.host.clone().filter(|host| host != self.fleet.host_id())),
        }
    }

    async fn custody_of(&self, worktree: &Worktree) -> Result<Custody> {
        if Worktree::around(&self.config.home, &self.config.load()?, &worktree.root).is_none() {
            return Ok(Custody::Elsewhere);
        }
        let name = worktree.task_id();
        let no_takeover = self.fleet.lock(&format!("worktree {name}")).await?;
        Ok(match self.fleet.other_keeper(&name).await? {
            Some(_) => Custody::LeftBehind { no_takeover },
            None => Custody::Here,
        })
    }

    async fn tasks_in(&self, worktree: &str) -> Result<Vec<TaskState>> {
        self.fleet.tasks_in(worktree).await
    }

    async fn delegate(&self, id: &str, work: Work) -> Result<Option<Value>, Refusal> {
        self.send_errand(id, work).await
    }

    async fn diff_from_elsewhere(
        &self,
        id: &str,
        attempt: Option<u32>,
    ) -> Result<Option<Diff>, Refusal> {
        self.fetch_diff(id, attempt).await
    }

    async fn take_over(&self, state: TaskState) -> Result<bool, Refusal> {
        self.move_here(state).await
    }

    async fn share(&self, state: &TaskState, present: Moment) -> Result<()> {
        self.send_parcel(state, present).await
    }

    /// Sends a landed task's parcel to the fleet again. Without it, no other host could find the
    /// landed commit once its branch is deleted on the remote.
    async fn share_landing(&self, tasks: &Tasks, id: &str) -> Result<(), Refusal> {
        let state = tasks.ended(id, "landed").await?;
        if state.task.repo.is_some() && !state.record.is_discarded {
            self.send_parcel(&state, Moment::Latest).await?;
        }
        Ok(())
    }

    /// The task's files are with the lost host, which salvages them if it comes back.
    async fn settle_lapse(
        &self,
        tasks: &Tasks,
        state: TaskState,
        lease: String,
        resume: bool,
    ) -> Result<()> {
        if state.phase == Phase::Running && state.lease.is_some_and(|it| it.id == lease) {
            let ending = Ending::because(ReasonCode::HostKilled, HOST_LOST);
            tasks.apply(&state.id, Input::Stop(ending)).await?;
        }
        tasks.apply(&state.id, Input::Lapse { lease, resume }).await.map(drop)
    }

    async fn salvage(&self, tasks: &Tasks) -> Result<()> {
        for id in self.fleet.unsalvaged().await? {
            let Some(state) = self.fleet.task(&id).await? else { continue };
            tasks.clear_up_after(&state).await;
            self.send_parcel(&state, Moment::After).await?;
            self.fleet.note_salvaged(&id).await?;
            tasks.close_snapshots(&state).await;
        }
        Ok(())
    }
}

const HOST_LOST: &str = "Its host was killed, or cut off from the database, during the run, which was \
    not started again. The cost is the last one reported.";
