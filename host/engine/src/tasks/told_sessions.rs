//! Erases the sessions of other tasks that hold a forgotten task's text.
//!
//! A session keeps all that its agent was told. That includes the tasks that its task continues,
//! and those that the agent was given as examples. A session's format is the agent's own, so the
//! session is deleted whole.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::Path;

use super::Tasks;
use hermes_core::state::{Phase, TaskState};
use hermes_sandbox::remove_sessions;
use hermes_store::Selection;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{make_private_dir, private_file};

impl Tasks {
    /// A task that is still at work needs its session, which is noted for later.
    pub(super) async fn erase_sessions_told_of(&self, forgotten: &[String]) -> Result<()> {
        let mut told = self.store.tasks(Selection::Mentioning(forgotten.into())).await?;
        told.retain(|state| {
            let has_recalled = state.record.recalled.iter().any(|id| forgotten.contains(id));
            has_recalled || continues_any(state, forgotten)
        });
        self.erase_sessions(told).await
    }

    /// Erases the sessions that were noted for later, once their tasks have ended.
    pub(super) async fn erase_postponed_sessions(&self) -> Result<()> {
        let folder = self.config.home.sessions_to_erase();
        let notes = fs::read_dir(&folder).into_iter().flatten().flatten();
        let ids: Vec<_> = notes.filter_map(|note| note.file_name().into_string().ok()).collect();
        for id in ids {
            let state = self.store.task(&id).await?;
            if state.as_ref().is_some_and(|state| state.phase != Phase::Ended) {
                continue;
            }
            self.erase_sessions(state.into_iter().collect()).await?;
            // Until the task ended, its state held the prompt of its stage. This call scrubs that
            // prompt away.
            self.store.erase(Vec::new()).await?;
            _ = fs::remove_file(folder.join(id));
        }
        Ok(())
    }

    /// Erases the prompts and sessions of these tasks, and those of their follow-ups, which start as copies.
    async fn erase_sessions(&self, mut tasks: Vec<TaskState>) -> Result<()> {
        let mut seen = BTreeSet::new();
        while !tasks.is_empty() {
            let ids: Vec<String> = tasks.iter().map(|state| state.id.clone()).collect();
            for id in &ids {
                self.delete_prompts(id).await?;
            }
            let home = self.config.home.clone();
            blocking(move || {
                for state in &tasks {
                    match state.phase {
                        Phase::Ended => remove_sessions(home.root(), &state.id),
                        _ if state.lease.is_some() || state.record.has_spawned => {
                            postpone(&home.sessions_to_erase(), &state.id)
                        }
                        // The task has not started, and will be told only of what is left when it
                        // does.
                        _ => Ok(()),
                    }
                    .at(home.root())?;
                }
                Ok(())
            })
            .await?;
            seen.extend(ids.iter().cloned());
            tasks = self.store.tasks(Selection::Mentioning(ids.clone())).await?;
            tasks.retain(|state| continues_any(state, &ids) && !seen.contains(&state.id));
        }
        Ok(())
    }
}

fn continues_any(state: &TaskState, ids: &[String]) -> bool {
    state.task.continuation.as_ref().is_some_and(|earlier| ids.contains(&earlier.task_id))
}

fn postpone(folder: &Path, task_id: &str) -> io::Result<()> {
    make_private_dir(folder)?;
    // An id may come from an edited memory file, so it gets no say in the folder.
    private_file().append(true).open(folder.join(task_id.replace('/', "_"))).map(drop)
}
