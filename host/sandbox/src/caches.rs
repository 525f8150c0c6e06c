//! This module keeps the package caches that all sandboxes of one project share.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hermes_util::files::make_private_dir;
use hermes_util::text::short_digest;
use hermes_util::tree::{empty_trash, remove_whole};

pub struct Cache {
    pub path: PathBuf,
    _in_use: File,
}

impl Cache {
    /// The folder's time says when it was last used.
    pub fn open(host_home: &Path, project: &Path) -> io::Result<Self> {
        let path = place(host_home, project);
        loop {
            make_private_dir(&path)?;
            let folder = File::open(&path)?;
            folder.lock_shared()?;
            // `prune` may have removed the folder during the wait for the lock.
            if path.exists() {
                folder.set_modified(SystemTime::now())?;
                return Ok(Self { path, _in_use: folder });
            }
        }
    }
}

/// Deletes the package caches of a project that will not be worked on again.
pub fn remove_caches(host_home: &Path, project: &Path) -> io::Result<()> {
    remove_whole(&place(host_home, project))
}

/// Deletes the caches that no sandbox has used since `cutoff`, and counts them.
pub fn prune_caches(host_home: &Path, cutoff: SystemTime, dry_run: bool) -> io::Result<usize> {
    let (all, mut count) = (host_home.join(CACHES), 0);
    if !dry_run {
        empty_trash(&all)?;
    }
    for entry in fs::read_dir(all).into_iter().flatten().flatten() {
        let Ok(folder) = File::open(entry.path()) else { continue };
        if folder.try_lock().is_ok() && folder.metadata()?.modified()? < cutoff {
            count += 1;
            if !dry_run {
                remove_whole(&entry.path())?;
            }
        }
    }
    Ok(count)
}

fn place(host_home: &Path, project: &Path) -> PathBuf {
    host_home.join(CACHES).join(short_digest(&project.to_string_lossy()))
}

const CACHES: &str = "sandbox/caches";
