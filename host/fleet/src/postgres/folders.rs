//! This module names folders for the whole fleet. A path means something only on its own machine.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::connection::{Statement, sql};
use hermes_core::state::TaskState;

pub struct Folders {
    machine: PathBuf,
}

impl Folders {
    pub fn on(machine: &str) -> Self {
        Self { machine: Path::new("/machines").join(machine) }
    }

    pub fn key(&self, folder: &Path) -> PathBuf {
        self.machine.join(folder.strip_prefix("/").unwrap_or(folder))
    }

    /// Returns `None` for another machine's folder.
    pub fn local(&self, key: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(key.strip_prefix(&self.machine).ok()?))
    }

    pub fn key_of(&self, task: &TaskState) -> Option<PathBuf> {
        let folder = task.folder()?;
        Some(if task.task.repo.is_some() { movable_key(folder) } else { self.key(folder) })
    }
}

/// The worktree of a repository by URL may move between hosts, and keeps only its name.
pub fn movable_key(worktree: &Path) -> PathBuf {
    Path::new("/worktrees").join(worktree.file_name().unwrap_or_default())
}

pub fn to_bytes(key: &Path) -> Vec<u8> {
    key.as_os_str().as_bytes().into()
}

pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Keeps out any other transaction that takes this folder, or one above or below it.
pub fn lock(key: &Path) -> Vec<Statement<'static>> {
    let mut above: Vec<_> = key.ancestors().skip(1).map(to_bytes).collect();
    above.reverse();
    vec![
        sql!(
            "SELECT pg_advisory_xact_lock_shared(hashtextextended(encode(folder, 'hex'), 0))
             FROM unnest($1::bytea[]) folder",
            above
        ),
        sql!("SELECT pg_advisory_xact_lock(hashtextextended(encode($1, 'hex'), 0))", to_bytes(key)),
    ]
}
