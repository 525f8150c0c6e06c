//! What the operator does with an ended task's changes: look, undo, continue or discard.

use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::elsewhere::Work;
use super::{Refusal, Tasks};
use crate::model::changes::FileChange;
use crate::model::history::TaskRecord;
use crate::model::record::Record;
use crate::model::state::{Input, Phase, TaskState};
use crate::model::task::{Continuation, Task};
use crate::store::{Selection, overlap};
use crate::util::error::Result;
use crate::util::text::{clip, short_id};
use crate::workspace::{Moment, Repository, Snapshots, TaskSnapshots, Worktree, off_thread};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub files: Vec<FileChange>,
    /// As `git apply` takes it, but for bytes that are not UTF-8.
    pub patch: String,
    #[serde(skip)]
    pub exact_patch: Vec<u8>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    pub task_id: String,
    /// False if this has undone an earlier undo.
    pub undone: bool,
    /// What has just been done to the folder.
    pub files: Vec<FileChange>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Discarded {
    pub task_id: String,
    pub branch: String,
    pub worktree: String,
    /// Where the branch was. Git keeps such a commit for some weeks.
    pub commit: Option<String>,
}

impl Diff {
    pub(super) fn new(files: Vec<FileChange>, exact_patch: Vec<u8>) -> Self {
        Self { files, patch: String::from_utf8_lossy(&exact_patch).into(), exact_patch }
    }
}

impl Tasks {
    /// Of one failed attempt, or else of the task. For a running task, it is the diff so far.
    pub async fn diff(&self, id: &str, attempt: Option<u32>) -> Result<Diff, Refusal> {
        _ = self.settle_lapsed().await;
        if let Some(diff) = self.diff_from_elsewhere(id, attempt).await? {
            return Ok(diff);
        }
        let is_running = self.view(id).await?.status.ending().is_none();
        let snapshots = self.snapshots(id)?;
        let compare = move || {
            let end = match attempt.map(Moment::Attempt) {
                Some(moment) if snapshots.has(moment) => snapshots.get(moment)?,
                Some(_) => anyhow::bail!(
                    "no such attempt has failed. Leave the number out for the last one"
                ),
                None if is_running => snapshots.take(Moment::Latest)?,
                None => snapshots.get(Moment::After)?,
            };
            let start = snapshots.get(Moment::Before)?;
            let files = snapshots.differences(&start, &end)?.into_values().collect();
            Ok(Diff::new(files, snapshots.patch(&start, &end)?))
        };
        off_thread(compare).await.map_err(|error| cannot("show the changes", &error))
    }

    /// Puts back all that the task changed. For a task that is undone, it brings the changes back.
    pub async fn undo(&self, id: &str) -> Result<Undone, Refusal> {
        if let Some(undone) = self.delegate(id, Work::Undo).await? {
            return Ok(undone);
        }
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        let state = self.ended(id, "undone").await?;
        if state.record.is_discarded {
            return Err(Refusal::Conflict(
                "the task's worktree has been removed, so there is nothing to undo".into(),
            ));
        }
        let snapshots = self.snapshots(id)?;
        self.refuse_if_in_use(state.record.worktree.as_deref().map_or(&state.task.dir, Path::new))
            .await?;
        let undone = !state.record.is_undone;
        let (from, to) =
            if undone { (Moment::After, Moment::Before) } else { (Moment::Before, Moment::After) };
        let files = off_thread(move || snapshots.restore(from, to)).await;
        let files = files.map_err(|error| cannot("undo the task", &error))?;
        self.note(state.clone(), if undone { Record::Undone } else { Record::Redone }).await?;
        self.send_parcel(&state, Moment::Latest).await?;
        Ok(Undone { task_id: id.into(), undone, files })
    }

    /// Removes the task's worktree and its branch. Its diff stays.
    pub async fn discard(&self, id: &str) -> Result<Discarded, Refusal> {
        if let Some(discarded) = self.delegate(id, Work::Discard).await? {
            return Ok(discarded);
        }
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        let state = self.ended(id, "discarded").await?;
        let Some(worktree) = state.record.worktree.clone().and_then(Worktree::at) else {
            return Err(Refusal::Conflict(
                "the task has no worktree. `undo` puts its changes back".into(),
            ));
        };
        self.refuse_if_in_use(&worktree.root).await?;
        let (project, branch) =
            (state.task.dir.clone(), format!("refs/heads/{}", worktree.branch()));
        let commit = off_thread(move || Ok(Repository::find(&project)?.commit(&branch))).await;
        self.remove_worktree(&worktree, &state.task.dir).await?;
        Ok(Discarded {
            commit: commit.unwrap_or_default(),
            task_id: id.into(),
            branch: worktree.branch(),
            worktree: worktree.root.to_string_lossy().into(),
        })
    }

    /// The request for a follow-up in the same folder and the same session.
    pub async fn follow_up(&self, id: &str, text: String) -> Result<Task, Refusal> {
        let state = self.ended(id, "continued").await?;
        let TaskState { record, task, .. } = &state;
        let has_worktree = match self.other_keeper(&state).await? {
            Some(_) => !record.is_discarded,
            None => record.worktree.as_ref().is_some_and(|root| Path::new(root).is_dir()),
        };
        if task.worktree && record.has_spawned && !has_worktree {
            return Err(Refusal::Conflict(
                "the task's worktree has been removed. `retry` starts it again".into(),
            ));
        }
        if !record.has_spawned {
            return Err(Refusal::Conflict(
                "the task's agent never started. `retry` starts it again".into(),
            ));
        }
        let changes = record
            .changes
            .as_ref()
            .map_or_else(|| "(not known)".into(), |it| it.lines(100).join("\n"));
        let earlier =
            task.continuation.as_ref().map(|it| format!("{}\n\nThen it was asked: ", it.briefing));
        let briefing = format!(
            "{}{}\n\nIt ended as {}, and said:\n{}\n\nIt changed:\n{changes}",
            earlier.as_deref().unwrap_or("An earlier session in this folder had this task: "),
            task.text,
            record.status,
            clip(&record.summary, 10_000),
        );
        let continuation = Continuation {
            task_id: state.id.clone(),
            pattern: record.pattern.clone(),
            runner: record.runner.clone(),
            session: state.run.session.clone(),
            worktree: record.worktree.clone(),
            was_undone: record.is_undone,
            briefing,
        };
        Ok(Task {
            text,
            parent_id: Some(state.id),
            continuation: Some(continuation),
            attachments: Vec::new(),
            ..state.task.without_sender()
        })
    }

    pub(super) fn snapshots(&self, id: &str) -> Result<TaskSnapshots, Refusal> {
        Snapshots::new(&self.config.home).of(id).ok_or_else(|| {
            Refusal::Conflict(format!(
                "the task has no snapshot: its agent never started, none could be taken, or it has been \
                 pruned. `show {}` gives its warnings",
                short_id(id)
            ))
        })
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

    /// `project` is a folder of the user's own checkout.
    pub(super) async fn remove_worktree(
        &self,
        worktree: &Worktree,
        project: &Path,
    ) -> Result<(), Refusal> {
        let (own, project) = (worktree.clone(), project.to_owned());
        // Git trips over a worktree that is half made or half gone.
        let lock = self.config.home.wait_for_lock("worktrees").await?;
        let removed =
            off_thread(move || own.remove(Repository::find(&project).ok().as_ref())).await;
        drop(lock);
        removed.map_err(|error| cannot("remove the worktree", &error))?;
        for record in self.tasks_in(worktree).await? {
            if !record.is_discarded {
                self.note(self.ended(&record.task_id, "discarded").await?, Record::Discarded)
                    .await?;
            }
        }
        Ok(())
    }

    /// The tasks that have worked there, oldest first.
    pub(super) async fn tasks_in(&self, worktree: &Worktree) -> Result<Vec<TaskRecord>> {
        let mut records = Vec::new();
        if let Some(fleet) = self.store.fleet() {
            // Memory knows a worktree by its path, which differs from host to host.
            for state in fleet.tasks_in(&worktree.task_id()).await? {
                let TaskState { record, task, .. } = self.localised(state)?;
                let dir = task.dir.to_string_lossy().into();
                records.extend(record.worktree.is_some().then_some(TaskRecord { dir, ..record }));
            }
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

pub(super) fn cannot(what: &str, error: &anyhow::Error) -> Refusal {
    Refusal::Conflict(format!("cannot {what}: {error:#}"))
}
