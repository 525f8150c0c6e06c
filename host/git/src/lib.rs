//! This crate holds all git that the host runs on a task's behalf: worktrees, snapshots, undoing
//! and landing. The gate and the sandbox run their own commands through its [`Git`].
//!
//! Most of the crate's work blocks, so callers go through [`off_thread`]. An agent may have
//! written anything in a folder, so [`Repository`] runs none of a repository's own hooks or
//! programs.

mod baseline;
mod bench;
mod blobs;
mod call;
mod checkout;
mod commit;
mod crypt;
mod foreign;
mod git;
mod landing;
mod mirror;
mod patch;
mod position;
mod rebuildable;
mod repository;
mod snapshots;
mod unfinished;
mod version;
mod worktree;

pub use self::baseline::Baseline;
pub use self::bench::Bench;
pub use self::call::{Call, CallError};
pub use self::checkout::Request as CheckoutRequest;
pub use self::commit::{Commit, Rewritten, reword_commits, sign_commits, signs_commits};
pub use self::crypt::{CryptKey, Direction};
pub use self::foreign::{Foreign, tracked_around};
pub use self::git::{Git, LEFT_BY_GIT, config_entry, named, off_thread};
pub use self::landing::{
    Builder, Checkout, Fetched, History, Leftovers, Logged, Moved, OwnCommits, PullRequest,
    Remotes, UsersGit, made_by_setup, move_onto, tree_with_changes, with_patch,
};
pub use self::mirror::Mirror;
pub use self::rebuildable::is_rebuildable;
pub use self::repository::{Repository, reach_of, top_of};
pub use self::snapshots::{
    Alarm, Author, BEAT, Content, Fingerprint, Luggage, Moment, Place, Pulse, Replica, Scan, Scope,
    Snapshot, Snapshots, Span, TaskSnapshots, TextChange, changed_at,
};
pub use self::version::check_version as check_git;
pub use self::worktree::{Starter, Worktree};
