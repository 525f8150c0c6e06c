//! Keeps a look at the folder from reading anything outside it while an agent works there.
//!
//! A command could swap a folder for a link between the host's listing and its reading. So the git
//! that reads the files runs in a sandbox too, where such a link leads nowhere.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::Result;

use super::TaskSnapshots;
use super::vault::Vault;
use hermes_util::files::replace_quickly;

impl TaskSnapshots {
    pub fn vault_path(&self) -> &Path {
        self.vault.path()
    }

    /// Has files read through this command until the task's last snapshot, by any process. The
    /// command runs a git that sees the folder and [the vault](Self::vault_path).
    pub fn read_through(&self, command: &[OsString]) -> Result<()> {
        Ok(replace_quickly(&self.folder.join(FENCE), &serde_json::to_vec(command)?)?)
    }

    pub(super) fn drop_fence(&self) {
        _ = fs::remove_file(self.folder.join(FENCE));
    }

    /// Returns the vault for work that reads the folder's files.
    pub(super) fn fenced_vault(&self) -> Vault {
        let stored = fs::read(self.folder.join(FENCE)).unwrap_or_default();
        self.vault.clone().through(serde_json::from_slice(&stored).unwrap_or_default())
    }
}

const FENCE: &str = "fence";
