//! Keeps a task's worktree in step with its branch.
//!
//! While an agent works, the worktree has the branch checked out. A landing sets the branch free, so
//! that the user can check it out and no `undo` moves it. A follow-up takes it again.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::history::History;
use crate::crypt::from_any_worktree;
use crate::git::{fields, path};
use crate::repository::Repository;
use crate::worktree::Worktree;

pub struct Checkout(Repository);

impl Checkout {
    /// Finds the worktree from the user's own repository, since its `.git` file is the agent's.
    pub fn of(repository: &Repository, worktree: &Worktree) -> Option<Self> {
        let found = Repository::find(&worktree.root).ok()?;
        let is_own = found.root == worktree.root
            && found.git_dir.parent() == Some(&repository.common_dir.join("worktrees"));
        (is_own && found.common_dir == repository.common_dir).then_some(Self(found))
    }

    pub fn head(&self) -> Option<String> {
        self.0.commit("HEAD")
    }

    pub fn branch(&self) -> Option<String> {
        self.0.branch_of("HEAD")
    }

    /// Returns the commit that has the files of the last landing, as they were before any rebase.
    pub fn landed(&self) -> Option<String> {
        self.0.commit(LANDED)
    }

    /// Lets go of the branch, and changes nothing else.
    pub fn detach(&self) -> Result<()> {
        self.0.reader().run(&["update-ref", "--no-deref", "-m", REASON, "HEAD", "HEAD"]).map(drop)
    }

    /// Makes a commit the worktree's HEAD and index. No file and no branch changes.
    pub fn stand_on(&self, commit: &str) -> Result<()> {
        self.detach()?;
        self.0.git()?.run(&["reset", "--quiet", "--mixed", commit, "--"]).map(drop)
    }

    /// Notes that this commit has the worktree's files, which have been landed.
    pub fn settle_at(&self, commit: &str) -> Result<()> {
        self.0.reader().run(&["update-ref", LANDED, commit])?;
        self.stand_on(commit)
    }

    /// Checks a commit out, and puts the branch there unless the user has it checked out. Git
    /// refuses if that would overwrite an edit.
    pub fn switch_to(&self, commit: &str, branch: &str) -> Result<()> {
        let git = from_any_worktree(&self.0, self.0.git()?);
        let is_free = self.branch().as_deref() == Some(branch) || !self.0.is_checked_out(branch)?;
        let place = if is_free { &["-B", branch][..] } else { &["--detach"] };
        let options = ["checkout", "--quiet", "--no-recurse-submodules", "--no-overwrite-ignore"];
        git.run(&[&options, place, &[commit, "--"]].concat()).map(drop)
    }

    pub fn fast_forward(&self, commit: &str, branch: &str) -> Result<()> {
        let is_behind =
            self.head().is_some_and(|head| History::of(&self.0).contains(commit, &head));
        ensure!(is_behind, "both have commits of their own");
        self.switch_to(commit, branch)
    }

    /// Returns the files that are not as HEAD has them.
    pub fn uncommitted_files(&self) -> Result<Vec<PathBuf>> {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=dirty",
        ];
        let listed = self.0.git()?.run(&status)?;
        Ok(fields(&listed).filter_map(|entry| entry.get(3..)).map(path).collect())
    }
}

const LANDED: &str = "refs/worktree/hermes-landed";
const REASON: &str = "hermes-host land";
