//! Where a repository stands beside its files: HEAD, one branch, and what is staged.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::repository::{Repository, entries, set_entries};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The full name of the branch that is checked out, or a commit.
    head: String,
    /// The branch that was checked out when the task started, and its commit if it has one.
    branch: Option<String>,
    pub tip: Option<String>,
}

/// One end of a move: a position, and a copy of the index as it was then.
pub struct Stand<'a> {
    pub position: &'a Position,
    pub index: &'a Path,
}

impl Position {
    /// `start` is the task's first position, unless this is it.
    pub fn read(repository: &Repository, start: Option<&Self>) -> Result<Self> {
        let git = repository.reader();
        let (head, commit) = match git.text(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"])
        {
            Ok(both) => match both.split_once('\n') {
                Some((commit, "HEAD")) => (commit.to_owned(), Some(commit.to_owned())),
                Some((commit, branch)) => (branch.to_owned(), Some(commit.to_owned())),
                None => (both.clone(), Some(both)),
            },
            // The branch has no commit yet.
            Err(_) => (git.text(&["symbolic-ref", "HEAD"])?, None),
        };
        let own_branch = head.starts_with("refs/").then(|| head.clone());
        let branch = start.map_or(own_branch.clone(), |start| start.branch.clone());
        let tip = match &branch {
            Some(name) if branch != own_branch => repository.commit(name),
            _ => commit,
        };
        Ok(Self { head, branch, tip })
    }

    pub fn branch_name(&self) -> Option<&str> {
        self.branch.as_deref()?.strip_prefix("refs/heads/")
    }

    /// Refuses a move that would drop commits which were made after it.
    pub fn check_move(&self, from: &Self, to: &Self) -> Result<()> {
        ensure!(
            from.tip == to.tip || self.tip == from.tip || self.tip == to.tip,
            "{} has moved on since the task, which made commits on it. Use `git revert` on them instead",
            self.branch_name().unwrap_or("HEAD")
        );
        Ok(())
    }

    /// Changes what differs between the two ends, and still is as at the first. No file is touched.
    pub fn carry_out_move(&self, repository: &Repository, from: Stand, to: Stand) -> Result<()> {
        let (git, target) = (repository.git()?, to.position);
        if let Some(branch) = &self.branch
            && from.position.tip != target.tip
            && self.tip != target.tip
        {
            let now = self.tip.as_deref().unwrap_or_default();
            match &target.tip {
                Some(tip) => {
                    git.run(&["update-ref", "--no-deref", "-m", REFLOG_NOTE, branch, tip, now])?
                }
                None => git.run(&["update-ref", "--no-deref", "-d", branch, now])?,
            };
        }
        if self.head != from.position.head && self.head != target.head {
            // The user has gone elsewhere since, and the index belongs to that place.
            return Ok(());
        }
        if self.head != target.head {
            match target.head.starts_with("refs/") {
                true => git.run(&["symbolic-ref", "-m", REFLOG_NOTE, "HEAD", &target.head])?,
                false => {
                    git.run(&["update-ref", "--no-deref", "-m", REFLOG_NOTE, "HEAD", &target.head])?
                }
            };
        }
        let read = |index| entries(&git.clone().with("GIT_INDEX_FILE", index));
        let (old, new, present) = (read(from.index)?, read(to.index)?, entries(&git)?);
        let paths = old.keys().chain(new.keys().filter(|path| !old.contains_key(*path)));
        let due = paths.filter(|path| {
            old.get(*path) != new.get(*path) && present.get(*path) == old.get(*path)
        });
        let changes: Vec<_> =
            due.map(|path| (path, new.get(path).map_or(&[][..], Vec::as_slice))).collect();
        if !changes.is_empty() {
            set_entries(&git, changes)?;
        }
        Ok(())
    }
}

const REFLOG_NOTE: &str = "hermes-host undo";
