//! Sorts the changes to a set of files into the task's and those of others. It does no I/O.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::record::Dispute;
use super::spans::Author;
use super::version::{Pair, Pairs, Version};
use hermes_util::json::by_path;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// The task alone has made these changes.
    pub own: Pairs<Version>,
    /// In these files the folder differs from what the task alone has done.
    #[serde(with = "by_path")]
    others: BTreeMap<PathBuf, Interference>,
}

/// An interference is a change that somebody else has made to a file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interference {
    /// The file would have this version without the other's change.
    without: Option<Version>,
    /// The task has changed the file since the other did, or may have.
    is_entangled: bool,
    /// The other's change is the latest one to the file.
    is_latest: bool,
    /// The task went on to change these versions of the other's. The oldest comes first.
    overwritten: Vec<Version>,
}

impl Tally {
    /// `merge` applies a step to another version of the file, if it can.
    pub fn note(
        &mut self,
        file: &Path,
        step: Pair<Version>,
        author: Author,
        merge: impl FnOnce(&Version, &Pair<Version>) -> Option<Version>,
    ) {
        match (author, self.others.get_mut(file)) {
            (Author::Task, None) => self.own.record(file, step),
            (Author::Likely, None) => {
                let without = step.after.clone();
                self.own.record(file, step);
                let doubt = Interference { without, is_entangled: true, ..Interference::default() };
                self.others.insert(file.into(), doubt);
            }
            (Author::Task | Author::Likely, Some(other)) => {
                other.is_entangled = true;
                // The other's version has come back, as after `git stash pop`.
                if step.after.as_ref().is_some_and(|it| other.overwritten.last() == Some(it)) {
                    return;
                }
                if std::mem::take(&mut other.is_latest) {
                    if other.overwritten.is_empty() {
                        // The task may have changed the first version too, before the other's
                        // change came.
                        let first = self.own.0.get(file).and_then(|own| own.before.clone());
                        other.overwritten.extend(first.filter(|_| step.before.is_some()));
                    }
                    other.overwritten.extend(step.before.clone());
                }
                if let Some(merged) = other.without.as_ref().and_then(|own| merge(own, &step)) {
                    let before = other.without.replace(merged.clone());
                    self.own.record(file, Pair { before, after: Some(merged) });
                }
            }
            (Author::Other | Author::Unclear, _) => self.note_other(file, step, author),
        }
    }

    fn note_other(&mut self, file: &Path, step: Pair<Version>, author: Author) {
        let first = || Interference { without: step.before, ..Interference::default() };
        let other = self.others.entry(file.into()).or_insert_with(first);
        other.is_latest = true;
        other.is_entangled |= author == Author::Unclear;
        let is_taken_back = step.after == other.without;
        if is_taken_back && (!other.is_entangled || step.after.is_none()) {
            self.others.remove(file);
        }
    }

    /// Drops a file that has passed to another tally. Returns whether only the task had changed it.
    pub fn hand_over(&mut self, file: &Path) -> bool {
        let is_others = self.others.remove(file).is_some();
        self.own.0.remove(file).is_some() && !is_others
    }

    /// Says whether the folder holds nothing but the task's changes.
    pub fn is_undisturbed(&self) -> bool {
        self.others.is_empty()
    }

    /// Returns the files that only others have changed.
    pub fn others_files(&self) -> impl Iterator<Item = &PathBuf> {
        let files = self.others.iter().filter(|(file, other)| !self.is_disputed(file, other));
        files.map(|(file, _)| file)
    }

    /// Returns the files that both the task and others have changed, or may have.
    pub fn disputes(&self, is_ignored: bool) -> impl Iterator<Item = (PathBuf, Dispute)> {
        let disputed = self.others.iter().filter(|(file, other)| self.is_disputed(file, other));
        disputed.map(move |(file, other)| {
            let (own, overwritten) = (other.without.clone(), other.overwritten.clone());
            (file.clone(), Dispute { is_ignored, own, overwritten })
        })
    }

    /// Returns the blobs that the tally needs.
    pub fn objects(&self) -> impl Iterator<Item = &String> {
        let versions = self.others.values().flat_map(|it| it.without.iter().chain(&it.overwritten));
        self.own.objects().chain(versions.map(|version| &version.object))
    }

    fn is_disputed(&self, file: &Path, other: &Interference) -> bool {
        other.is_entangled || self.own.0.contains_key(file)
    }
}
