//! This module decides which folders get in each other's way.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Says whether work in one folder could touch the other.
pub fn overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// This set holds the folders that are taken, and checking one stays quick among thousands.
#[derive(Default)]
pub struct TakenFolders(BTreeSet<PathBuf>);

impl TakenFolders {
    /// Takes the folder in any case, and says whether it was free.
    pub fn take(&mut self, folder: PathBuf) -> bool {
        // Paths sort by their parts, so all that lie inside a folder come straight after it.
        let mut from_here = self.0.range(folder.clone()..);
        let is_free = !from_here.next().is_some_and(|taken| taken.starts_with(&folder))
            && !folder.ancestors().any(|above| self.0.contains(above));
        self.0.insert(folder);
        is_free
    }
}
