//! Says what can be done with a task now. An action is open if the checks that would refuse it
//! pass, and it would have some effect.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::review::{check_undoable, worktree_of};
use super::{Refusal, Tasks, Turn};
use hermes_core::history::{TaskStatus, TaskView};
use hermes_core::state::TaskState;
use hermes_util::error::Result;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TaskAction {
    Nudge,
    Cancel,
    Land,
    /// Push the landed branch.
    Push,
    /// Open a pull request for the pushed branch.
    OpenPullRequest,
    Continue,
    Retry,
    Undo,
    /// Undo the latest task that this one continues and that has changed anything, as this one has not.
    UndoEarlier,
    /// Bring back the changes of a task that is undone.
    Redo,
    Discard,
    Dismiss,
    /// Put a dismissed task back on the briefing.
    Undismiss,
}

impl Tasks {
    /// Returns the actions that are open to anybody at all. `turns` is the task's thread.
    pub async fn actions(&self, id: &str, turns: &[Turn]) -> Result<Vec<TaskAction>, Refusal> {
        let state = match self.ended(id, "reviewed").await {
            Ok(state) => state,
            Err(Refusal::Conflict(_)) => return Ok(self.actions_before_end(id).await?),
            Err(refusal) => return Err(refusal),
        };
        let (task, thread) = (state.view(), self.thread(id).await?);
        let has_changes = thread
            .iter()
            .filter(|it| it.id == id || !it.record.is_undone)
            .any(|it| it.record.changes.as_ref().is_some_and(|changes| !changes.is_empty()));
        // Only the host that has a task's files can look at them.
        let are_files_here = self.placement.other_keeper(&state).await?.is_none();

        let mut actions = Vec::new();
        if has_changes && !task.landing && self.can_land(&thread, are_files_here) {
            actions.extend(next_landing_step(&task, turns));
        }
        if self.follow_up(id, String::new()).await.is_ok() {
            actions.push(TaskAction::Continue);
        }
        if self.retry_of(id).await.is_ok() {
            actions.push(TaskAction::Retry);
        }
        if self.can_undo(&state, are_files_here).await {
            actions.push(if task.undone { TaskAction::Redo } else { TaskAction::Undo });
        }
        let has_own = |it: &&TaskState| {
            !it.record.is_undone && it.record.changes.as_ref().is_some_and(|it| !it.is_empty())
        };
        if let Some(earlier) = thread.iter().rfind(has_own).filter(|it| it.id != id && !task.undone)
            && self.can_undo(earlier, are_files_here).await
        {
            actions.push(TaskAction::UndoEarlier);
        }
        if self.can_discard(&state, are_files_here).await {
            actions.push(TaskAction::Discard);
        }
        let needs_look =
            has_changes || !task.warnings.is_empty() || task.status != TaskStatus::Completed;
        if needs_look && !super::briefing::is_settled(&task) {
            let is_dismissed = self.is_dismissed(id).await?;
            actions.push(if is_dismissed { TaskAction::Undismiss } else { TaskAction::Dismiss });
        }
        Ok(actions)
    }

    async fn actions_before_end(&self, id: &str) -> Result<Vec<TaskAction>> {
        Ok(match self.store.task(id).await? {
            Some(state) if state.takes_nudges() => vec![TaskAction::Nudge, TaskAction::Cancel],
            _ => vec![TaskAction::Cancel],
        })
    }

    fn can_land(&self, thread: &[TaskState], are_files_here: bool) -> bool {
        let last = &thread[thread.len() - 1];
        if super::landing::check_not_undone(last).is_err() {
            return false;
        }
        match are_files_here {
            true => self.check_landable(last).is_ok(),
            false => last.record.has_spawned,
        }
    }

    async fn can_undo(&self, state: &TaskState, are_files_here: bool) -> bool {
        let changes = state.record.changes.as_ref();
        let has_changes = changes.is_some_and(|it| !it.is_empty() || !it.ignored.is_empty());
        has_changes
            && check_undoable(state).is_ok()
            && (!are_files_here || self.snapshots_to_undo(state).await.is_ok())
    }

    async fn can_discard(&self, state: &TaskState, are_files_here: bool) -> bool {
        match worktree_of(state) {
            Ok(worktree) if !state.record.is_discarded => {
                !are_files_here || self.refuse_if_in_use(&worktree.root).await.is_ok()
            }
            _ => false,
        }
    }
}

fn next_landing_step(task: &TaskView, turns: &[Turn]) -> Option<TaskAction> {
    let Some(landed) = &task.landed else {
        // `land` would still work, but the operator has turned this work down.
        return (!task.discarded).then_some(TaskAction::Land);
    };
    // A push sends the branch's tip, which only the report of its last task shows whole.
    let is_on_branch =
        |turn: &&Turn| turn.task.landed.as_ref().is_some_and(|it| it.branch == landed.branch);
    let is_tip = turns.iter().rfind(is_on_branch)?.task.task_id == task.task_id;
    let step = if landed.pushed { TaskAction::OpenPullRequest } else { TaskAction::Push };
    (is_tip && (!landed.pushed || landed.pull_request.is_none())).then_some(step)
}
