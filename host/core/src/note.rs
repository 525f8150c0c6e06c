//! This module defines the notes in a task's log that a reader may want to treat in its own way.

use std::fmt;

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::event::Event;

/// A note tells of something that the host does during a task.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Note {
    /// A stage of a workflow starts.
    Stage { number: usize, name: String, tools: Vec<String> },
    /// An attempt has failed, and its changes have been put back.
    AttemptUndone { number: u32, changes: Vec<String> },
    /// The task waits for another that works in the same folder.
    FolderInUse { holder: String },
    /// The run has a shell and no sandbox.
    Unsandboxed,
    /// The run has reached a host through the sandbox's proxy.
    Reached { host: String },
    /// The task asked to be landed, and has not been. The command lands it.
    NotLanded { cause: String, command: String },
}

impl Note {
    pub fn to_event(&self, task_id: &str) -> Event {
        Event::new(task_id, "note", json!({ "text": self.to_string(), "about": self }))
    }
}

/// A note is shown in the command line's words.
impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stage { number, name, tools } => {
                write!(out, "stage {number}, {name}: {}", tools.join(", "))
            }
            Self::AttemptUndone { number, changes } => write!(
                out,
                "attempt {number} has failed, and is undone: {}. `diff --attempt {number}` shows \
                 it. Starting afresh",
                changes.join(", ")
            ),
            Self::FolderInUse { holder } => write!(
                out,
                "waiting for task {holder}, which works in the same folder; --worktree avoids that"
            ),
            Self::Unsandboxed => write!(
                out,
                "not sandboxed: with Bash, this run can do all that you can. --sandbox keeps it to \
                 its folder"
            ),
            Self::Reached { host } => write!(out, "sandbox: reached {host}"),
            Self::NotLanded { cause, command } => {
                write!(out, "not landed by itself: {cause}. To land it by hand, run `{command}`")
            }
        }
    }
}
