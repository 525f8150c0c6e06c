//! Makes a throw-away copy of the task's folder, in which a check can be tried on other files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Dir, Mode, OFlags, openat, readlinkat};

use super::TaskSnapshots;
use super::ignored::Ignored;
use super::record::Name;
use crate::rebuildable::{self, Rebuildable};
use hermes_util::tree::{copy_tree, remove_tree};

/// A replica is removed from the disk when it is dropped.
pub struct Replica {
    /// This place stands for the folder that holds the root, so that `../sibling` still leads
    /// somewhere.
    place: PathBuf,
    pub root: PathBuf,
}

impl TaskSnapshots {
    /// Copies the folder as it is. What is large and not the task's, such as dependencies, is linked.
    /// `place` must not exist yet.
    pub fn replicate(&self, place: PathBuf) -> Result<Replica> {
        let ignored =
            self.read_ledger().context("the task has no record of its folder")?.seen.ignored;
        let (root, prefix) = (self.root(), &self.area.prefix);
        let name = root.file_name().context("the folder has no name")?;
        fs::create_dir(&place)?;
        let replica = Replica { root: place.join(name), place };
        let parent = root.parent().unwrap_or(root);
        for entry in fs::read_dir(parent).into_iter().flatten().flatten().take(MOST_SIBLINGS) {
            if entry.file_name() != name {
                symlink(entry.path(), replica.place.join(entry.file_name()))?;
            }
        }
        let mut copier = Copier {
            source: root,
            target: &replica.root,
            prefix,
            hidden: &self.area.hidden,
            ignored,
            room_for_output: MOST_BUILD_OUTPUT,
        };
        copier.copy_folder(&File::open(root)?, Path::new(""))?;
        if let Some(repository) = self.repository().filter(|it| it.git_dir == root.join(".git")) {
            borrow_history(&repository.git_dir, &replica.root.join(".git"))?;
        }
        Ok(replica)
    }
}

/// Gives the copy an index of its own, as a linked worktree has, so that a check's `git add` stays there.
fn borrow_history(original: &Path, copy: &Path) -> io::Result<()> {
    remove_tree(copy)?;
    fs::create_dir(copy)?;
    for entry in fs::read_dir(original).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name == "HEAD" || name == "index" || name.as_bytes().starts_with(b"sharedindex.") {
            copy_tree(&entry.path(), &copy.join(name))?;
        }
    }
    fs::write(copy.join("commondir"), original.as_os_str().as_bytes())
}

impl Replica {
    pub fn place(&self) -> &Path {
        &self.place
    }

    /// Removes a file from the copy. It follows no link, so nothing of the original is touched.
    pub fn remove_file(&self, file: &Path) -> Result<()> {
        if let Some(whole) = self.own_path(file) {
            remove_tree(&whole)?;
        }
        // Python would import an empty folder as a package.
        for folder in file.ancestors().skip(1).filter(|it| it.file_name().is_some()) {
            _ = self.own_path(folder).map(fs::remove_dir);
        }
        Ok(())
    }

    /// Gives a plain file of the copy another text.
    pub fn rewrite_file(&self, file: &Path, text: &str) -> Result<()> {
        let whole = self.own_path(file).filter(|it| !it.is_symlink());
        Ok(fs::write(whole.with_context(|| format!("{} is a link", file.display()))?, text)?)
    }

    /// Returns a file's place in the copy, unless a link lies on the way there.
    fn own_path(&self, file: &Path) -> Option<PathBuf> {
        let whole = self.root.join(file);
        (whole.parent()?.canonicalize().ok()? == whole.parent()?).then_some(whole)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        _ = remove_tree(&self.place);
    }
}

struct Copier<'a> {
    source: &'a Path,
    target: &'a Path,
    prefix: &'a Path,
    hidden: &'a BTreeSet<Name>,
    ignored: Ignored,
    room_for_output: u64,
}

impl Copier<'_> {
    fn copy_folder(&mut self, folder: &File, path: &Path) -> io::Result<()> {
        fs::create_dir(self.target.join(path))?;
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            match self.copy(folder, name, &path.join(name)) {
                // Other programs may be at work in the folder.
                Err(error) if UNREACHABLE.contains(&error.kind()) => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn copy(&mut self, folder: &File, name: &OsStr, path: &Path) -> io::Result<()> {
        let (source, target) = (self.source.join(path), self.target.join(path));
        let found = source.symlink_metadata()?;
        let is_rebuildable = self.ignored.rebuildable.contains(path);
        let kind = is_rebuildable.then(|| rebuildable::ignored_entry(&source)).flatten();
        let is_beside =
            found.is_dir() && !path.starts_with(self.prefix) && !self.prefix.starts_with(path);
        let is_shared = is_beside || name == ".git" || self.ignored.too_large.contains(path);
        match kind {
            _ if self.hidden.contains(path) || Some(&*source) == self.target.parent() => Ok(()),
            Some(Rebuildable::Cache) => Ok(()),
            // The check writes to build output, so a link would leave the old tests' output in the
            // original.
            Some(Rebuildable::BuildOutput) if !self.has_room_for(&source) => Ok(()),
            _ if name == "node_modules" && found.is_dir() => link_packages(&source, &target),
            Some(Rebuildable::Dependencies) => symlink(source, target),
            _ if is_shared => symlink(source, target),
            _ if found.is_symlink() => {
                symlink(OsStr::from_bytes(readlinkat(folder, name, Vec::new())?.as_bytes()), target)
            }
            _ if found.is_dir() || found.is_file() => self.copy_content(folder, name, path),
            _ => Ok(()),
        }
    }

    /// A sandboxed process may put a link in a file's place at any time, so none is followed.
    fn copy_content(&mut self, folder: &File, name: &OsStr, path: &Path) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut original = File::from(openat(folder, name, flags, Mode::empty())?);
        let metadata = original.metadata()?;
        if metadata.is_dir() {
            return self.copy_folder(&original, path);
        }
        let mut copy = File::create_new(self.target.join(path))?;
        io::copy(&mut original, &mut copy)?;
        copy.set_permissions(metadata.permissions())?;
        // With their times kept, build tools redo only what depends on a changed file.
        copy.set_modified(metadata.modified()?)
    }

    fn has_room_for(&mut self, output: &Path) -> bool {
        let (mut bytes, mut due) = (0, vec![output.to_owned()]);
        while let Some(path) = due.pop().filter(|_| bytes <= self.room_for_output) {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            bytes += metadata.len();
            if metadata.is_dir() {
                due.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|it| it.path()));
            }
        }
        let left = self.room_for_output.checked_sub(bytes);
        self.room_for_output = left.unwrap_or(self.room_for_output);
        left.is_some()
    }
}

/// Links each package by itself. The packages of a workspace are links already, and must lead to
/// the copy.
fn link_packages(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (name, package) = (entry.file_name(), entry.path());
        match package.read_link() {
            Ok(place) => symlink(place, target.join(name))?,
            Err(_) if name.as_bytes().starts_with(b"@") => {
                link_packages(&package, &target.join(name))?
            }
            // The check writes to these caches.
            Err(_) if name == ".cache" || name.as_bytes().starts_with(b".vite") => {}
            Err(_) => symlink(package, target.join(name))?,
        }
    }
    Ok(())
}

/// Build output beyond this size is built again, if the check needs it.
const MOST_BUILD_OUTPUT: u64 = 1 << 30;
const MOST_SIBLINGS: usize = 1000;
const UNREACHABLE: [io::ErrorKind; 2] = [io::ErrorKind::NotFound, io::ErrorKind::PermissionDenied];
