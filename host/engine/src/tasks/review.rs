//! This module lets the operator undo an ended task's changes, or discard their worktree.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Work;
use super::refusal::cannot;
use super::{Refusal, Tasks};
use hermes_core::changes::FileChange;
use hermes_core::history::TaskRecord;
use hermes_core::record::Record;
use hermes_core::remedy::Remedy;
use hermes_core::state::{Input, Phase, TaskState};
use hermes_git::{Checkout, Moment, Repository, Snapshots, TaskSnapshots, Worktree, off_thread};
use hermes_store::{Selection, overlap};
use hermes_util::error::Result;
use hermes_util::text::short_id;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    pub task_id: String,
    /// The value is false if the request has undone an earlier undo.
    pub undone: bool,
    /// These changes have just been made to the folder.
    pub files: Vec<FileChange>,
    /// The remarks say what could not be put back, and where it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Discarded {
    pub task_id: String,
    pub branch: String,
    /// A branch stays, with only the landed work, if some has been landed on it.
    #[serde(default)]
    pub is_branch_kept: bool,
    pub worktree: String,
    /// The branch was at this commit. Git keeps such a commit for some weeks.
    pub commit: Option<String>,
}

impl Tasks {
    /// Puts back all that the task changed. For a task that is undone, it brings the changes back.
    pub async fn undo(&self, id: &str) -> Result<Undone, Refusal> {
        if let Some(undone) = self.placement.result_from_elsewhere(id, Work::Undo).await? {
            return Ok(undone);
        }
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        self.settle_sandboxes().await?;
        let state = self.ended(id, "undone").await?;
        check_undoable(&state)?;
        let snapshots = self.snapshots_to_undo(&state).await?;
        let undone = !state.record.is_undone;
        let (from, to) =
            if undone { (Moment::After, Moment::Before) } else { (Moment::Before, Moment::After) };
        let (project, landed_in) = (state.task.dir.clone(), worktree_of(&state).ok());
        let landed_in = landed_in.filter(|_| state.record.landed.is_some());
        let restore = move || {
            // A landed branch stays as it is, and only the worktree leaves it.
            let checkout =
                landed_in.and_then(|it| Checkout::of(&Repository::find(&project).ok()?, &it));
            let restoration = match checkout {
                Some(_) => snapshots.restoration_of_files(from, to)?,
                None => snapshots.restoration(from, to)?,
            };
            let remarks = restoration.remarks();
            let files = restoration
                .carry_out()
                .context("it is not finished. Mend the cause, and run `undo` again")?;
            if let Some(checkout) = checkout {
                let start = snapshots.get(Moment::Before)?.head().map(String::from);
                let (old, new) =
                    if undone { (checkout.landed(), start) } else { (start, checkout.landed()) };
                if let Some(commit) = new.filter(|_| checkout.head() == old) {
                    checkout.stand_on(&commit)?;
                }
            }
            Ok((files, remarks))
        };
        let (files, remarks) =
            off_thread(restore).await.map_err(|error| cannot("undo the task", &error))?;
        self.note(state.clone(), if undone { Record::Undone } else { Record::Redone }).await?;
        self.placement.share(&state, Moment::Latest).await?;
        Ok(Undone { task_id: id.into(), undone, files, remarks })
    }

    /// Removes the task's worktree and its branch. Its diff stays.
    pub async fn discard(&self, id: &str) -> Result<Discarded, Refusal> {
        if let Some(discarded) = self.placement.result_from_elsewhere(id, Work::Discard).await? {
            return Ok(discarded);
        }
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        self.settle_sandboxes().await?;
        let state = self.ended(id, "discarded").await?;
        let worktree = worktree_of(&state)?;
        self.refuse_if_in_use(&worktree.root).await?;
        let (project, branch) =
            (state.task.dir.clone(), state.record.branch.clone().unwrap_or_default());
        let (own, place) = (branch.clone(), worktree.clone());
        // With this id, a commit that was made there on no branch can still be had.
        let find_last_commit = move || {
            let repository = Repository::find(&project)?;
            let checkout = Checkout::of(&repository, &place);
            let stray = checkout.and_then(|it| {
                it.head().filter(|head| it.landed().is_some_and(|landed| landed != *head))
            });
            Ok(stray.or_else(|| repository.branch_tip(&own)))
        };
        let commit = off_thread(find_last_commit).await;
        let is_branch_kept = self.remove_worktree(&worktree, &state.task.dir).await?;
        Ok(Discarded {
            commit: commit.unwrap_or_default(),
            task_id: id.into(),
            branch,
            is_branch_kept,
            worktree: worktree.root.to_string_lossy().into(),
        })
    }

    pub(super) fn snapshots(&self, id: &str) -> Result<TaskSnapshots, Refusal> {
        Snapshots::new(&self.config.home).of(id).ok_or_else(|| {
            let cause = "the task has no snapshot: its agent never started, none could be taken, or \
                         it has been pruned.";
            Refusal::Barred(cause.into(), Remedy::SeeWarnings { task: short_id(id) })
        })
    }

    /// Returns the task's snapshots, unless another task works in its folder.
    pub(super) async fn snapshots_to_undo(
        &self,
        state: &TaskState,
    ) -> Result<TaskSnapshots, Refusal> {
        let snapshots = self.snapshots(&state.id)?;
        let folder = state.record.worktree.as_ref().or(state.task.reach.as_ref());
        self.refuse_if_in_use(folder.map_or(&state.task.dir, Path::new)).await?;
        Ok(snapshots)
    }

    /// Refuses while a task works in the folder, or waits to go on in that worktree.
    pub(super) async fn refuse_if_in_use(&self, folder: &Path) -> Result<(), Refusal> {
        let holders = self.store.folder_holders().await?.into_iter();
        let mut users: Vec<_> =
            holders.filter(|(_, held)| overlap(held, folder)).map(|(id, _)| id).collect();
        if let Some(worktree) = Worktree::at(folder) {
            let maker = self
                .store
                .task(&worktree.task_id())
                .await?
                .filter(|state| state.phase != Phase::Ended);
            let followers = self.store.tasks(Selection::OpenIn(folder.into())).await?;
            users.extend(maker.into_iter().chain(followers).map(|state| state.id));
        }
        match users.first() {
            Some(id) => Err(Refusal::Conflict(format!(
                "task {id} works in that folder. Wait for its end, or cancel it"
            ))),
            None => Ok(()),
        }
    }

    /// `project` is a folder of the user's own checkout. Returns whether the branch stays.
    pub(super) async fn remove_worktree(
        &self,
        worktree: &Worktree,
        project: &Path,
    ) -> Result<bool, Refusal> {
        let (mut branches, mut landed_on, mut resumed_at) =
            (BTreeSet::new(), BTreeSet::new(), None);
        for record in self.tasks_in(worktree).await?.into_iter().filter(|it| !it.is_discarded) {
            let thread = self.thread(&record.task_id).await?;
            landed_on.extend(thread.iter().filter_map(|it| Some(it.record.landed.clone()?.branch)));
            let start = thread.last().and_then(|task| task.run.branch_start.clone()?.commit);
            resumed_at =
                resumed_at.or(record.branch.clone().zip(start)).filter(|_| record.landed.is_none());
            branches.extend(record.branch);
        }
        let is_branch_kept = !branches.is_disjoint(&landed_on);
        let (own, project) = (worktree.clone(), project.to_owned());
        let remove = move || {
            let Ok(repository) = Repository::find(&project) else { return own.remove(None, None) };
            let held = Checkout::of(&repository, &own).and_then(|it| it.branch());
            let unlanded = match branches.is_empty() {
                true => own.find_branch(&repository),
                false => branches.difference(&landed_on).next().cloned(),
            };
            own.remove(Some(&repository), unlanded.as_deref())?;
            // What follow-ups have committed since the last landing goes with their worktree.
            match resumed_at.filter(|(branch, _)| held.as_ref() == Some(branch)) {
                Some((branch, commit)) => repository.set_branch(&branch, &commit),
                None => Ok(()),
            }
        };
        let one_at_a_time = self.config.home.wait_for_lock("worktrees").await?;
        off_thread(remove).await.map_err(|error| cannot("remove the worktree", &error))?;
        drop(one_at_a_time);
        for record in self.tasks_in(worktree).await? {
            if !record.is_discarded {
                self.note(self.ended(&record.task_id, "discarded").await?, Record::Discarded)
                    .await?;
            }
        }
        Ok(is_branch_kept)
    }

    /// Returns the tasks that have worked in a worktree, oldest first.
    pub(super) async fn tasks_in(&self, worktree: &Worktree) -> Result<Vec<TaskRecord>> {
        let mut records = Vec::new();
        // Memory knows a worktree by its path, which differs from host to host.
        for state in self.placement.tasks_in(&worktree.task_id()).await? {
            let TaskState { record, task, .. } = self.placement.localised(state)?;
            let dir = task.dir.to_string_lossy().into();
            records.extend(record.worktree.is_some().then_some(TaskRecord { dir, ..record }));
        }
        if !records.is_empty() {
            return Ok(records);
        }
        let root = worktree.root.to_string_lossy().into_owned();
        self.memory.ask(move |index| index.in_worktree(&root)).await
    }

    /// Records what has been done with an ended task, even if only memory had it so far.
    pub(super) async fn note(&self, state: TaskState, record: Record) -> Result<()> {
        let id = state.id.clone();
        self.store.adopt(TaskState { phase: Phase::Ended, ..state }).await?;
        self.apply(&id, Input::Review(Box::new(record))).await?;
        Ok(())
    }
}

pub(super) fn check_undoable(state: &TaskState) -> Result<(), Refusal> {
    if state.record.is_discarded {
        let cause = "the task's worktree has been removed, so there is nothing to undo";
        return Err(Refusal::Conflict(cause.into()));
    }
    Ok(())
}

pub(super) fn worktree_of(state: &TaskState) -> Result<Worktree, Refusal> {
    let worktree = state.record.worktree.clone().and_then(Worktree::at);
    worktree.ok_or_else(|| Refusal::Barred("the task has no worktree.".into(), Remedy::Undo))
}
