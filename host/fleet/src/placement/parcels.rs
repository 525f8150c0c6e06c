//! Keeps each task's changes in a fleet's database, and makes its worktree again from them.

use super::AmongHosts;
use super::errands::out_of_reach;
use crate::postgres::{LARGEST_PATCH, Parcel};
use hermes_core::event::Progress;
use hermes_core::state::TaskState;
use hermes_engine::tasks::{Placement, Refusal};
use hermes_git::{
    CheckoutRequest, Luggage, Mirror, Moment, Repository, Snapshots, TaskSnapshots, Worktree,
    off_thread,
};
use hermes_sandbox::launch::Launcher;
use hermes_store::Store;
use hermes_util::error::Result;
use hermes_util::text::short_id;

impl AmongHosts {
    /// `present` is the snapshot that shows the task's folder as it is, or `Latest` for a new one.
    /// Only an outage of the database is an error.
    pub(super) async fn send_parcel(&self, state: &TaskState, present: Moment) -> Result<()> {
        let fleet = &self.fleet;
        let Some(snapshots) = Snapshots::new(&self.config.home).of(&state.id) else {
            return Ok(());
        };
        let can_move = state.task.repo.is_some() && !state.record.is_discarded;
        let landed = state.record.landed.as_ref().map(|it| it.commit.clone());
        let id = short_id(&state.id);
        let problem = match off_thread(move || wrap(&snapshots, present, can_move, landed)).await {
            Ok(parcel) => match self.store_parcel(&state.id, &parcel).await? {
                Ok(()) if can_move && parcel.luggage.is_none() => {
                    (self.observer)(Progress::Warning(&format!(
                        "the worktree of task {id} stays on this host: its changes take more than \
                         {} MB when packed. Their diff is in the database",
                        LARGEST_LUGGAGE >> 20
                    )));
                    return Ok(());
                }
                Ok(()) => return Ok(()),
                Err(refusal) => refusal.to_string(),
            },
            Err(error) => format!("{error:#}"),
        };
        fleet.send_parcel(&state.id, None).await?;
        (self.observer)(Progress::Warning(&format!(
            "the changes of task {id} stay on this host alone: {problem}"
        )));
        Ok(())
    }

    /// The outer error is an outage. If a database that answers refuses the parcel a second time, the
    /// parcel itself is the trouble, and that is the inner error.
    async fn store_parcel(&self, id: &str, parcel: &Parcel) -> Result<Result<()>> {
        let fleet = &self.fleet;
        if fleet.send_parcel(id, Some(parcel)).await.is_ok() {
            return Ok(Ok(()));
        }
        fleet.check().await?;
        Ok(fleet.send_parcel(id, Some(parcel)).await)
    }

    /// Makes the task's worktree here if another host has it, and says whether another host did.
    /// Files that git ignores do not come along.
    pub(super) async fn move_here(&self, state: TaskState) -> Result<bool, Refusal> {
        let state = self.localised(state)?;
        let fleet = &self.fleet;
        let (Some(url), Some(name)) = (&state.task.repo, state.worktree_name()) else {
            return Ok(false);
        };
        if fleet.other_keeper(name).await?.is_none() {
            return Ok(false);
        }
        let one_at_a_time = fleet.lock(&format!("worktree {name}")).await?;
        let Some(keeper) = fleet.other_keeper(name).await? else { return Ok(true) };
        let (tasks, luggage) = (fleet.tasks_in(name).await?, fleet.luggage(name).await?);
        let is_at_work = |task: &TaskState| task.lease.is_some() && task.id != state.id;
        let is_left_behind = |task: &TaskState| {
            task.record.has_spawned && luggage.iter().all(|(id, _)| *id != task.id)
        };
        if luggage.is_empty() || tasks.iter().any(|task| is_at_work(task) || is_left_behind(task)) {
            return Err(out_of_reach(fleet, &keeper).await);
        }
        let mirror = Mirror::new(&self.config.load()?, url, state.task.dir.clone());
        self.rebuild(mirror, name, tasks, luggage).await.map_err(|error| {
            Refusal::Conflict(format!("cannot make the task's worktree on this host: {error:#}"))
        })?;
        one_at_a_time.confirm().await?;
        fleet.become_keeper(name).await?;
        Ok(true)
    }

    async fn rebuild(
        &self,
        mirror: Mirror,
        name: &str,
        tasks: Vec<TaskState>,
        luggage: Vec<(String, Luggage)>,
    ) -> anyhow::Result<()> {
        let (home, config) = (self.config.home.clone(), self.config.load()?);
        let worktree = Worktree::for_task(&home, &config, name)?;
        let (start, tip) = luggage[luggage.len() - 1].1.commits()?;
        let held = luggage[luggage.len() - 1].1.branch()?;
        mirror.fetch(&home, Some(&start), &worktree).await?;
        let dir = mirror.dir.clone();
        let (repository, luggage) = off_thread(move || {
            let repository = Repository::find(&dir)?;
            luggage.iter().try_for_each(|(_, it)| it.unload_into(&repository))?;
            Ok((repository, luggage))
        })
        .await?;
        let request = CheckoutRequest {
            repository: repository.clone(),
            start: tip,
            branch: held.clone(),
            copy: Vec::new(),
            is_trusted: false,
        };
        worktree.create(&home, &Launcher::default(), request).await?;

        off_thread(move || {
            let (all, mut last) = (Snapshots::new(&home), None);
            for (id, luggage) in &luggage {
                last = Some((
                    all.unpack(id, (&mirror.dir, &worktree), config.snapshots, luggage)?,
                    luggage,
                ));
            }
            if let Some((snapshots, luggage)) = last {
                snapshots.put_back(luggage)?;
            }
            // A landed branch from the worktree's earlier time on this host may be behind what has
            // been landed since.
            for branch in tasks.iter().filter_map(|task| Some(&task.record.landed.as_ref()?.branch))
            {
                if let Some(tip) =
                    repository.branch_tip(branch).filter(|_| held.as_ref() != Some(branch))
                {
                    repository.delete_branch(branch, &tip)?;
                }
            }
            if tasks
                .iter()
                .rfind(|task| task.record.has_spawned)
                .is_some_and(|it| it.record.is_discarded)
            {
                worktree.remove(Some(&repository), held.as_deref())?;
            }
            Ok(())
        })
        .await
    }
}

fn wrap(
    snapshots: &TaskSnapshots,
    present: Moment,
    can_move: bool,
    landed: Option<String>,
) -> anyhow::Result<Parcel> {
    let now = match present == Moment::Latest || !snapshots.has(present) {
        true => snapshots.look()?.into_snapshot(),
        false => snapshots.get(present)?,
    };
    let before = snapshots.get(Moment::Before)?;
    let after = snapshots.get(Moment::After).unwrap_or_else(|_| now.clone());
    let files: Vec<_> = snapshots.differences(&before, &after)?.into_values().collect();
    let patch = if files.is_empty() { Vec::new() } else { snapshots.patch(&before, &after)? };
    anyhow::ensure!(patch.len() <= LARGEST_PATCH, "their diff is over {} MB", LARGEST_PATCH >> 20);
    let luggage = can_move.then(|| snapshots.pack(now, landed)).transpose()?;
    Ok(Parcel { files, patch, luggage: luggage.filter(|it| it.pack.len() <= LARGEST_LUGGAGE) })
}

const LARGEST_LUGGAGE: usize = 64 << 20;
