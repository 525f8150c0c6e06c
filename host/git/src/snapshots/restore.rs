//! Takes the task's changes back, or makes them again, without losing what anybody else has done.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::TaskSnapshots;
use super::area::{Spellings, mode_of};
use super::ignored::{Known, is_recordable, versions};
use super::origin::is_log;
use super::record::{Change, Moment, Snapshot};
use super::rewrite::Rewriter;
use super::vault::Keeping;
use super::version::{Files, Pair, Pairs, Version};
use crate::git::named;
use crate::position::Position;
use crate::repository::{Repository, entries, set_entries};
use hermes_core::changes::FileChange;
use hermes_util::text::shell_path;

/// A restoration is a move between two moments that has been found safe. Nothing has been changed
/// yet.
pub struct Restoration {
    snapshots: TaskSnapshots,
    source: Snapshot,
    target: Snapshot,
    /// Each step starts from the file as it is now.
    files: Pairs<Version>,
    folders: Pairs<u32>,
    staged: Pairs<Vec<String>>,
    present: Option<Position>,
    /// The list has all changes that the restoration stands for, including those that an earlier
    /// try has made already.
    listed: Vec<FileChange>,
}

impl TaskSnapshots {
    /// Plans to change all that the task changed between the two moments, commits included, and
    /// nothing else. It refuses if that could lose somebody else's work.
    pub fn restoration(&self, from: Moment, to: Moment) -> Result<Restoration> {
        self.restoration_between((from, self.get(from)?), (to, self.get(to)?))
    }

    /// Plans the same for the files alone, and leaves HEAD, the branch and the index as they are.
    pub fn restoration_of_files(&self, from: Moment, to: Moment) -> Result<Restoration> {
        let end = |moment| anyhow::Ok((moment, Snapshot { position: None, ..self.get(moment)? }));
        self.restoration_between(end(from)?, end(to)?)
    }

    fn restoration_between(
        &self,
        (from, source): (Moment, Snapshot),
        (to, target): (Moment, Snapshot),
    ) -> Result<Restoration> {
        ensure!(
            self.root().exists() || self.vault.git().run(&["ls-tree", &source.tree])?.is_empty(),
            "{} has been moved or deleted since. `diff` still gives the task's changes",
            self.root().display()
        );
        let (old, new) = (self.change_of(&source, from)?, self.change_of(&target, to)?);
        let mut wanted = all_files(&old).way_to(&all_files(&new));
        // Making a disputed change again would overwrite somebody else's version, which an undo has
        // kept.
        wanted
            .0
            .retain(|file, _| !new.disputed.contains_key(file) || old.disputed.contains_key(file));
        let files = self.safe_steps(&wanted, &old, &new)?;

        let present = self.present_position(&source, &target)?;
        ensure!(
            !old.are_commits_disputed
                || present.as_ref().map(|it| &it.tip) == target.position.as_ref().map(|it| &it.tip),
            "somebody else may have made commits on {} while the task made its own. Use `git revert` on the task's",
            source.branch().unwrap_or("HEAD")
        );
        let mut counted = self.differences(&source, &target)?;
        let rescued = files.0.iter().filter(|(file, _)| !wanted.0.contains_key(*file));
        let listed = wanted.0.iter().chain(rescued).map(|(file, pair)| {
            counted.remove(file).unwrap_or_else(|| FileChange::new(file, pair.status()))
        });
        Ok(Restoration {
            snapshots: self.clone(),
            listed: listed.collect(),
            folders: old.folders.way_to(&new.folders),
            staged: old.staged.way_to(&new.staged),
            source,
            target,
            files,
            present,
        })
    }

    /// Returns the steps from the files as they are now, unless one of them would lose an edit.
    fn safe_steps(
        &self,
        wanted: &Pairs<Version>,
        old: &Change,
        new: &Change,
    ) -> Result<Pairs<Version>> {
        let mut now = self.present_versions(wanted.0.keys().chain(old.disputed.keys()))?;
        let (mut steps, mut disputed, mut edited) = (Pairs::default(), Vec::new(), Vec::new());
        for (file, dispute) in old.disputed.iter().filter(|(file, _)| !is_ignored_log(file, old)) {
            let original = wanted.0.get(file).map_or(&dispute.own, |pair| &pair.after).clone();
            let (before, after) =
                (now.remove(file), dispute.overwritten.last().cloned().or(original.clone()));
            if before.is_some() && before != after && before != original {
                disputed.push(file.clone());
            }
            steps.record(file, Pair { before, after });
        }
        ensure!(
            disputed.is_empty(),
            "both the task and somebody else have changed {}, or it cannot be told who has. Move that \
             out of the folder, try again, and then merge it by hand",
            named(&disputed)
        );
        for (file, pair) in wanted.0.iter().filter(|(file, _)| !old.disputed.contains_key(*file)) {
            let before = now.remove(file);
            // Only moving the present file aside can make room for an ignored file's earlier
            // version.
            let is_set_aside = before.is_none() && old.ignored.0.contains_key(file);
            if before == pair.before || is_set_aside {
                steps.record(file, Pair { before, after: pair.after.clone() });
            } else if before != pair.after && !is_expendable(file, old) && !is_expendable(file, new)
            {
                edited.push(file.clone());
            }
        }
        let blocked = steps.0.keys().filter(|file| self.is_in_the_way(file, &steps));
        edited.extend(blocked.cloned());
        ensure!(
            edited.is_empty(),
            "that would overwrite later edits to {}. Put them aside, or undo the later task that made them, and try again",
            named(&edited)
        );
        Ok(steps)
    }

    /// Returns the versions that these files have now. It stores nothing, so it works when the
    /// host's disk is full.
    pub(super) fn present_versions<'a>(
        &self,
        files: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Files> {
        let mut spellings = Spellings::new(self.root());
        let (mut readable, mut unknown) = (BTreeMap::new(), Files::new());
        for file in files {
            let found =
                self.area.look_at(file).filter(|it| !it.is_dir() && spellings.is_exact(file));
            match found {
                Some(metadata)
                    if metadata.is_symlink() || is_recordable(&self.area, file, &metadata) =>
                {
                    readable.insert(file.clone(), metadata);
                }
                Some(metadata) => {
                    let unlike_any = Version { object: String::new(), mode: mode_of(&metadata) };
                    unknown.insert(file.clone(), unlike_any);
                }
                None => {}
            }
        }
        let read =
            versions(&self.vault, &self.area, readable, &mut Known::default(), Keeping::Nothing)?;
        Ok(unknown.into_iter().chain(read).collect())
    }

    fn present_position(&self, source: &Snapshot, target: &Snapshot) -> Result<Option<Position>> {
        let (Some(repository), Some(old), Some(new)) =
            (self.repository().filter(|it| it.exists()), &source.position, &target.position)
        else {
            return Ok(None);
        };
        let Ok(present) = Position::read(repository, Some(old)) else { return Ok(None) };
        present.check_move(repository, old, new)?;
        Ok(Some(present))
    }

    /// Says whether writing a file would take the place of something that is not itself to be
    /// deleted.
    fn is_in_the_way(&self, file: &Path, steps: &Pairs<Version>) -> bool {
        let goes = |path: &Path| steps.0.get(path).is_some_and(|pair| pair.after.is_none());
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
}

impl Restoration {
    /// Returns the files and folders that the restoration will change.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.0.keys().chain(self.folders.0.keys()).cloned().collect()
    }

    /// Returns remarks on how to get at a file's earlier versions, because only one version can be
    /// put back.
    pub fn remarks(&self) -> Vec<String> {
        let vault = shell_path(self.snapshots.vault.path());
        let mut remarks = Vec::new();
        for (file, dispute) in self.source.change.iter().flat_map(|change| &change.disputed) {
            let earlier = dispute.overwritten.iter().rev().skip(1).take(MOST_VERSIONS);
            remarks.extend(earlier.map(|Version { object, .. }| {
                format!(
                    "the task also changed an earlier version of {}: `git -C {vault} cat-file blob {object}` prints it",
                    file.display()
                )
            }));
        }
        remarks
    }

    /// Each file goes from one version to the other at once, so after an error or a kill, a new
    /// restoration does what is left. Returns what the two moments differ in.
    pub fn carry_out(self) -> Result<Vec<FileChange>> {
        let TaskSnapshots { vault, area, .. } = &self.snapshots;
        let _lock = vault.lock_as_it_is()?;
        Rewriter::new(area, vault)?.apply(&self.files, &self.folders)?;
        if let (Some(repository), Some(present), Some(old), Some(new)) =
            (&area.repository, &self.present, &self.source.position, &self.target.position)
            && present.carry_out_move(repository, old, new)?
        {
            restage(repository, &self.staged)?;
        }
        Ok(self.listed)
    }
}

/// Changes the entries that are still as the task left them.
fn restage(repository: &Repository, staged: &Pairs<Vec<String>>) -> Result<()> {
    if staged.is_empty() {
        return Ok(());
    }
    let git = repository.git()?;
    let present = entries(&git)?;
    let due = staged.0.iter().filter(|(file, pair)| present.get(*file) == pair.before.as_ref());
    set_entries(&git, due.map(|(file, pair)| (file, pair.after.as_deref().unwrap_or_default())))
}

/// A file may have been shown at one end, and ignored at the other.
fn all_files(change: &Change) -> Pairs<Version> {
    let mut all = change.files.clone();
    for (file, ignored) in &change.ignored.0 {
        let shown = all.0.remove(file).unwrap_or(Pair { before: None, after: None });
        let (before, after) =
            (shown.before.or(ignored.before.clone()), shown.after.or(ignored.after.clone()));
        all.record(file, Pair { before, after });
    }
    all
}

/// Says whether later edits to a file make an undo leave that file as it is, instead of stopping
/// the whole undo. That holds for ignored output of the task's own, which the next test run may
/// well write again.
fn is_expendable(file: &Path, change: &Change) -> bool {
    let is_output = change.ignored.0.get(file).is_some_and(|pair| pair.before.is_none());
    (is_output && !change.withheld.contains(file)) || is_ignored_log(file, change)
}

/// A server that runs beside the task writes to its log all the time.
fn is_ignored_log(file: &Path, change: &Change) -> bool {
    let is_ignored = change.ignored.0.contains_key(file)
        || change.disputed.get(file).is_some_and(|dispute| dispute.is_ignored);
    is_ignored && is_log(file)
}

const MOST_VERSIONS: usize = 10;
