//! Puts the folder back from one snapshot to another, without losing what was done since.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::compare::Differences;
use super::scan::is_reachable;
use super::{Moment, Snapshot, TaskSnapshots};
use crate::model::changes::{FileChange, FileStatus};
use crate::util::files::write_atomically;
use crate::workspace::git::{named, path_list};
use crate::workspace::position::Stand;

impl TaskSnapshots {
    /// Changes all that differs between the two moments, commits included, and nothing else. If that
    /// would overwrite later work, it changes nothing. Returns what it has changed.
    pub fn restore(&self, from: Moment, to: Moment) -> Result<Vec<FileChange>> {
        let _lock = self.vault.lock()?;
        let (source, target) = (self.get(from)?, self.get(to)?);
        let wanted = self.differences(&source, &target)?;
        let files: Vec<PathBuf> = wanted.keys().cloned().collect();
        ensure!(
            self.root().exists() || self.vault.git().run(&["ls-tree", &source.tree])?.is_empty(),
            "{} has been moved or deleted since. `diff` still gives the task's changes",
            self.root().display()
        );
        fs::create_dir_all(self.root())?;
        let now = self.take_locked(Moment::Latest, &files)?;
        let mut due = self.differences(&now, &target)?;
        due.retain(|file, _| wanted.contains_key(file));

        let edited = self.differences(&source, &now)?;
        let is_at_risk = |file: &&PathBuf| {
            let would_overwrite = due.contains_key(*file)
                && (edited.contains_key(*file) || self.is_in_the_way(file, &due));
            would_overwrite || now.left_out.contains(file.as_path())
        };
        let at_risk: Vec<PathBuf> = files.iter().filter(is_at_risk).cloned().collect();
        ensure!(
            at_risk.is_empty(),
            "that would overwrite later edits to {}. Put them aside, or undo the later task that made them, and try again",
            named(&at_risk)
        );
        if let (Some(repository), Some(present), Some(old), Some(new)) =
            (self.repository(), &now.position, &source.position, &target.position)
        {
            present.check_move(repository, old, new)?;
            let (old_index, new_index) = (self.file(from, "index"), self.file(to, "index"));
            let (from, to) = (
                Stand { position: old, index: &old_index },
                Stand { position: new, index: &new_index },
            );
            present.carry_out_move(repository, from, to)?;
        }
        self.apply(&due, &target)?;
        Ok(wanted.into_values().collect())
    }

    /// For a while, gives some files their content from before the task. It lasts until
    /// [`swap_back`](Self::swap_back), which any later process can call.
    pub fn swap_in_originals(&self, files: &[PathBuf]) -> Result<()> {
        let _lock = self.vault.lock()?;
        let before = self.get(Moment::Before)?;
        let mut due = self.differences(&self.get(Moment::Finish)?, &before)?;
        due.retain(|file, _| files.contains(file));
        let blocked: Vec<_> =
            due.keys().filter(|file| self.is_in_the_way(file, &due)).cloned().collect();
        due.retain(|file, _| !blocked.contains(file));
        write_atomically(&self.swap_note(), &path_list(due.keys()))?;
        self.apply(&due, &before)
    }

    /// Gives swapped files the agent's content again, unless they have been edited meanwhile.
    pub fn swap_back(&self) -> Result<()> {
        if !self.swap_note().exists() {
            return Ok(());
        }
        let _lock = self.vault.lock()?;
        let Ok(list) = fs::read(self.swap_note()) else { return Ok(()) };
        let files: Vec<_> =
            crate::workspace::git::fields(&list).map(crate::workspace::git::path).collect();
        let (now, finish) = (self.take_locked(Moment::Latest, &files)?, self.get(Moment::Finish)?);
        let edited = self.differences(&self.get(Moment::Before)?, &now)?;
        let mut due = self.differences(&now, &finish)?;
        // A kill may have come between a file's removal and its writing.
        due.retain(|file, change| {
            files.contains(file)
                && (!edited.contains_key(file) || change.status == FileStatus::Added)
        });
        self.apply(&due, &finish)?;
        Ok(fs::remove_file(self.swap_note())?)
    }

    fn swap_note(&self) -> PathBuf {
        self.folder.join("swapped")
    }

    /// Whether writing a file would take the place of something that is not itself to be deleted.
    fn is_in_the_way(&self, file: &Path, due: &Differences) -> bool {
        let goes =
            |path: &Path| due.get(path).is_some_and(|change| change.status == FileStatus::Deleted);
        if goes(file) {
            return false;
        }
        let is_no_folder =
            |path: &&Path| self.root().join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        match file.ancestors().skip(1).filter(is_no_folder).last() {
            Some(above) => !goes(above),
            None => self.files_inside(file).iter().any(|inner| !goes(inner)),
        }
    }

    fn files_inside(&self, folder: &Path) -> Vec<PathBuf> {
        let is_folder =
            |path: &Path| self.root().join(path).symlink_metadata().is_ok_and(|it| it.is_dir());
        if !is_folder(folder) {
            return Vec::new();
        }
        let entries = fs::read_dir(self.root().join(folder)).into_iter().flatten().flatten();
        let inner = entries.map(|entry| folder.join(entry.file_name()));
        inner
            .flat_map(|path| if is_folder(&path) { self.files_inside(&path) } else { vec![path] })
            .collect()
    }

    pub(super) fn apply(&self, due: &Differences, target: &Snapshot) -> Result<()> {
        let root = self.root();
        let (deleted, written): (Vec<_>, Vec<_>) =
            due.keys().partition(|file| due[*file].status == FileStatus::Deleted);
        for file in deleted.into_iter().filter(|file| is_reachable(root, file)) {
            fs::remove_file(root.join(file))
                .with_context(|| format!("cannot delete {}", file.display()))?;
            for folder in file.ancestors().skip(1).take_while(|folder| *folder != self.area.prefix)
            {
                if fs::remove_dir(root.join(folder)).is_err() {
                    break;
                }
            }
        }
        if !written.is_empty() {
            self.write_files(target, &written, root)?;
        }
        for file in written {
            let metadata = root.join(file).symlink_metadata()?;
            if metadata.is_file() {
                let usual = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
                fs::set_permissions(
                    root.join(file),
                    Permissions::from_mode(target.modes.of(file).unwrap_or(usual)),
                )?;
            }
        }
        Ok(())
    }
}
