//! All git that the host runs on a task's behalf.

mod git;
mod worktree;

pub use self::worktree::{Worktree, repository_of};
