//! Records what was the user's before the task touched it, and is in no tree. Later looks go by
//! this record.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::area::Area;
use super::look::Scan;
use super::record::{Name, is_within};
use hermes_util::json::by_path;
use hermes_util::text::short_digest;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub started: SystemTime,
    pub first_tree: String,
    /// The user's ignored files are private. They stay ignored, whatever becomes of the rules.
    pub private: BTreeSet<Name>,
    /// The secrets are the blobs of the private files, which no other file may copy.
    pub secrets: BTreeSet<String>,
    /// These ignored entries are not recorded. `rules` is a digest of the rules that lay above
    /// them.
    skipped: BTreeSet<Name>,
    rules: String,
    /// Git shows these files, but they were too large or unreadable.
    pub left_out: BTreeSet<Name>,
    /// Each of these paths may be the only copy and is not recorded. Its number says how much of it
    /// is still there.
    #[serde(with = "by_path")]
    pub irreplaceable: BTreeMap<PathBuf, u64>,
}

impl Origin {
    pub fn new(area: &Area, first: &Scan) -> Self {
        let Scan { taken_at: started, ignored, left_out, histories, .. } = first;
        let started = *started;
        let skipped = ignored.skipped();
        let unrecorded = ignored
            .too_large
            .iter()
            .chain(left_out)
            .map(|name| &name.0)
            .filter(|path| !is_log(path));
        // A worktree's submodules are clones of the user's.
        let histories = histories.iter().filter(|_| !area.is_worktree);
        let measured = |path: &PathBuf| (path.clone(), extent(area, path, started));
        Self {
            irreplaceable: unrecorded.chain(histories).map(measured).collect(),
            rules: rules_above(area, &skipped),
            private: ignored.files.keys().cloned().map(Name).collect(),
            secrets: ignored.files.values().map(|version| version.object.clone()).collect(),
            left_out: left_out.clone(),
            first_tree: first.tree.clone(),
            started,
            skipped,
        }
    }

    /// Drops the files that git shows only because a rule has changed. They are not the task's, and
    /// an undo would otherwise delete them.
    pub fn drop_uncovered(&self, area: &Area, new: &mut BTreeSet<PathBuf>) {
        new.retain(|file| !is_within(&self.left_out, file));
        let was_there = |file: &PathBuf| self.was_skipped(area, file);
        // If the rules are unchanged, such a file is shown because it has been moved there.
        if new.iter().any(was_there) && rules_above(area, &self.skipped) != self.rules {
            new.retain(|file| !was_there(file));
        }
    }

    /// Says whether a file is older than the task, and lies where nothing was recorded.
    pub fn was_skipped(&self, area: &Area, file: &Path) -> bool {
        is_within(&self.skipped, file) && is_older(&area.root.join(file), self.started)
    }

    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty() || self.irreplaceable.keys().any(|path| !path.ends_with(".git"))
    }

    /// Returns the absolute paths of the ignored files that were too large to record, as far as
    /// they are still there.
    pub fn unrecorded_secrets(&self, area: &Area) -> impl Iterator<Item = (PathBuf, Metadata)> {
        let ignored =
            self.irreplaceable.keys().filter(|path| self.skipped.contains(path.as_path()));
        ignored
            .filter(|path| area.reaches(path))
            .flat_map(|path| old_files(area.root.join(path), self.started))
    }

    /// Returns the irreplaceable paths that have lost something since the last call.
    pub fn take_losses(&mut self, area: &Area) -> Vec<PathBuf> {
        let mut losses = Vec::new();
        for (path, earlier) in &mut self.irreplaceable {
            let now = extent(area, path, self.started);
            if now < *earlier {
                losses.push(path.clone());
            }
            *earlier = now;
        }
        losses
    }
}

/// Counts the path itself, and the files in it that nobody has written since the start.
fn extent(area: &Area, path: &Path, started: SystemTime) -> u64 {
    let whole = area.root.join(path);
    if area.look_at(path).is_none() {
        return 0;
    }
    if path.ends_with(".git") {
        // Git rewrites the files in there all the time, and loses nothing by it.
        let objects = whole.join("objects").symlink_metadata();
        return u64::from(objects.is_ok_and(|it| it.created().ok().is_none_or(|it| it <= started)));
    }
    1 + old_files(whole, started).len() as u64
}

/// Returns the files at or below a path that nobody has written since the start.
fn old_files(whole: PathBuf, started: SystemTime) -> Vec<(PathBuf, Metadata)> {
    let (mut found, mut due) = (Vec::new(), vec![whole]);
    while let Some(path) = due.pop().filter(|_| found.len() < MOST_COUNTED) {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        if metadata.is_dir() {
            due.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|it| it.path()));
        } else if metadata.modified().is_ok_and(|time| time <= started) && !is_log(&path) {
            found.push((path, metadata));
        }
    }
    found
}

/// A log grows all the time, and loses nothing by it.
pub fn is_log(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "log")
}

fn rules_above(area: &Area, entries: &BTreeSet<Name>) -> String {
    let folders: BTreeSet<&Path> = entries.iter().flat_map(|entry| entry.0.ancestors()).collect();
    let stamp = |folder: &&Path| {
        let file = area.root.join(folder).join(".gitignore").symlink_metadata().ok()?;
        Some(format!("{folder:?} {} {:?}", file.len(), file.modified().ok()?))
    };
    short_digest(&folders.iter().filter_map(stamp).collect::<String>())
}

fn is_older(file: &Path, time: SystemTime) -> bool {
    let born = file.symlink_metadata().and_then(|it| it.created().or(it.modified()));
    born.is_ok_and(|born| born < time)
}

/// Each look counts the old files again, so this limit bounds the time that a huge data set adds to
/// a command.
const MOST_COUNTED: usize = 100_000;
