//! Makes and removes a task's own git worktree and branch.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use tokio::process::Command;

use super::git::{Git, fields, off_thread, path};
use super::landing::Checkout;
use super::repository::{Repository, top_of};
use super::{checkout, crypt, rebuildable};
use hermes_config::{Config, Home};
use hermes_util::files::{expand_tilde, make_private_dir};
use hermes_util::text::{one_line, short_digest, short_id};
use hermes_util::tree::remove_whole;

/// A worktree's folder is named after the task that made it.
#[derive(Clone, Debug)]
pub struct Worktree {
    pub root: PathBuf,
}

/// A starter runs a checkout so that it ends with its host, and is over before another begins.
#[async_trait]
pub trait Starter: Sync {
    /// Returns how the command has ended, and the end of what it wrote to its standard error.
    async fn run_to_end(
        &self,
        command: &(dyn Fn() -> Command + Sync),
    ) -> std::io::Result<(ExitStatus, Vec<u8>)>;
}

impl Worktree {
    /// Returns the folder in which all worktrees lie. By default it is beside the host's home,
    /// because the gate refuses edits inside the home.
    pub fn parent_folder(home: &Home, config: &Config) -> PathBuf {
        let mut beside_home = home.root().as_os_str().to_owned();
        beside_home.push("-worktrees");
        match config.worktree_dir.as_deref().map(expand_tilde) {
            // The hosts of a fleet on one machine may all have the same config.
            Some(folder) if home.is_in_fleet() => {
                folder.join(short_digest(&home.root().to_string_lossy()))
            }
            Some(folder) => folder,
            None => beside_home.into(),
        }
    }

    pub fn for_task(home: &Home, config: &Config, task_id: &str) -> Result<Self> {
        Ok(Self { root: Self::real_parent(home, config)?.join(task_id) })
    }

    /// Returns the real path of the worktrees' folder, which is made if need be.
    pub(super) fn real_parent(home: &Home, config: &Config) -> Result<PathBuf> {
        let parent = Self::parent_folder(home, config);
        let cure = || format!("cannot use {}. Set worktree-dir in config.toml", parent.display());
        let real =
            make_private_dir(&parent).and_then(|()| parent.canonicalize()).with_context(cure)?;
        ensure!(!real.starts_with(home.root()), "{}: that is inside the host's home", cure());
        Ok(real)
    }

    /// Returns `None` for a folder that the host cannot have made. A path may come from an edited
    /// memory file.
    pub fn at(root: impl Into<PathBuf>) -> Option<Self> {
        let worktree = Self { root: root.into() };
        uuid::Uuid::try_parse(&worktree.task_id()).is_ok().then_some(worktree)
    }

    /// Returns the worktree that holds this real path, if the path is in the host's folder for
    /// worktrees.
    pub fn around(home: &Home, config: &Config, real_dir: &Path) -> Option<Self> {
        let parent = Self::parent_folder(home, config).canonicalize().ok()?;
        let name = real_dir.strip_prefix(&parent).ok()?.iter().next()?;
        Self::at(parent.join(name))
    }

    /// Removes the worktree while no other is being made or removed, which would trip git.
    /// `project` is a folder of the user's own checkout, and `branch` goes with the worktree.
    pub async fn remove_in_turn(
        self,
        home: &Home,
        project: PathBuf,
        branch: Option<String>,
    ) -> Result<()> {
        let _one_at_a_time = home.wait_for_lock("worktrees").await?;
        off_thread(move || self.remove(Repository::find(&project).ok().as_ref(), branch.as_deref()))
            .await
    }

    pub fn task_id(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Finds the worktree's branch where no record names it.
    pub fn find_branch(&self, repository: &Repository) -> Option<String> {
        let id = self.task_id();
        let checked_out = Checkout::of(repository, self)?.branch()?;
        let is_its = checked_out.ends_with(&id) || checked_out.ends_with(&short_id(&id));
        Some(checked_out).filter(|name| is_its && name.starts_with("hermes/"))
    }

    /// Returns the ref that keeps this worktree's starting commit in a mirror.
    pub(super) fn start_ref(&self) -> String {
        format!("refs/hermes/start/{}", self.task_id())
    }

    /// Returns the folder in this worktree that matches a folder of the user's own checkout.
    pub fn twin_of(&self, dir: &Path) -> Result<PathBuf> {
        ensure!(self.root.is_dir(), "the worktree {} is gone", self.root.display());
        let top = top_of(dir).context("the task's folder is in no repository any more")?;
        let twin: PathBuf = self.root.join(dir.strip_prefix(top)?).components().collect();
        fs::create_dir_all(&twin)?;
        ensure!(
            twin.canonicalize()? == twin,
            "at its start, the task's folder is a link. Commit the folder first"
        );
        Ok(twin)
    }

    /// Checks a commit out, with its submodules and the files that `copy` names. Returns remarks.
    pub async fn create(
        &self,
        home: &Home,
        starter: &dyn Starter,
        request: checkout::Request,
    ) -> Result<Vec<String>> {
        let own = request.clone();
        let git = off_thread(move || {
            let git = Git::new(&own.repository.root);
            match own.is_trusted {
                true => Ok(crypt::from_any_worktree(&own.repository, git)),
                false => own.repository.disarm(git),
            }
        })
        .await?;
        let root = self.root.to_string_lossy();
        let mut add = vec!["worktree", "add", "--quiet", "--force", "--force"];
        match &request.branch {
            Some(branch) => add.extend(["-B", branch]),
            None => add.push("--detach"),
        }
        add.extend([&*root, &request.start]);
        // Git trips over another worktree that is only half made.
        let lock = home.wait_for_lock("worktrees").await?;
        // An earlier try may have left the worktree, or a part of it, and git would not reuse its
        // branch.
        if self.root.exists() {
            let (old, repository) = (self.clone(), request.repository.clone());
            off_thread(move || old.remove_folder(Some(&repository))).await?;
        }
        let ended = starter.run_to_end(&|| git.command(&add)).await;
        drop(lock);
        let (status, complaint) = ended.context("cannot start git")?;
        ensure!(status.success(), "{}", one_line(&String::from_utf8_lossy(&complaint), 300));
        let root = self.root.clone();
        off_thread(move || {
            crypt::unlock_worktree(&request.repository, &root)?;
            checkout::complete(&request, &root)
        })
        .await
    }

    /// Says whether a worktree with no snapshots is untouched. It must have no edits, no ignored
    /// file that cannot be rebuilt, and no commit that only its branch holds.
    pub fn is_untouched(&self, branch: Option<&str>) -> Result<bool> {
        let own = Repository::find(&self.root)?;
        ensure!(own.root == self.root, "it is no worktree any more");
        let others = format!("--exclude={}", branch.unwrap_or("HEAD"));
        let tip = branch.and_then(|name| own.commit(&format!("refs/heads/{name}")));
        let tip = tip.as_deref().unwrap_or("HEAD");
        let arguments =
            ["rev-list", "-1", "HEAD", tip, "--not", &others, "--branches", "--remotes", "--tags"];
        let ignored = own.git()?.run(&[
            "status",
            "--porcelain",
            "-z",
            "--ignored=matching",
            "--untracked-files=normal",
            "--ignore-submodules=dirty",
        ])?;
        let can_go = |entry: &[u8]| {
            let file = entry.strip_prefix(b"!! ").map(|file| self.root.join(path(file)));
            file.is_some_and(|file| rebuildable::ignored_entry(&file).is_some())
        };
        Ok(fields(&ignored).all(can_go) && own.reader().run(&arguments)?.is_empty())
    }

    /// Removes the folder and the branch from the user's repository, whatever they hold.
    pub fn remove(&self, repository: Option<&Repository>, branch: Option<&str>) -> Result<()> {
        self.remove_folder(repository)?;
        let Some(repository) = repository else { return Ok(()) };
        if repository.commit(&self.start_ref()).is_some() {
            repository.reader().run(&["update-ref", "--no-deref", "-d", &self.start_ref()])?;
        }
        if let Some(branch) = branch
            && let Some(tip) = repository.commit(&format!("refs/heads/{branch}"))
            && !repository.is_checked_out(branch)?
        {
            repository.delete_branch(branch, &tip)?;
        }
        Ok(())
    }

    pub(super) fn remove_folder(&self, repository: Option<&Repository>) -> Result<()> {
        remove_whole(&self.root)
            .with_context(|| format!("cannot remove {}", self.root.display()))?;
        let Some(repository) = repository else { return Ok(()) };
        // The worktree may not be registered any more.
        _ = Git::new(&repository.common_dir).run(&[
            Path::new("worktree"),
            "remove".as_ref(),
            "-ff".as_ref(),
            &self.root,
        ]);
        Ok(())
    }
}
