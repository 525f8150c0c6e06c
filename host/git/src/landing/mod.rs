//! This module turns tasks' work into a branch, and takes that branch to its remote.
//!
//! A [`Builder`] makes the commits, and moves no ref. [`History`] says whose each commit is.
//! [`UsersGit`] signs and pushes as the user's own git would.

mod builder;
mod checkout;
mod history;
mod leftovers;
mod patches;
mod pull_request;
mod rebase;
mod remote;
mod tree;
mod users_git;

pub use self::builder::Builder;
pub use self::checkout::Checkout;
pub use self::history::{History, Logged, OwnCommits};
pub use self::leftovers::{Leftovers, made_by_setup};
pub use self::pull_request::PullRequest;
pub use self::rebase::{Moved, move_onto};
pub use self::remote::{Fetched, Remotes};
pub use self::tree::{tree_with_changes, with_patch};
pub use self::users_git::UsersGit;
