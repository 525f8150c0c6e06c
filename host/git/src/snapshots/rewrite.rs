//! Writes versions of files and folders into the user's folder. No file is ever half written.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::area::Area;
use super::vault::Vault;
use super::version::{Pairs, Version};
use crate::blobs::{Blobs, sizes};
use hermes_util::files::private_file;

pub struct Rewriter<'a> {
    area: &'a Area,
    vault: &'a Vault,
    blobs: Blobs,
    /// These folders are to get another mode at the end, as do read-only folders that were opened.
    due_modes: BTreeMap<PathBuf, u32>,
}

impl<'a> Rewriter<'a> {
    pub fn new(area: &'a Area, vault: &'a Vault) -> Result<Self> {
        fs::create_dir_all(&area.root)?;
        Ok(Self { area, vault, blobs: Blobs::open(&vault.git())?, due_modes: BTreeMap::new() })
    }

    pub fn apply(mut self, files: &Pairs<Version>, folders: &Pairs<u32>) -> Result<()> {
        self.let_the_clock_move_on(files)?;
        let applied = self.change_all(files, folders);
        for (folder, mode) in self.due_modes.iter().rev() {
            if self.folder_mode(folder).is_some() {
                fs::set_permissions(self.area.root.join(folder), Permissions::from_mode(*mode))?;
            }
        }
        applied
    }

    /// Deletions come first: they free room, and on some disks they free a name.
    fn change_all(&mut self, files: &Pairs<Version>, folders: &Pairs<u32>) -> Result<()> {
        for (folder, pair) in &folders.0 {
            let now = self.folder_mode(folder);
            if let Some(mode) = pair.after.filter(|_| now.is_none() || now == pair.before) {
                self.due_modes.insert(folder.clone(), mode);
            }
        }
        for (file, _) in files.0.iter().filter(|(_, pair)| pair.after.is_none()) {
            self.delete(file).with_context(|| format!("cannot delete {}", file.display()))?;
        }
        for (folder, _) in folders.0.iter().rev().filter(|(_, pair)| pair.after.is_none()) {
            if self.folder_mode(folder).is_some() {
                self.open_parent(folder)?;
                // The folder stays if somebody has put a file there.
                _ = fs::remove_dir(self.area.root.join(folder));
            }
        }
        for (folder, _) in folders.0.iter().filter(|(_, pair)| pair.before.is_none()) {
            // A file of somebody else's may have taken the folder's place.
            _ = self.make_folder(folder);
        }
        for (file, pair) in &files.0 {
            if let Some(version) = &pair.after {
                let written = self.write(file, version);
                written.with_context(|| format!("cannot write {}", file.display()))?;
            }
        }
        Ok(())
    }

    fn delete(&mut self, file: &Path) -> Result<()> {
        if self.area.look_at(file).is_some() {
            self.open_parent(file)?;
            fs::remove_file(self.area.root.join(file))?;
        }
        Ok(())
    }

    fn write(&mut self, file: &Path, version: &Version) -> Result<()> {
        self.make_folder(file.parent().unwrap_or(file))?;
        self.open_parent(file)?;
        let whole = self.area.root.join(file);
        let draft = whole.with_file_name(DRAFT);
        _ = fs::remove_file(&draft);
        let written = self.write_draft(&draft, version).and_then(|()| {
            if whole.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                remove_empty_folders(&whole)?;
            }
            Ok(fs::rename(&draft, &whole)?)
        });
        if written.is_err() {
            _ = fs::remove_file(&draft);
        }
        written
    }

    fn write_draft(&mut self, draft: &Path, version: &Version) -> Result<()> {
        let Some(mode) = version.mode else {
            return Ok(symlink(OsStr::from_bytes(&self.blobs.read(&version.object)?), draft)?);
        };
        let mut file = private_file().write(true).create_new(true).open(draft)?;
        self.blobs.copy(&version.object, &mut file)?;
        match file.set_permissions(Permissions::from_mode(mode)) {
            // Some disks know no modes.
            Err(error)
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) =>
            {
                Ok(())
            }
            other => Ok(other?),
        }
    }

    /// Makes a folder and its parents, and follows no link.
    fn make_folder(&mut self, folder: &Path) -> Result<()> {
        if self.folder_mode(folder).is_none()
            && let Some(parent) = folder.parent()
        {
            self.make_folder(parent)?;
            self.open_parent(folder)?;
            fs::create_dir(self.area.root.join(folder))?;
        }
        Ok(())
    }

    /// Makes the folder that holds a path writable until the end.
    fn open_parent(&mut self, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        if let Some(mode) = self.folder_mode(folder).filter(|mode| mode & 0o700 != 0o700) {
            self.due_modes.entry(folder.into()).or_insert(mode);
            fs::set_permissions(self.area.root.join(folder), Permissions::from_mode(mode | 0o700))?;
        }
        Ok(())
    }

    fn folder_mode(&self, folder: &Path) -> Option<u32> {
        self.area.look_at(folder).filter(|it| it.is_dir()).map(|it| it.mode() & 0o7777)
    }

    /// Python and others know a source by its size and the second of its last change. A version of
    /// the same size, written within that second, would leave their stale output in force.
    fn let_the_clock_move_on(&self, files: &Pairs<Version>) -> Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut fresh = Vec::new();
        for (file, pair) in &files.0 {
            if let (Some(metadata), Some(version)) = (self.area.look_at(file), &pair.after)
                && metadata.mtime() == now.as_secs() as i64
            {
                fresh.push((metadata.len(), &version.object));
            }
        }
        if !fresh.is_empty() {
            let sizes = sizes(&self.vault.git(), fresh.iter().map(|(_, object)| *object))?;
            if fresh.iter().zip(sizes).any(|((old, _), new)| *old == new) {
                let rest = Duration::from_nanos(now.subsec_nanos().into());
                std::thread::sleep(Duration::from_millis(1020) - rest);
            }
        }
        Ok(())
    }
}

/// Removes a tree of empty folders, and fails if there is a file anywhere in it.
fn remove_empty_folders(folder: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}

/// The name is always the same, so that the next try clears what a kill has left.
const DRAFT: &str = ".hermes-host-restoring";
