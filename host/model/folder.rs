//! The native side of the `workspace` interface in `wit/plugin.wit`.

use std::fmt::Debug;

use super::changes::FileChange;

/// The task's folder, read-only. Its methods block.
pub trait Workspace: Debug + Send + Sync + std::panic::RefUnwindSafe {
    /// One folder's entries, by name.
    fn list_folder(&self, path: &str) -> Result<Vec<FolderEntry>, String>;

    /// A whole file as text, or `None` if it is longer than `most_bytes`.
    fn read_file(&self, path: &str, most_bytes: usize) -> Result<Option<String>, String>;

    /// What the stages that have ended have changed, all together.
    fn changes(&self) -> Result<Vec<FileChange>, String>;

    /// The same as a patch.
    fn diff(&self) -> Result<String, String>;
}

/// A file or a folder in a [`Workspace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FolderEntry {
    /// Its name within its folder.
    pub name: String,
    /// Whether it can be listed in its turn.
    pub is_folder: bool,
    /// In bytes.
    pub size: u64,
}
