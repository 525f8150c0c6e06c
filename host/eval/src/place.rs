//! This module says where the host keeps what belongs to one eval file.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use hermes_config::Home;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::text::short_digest;

/// An eval's place lies in the host's home, which the gate and the sandbox keep from every agent.
pub struct Place {
    pub name: String,
    pub root: PathBuf,
}

impl Place {
    /// `file` is a real path.
    pub fn of(home: &Home, file: &Path) -> Self {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let stem: String = stem.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        let name = format!("{stem}-{}", short_digest(&file.to_string_lossy()));
        Self { root: home.evals().join(&name), name }
    }

    /// Locks the place, since two commands at once would each spend the whole budget. Dropping the
    /// file releases the lock.
    pub fn lock(&self, home: &Home) -> Result<File> {
        let file = home.lock_file(&format!("eval-{}", self.name))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(Error::Busy(
                "another `eval` is running this file. Wait for it, or stop it".into(),
            )),
            Err(TryLockError::Error(error)) => Err(error).at(&self.root),
        }
    }

    pub(super) fn ledger(&self) -> PathBuf {
        self.root.join("trials.jsonl")
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// Returns the folder with the memory, store and snapshots of the trial that is running.
    pub(super) fn trial_state(&self) -> PathBuf {
        self.root.join("trial")
    }
}
