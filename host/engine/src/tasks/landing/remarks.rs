//! Says what the operator should know before a thread is landed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::assemble::goes_on_from;
use super::thread::Thread;
use crate::tasks::Tasks;
use hermes_core::changes::WarningKind;
use hermes_core::history::TaskStatus;
use hermes_core::state::TaskState;
use hermes_git::{Moment, made_by_setup, named, off_thread};
use hermes_util::text::short_id;

impl Tasks {
    /// Returns the doubts about all tasks whose work the branch gets, dismissed or not, and what
    /// their worktree holds beside that work.
    pub(super) async fn remarks_on(&self, thread: &Thread) -> Vec<String> {
        let mut remarks = Vec::new();
        if thread.first().lands_after().is_some() {
            remarks.push(
                "it continues a forgotten task, whose uncommitted changes are not landed with it"
                    .into(),
            );
        }
        let mut said = BTreeSet::new();
        for task in thread.on_branch().map(|state| &state.record) {
            let id = short_id(&task.task_id);
            if task.status != TaskStatus::Completed {
                remarks.push(format!("task {id} ended as {}", task.status));
            }
            if task.is_undone && thread.built_on.iter().any(|it| it.id == task.task_id) {
                remarks
                    .push(format!("task {id} has been undone, but this work builds on its change"));
            }
            if task.is_discarded && task.landed.is_none() {
                remarks.push(format!("task {id} has been discarded"));
            }
            for warning in task.warnings.iter().filter(|it| {
                it.kind != WarningKind::Held && said.insert((it.kind.to_string(), &it.detail))
            }) {
                remarks.push(format!("task {id} ({}): {}", warning.kind, warning.detail));
            }
        }
        let own = thread.clone();
        if let Ok(Some(commit)) = off_thread(move || Ok(own.stray_commit())).await {
            remarks.push(format!(
                "commit {} was made in the worktree after the landing, and is not on the branch. \
                 Put it there with `git cherry-pick`",
                short_id(&commit)
            ));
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
    /// Returns the worktree's HEAD if somebody has committed there, on no branch.
    fn stray_commit(&self) -> Option<String> {
        let checkout = self.checkout().filter(|it| it.branch().is_none() && !self.is_in_use)?;
        let (head, landed) = (checkout.head()?, self.last_landing()?);
        let is_known = checkout.landed().is_none_or(|it| it == head)
            || self
                .others
                .iter()
                .any(|task| self.head(task, Moment::After).as_ref() == Some(&head))
            || self.has_had(&head, &landed.commit);
        (!is_known).then_some(head)
    }

    /// Returns the thread's tasks, after any other follow-ups whose landing it goes on from.
    fn on_branch(&self) -> impl Iterator<Item = &TaskState> {
        let earlier = self.last_landing().filter(|landed| goes_on_from(self, landed));
        let is_on_it =
            move |task: &&TaskState| earlier.is_some_and(|it| it.tasks.contains(&task.id));
        self.others.iter().filter(is_on_it).chain(self.all_landing())
    }
}

/// Returns the uncommitted files that have changed between the thread's tasks, or since the last.
fn changed_beside(thread: &Thread) -> Result<Vec<PathBuf>> {
    let Some(checkout) = thread.checkout() else { return Ok(Vec::new()) };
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
    let of_setup = tasks.first().map(made_by_setup).transpose()?.unwrap_or_default();
    uncommitted.retain(|it| files.contains(it) && !is_followed(it) && !of_setup.contains(it));
    Ok(uncommitted)
}
