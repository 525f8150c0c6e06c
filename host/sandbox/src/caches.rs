//! This module keeps the package caches that the sandboxes of one project share.
//!
//! A run can write anything to its caches. So each added pattern has a set of its own, which starts
//! as a copy of the set that the bundled patterns and the user's own commands share.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use hermes_util::files::{make_private_dir, private_file};
use hermes_util::text::short_digest;
use hermes_util::tree::{empty_trash, remove_tree, remove_whole};

pub struct Cache {
    path: PathBuf,
    /// No other sandbox that uses these caches has this number now.
    pub slot: usize,
    _in_use: [File; 2],
}

impl Cache {
    /// The folder's time says when it was last used.
    pub fn open(host_home: &Path, project: &Path, added_pattern: Option<&str>) -> io::Result<Self> {
        let path = place(host_home, project, added_pattern);
        if added_pattern.is_some() && !path.exists() {
            // Without the copy, the packages are downloaded again.
            _ = copy_if_idle(&place(host_home, project, None), &path);
        }
        loop {
            make_private_dir(&path)?;
            let folder = File::open(&path)?;
            folder.lock_shared()?;
            // `prune` may have removed the folder during the wait for the lock.
            if path.exists() {
                make_private_dir(&path.join(COMMON))?;
                let (slot, slot_lock) = take_slot(&path)?;
                folder.set_modified(SystemTime::now())?;
                return Ok(Self { path, slot, _in_use: [folder, slot_lock] });
            }
        }
    }

    /// Returns the folder in which most toolchains keep their caches.
    pub fn common(&self) -> PathBuf {
        self.path.join(COMMON)
    }

    /// Returns a place beside that folder, which no run can swap for a link.
    pub fn store(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

fn take_slot(folder: &Path) -> io::Result<(usize, File)> {
    let mut slot = 0;
    loop {
        let lock = private_file().append(true).open(folder.join(format!("slot-{slot}")))?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => slot += 1,
            taken => return Ok(taken.map(|()| (slot, lock))?),
        }
    }
}

fn copy_if_idle(source: &Path, target: &Path) -> io::Result<()> {
    let folder = File::open(source)?;
    folder.try_lock()?;
    copy_whole(source, target)
}

/// Copies a folder with its links and times, or leaves nothing. Nobody may write to it meanwhile.
pub fn copy_whole(source: &Path, target: &Path) -> io::Result<()> {
    let draft = target.with_extension("hermes-draft");
    remove_tree(&draft)?;
    let copy =
        Command::new("cp").arg("-a").arg("--reflink=auto").args([source, &draft]).output()?;
    let moved = match copy.status.success() {
        true => fs::rename(&draft, target),
        false => Err(io::Error::other(String::from_utf8_lossy(&copy.stderr))),
    };
    moved.inspect_err(|_| _ = remove_tree(&draft))
}

/// Deletes the package caches of a project that will not be worked on again.
pub fn remove_caches(host_home: &Path, project: &Path) -> io::Result<()> {
    let start = short_digest(&project.to_string_lossy());
    for entry in fs::read_dir(host_home.join(CACHES)).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&start) {
            remove_whole(&entry.path())?;
        }
    }
    Ok(())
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

fn place(host_home: &Path, project: &Path, added_pattern: Option<&str>) -> PathBuf {
    let owner = added_pattern.map_or("shared".into(), short_digest);
    host_home.join(CACHES).join(format!("{}-{owner}", short_digest(&project.to_string_lossy())))
}

const CACHES: &str = "sandbox/caches";
const COMMON: &str = "common";
