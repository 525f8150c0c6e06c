//! Walks the task's folder for what would lead out of the sandbox: repositories, whose hooks the
//! user's git runs, and hard links to files elsewhere. No sandboxed process runs meanwhile.

use std::collections::HashMap;
use std::fs::{self, DirEntry, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::mounts::{Mount, Mounts};
use hermes_git::changed_at;

pub struct Survey {
    /// Each of these folders has a `.git`.
    pub repositories: Vec<PathBuf>,
    /// Each of these files has another name outside the folder.
    shared_files: Vec<(PathBuf, Metadata)>,
}

impl Survey {
    pub fn of(root: &Path) -> Self {
        let mut linked = HashMap::<_, Vec<_>>::new();
        let repositories = walk(root, None, |file| {
            if let Some(found) = file.metadata().ok().filter(|it| it.nlink() > 1) {
                linked.entry((found.dev(), found.ino())).or_default().push((file.path(), found));
            }
        });
        let shared = linked.into_values().filter(|names| names[0].1.nlink() > names.len() as u64);
        Self { repositories, shared_files: shared.flatten().collect() }
    }

    /// Puts a copy in the place of each shared file, as when pnpm or uv has linked it to the user's
    /// cache. A file that cannot be copied is read-only instead. Returns the number of copies.
    pub fn separate_shared_files(&self, mounts: &mut Mounts) -> Result<usize, String> {
        let is_left = |(path, found): &&(PathBuf, Metadata)| {
            found.len() > LARGEST_COPY || replace_by_copy(path, found).is_err()
        };
        let left: Vec<_> = self.shared_files.iter().filter(is_left).collect();
        if left.len() > MOST_READ_ONLY {
            return Err(format!(
                "The sandbox cannot protect {} files, such as {}, which are hard links to files \
                 elsewhere and cannot be copied. Give the task a worktree.",
                left.len(),
                left[0].0.display()
            ));
        }
        for (path, _) in &left {
            mounts.cover(path, Mount::ReadOnly(path.clone()));
        }
        Ok(self.shared_files.len() - left.len())
    }
}

/// Returns the folders that have a `.git` after a run that began at this time.
pub fn repositories_after_run(root: &Path, began: SystemTime) -> Vec<PathBuf> {
    walk(root, Some(began), |_| {})
}

/// Visits each plain file outside the `.git` folders, and returns the folders that have one.
fn walk(
    root: &Path,
    run_began: Option<SystemTime>,
    mut visit: impl FnMut(&DirEntry),
) -> Vec<PathBuf> {
    let (mut repositories, mut due) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = due.pop() {
        for entry in list(&folder, run_began).into_iter().flatten().flatten() {
            match entry.file_type() {
                _ if entry.file_name().eq_ignore_ascii_case(".git") => {
                    repositories.push(folder.clone());
                }
                Ok(kind) if kind.is_dir() => due.push(entry.path()),
                Ok(kind) if kind.is_file() => visit(&entry),
                _ => {}
            }
        }
    }
    repositories
}

/// Git can enter a folder that cannot be listed, so a run must not hide anything in one.
fn list(folder: &Path, run_began: Option<SystemTime>) -> io::Result<fs::ReadDir> {
    fs::read_dir(folder).or_else(|error| {
        let found = folder.symlink_metadata()?;
        if run_began.is_none_or(|began| changed_at(&found) < began) {
            return Err(error);
        }
        fs::set_permissions(folder, Permissions::from_mode(found.mode() | 0o700))?;
        fs::read_dir(folder)
    })
}

fn replace_by_copy(path: &Path, found: &Metadata) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    io::copy(&mut File::open(path)?, copy.as_file_mut())?;
    copy.as_file().set_permissions(found.permissions())?;
    copy.as_file().set_modified(found.modified()?)?;
    copy.persist(path)?;
    Ok(())
}

const LARGEST_COPY: u64 = 256 << 20;
/// Each of these files is a mount, which every process pays for as it starts.
const MOST_READ_ONLY: usize = 200;
