//! Moves a branch's commits onto another base, in a worktree that no agent has had.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::history::{History, Logged};
use super::users_git::UsersGit;
use crate::crypt::from_any_worktree;
use crate::git::{fields, path};
use crate::repository::Repository;

pub enum Moved {
    To(String),
    Conflict(Vec<PathBuf>),
}

/// `bench` has the branch's tip checked out. The commits after `fork` go onto `base`. If they hold
/// merges, whose resolutions a rebase would lose, the base is merged in instead.
pub fn move_onto(users: &UsersGit, bench: &Path, fork: &str, base: &str) -> Result<Moved> {
    let own = Repository::find(bench)?;
    let mut git = from_any_worktree(&own, own.git()?)
        .set("rerere.enabled", "false")
        .with("GIT_EDITOR", "true");
    let person = users.git().text(&["var", "GIT_COMMITTER_IDENT"])?;
    let (name, rest) = person.split_once(" <").unwrap_or_default();
    git = git.set("user.name", name).set("user.email", rest.split('>').next().unwrap_or_default());
    for key in ["rebase.updateRefs", "rebase.autoSquash", "rebase.autoStash", "submodule.recurse"] {
        git = git.set(key, "false");
    }
    let has_merges = History::of(&own).between("HEAD", [fork])?.iter().any(Logged::is_merge);
    let moved = match has_merges {
        true => git.run(&[
            "merge", "--quiet", "--no-ff", "--no-gpg-sign", "--no-verify-signatures", "-m",
            "Merge the base branch", base,
        ]),
        false => git.run(&["rebase", "--quiet", "--no-gpg-sign", "--onto", base, fork]),
    };
    let listed = git.run(&["diff-files", "-z", "--name-only", "--diff-filter=U"])?;
    let mut conflicts: Vec<_> = fields(&listed).map(path).collect();
    conflicts.dedup();
    if !conflicts.is_empty() {
        return Ok(Moved::Conflict(conflicts));
    }
    moved?;
    git.text(&["rev-parse", "HEAD"]).map(Moved::To)
}
