//! This module describes what one look at a folder finds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::ignored::Ignored;
use super::record::{Modes, Name, Snapshot};
use crate::position::Position;
use hermes_util::json::by_path;

/// A scan shows the folder as it really was at one time, whoever had changed it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    pub tree: String,
    /// The look began at this time.
    pub taken_at: SystemTime,
    pub modes: Modes,
    /// Git shows these files, but they are too large or cannot be read.
    pub left_out: BTreeSet<Name>,
    pub ignored: Ignored,
    /// These files are recorded among the ignored ones, but git has come to show them.
    pub uncovered: BTreeSet<Name>,
    #[serde(with = "by_path")]
    pub folders: BTreeMap<PathBuf, u32>,
    #[serde(skip)]
    pub histories: Vec<PathBuf>,
    pub position: Option<Position>,
}

impl Scan {
    pub(super) fn empty(tree: String, taken_at: SystemTime) -> Self {
        Self {
            tree,
            taken_at,
            modes: Modes::default(),
            left_out: BTreeSet::new(),
            ignored: Ignored::default(),
            uncovered: BTreeSet::new(),
            folders: BTreeMap::new(),
            histories: Vec::new(),
            position: None,
        }
    }

    /// Returns the ignored files that would be lost with this folder, if `first` is how the folder
    /// began.
    pub fn ignored_work_since(&self, first: &Snapshot) -> Vec<PathBuf> {
        let content = |file: &Path| first.ignored_files.get(file).map(|it| &it.object);
        let changed =
            self.ignored.files.iter().filter(|(file, it)| content(file) != Some(&it.object));
        let unrecorded = self.ignored.too_large.iter().map(|name| &name.0);
        changed.map(|(file, _)| file).chain(unrecorded).cloned().collect()
    }

    /// Makes a snapshot with no ignored file, and with no word on who has changed what.
    pub fn into_snapshot(self) -> Snapshot {
        Snapshot {
            tree: self.tree,
            taken_at: self.taken_at,
            modes: self.modes,
            left_out: self.left_out,
            position: self.position,
            change: None,
            ignored_files: BTreeMap::new(),
        }
    }
}
