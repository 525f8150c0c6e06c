//! Says what the operator should know before a thread is landed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::assemble::goes_on_from;
use super::thread::Thread;
use crate::tasks::Tasks;
use hermes_core::history::TaskStatus;
use hermes_core::state::TaskState;
use hermes_git::{Checkout, Moment, named, off_thread};
use hermes_util::text::short_id;

impl Tasks {
    /// Returns the doubts about all tasks whose work the branch gets, dismissed or not, and what
    /// their worktree holds beside that work.
    pub(super) async fn remarks_on(&self, thread: &Thread) -> Vec<String> {
        let mut remarks = Vec::new();
        if thread.first().task.continuation.is_some() {
            remarks.push(
                "it continues a forgotten task, whose uncommitted changes are not landed with it"
                    .into(),
            );
        }
        for task in thread.on_branch().map(|state| &state.record) {
            let id = short_id(&task.task_id);
            if task.status != TaskStatus::Completed {
                remarks.push(format!("task {id} ended as {}", task.status));
            }
            for warning in &task.warnings {
                remarks.push(format!("task {id} ({}): {}", warning.kind, warning.detail));
            }
        }
        let own = thread.clone();
        let others = off_thread(move || changed_beside(&own)).await.unwrap_or_default();
        if !others.is_empty() {
            remarks.push(format!("other edits in the worktree are not landed: {}", named(&others)));
        }
        remarks
    }
}

impl Thread {
    /// Returns the thread's tasks, after any other follow-ups whose landing it goes on from.
    fn on_branch(&self) -> impl Iterator<Item = &TaskState> {
        let earlier = self.last_landing().filter(|landed| goes_on_from(self, landed));
        let is_on_it =
            move |task: &&TaskState| earlier.is_some_and(|it| it.tasks.contains(&task.id));
        self.others.iter().filter(is_on_it).chain(self.live())
    }
}

/// Returns the uncommitted files that have changed between the thread's tasks, or since the last.
fn changed_beside(thread: &Thread) -> Result<Vec<PathBuf>> {
    let checkout = thread.worktree().and_then(|it| Checkout::of(&thread.repository, &it));
    let Some(checkout) = checkout else { return Ok(Vec::new()) };
    let tasks: Vec<_> = thread.live().flat_map(|task| thread.snapshots(task)).collect();
    let mut files = BTreeSet::new();
    for (index, task) in tasks.iter().enumerate() {
        let later = match tasks.get(index + 1) {
            Some(next) => next.get(Moment::Before)?.tree,
            None => task.look()?.tree,
        };
        files.extend(task.differing_files(&task.get(Moment::After)?.tree, &later)?);
    }
    let mut uncommitted = checkout.uncommitted_files()?;
    // Between two tasks, a reviewer's commit may have changed a file that the later one then edited.
    let is_followed = |file: &PathBuf| {
        let is_synced = |task: &&TaskState| {
            task.run.branch_start.as_ref().is_some_and(|it| it.commit.is_some())
        };
        let synced =
            thread.live().filter(is_synced).filter_map(|task| task.record.changes.as_ref());
        synced.flat_map(|changes| &changes.files).any(|change| *file == change.path)
    };
    uncommitted.retain(|file| files.contains(file) && !is_followed(file));
    Ok(uncommitted)
}
