//! Records where a repository stands apart from its files: HEAD, one branch, and what is staged.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::repository::Repository;
use super::unfinished::Unfinished;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The head is the full name of the branch that is checked out, or a commit.
    head: String,
    /// This branch was checked out when the task started. `tip` is its commit, if it has one.
    branch: Option<String>,
    pub tip: Option<String>,
    /// HEAD is at this commit, if it has left the task's branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    elsewhere: Option<String>,
    #[serde(default)]
    pub(crate) unfinished: Unfinished,
}

impl Position {
    /// Reads the present position. `start` is the task's first position, or `None` if this call
    /// reads the first one.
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
        let (tip, elsewhere) = match &branch {
            Some(name) if branch != own_branch => (repository.commit(name), commit),
            _ => (commit, None),
        };
        Ok(Self { head, branch, tip, elsewhere, unfinished: Unfinished::read(repository) })
    }

    /// Returns the commit that is checked out.
    pub fn head_commit(&self) -> Option<&str> {
        self.elsewhere.as_deref().or(self.tip.as_deref())
    }

    /// Returns the short name of the branch that is checked out.
    pub fn head_branch(&self) -> Option<&str> {
        self.head.strip_prefix("refs/heads/")
    }

    pub fn branch_name(&self) -> Option<&str> {
        self.branch.as_deref()?.strip_prefix("refs/heads/")
    }

    /// Returns the commit whose files are checked out, as far as it can still be found.
    pub fn checked_out(&self, repository: &Repository) -> Option<String> {
        match self.branch.as_ref() == Some(&self.head) {
            true => self.tip.clone(),
            false => self.elsewhere.clone().or_else(|| repository.commit(&self.head)),
        }
    }

    /// Says whether HEAD or the task's branch differs between the two positions.
    pub fn is_elsewhere_than(&self, other: &Self) -> bool {
        self.head != other.head || self.tip != other.tip || self.elsewhere != other.elsewhere
    }

    /// Takes over the other position's stashes and merge under way, and keeps this position's own
    /// commits.
    pub fn take_unfinished_of(&mut self, other: &Self) {
        self.unfinished = other.unfinished.clone();
    }

    /// Refuses a move that would drop commits which were made after the task.
    pub fn check_move(&self, repository: &Repository, from: &Self, to: &Self) -> Result<()> {
        let lock = repository.git_dir.join("index.lock");
        ensure!(!lock.exists(), "git is at work there. If it is not, delete {}", lock.display());
        self.unfinished.check_move(&from.unfinished, &to.unfinished)?;
        ensure!(
            from.tip == to.tip || self.head == from.head || self.head == to.head,
            "the task made commits on {}, which is no longer checked out. Check it out first",
            self.branch_name().unwrap_or("a detached HEAD")
        );
        ensure!(
            from.tip == to.tip || self.tip == from.tip || self.tip == to.tip,
            "{} has moved on since the task, which made commits on it. Use `git revert` on them instead",
            self.branch_name().unwrap_or("HEAD")
        );
        Ok(())
    }

    /// Changes whatever differs between `from` and `target` and is still as it was at `from`. No
    /// file is touched. Returns whether the index belongs to one of those two positions.
    pub fn carry_out_move(
        &self,
        repository: &Repository,
        from: &Self,
        target: &Self,
    ) -> Result<bool> {
        let git = repository.git()?;
        if let Some(branch) = &self.branch
            && from.tip != target.tip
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
        if self.head != from.head && self.head != target.head {
            // The user has gone elsewhere since, and the index belongs to that place.
            return Ok(false);
        }
        self.unfinished.carry_out_move(repository, &from.unfinished, &target.unfinished)?;
        if self.head != target.head {
            match target.head.starts_with("refs/") {
                true => git.run(&["symbolic-ref", "-m", REFLOG_NOTE, "HEAD", &target.head])?,
                false => {
                    git.run(&["update-ref", "--no-deref", "-m", REFLOG_NOTE, "HEAD", &target.head])?
                }
            };
        }
        Ok(true)
    }
}

const REFLOG_NOTE: &str = "hermes-host undo";
