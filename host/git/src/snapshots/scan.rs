//! Looks at the folder as it is: brings the host's own index of it up to date, and writes a tree.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::TaskSnapshots;
use super::area::{changed_at, mode_of};
use super::ignored::{Known, Recorder, is_recordable};
use super::look::Scan;
use super::origin::Origin;
use super::record::{Modes, Name};
use super::survey::{Survey, Surveyor};
use crate::git::{Git, path_list};
use crate::position::Position;

/// This type holds what a task's earlier looks have found.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    pub origin: &'a Origin,
    pub seen: &'a Scan,
}

/// The notes hold what is known of an index. Without them, the index is not trusted.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    tree: String,
    files: u64,
    modes: Modes,
    /// These files had only just changed. Git goes by whole seconds, so it could miss a new mode on
    /// one of them.
    recent: BTreeSet<Name>,
    /// This value stands for the ignore rules and the user's index that the entries were last
    /// checked against.
    rules: String,
    ignored: Known,
}

impl TaskSnapshots {
    /// Scans the folder. Hold the vault's lock meanwhile. `start` is the task's first position, or
    /// `None` if this scan finds the first one.
    pub(super) fn scan(&self, earlier: Option<Earlier>, start: Option<&Position>) -> Result<Scan> {
        // Git gives up on a file that vanishes or shrinks while it is read.
        let mut scan = self.scan_files(earlier).or_else(|_| self.scan_files(earlier))?;
        if let Some(repository) = self.repository().filter(|repository| repository.exists()) {
            scan.position = Position::read(repository, start).ok();
        }
        Ok(scan)
    }

    /// Frees the room that the folder's index takes.
    pub(super) fn drop_index(&self) -> Result<()> {
        let index = self.vault.index_of(&self.area.root.join(&self.area.prefix))?;
        for file in [index.with_extension("json"), index.with_extension("lock"), index] {
            _ = fs::remove_file(file);
        }
        Ok(())
    }

    fn scan_files(&self, earlier: Option<Earlier>) -> Result<Scan> {
        let (area, taken_at) = (&self.area, SystemTime::now());
        if !area.root.exists() {
            let tree = self.vault.git().text(&["hash-object", "-w", "-t", "tree", "--stdin"])?;
            return Ok(Scan::empty(tree, taken_at));
        }
        let index = self.vault.index_of(&area.root.join(&area.prefix))?;
        let notes_file = index.with_extension("json");
        let known = fs::read(&notes_file).ok().and_then(|it| serde_json::from_slice(&it).ok());
        let mut notes: Notes = match known {
            Some(notes) => notes,
            None => self.drop_index().map(|()| Notes::default())?,
        };
        let in_folder = |git: Git| git.in_tree(&area.root).with("GIT_INDEX_FILE", &index);
        let (git, fenced) = (in_folder(self.vault.git()), self.fenced_vault());
        let surveyor = Surveyor::new(area, git.clone(), &self.excludes());
        let mut survey = surveyor.survey(earlier.map(|it| it.origin), &mut notes.rules)?;
        notes.files =
            (notes.files + survey.new.len() as u64).saturating_sub(survey.gone.len() as u64);
        let most = area.limits.max_files;
        ensure!(notes.files <= most, "the folder has more than {most} files (snapshots.max-files)");
        let present = self.look_at_files(&mut survey, &mut notes, earlier.is_none())?;

        _ = fs::remove_file(&notes_file);
        if notes.tree.is_empty() || !survey.gone.is_empty() || !present.is_empty() {
            notes.tree = update(&git, &in_folder(fenced.git()), &survey.gone, &present)?;
        }
        if !survey.newly_ignored.is_empty() {
            survey.ignored.extend(surveyor.list_ignored()?);
        }
        let recorder = Recorder {
            area,
            vault: &fenced,
            previous: earlier.map(|it| &it.seen.ignored),
            shown: &survey.new,
        };
        let ignored = recorder.record(&survey.ignored, &mut notes.ignored)?;
        fs::write(&notes_file, serde_json::to_vec(&notes)?)?;
        let folders = area.folders(&ignored.skipped());
        Ok(Scan {
            tree: notes.tree,
            taken_at,
            modes: notes.modes,
            left_out: survey.left_out,
            ignored,
            uncovered: survey.uncovered,
            folders: folders.modes,
            histories: folders.histories,
            position: None,
        })
    }

    /// Notes modes, holds files to the limits, and returns the files that have to be read.
    fn look_at_files(
        &self,
        survey: &mut Survey,
        notes: &mut Notes,
        is_first: bool,
    ) -> Result<Vec<PathBuf>> {
        let (area, now) = (&self.area, SystemTime::now());
        let recent = std::mem::take(&mut notes.recent).into_iter().map(|name| name.0);
        let mut all: BTreeSet<PathBuf> = recent.filter(|it| !survey.gone.contains(it)).collect();
        all.extend(survey.new.iter().chain(&survey.changed).cloned());
        for file in &survey.gone {
            notes.modes.set(file, None);
        }
        let (mut present, mut bytes) = (Vec::new(), 0);
        for file in all {
            let found = area.root.join(&file).symlink_metadata().ok();
            let Some(metadata) = found.filter(|it| it.is_file() || it.is_symlink()) else {
                notes.modes.set(&file, None);
                survey.gone.insert(file);
                continue;
            };
            let is_new = survey.new.contains(&file);
            if metadata.is_file() && !is_recordable(area, &file, &metadata) {
                // Within a task the last content stays, so that a deletion can still be undone.
                if is_new || is_first {
                    notes.files = notes.files.saturating_sub(1);
                    notes.modes.set(&file, None);
                    survey.gone.extend((!is_new).then(|| file.clone()));
                }
                survey.left_out.insert(Name(file));
                continue;
            }
            notes.modes.set(&file, mode_of(&metadata));
            if changed_at(&metadata) + Duration::from_secs(2) > now {
                notes.recent.insert(Name(file.clone()));
            }
            if is_new || survey.changed.contains(&file) {
                bytes += metadata.len();
                present.push(file);
            }
        }
        let most = area.limits.max_bytes;
        ensure!(
            bytes <= most,
            "the folder has more than {most} bytes to record (snapshots.max-bytes)"
        );
        Ok(present)
    }
}

/// Returns the index's new tree. `reader` is the git that reads the files.
fn update(
    git: &Git,
    reader: &Git,
    gone: &BTreeSet<PathBuf>,
    present: &[PathBuf],
) -> Result<String> {
    if !gone.is_empty() {
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &path_list(gone))?;
    }
    if !present.is_empty() {
        let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        reader.feed(&add, &path_list(present))?;
    }
    git.text(&["write-tree"])
}
