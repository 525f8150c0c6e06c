//! A task's own git worktree and branch.

use std::path::{Path, PathBuf};

use super::git::git;
use crate::config::{Config, Home};
use crate::launch::Launcher;
use crate::util::error::{Error, Result};
use crate::util::files::{expand_tilde, make_private_dir};

pub struct Worktree {
    pub root: PathBuf,
    /// The task's folder, as it is in the worktree.
    pub dir: PathBuf,
    pub branch: String,
}

/// The top of the repository that holds `dir`.
pub async fn repository_of(dir: &Path) -> Result<PathBuf> {
    let top = async {
        git(&Launcher::default(), dir, &["rev-parse", "--verify", "HEAD"]).await?;
        git(&Launcher::default(), dir, &["rev-parse", "--show-toplevel"]).await
    };
    top.await.map(PathBuf::from).map_err(|why| {
        Error::Usage(format!(
            "a worktree needs a git repository with a commit, and {} is in none: {why}",
            dir.display()
        ))
    })
}

impl Worktree {
    /// The worktree that an earlier host made for this task.
    pub async fn reopen(root: PathBuf, dir: &Path, task_id: &str) -> Result<Self, String> {
        let repository = repository_of(dir).await.map_err(|error| error.to_string())?;
        let dir =
            root.join(dir.strip_prefix(repository).unwrap_or(Path::new(""))).components().collect();
        Ok(Self { root, dir, branch: format!("hermes/{task_id}") })
    }

    /// It lies beside the host's home, because the gate refuses edits inside that.
    pub async fn create(
        home: &Home,
        launcher: &Launcher,
        config: &Config,
        dir: &Path,
        task_id: &str,
    ) -> Result<Self, String> {
        let repository = &repository_of(dir).await.map_err(|error| error.to_string())?;
        let mut beside_home = home.root().as_os_str().to_owned();
        beside_home.push("-worktrees");
        let parent = config.worktree_dir.as_deref().map_or(beside_home.into(), expand_tilde);
        let refuse = |why: String| {
            format!(
                "Cannot make a worktree in {}: {why}. Set worktree-dir in config.toml.",
                parent.display()
            )
        };
        let real = make_private_dir(&parent)
            .and_then(|()| parent.canonicalize())
            .map_err(|error| refuse(error.to_string()))?;
        if real.starts_with(home.root()) {
            return Err(refuse("that is inside the host's home".into()));
        }
        let (root, branch) = (real.join(task_id), format!("hermes/{task_id}"));
        // Git trips over another worktree that is only half made.
        let _lock = home.wait_for_lock("worktrees").await.map_err(|error| error.to_string())?;
        // A host that was killed during the checkout has left a part of it.
        if root.exists() {
            std::fs::remove_dir_all(&root).map_err(|error| refuse(error.to_string()))?;
        }
        let add = [
            "worktree",
            "add",
            "--quiet",
            "--force",
            "--force",
            "-B",
            &branch,
            &root.to_string_lossy(),
        ];
        git(launcher, repository, &add).await.map_err(refuse)?;
        let dir: PathBuf =
            root.join(dir.strip_prefix(repository).unwrap_or(Path::new(""))).components().collect();
        std::fs::create_dir_all(&dir).map_err(|error| refuse(error.to_string()))?;
        match dir.canonicalize().is_ok_and(|real| real == dir) {
            true => Ok(Self { root, dir, branch }),
            false => Err("In the repository's last commit, the task's folder is a link. Commit the folder first.".into()),
        }
    }
}
