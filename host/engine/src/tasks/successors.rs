//! Builds the requests that come of an ended task: a retry, and a follow-up.

use std::path::Path;

use super::landing::is_all_on_branch;
use super::{Refusal, Tasks};
use hermes_core::remedy::Remedy;
use hermes_core::state::TaskState;
use hermes_core::task::{Continuation, Task};
use hermes_util::error::Result;
use hermes_util::text::{clip, short_id};

impl Tasks {
    /// Returns an ended task's request, for a new task that does it again.
    pub async fn retry_of(&self, id: &str) -> Result<Task, Refusal> {
        let state = self.ended_with_request(id, "retried").await?;
        Ok(Task { parent_id: Some(state.id), ..state.task.without_sender() })
    }

    /// Returns the request for a follow-up in the same folder and the same session.
    pub async fn follow_up(&self, id: &str, text: String) -> Result<Task, Refusal> {
        let state = self.ended_with_request(id, "continued").await?;
        let TaskState { record, task, .. } = &state;
        let has_worktree = match self.placement.other_keeper(&state).await? {
            Some(_) => !record.is_discarded,
            None => record.worktree.as_ref().is_some_and(|root| Path::new(root).is_dir()),
        };
        let is_gone = task.worktree && record.has_spawned && !has_worktree;
        if is_gone && !is_all_on_branch(&self.thread(id).await?) {
            return Err(Refusal::Barred(
                "the task's worktree has been removed, with work that was not landed.".into(),
                Remedy::Retry,
            ));
        }
        if !record.has_spawned {
            return Err(Refusal::Barred("the task's agent never started.".into(), Remedy::Retry));
        }
        let continuation = Continuation {
            task_id: state.id.clone(),
            pattern: record.pattern.clone(),
            runner: record.runner.clone(),
            session: state.run.session.clone(),
            worktree: record.worktree.clone(),
            was_undone: record.is_undone,
            briefing: String::new(),
        };
        Ok(Task {
            text,
            parent_id: Some(state.id),
            continuation: Some(continuation),
            attachments: Vec::new(),
            after: Vec::new(),
            ..state.task.without_sender()
        })
    }

    /// Gives a follow-up that is about to start the account of the tasks before it.
    pub async fn briefed(&self, mut state: TaskState) -> Result<TaskState> {
        let earlier = self.continued_by(&state).await?;
        let Some(continuation) = &mut state.task.continuation else { return Ok(state) };
        if earlier.is_empty() {
            // The earlier session would still know the forgotten task.
            continuation.session = None;
            continuation.briefing = AFTER_A_FORGOTTEN_TASK.into();
        } else {
            let turns: Vec<_> = earlier.iter().map(describe_turn).collect();
            continuation.briefing = format!(
                "An earlier session in this folder had this task: {}",
                turns.join("\n\nThen it was asked: ")
            );
        }
        Ok(state)
    }

    /// Returns the tasks that this one continues, oldest first. The list starts after the last one
    /// that has been forgotten.
    async fn continued_by(&self, follow_up: &TaskState) -> Result<Vec<TaskState>> {
        let mut earlier = Vec::new();
        while let Some(link) = &earlier.first().unwrap_or(follow_up).task.continuation {
            let state = match self.store.task(&link.task_id).await? {
                Some(state) => Some(state),
                None => self.memory.task(&link.task_id).await?.map(TaskState::from_memory),
            };
            let Some(state) = state else { break };
            earlier.insert(0, state);
        }
        Ok(earlier)
    }

    /// Memory has no record of a task's check, cap or sandbox, so nothing starts from memory alone.
    async fn ended_with_request(&self, id: &str, action: &str) -> Result<TaskState, Refusal> {
        let state = self.ended(id, action).await?;
        if state.is_from_memory || state.task.text.is_empty() {
            return Err(Refusal::Conflict(format!(
                "the task cannot be {action}, because its request is not known whole: it was \
                 imported, an earlier release did not keep it, or store.db was lost. Submit it \
                 again yourself, with its check, cost cap and sandbox. `show {}` gives its text",
                short_id(id)
            )));
        }
        Ok(state)
    }
}

fn describe_turn(TaskState { task, record, .. }: &TaskState) -> String {
    let changes = match &record.changes {
        Some(changes) => changes.lines(100).join("\n"),
        None => "(not known)".into(),
    };
    format!(
        "{}\n\nIt ended as {}, and said:\n{}\n\nIt changed:\n{changes}",
        task.text,
        record.status,
        clip(&record.summary, 10_000),
    )
}

const AFTER_A_FORGOTTEN_TASK: &str =
    "An earlier session worked in this folder. No record of it is left but the files.";
