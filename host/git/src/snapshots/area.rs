//! This module describes the part of the disk that a task's snapshots record.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::record::{Name, is_within};
use super::spans::has_own_clock;
use crate::repository::Repository;
use hermes_config::SnapshotLimits;
use hermes_util::json::any_path;

/// Paths are given from `root`, as git would give them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Area {
    #[serde(with = "any_path")]
    pub root: PathBuf,
    /// The prefix is the task's folder within the root.
    #[serde(with = "any_path")]
    pub prefix: PathBuf,
    pub repository: Option<Repository>,
    pub vault: String,
    pub limits: SnapshotLimits,
    /// The host's own folders are hidden, where they lie within the root.
    #[serde(default)]
    pub hidden: BTreeSet<Name>,
    /// The tasks before this one have left these copies of ignored files. The copies count as
    /// ignored.
    #[serde(default)]
    pub withheld: BTreeSet<Name>,
    /// The area is a worktree if the host has made it for the task, so that its files are copies of
    /// the user's.
    #[serde(default)]
    pub is_worktree: bool,
    /// Snapshots that have travelled have come from another host, and so lack the ignored files.
    #[serde(default)]
    pub has_travelled: bool,
}

/// This type lists the folders in an area.
#[derive(Default)]
pub struct Folders {
    /// The modes give each folder's permissions.
    pub modes: BTreeMap<PathBuf, u32>,
    /// These `.git` folders hold history that no snapshot does.
    pub histories: Vec<PathBuf>,
}

impl Area {
    pub fn hides(&self, path: &Path) -> bool {
        is_within(&self.hidden, path)
    }

    /// Returns the metadata of what lies at a path. No link is followed, on the way or at the end.
    pub fn look_at(&self, path: &Path) -> Option<Metadata> {
        self.root.join(path).symlink_metadata().ok().filter(|_| self.reaches(path))
    }

    /// Says whether only real folders, and no link, lie on the way to a file.
    pub fn reaches(&self, file: &Path) -> bool {
        file.ancestors().skip(1).all(|folder| {
            let whole = self.root.join(folder);
            whole.components().as_path().symlink_metadata().is_ok_and(|it| it.is_dir())
        })
    }

    /// Lists the area's folders, and enters none of the `skipped` ones.
    pub fn folders(&self, skipped: &BTreeSet<Name>) -> Folders {
        let (mut found, mut due) = (Folders::default(), vec![self.prefix.clone()]);
        // Each folder within a folder adds a link to it, but a server may not count them.
        let disk = self.root.metadata().ok().map(|root| root.dev());
        let local_disk = disk.filter(|_| !has_own_clock(&self.root));
        while let Some(folder) = due.pop() {
            for entry in fs::read_dir(self.root.join(&folder)).into_iter().flatten().flatten() {
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    continue;
                }
                let path = folder.join(entry.file_name());
                if path.ends_with(".git") {
                    found.histories.push(path);
                } else if let Ok(metadata) = entry.metadata()
                    && !skipped.contains(path.as_path())
                    && !self.hidden.contains(path.as_path())
                {
                    found.modes.insert(path.clone(), metadata.mode() & 0o7777);
                    let has_only_files =
                        local_disk == Some(metadata.dev()) && metadata.nlink() == 2;
                    if !has_only_files {
                        due.push(path);
                    }
                }
            }
        }
        found
    }
}

/// This type tells how names are really spelled, on a disk that takes `a.js` and `A.js` for one
/// file.
pub struct Spellings<'a> {
    root: &'a Path,
    listings: BTreeMap<PathBuf, Option<BTreeSet<OsString>>>,
}

impl<'a> Spellings<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, listings: BTreeMap::new() }
    }

    /// Says whether each folder on the way lists the next part just as it is written in `path`.
    pub fn is_exact(&mut self, path: &Path) -> bool {
        path.ancestors().all(|part| {
            let (Some(folder), Some(name)) = (part.parent(), part.file_name()) else { return true };
            let listing = self.listings.entry(folder.into()).or_insert_with(|| {
                let entries = fs::read_dir(self.root.join(folder)).ok()?;
                Some(entries.flatten().map(|entry| entry.file_name()).collect())
            });
            listing.as_ref().is_none_or(|names| names.contains(name))
        })
    }
}

/// Returns the same text for all spellings that a disk which ignores case takes for one name.
pub fn folded(path: &Path) -> String {
    path.to_string_lossy().to_lowercase().nfc().collect()
}

/// Returns when a file was last written, renamed or given another mode. Unlike the mtime, this time
/// is set by no program.
pub fn changed_at(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

/// Returns what a [`Version`](super::version::Version) of the file has as its mode.
pub fn mode_of(metadata: &Metadata) -> Option<u32> {
    metadata.is_file().then_some(metadata.mode() & 0o7777)
}
