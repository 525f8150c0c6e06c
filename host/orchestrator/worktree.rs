//! A task's own git worktree and branch.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use super::Orchestrator;
use crate::config::Config;
use crate::util::error::{Error, Result};
use crate::util::files::{expand_tilde, make_private_dir};
use crate::util::text::one_line;

pub struct Worktree {
    pub root: PathBuf,
    /// The task's folder, as it is in the worktree.
    pub dir: PathBuf,
    pub branch: String,
}

/// The top of the repository that holds `dir`.
pub async fn repository_of(dir: &Path) -> Result<PathBuf> {
    let top = async {
        git(dir, &["rev-parse", "--verify", "HEAD"]).await?;
        git(dir, &["rev-parse", "--show-toplevel"]).await
    };
    top.await.map(PathBuf::from).map_err(|why| {
        Error::Usage(format!(
            "a worktree needs a git repository with a commit, and {} is in none: {why}",
            dir.display()
        ))
    })
}

impl Worktree {
    /// It lies beside the host's home, because the gate refuses edits inside that.
    pub async fn create(
        host: &Orchestrator,
        config: &Config,
        repository: &Path,
        dir: &Path,
        task_id: &str,
    ) -> Result<Self, String> {
        let mut beside_home = host.home.root().as_os_str().to_owned();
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
        if real.starts_with(host.home.root()) {
            return Err(refuse("that is inside the host's home".into()));
        }
        let (root, branch) = (real.join(task_id), format!("hermes/{task_id}"));
        // Git trips over another worktree that is only half made.
        let _lock =
            host.home.wait_for_lock("worktrees").await.map_err(|error| error.to_string())?;
        git(repository, &["worktree", "add", "--quiet", "-b", &branch, &root.to_string_lossy()])
            .await
            .map_err(refuse)?;
        let dir: PathBuf =
            root.join(dir.strip_prefix(repository).unwrap_or(Path::new(""))).components().collect();
        std::fs::create_dir_all(&dir).map_err(|error| refuse(error.to_string()))?;
        match dir.canonicalize().is_ok_and(|real| real == dir) {
            true => Ok(Self { root, dir, branch }),
            false => Err("In the repository's last commit, the task's folder is a link. Commit the folder first.".into()),
        }
    }
}

/// The repository's own hooks do not run.
async fn git(dir: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new("git");
    command
        .args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"])
        .args(arguments)
        .current_dir(dir);
    let output = command
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| format!("git: {error}"))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()),
        false => Err(one_line(&String::from_utf8_lossy(&output.stderr), 300)),
    }
}
