//! Makes a throw-away worktree, in which commands can be tried on a commit.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checkout::Request;
use super::git::off_thread;
use super::repository::Repository;
use super::worktree::{Starter, Worktree};
use hermes_config::{Config, Home};
use hermes_util::files::{make_private_dir, private_file};

/// A bench has no branch, and is removed when it is dropped.
pub struct Bench {
    worktree: Worktree,
    origin: Repository,
    _in_use: File,
}

impl Bench {
    pub async fn create(
        home: &Home,
        config: &Config,
        starter: &dyn Starter,
        request: Request,
    ) -> Result<Self> {
        let folder = Worktree::real_parent(home, config)?.join("benches");
        make_private_dir(&folder)?;
        let root = folder.join(uuid::Uuid::new_v4().to_string());
        let in_use = private_file().append(true).open(lock_of(&root))?;
        in_use.lock()?;
        let origin = request.repository.clone();
        let bench = Self { worktree: Worktree { root }, origin, _in_use: in_use };
        off_thread(move || clear_abandoned(&folder)).await?;
        bench.worktree.create(home, starter, Request { branch: None, ..request }).await?;
        Ok(bench)
    }

    pub fn root(&self) -> &Path {
        &self.worktree.root
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // What stays is cleared when the next bench is made.
        _ = self.worktree.remove_folder(Some(&self.origin));
        _ = fs::remove_file(lock_of(self.root()));
    }
}

/// Removes the benches of hosts that were killed.
fn clear_abandoned(folder: &Path) -> Result<()> {
    for root in fs::read_dir(folder)?.flatten().map(|it| it.path()).filter(|it| it.is_dir()) {
        if File::open(lock_of(&root)).is_ok_and(|lock| lock.try_lock().is_err()) {
            continue;
        }
        let origin = Repository::find(&root).ok().filter(|it| it.root == root);
        _ = fs::remove_file(lock_of(&root));
        _ = Worktree { root }.remove_folder(origin.as_ref());
    }
    Ok(())
}

fn lock_of(root: &Path) -> PathBuf {
    root.with_extension("lock")
}
