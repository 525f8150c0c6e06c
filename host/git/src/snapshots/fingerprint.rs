//! Sums up all in a folder that a check's result may depend on. Two checkouts that hold the same
//! have the same fingerprint, wherever they lie.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::TaskSnapshots;
use crate::rebuildable::{self, Rebuildable};
use hermes_util::text::short_digest;

#[derive(Clone, PartialEq)]
pub struct Fingerprint {
    /// The tree has the files that git shows.
    pub tree: String,
    /// This digest covers the commit, the ignored files and the installed packages.
    pub rest: String,
}

impl TaskSnapshots {
    /// Returns the fingerprint of the folder as it was at the last look, with everybody's changes.
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let seen = self.read_ledger().context("the task has no record of its folder")?.seen;
        let mut facts = vec![format!("{:?}", seen.position.and_then(|it| it.tip))];
        // Nothing is known of what lies beside a subfolder, so no other task has the same.
        facts.extend((self.prefix() != "").then(|| self.task_id.clone()));
        facts.extend(seen.ignored.files.iter().map(|file| format!("{file:?}")));
        for name in seen.left_out.iter().chain(&seen.ignored.too_large) {
            let found = self.root().join(&name.0).metadata().ok();
            facts.push(format!("{:?}", found.map(|it| (it.len(), it.modified().ok()))));
        }
        // An environment that ignores itself is listed entry by entry.
        let folders = seen.ignored.rebuildable.iter().flat_map(|it| it.0.ancestors().take(2));
        for folder in folders.collect::<BTreeSet<_>>() {
            let whole = self.root().join(folder);
            if rebuildable::ignored_entry(&whole) == Some(Rebuildable::Dependencies) {
                facts.push(format!("{folder:?} {:?}", packages(&whole)));
            }
        }
        Ok(Fingerprint { tree: seen.tree, rest: short_digest(&facts.join("\n")) })
    }
}

/// Lists what is installed in a folder of dependencies. Python has the versions in the names, and
/// npm keeps a list whose size changes with them.
fn packages(folder: &Path) -> BTreeSet<(PathBuf, u64)> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let pythons = entries(&folder.join("lib")).map(|it| it.path().join("site-packages"));
    let mut found = BTreeSet::new();
    for entry in pythons.chain([folder.into()]).flat_map(|it| entries(&it)) {
        let (name, file) = (entry.file_name(), entry.metadata().ok().filter(|it| it.is_file()));
        let is_cache =
            file.is_none() && (name == "__pycache__" || name.as_encoded_bytes()[0] == b'.');
        if !is_cache {
            found.insert((name.into(), file.map_or(0, |it| it.len())));
        }
    }
    found
}
