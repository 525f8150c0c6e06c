//! This module is the native side of the `workspace` interface in `wit/plugin.wit`.

use std::fmt::Debug;

use super::changes::FileChange;

/// A workspace is a read-only view of the task's folder. Its methods block.
pub trait Workspace: Debug + Send + Sync + std::panic::RefUnwindSafe {
    /// Returns one folder's entries, in the order of their names.
    fn list_folder(&self, path: &str) -> Result<Vec<FolderEntry>, String>;

    /// Returns a whole file as text, or `None` if it is longer than `most_bytes`.
    fn read_file(&self, path: &str, most_bytes: usize) -> Result<Option<String>, String>;

    /// Returns what all the ended stages together have changed.
    fn changes(&self) -> Result<Vec<FileChange>, String>;

    /// Returns what all the ended stages together have changed, as a patch.
    fn diff(&self) -> Result<String, String>;

    /// Returns the patches of the commits that a landing would publish.
    #[doc(hidden)]
    fn history(&self) -> Result<String, String> {
        Ok(String::new())
    }
}

/// An entry is a file or a folder in a [`Workspace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FolderEntry {
    /// The entry has this name within its folder.
    pub name: String,
    /// An entry that is a folder can be listed in its turn.
    pub is_folder: bool,
    /// The size is in bytes.
    pub size: u64,
}

impl FolderEntry {
    #[doc(hidden)]
    pub fn new(name: String, is_folder: bool, size: u64) -> Self {
        Self { name, is_folder, size }
    }
}
