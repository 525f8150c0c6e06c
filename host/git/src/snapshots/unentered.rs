//! This module holds the changes that the ledger does not have yet, so that a trial can find their
//! author. What a command changes once more in a copy of the folder is that command's doing.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::TaskSnapshots;
use super::replica::Replica;
use super::rewrite::Rewriter;
use super::version::{Pairs, Version};

#[derive(Clone)]
pub struct Unentered(Pairs<Version>);

impl TaskSnapshots {
    pub fn unentered(&self) -> Result<Unentered> {
        let seen = self.read_ledger().context("the task has no record of its folder")?.seen;
        let now = self.look()?;
        Ok(Unentered(self.tree_pairs((&seen.tree, &seen.modes), (&now.tree, &now.modes))?))
    }

    fn of_copy(&self, replica: &Replica) -> Self {
        let mut copy = self.clone();
        copy.area.root.clone_from(&replica.root);
        copy
    }
}

impl Unentered {
    pub fn files(&self) -> Vec<PathBuf> {
        self.0.0.keys().cloned().collect()
    }

    pub fn without_new_files(mut self) -> Self {
        self.0.0.retain(|_, pair| pair.before.is_some());
        self
    }

    /// Keeps the changes that a copy has undergone in just the same way.
    pub fn repeated_in(self, snapshots: &TaskSnapshots, replica: &Replica) -> Result<Self> {
        self.present_in(&snapshots.of_copy(replica))
    }

    /// Takes the changes back in the folder, apart from files that have changed again since.
    pub fn take_back(self, snapshots: &TaskSnapshots) -> Result<()> {
        let way = self.present_in(snapshots)?.0.way_to(&Pairs::default());
        Rewriter::new(&snapshots.area, &snapshots.vault)?.apply(&way, &Pairs::default())
    }

    fn present_in(mut self, folder: &TaskSnapshots) -> Result<Self> {
        let now = folder.present_versions(self.0.0.keys())?;
        self.0.0.retain(|file, pair| now.get(file) == pair.after.as_ref());
        Ok(self)
    }

    pub fn take_back_in(&self, snapshots: &TaskSnapshots, replica: &Replica) -> Result<()> {
        let (copy, none) = (snapshots.of_copy(replica), Pairs::default());
        Rewriter::new(&copy.area, &copy.vault)?.apply(&self.0.way_to(&none), &Pairs::default())
    }

    /// Returns the files that are still as [`take_back_in`](Self::take_back_in) has left them.
    pub fn unchanged_in(
        &self,
        snapshots: &TaskSnapshots,
        replica: &Replica,
    ) -> Result<Vec<PathBuf>> {
        let now = snapshots.of_copy(replica).present_versions(self.0.0.keys())?;
        let unchanged =
            self.0.0.iter().filter(|(file, pair)| now.get(*file) == pair.before.as_ref());
        Ok(unchanged.map(|(file, _)| file.clone()).collect())
    }
}
