//! This module reads the host's PATH, and finds the programs on it.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hermes_util::path::without_dots;

/// Returns the absolute folders of the host's PATH.
pub fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

pub fn joined(folders: impl IntoIterator<Item = PathBuf>) -> OsString {
    // The folders came from a PATH, so none holds a colon.
    std::env::join_paths(folders).unwrap_or_default()
}

/// Finds a program as a shell would, and returns where it lies.
pub fn find_program(name: &Path) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    if name.components().count() > 1 {
        return std::path::absolute(name).ok().map(|path| without_dots(&path));
    }
    search_path().into_iter().map(|folder| folder.join(name)).find(is_program)
}
