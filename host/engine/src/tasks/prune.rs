//! This module implements `prune`, which clears worktrees whose work is safe or nil, the logs and
//! snapshots of old tasks, and the sandbox's unused caches.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::placement::Custody;
use super::refusal::cannot;
use super::{Refusal, Tasks, spent};
use hermes_core::history::TaskRecord;
use hermes_core::state::{Phase, TaskState};
use hermes_git::{Repository, Snapshots, Worktree, off_thread};
use hermes_sandbox::prune_caches;
use hermes_store::Selection;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Result};
use hermes_util::tree::empty_trash;

#[derive(Clone, Copy)]
pub struct PruneOptions {
    pub dry_run: bool,
    /// If this is set, worktrees that hold work which has not been landed are removed too.
    pub unlanded: bool,
    pub older_than: Duration,
}

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pruned {
    pub dry_run: bool,
    pub worktrees: Vec<String>,
    /// These landed branches go, because the remote has them.
    pub branches: Vec<String>,
    /// The logs and snapshots of these tasks go.
    pub tasks: Vec<String>,
    /// The package caches of this many projects go.
    #[serde(default)]
    pub caches: usize,
    pub kept: Vec<Kept>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Kept {
    pub worktree: String,
    pub reason: String,
}

impl Tasks {
    pub async fn prune(&self, options: PruneOptions) -> Result<Pruned, Refusal> {
        Snapshots::new(&self.config.home).release_room();
        self.recover().await?;
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        self.settle_sandboxes().await?;
        let mut pruned = Pruned { dry_run: options.dry_run, ..Pruned::default() };
        let cutoff =
            SystemTime::now().checked_sub(options.older_than).unwrap_or(SystemTime::UNIX_EPOCH);
        // This step needs no room on the disk, and may make some for the other steps.
        pruned.caches = self.prune_leftovers(cutoff, options.dry_run).await?;
        let mut still_needed = BTreeSet::new();
        for worktree in self.worktrees().await? {
            let root = worktree.root.to_string_lossy().into_owned();
            let tasks = self.tasks_in(&worktree).await?;
            if self.leave_to_its_keeper(&worktree, &tasks, options).await? {
                let kept = tasks.into_iter().filter(|task| !task.is_discarded);
                still_needed.extend(kept.map(|task| task.task_id));
                continue;
            }
            match self.prune_worktree(&worktree, &tasks, options).await {
                Ok(()) => pruned.worktrees.push(root),
                Err(why) => {
                    still_needed.extend(tasks.into_iter().map(|task| task.task_id));
                    pruned.kept.push(Kept { worktree: root, reason: why.to_string() });
                }
            }
        }
        pruned.branches = self.prune_pushed_branches(options.dry_run).await?;

        let mut old = BTreeSet::from_iter(self.store.idle_since(cutoff).await?);
        // In a fleet, another host may have pruned a task whose snapshots are on this host.
        old.extend(Snapshots::new(&self.config.home).older_than(cutoff));
        for state in self.store.tasks(Selection::Ids(old.iter().cloned().collect())).await? {
            // Memory has no record of what a trial cost, so the day's budget needs the trial's row.
            let is_recent = |ended: Timestamp| ended > Timestamp::now() - Duration::from_hours(25);
            let ended = state.record.occurred_at.parse().ok();
            let is_counted = state.is_off_record && ended.is_some_and(is_recent);
            let is_too_new = ended.and_then(|it| SystemTime::try_from(it).ok()) > Some(cutoff);
            if state.phase != Phase::Ended || is_counted || is_too_new {
                still_needed.insert(state.id);
            }
        }
        pruned.tasks = old.difference(&still_needed).cloned().collect();
        if !options.dry_run && !pruned.tasks.is_empty() {
            self.prune_tasks(pruned.tasks.clone()).await?;
        }
        Ok(pruned)
    }

    /// Removes the worktree of a task whose pull request has ended. One in the user's own repository
    /// stays if it holds anything that `prune` would keep.
    pub(super) async fn free_worktree(&self, task: &TaskState) -> Result<(), Refusal> {
        if task.task.repo.is_some() {
            return self.discard(&task.id).await.map(drop);
        }
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        let worktree = super::review::worktree_of(task)?;
        let options = PruneOptions { dry_run: false, unlanded: false, older_than: Duration::ZERO };
        let tasks = self.tasks_in(&worktree).await?;
        if !self.leave_to_its_keeper(&worktree, &tasks, options).await? {
            _ = self.prune_worktree(&worktree, &tasks, options).await;
        }
        Ok(())
    }

    /// Clears what a killed `prune` has left of worktrees, and counts the caches that it clears.
    async fn prune_leftovers(&self, cutoff: SystemTime, dry_run: bool) -> Result<usize> {
        let home = self.config.home.clone();
        let worktrees = Worktree::parent_folder(&home, &self.config.load()?);
        blocking(move || {
            if !dry_run {
                empty_trash(&worktrees).at(&worktrees)?;
            }
            prune_caches(home.root(), cutoff, dry_run).at(home.root())
        })
        .await
    }

    /// Returns the worktrees that memory knows, and those of tasks that it has forgotten.
    async fn worktrees(&self) -> Result<Vec<Worktree>> {
        let remembered = self.memory.ask(|index| index.worktrees()).await?;
        let mut roots: BTreeSet<PathBuf> = remembered.into_iter().map(PathBuf::from).collect();
        let parent =
            Worktree::parent_folder(&self.config.home, &self.config.load()?).canonicalize();
        for entry in parent.and_then(std::fs::read_dir).into_iter().flatten().flatten() {
            // Another home may keep its worktrees in the same folder.
            let id = entry.file_name().to_string_lossy().into_owned();
            let is_shared = !self.placement.tasks_in(&id).await?.is_empty();
            if is_shared || !self.memory.ask(move |index| index.forgotten(&id)).await?.is_empty() {
                roots.insert(entry.path());
            }
        }
        Ok(roots.into_iter().filter_map(Worktree::at).collect())
    }

    /// Says whether the worktree is another host's. A copy that was left here when that host took
    /// the worktree over is removed, unless somebody has edited it.
    async fn leave_to_its_keeper(
        &self,
        worktree: &Worktree,
        tasks: &[TaskRecord],
        options: PruneOptions,
    ) -> Result<bool> {
        let _no_takeover = match self.placement.custody_of(worktree).await? {
            Custody::Here => return Ok(false),
            Custody::Elsewhere => return Ok(true),
            Custody::LeftBehind { no_takeover } => no_takeover,
        };
        if let Some(task) = tasks.first().filter(|task| task.repo.is_some() && !options.dry_run) {
            let (copy, mirror) = (worktree.clone(), PathBuf::from(&task.dir));
            let (snapshots, tasks) = (Snapshots::new(&self.config.home), tasks.to_vec());
            let remove = move || match options.unlanded
                || spent::is_as_recorded(&snapshots, &copy, &tasks)?
            {
                true => {
                    let branch = tasks.first().and_then(|task| task.branch.as_deref());
                    copy.remove(Repository::find(&mirror).ok().as_ref(), branch)
                }
                false => Ok(()),
            };
            _ = off_thread(remove).await;
        }
        Ok(true)
    }

    async fn prune_worktree(
        &self,
        worktree: &Worktree,
        tasks: &[TaskRecord],
        options: PruneOptions,
    ) -> Result<(), Refusal> {
        self.refuse_if_in_use(&worktree.root).await?;
        let (snapshots, own, own_tasks) =
            (Snapshots::new(&self.config.home), worktree.clone(), tasks.to_vec());
        if !options.unlanded {
            let is_whole = self.has_made(worktree, tasks.first()).await;
            let judged =
                off_thread(move || spent::why_keep(&snapshots, &own, &own_tasks, is_whole)).await;
            if let Some(reason) = judged.unwrap_or(Some(spent::UNLANDED.into())) {
                return Err(Refusal::Conflict(reason));
            }
        }
        let (root, known) =
            (worktree.root.clone(), tasks.first().map(|task| PathBuf::from(&task.dir)));
        let project = off_thread(move || match known {
            Some(dir) => Ok(dir),
            None => Ok(Repository::find(&root)?.common_dir),
        });
        match options.dry_run {
            true => Ok(()),
            false => {
                self.remove_worktree(worktree, &project.await.unwrap_or_default()).await.map(drop)
            }
        }
    }

    /// Says whether a task has made the worktree, or made it again after a `prune`.
    async fn has_made(&self, worktree: &Worktree, task: Option<&TaskRecord>) -> bool {
        let Some(task) = task else { return false };
        let parent = self.record(task.parent_id.as_deref().unwrap_or_default()).await;
        let had_none = |parent: TaskRecord| parent.is_discarded || parent.worktree.is_none();
        task.task_id == worktree.task_id() || parent.is_ok_and(had_none)
    }

    async fn prune_pushed_branches(&self, dry_run: bool) -> Result<Vec<String>> {
        let tasks = self.memory.ask(|index| index.pushed()).await?;
        let delete = move || {
            let mut deleted = Vec::new();
            for (task, landed) in
                tasks.iter().filter_map(|task| Some((task, task.landed.as_ref()?)))
            {
                let Ok(repository) = Repository::find(task.dir.as_ref()) else { continue };
                let is_as_pushed = landed.branch.starts_with("hermes/")
                    && repository.commit(&format!("refs/heads/{}", landed.branch)).as_ref()
                        == Some(&landed.commit);
                if is_as_pushed
                    && !deleted.contains(&landed.branch)
                    && !repository.is_checked_out(&landed.branch)?
                {
                    if !dry_run {
                        repository.delete_branch(&landed.branch, &landed.commit)?;
                    }
                    deleted.push(landed.branch.clone());
                }
            }
            Ok(deleted)
        };
        Ok(off_thread(delete).await.map_err(|error| cannot("delete a landed branch", &error))?)
    }
}
