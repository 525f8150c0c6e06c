//! Decides whether a queued task that says nothing on the matter gets a worktree.

use std::fmt;
use std::path::Path;

use anyhow::Result;

use hermes_config::{Config, Home};
use hermes_core::task::{Task, WorktreeChoice};
use hermes_git::{Repository, Worktree, off_thread, top_of};

/// Each variant is a reason why a worktree would not have the files that the task is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unsuited {
    NoRepository,
    NoCommit,
    /// The folder is ignored, or has not been committed.
    NotInCommit,
    /// Another task's change lies uncommitted in the folder.
    InWorktree,
}

impl fmt::Display for Unsuited {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoRepository => "it is in no git repository",
            Self::NoCommit => "its repository has no commit yet",
            Self::NotInCommit => "git has no commit of that folder",
            Self::InWorktree => "that is another task's worktree already",
        })
    }
}

/// Says whether the task leaves it to the queue to decide where it works.
pub fn leaves_place_open(task: &Task) -> bool {
    let has_asked = match task.placement {
        WorktreeChoice::AsAsked => task.worktree,
        WorktreeChoice::InPlace => true,
        WorktreeChoice::WorktreeByDefault => false,
    };
    let has_place = task.base.is_some() || task.repo.is_some() || task.continuation.is_some();
    // A folder on another host of the fleet cannot be looked at from here.
    !has_asked && !has_place && task.host.is_none()
}

/// Says why a worktree would not have this folder, or returns `None` if it would. The folder is
/// given by its real path.
pub async fn why_no_worktree(home: &Home, config: &Config, dir: &Path) -> Result<Option<Unsuited>> {
    if top_of(dir).is_none() {
        return Ok(Some(Unsuited::NoRepository));
    }
    if Worktree::around(home, config, dir).is_some() {
        return Ok(Some(Unsuited::InWorktree));
    }
    let dir = dir.to_owned();
    off_thread(move || {
        let repository = Repository::find(&dir)?;
        let Some(head) = repository.commit("HEAD") else { return Ok(Some(Unsuited::NoCommit)) };
        Ok((!repository.has_folder(&head, &dir)?).then_some(Unsuited::NotInCommit))
    })
    .await
}
