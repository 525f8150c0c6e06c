//! Handles paths by their text alone, with no look at the disk.

use std::path::{Component, Path, PathBuf};

/// Returns the path without `.` and `..`. No link is followed.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}
