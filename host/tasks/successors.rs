//! The requests that come of an ended task: a retry, and a follow-up.

use std::path::Path;

use super::{Refusal, Tasks};
use crate::model::state::TaskState;
use crate::model::task::{Continuation, Task};
use crate::util::error::Result;
use crate::util::redact::MARK;
use crate::util::text::clip;

impl Tasks {
    /// An ended task's request, for a new task that does it again.
    pub async fn retry_of(&self, id: &str) -> Result<Task, Refusal> {
        let state = self.ended(id, "retried").await?;
        if state.task.text.is_empty() || (state.is_from_memory && state.task.text.contains(MARK)) {
            return Err(Refusal::Conflict(
                "the task's text is not known whole any more. Submit it again yourself".into(),
            ));
        }
        Ok(Task { parent_id: Some(state.id), ..state.task.without_sender() })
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
}
