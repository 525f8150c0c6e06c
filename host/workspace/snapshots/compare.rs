//! What differs between two snapshots.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Snapshot, TaskSnapshots};
use crate::model::changes::{FileChange, FileStatus};
use crate::workspace::git::{fields, path, path_list};

pub type Differences = BTreeMap<PathBuf, FileChange>;

impl TaskSnapshots {
    pub fn differences(&self, from: &Snapshot, to: &Snapshot) -> Result<Differences> {
        let mut differences = Differences::new();
        let change = |file: &Path, status| FileChange {
            path: file.to_string_lossy().into(),
            status,
            added: 0,
            removed: 0,
        };
        let printed = match from.tree == to.tree {
            true => Vec::new(),
            false => self
                .vault
                .git()
                .run(&["diff-tree", "-r", "-z", "--raw", "--numstat", &from.tree, &to.tree])?,
        };
        // All statuses come first, each before its path, and then all counts.
        let mut fields = fields(&printed);
        while let Some(field) = fields.next() {
            if field.starts_with(b":") {
                let file = path(fields.next().context("git named no file")?);
                let status = match field.last() {
                    Some(b'A') => FileStatus::Added,
                    Some(b'D') => FileStatus::Deleted,
                    _ => FileStatus::Modified,
                };
                differences.insert(file.clone(), change(&file, status));
            } else if let [added, removed, file] =
                field.splitn(3, |byte| *byte == b'\t').collect::<Vec<_>>()[..]
                && let Some(change) = differences.get_mut(&path(file))
            {
                // A binary file has a dash for each.
                [change.added, change.removed] = [added, removed]
                    .map(|count| String::from_utf8_lossy(count).parse().unwrap_or(0));
            }
        }
        for file in from.modes.differences(&to.modes) {
            differences.entry(file.into()).or_insert_with(|| change(file, FileStatus::Modified));
        }
        Ok(differences)
    }

    /// As `git apply` takes it.
    pub fn patch(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<u8>> {
        self.vault.git().run(&["diff-tree", "-r", "--patch", "--binary", &from.tree, &to.tree])
    }

    /// For reading: of these files only, and without binary content.
    pub fn text_patch(&self, from: &Snapshot, to: &Snapshot, files: &[&str]) -> Result<String> {
        let mut patch = Vec::new();
        for some in files.chunks(200) {
            let arguments = ["diff-tree", "-r", "--patch", &from.tree, &to.tree, "--"];
            patch.extend(self.vault.git().run(&[&arguments, some].concat())?);
        }
        Ok(String::from_utf8_lossy(&patch).into())
    }

    /// One file's bytes.
    pub fn read(&self, snapshot: &Snapshot, file: &str) -> Result<Vec<u8>> {
        self.vault.git().run(&["cat-file", "blob", &format!("{}:{file}", snapshot.tree)])
    }

    /// Writes some of a snapshot's files under a folder, over whatever is in their way.
    pub fn write_files(&self, snapshot: &Snapshot, files: &[&PathBuf], dir: &Path) -> Result<()> {
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let git =
            self.vault.git().in_tree(dir).with("GIT_INDEX_FILE", scratch.path().join("index"));
        git.run(&["read-tree", &snapshot.tree])?;
        git.feed(&["checkout-index", "--force", "-z", "--stdin"], &path_list(files))?;
        Ok(())
    }
}
