//! Works out what differs between two snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::TaskSnapshots;
use super::record::{Change, Modes, Moment, Snapshot};
use super::vault::Keeping;
use super::version::{Pair, Pairs, Version};
use crate::blobs::{Blobs, sizes};
use crate::git::{fields, path, path_list};
use crate::landing::History;
use crate::patch::LARGEST_TEXT;
use crate::repository::{entries, set_entries};
use hermes_core::changes::{FileChange, FileStatus};

pub type Differences = BTreeMap<PathBuf, FileChange>;

impl TaskSnapshots {
    /// Compares two snapshots of this task.
    pub fn differences(&self, from: &Snapshot, to: &Snapshot) -> Result<Differences> {
        let pairs = match (&from.change, &to.change) {
            (Some(from), Some(to)) => from.files.way_to(&to.files),
            // Release 1.1.0 has begun the task, and only the later snapshot knows its own modes.
            (None, Some(_)) => self.tree_pairs((&from.tree, &to.modes), (&to.tree, &to.modes))?,
            _ => self.tree_pairs((&from.tree, &from.modes), (&to.tree, &to.modes))?,
        };
        let listed = |(file, pair): (PathBuf, Pair<Version>)| {
            let change = FileChange::new(&file, pair.status());
            (file, change)
        };
        let mut differences: Differences = pairs.0.into_iter().map(listed).collect();
        if from.tree == to.tree {
            return Ok(differences);
        }
        let count = ["diff-tree", "-r", "-z", "--numstat", &from.tree, &to.tree];
        for field in fields(&self.vault.git().comparing().run(&count)?) {
            if let [added, removed, file] =
                field.splitn(3, |it| *it == b'\t').collect::<Vec<_>>()[..]
                && let Some(change) = differences.get_mut(&path(file))
            {
                // Git prints a dash for each count of a binary file.
                [change.added, change.removed] = [added, removed]
                    .map(|count| String::from_utf8_lossy(count).parse().unwrap_or(0));
            }
        }
        Ok(differences)
    }

    /// Returns the files that differ between any two trees of this folder.
    pub fn differing_files(&self, one: &str, other: &str) -> Result<Vec<PathBuf>> {
        let no_modes = Modes::default();
        Ok(self.tree_pairs((one, &no_modes), (other, &no_modes))?.0.into_keys().collect())
    }

    pub fn files_of(&self, snapshot: &Snapshot) -> Result<BTreeSet<PathBuf>> {
        let listed =
            self.vault.git().run(&["ls-tree", "-r", "-z", "--name-only", &snapshot.tree])?;
        Ok(fields(&listed).map(path).collect())
    }

    /// Returns a snapshot as it would be with all that a commit has changed since the snapshot's own
    /// history left it. A task that merges that commit is not to be judged on those changes.
    pub fn with_upstream(&self, snapshot: &Snapshot, upstream: &str) -> Result<Snapshot> {
        let repository = self.repository().context("the folder is in no repository")?;
        let head = snapshot.head().context("the task started at no commit")?;
        let fork =
            History::of(repository).fork_of(head, upstream).context("they share no commit")?;
        let (git, mut incoming) = (repository.reader(), Pairs::default());
        let printed = git.run(&["diff-tree", "-r", "-z", "--raw", &fork, upstream])?;
        for [facts, file] in fields(&printed).collect::<Vec<_>>().as_chunks().0 {
            let facts = String::from_utf8_lossy(facts);
            let [_, kind, _, object, _] = facts.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            let mut after = Version::from_git(kind, object, None);
            if let Some(version) = &mut after {
                let read =
                    git.call(&["cat-file", "blob", object]).printing_at_most(LARGEST_TEXT).wait();
                let Ok(bytes) = read else { continue };
                version.object = self.vault.identify_bytes(&bytes, Keeping::Content)?;
            }
            incoming.0.insert(path(file), Pair { before: None, after });
        }
        Ok(Snapshot { tree: self.graft(&snapshot.tree, &incoming)?, ..snapshot.clone() })
    }

    /// Returns the patch as `git apply` takes it.
    pub fn patch(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<u8>> {
        let arguments = ["diff-tree", "-r", "--patch", "--binary", &from.tree, &to.tree];
        self.vault.git().comparing().run(&arguments)
    }

    /// Returns the beginning of a patch for reading, which has only these files.
    pub fn text_patch(
        &self,
        [from, to]: [&Snapshot; 2],
        files: &[FileChange],
        most_bytes: usize,
    ) -> Result<String> {
        let mut patch = String::new();
        for some in files.chunks(200) {
            let mut ends = vec![from.tree.as_str(), &to.tree, "--"];
            ends.extend(some.iter().map(|file| file.path.as_str()));
            patch += &self.vault.git().patch(&ends, &[], most_bytes - patch.len())?;
            if patch.len() >= most_bytes {
                break;
            }
        }
        Ok(patch)
    }

    /// Adds to such a patch the texts that git has taken for binary.
    pub fn with_hidden_texts(&self, patch: String, most_bytes: usize) -> Result<String> {
        self.vault.git().with_hidden_texts(patch, most_bytes)
    }

    /// Returns one file's bytes.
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

    /// Returns what the task has done up to a snapshot, which is the one stored for `moment`.
    pub(super) fn change_of(&self, snapshot: &Snapshot, moment: Moment) -> Result<Change> {
        let mut change = match &snapshot.change {
            Some(change) => change.clone(),
            None => self.change_from_trees(snapshot)?,
        };
        // Release 1.1.0 kept whole copies of the index, and a task from another host has them too.
        let [old, new] = [Moment::Before, moment].map(|it| self.file(it, "index"));
        if let Some(repository) = self.repository().filter(|it| it.exists() && new.exists()) {
            let read = |index| entries(&repository.reader().with("GIT_INDEX_FILE", index));
            change.staged = Pairs::between(&read(old)?, &read(new)?);
        }
        Ok(change)
    }

    fn change_from_trees(&self, snapshot: &Snapshot) -> Result<Change> {
        let before = self.get(Moment::Before)?;
        let files =
            self.tree_pairs((&before.tree, &before.modes), (&snapshot.tree, &snapshot.modes))?;
        // No folder was recorded, so each is taken to come and go with its files.
        let mut folders = Pairs::default();
        for (file, pair) in files.0.iter().filter(|(_, it)| it.status() != FileStatus::Modified) {
            let [before, after] = [&pair.before, &pair.after].map(|it| it.as_ref().map(|_| 0o755));
            for folder in file.ancestors().skip(1).take_while(|it| *it != self.area.prefix) {
                folders.0.insert(folder.into(), Pair { before, after });
            }
        }
        Ok(Change { files, folders, ..Change::default() })
    }

    /// Compares two ends. Each end is a tree together with the modes that git does not know.
    pub(super) fn tree_pairs(
        &self,
        (old_tree, old_modes): (&str, &Modes),
        (new_tree, new_modes): (&str, &Modes),
    ) -> Result<Pairs<Version>> {
        let (git, mut pairs) = (self.vault.git(), Pairs::default());
        if old_tree != new_tree {
            let printed = git.run(&["diff-tree", "-r", "-z", "--raw", old_tree, new_tree])?;
            for [facts, file] in fields(&printed).collect::<Vec<_>>().as_chunks().0 {
                let (facts, file) = (String::from_utf8_lossy(facts), path(file));
                let facts: Vec<&str> = facts.trim_start_matches(':').split(' ').collect();
                let [old_kind, new_kind, old, new] =
                    facts.first_chunk().context("git named no objects")?;
                let before = Version::from_git(old_kind, old, old_modes.of(&file));
                let after = Version::from_git(new_kind, new, new_modes.of(&file));
                pairs.record(&file, Pair { before, after });
            }
        }
        let remoded = old_modes.differences(new_modes).filter(|file| !pairs.0.contains_key(*file));
        let remoded: BTreeSet<&Path> = remoded.collect();
        if remoded.is_empty() {
            return Ok(pairs);
        }
        for entry in fields(&git.run(&["ls-tree", "-r", "-z", new_tree])?) {
            let tab = memchr::memchr(b'\t', entry).context("git listed no path")?;
            let (facts, file) = (String::from_utf8_lossy(&entry[..tab]), path(&entry[tab + 1..]));
            if let [kind, _, object] = facts.split(' ').collect::<Vec<_>>()[..]
                && remoded.contains(file.as_path())
            {
                let [before, after] = [old_modes, new_modes]
                    .map(|modes| Version::from_git(kind, object, modes.of(&file)));
                pairs.record(&file, Pair { before, after });
            }
        }
        Ok(pairs)
    }

    /// Returns the tree with these changes made to it.
    pub(super) fn graft(&self, tree: &str, changes: &Pairs<Version>) -> Result<String> {
        if changes.is_empty() {
            return Ok(tree.into());
        }
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let git = self.vault.git().in_tree(scratch.path());
        let git = git.with("GIT_INDEX_FILE", scratch.path().join("index"));
        git.run(&["read-tree", tree])?;
        let lines = |pair: &Pair<Version>| Vec::from_iter(pair.after.as_ref().map(Version::entry));
        let entries: Vec<_> = changes.0.iter().map(|(file, pair)| (file, lines(pair))).collect();
        set_entries(&git, entries.iter().map(|(file, lines)| (*file, lines.as_slice())))?;
        git.text(&["write-tree"])
    }

    /// Makes the same edit to another version of a text. It fails if the edit conflicts with that
    /// version.
    pub(super) fn merge(&self, own: &Version, edit: &Pair<Version>) -> Result<Version> {
        let (Some(old), Some(new)) = (&edit.before, &edit.after) else { bail!("it is no edit") };
        let versions = [own, old, new];
        let sizes = sizes(&self.vault.git(), versions.iter().map(|version| &version.object))?;
        let are_files = versions.iter().all(|version| version.mode.is_some());
        ensure!(are_files && sizes.iter().all(|size| *size <= LARGEST_TEXT), "it is no text");
        let (scratch, mut blobs) =
            (tempfile::tempdir_in(&self.folder)?, Blobs::open(&self.vault.git())?);
        let names = ["own", "old", "new"];
        for (name, version) in names.iter().zip(versions) {
            fs::write(scratch.path().join(name), blobs.read(&version.object)?)?;
        }
        let git = self.vault.git().in_tree(scratch.path());
        let merged = git.run(&[&["merge-file", "--stdout"][..], &names].concat())?;
        Ok(Version {
            object: self.vault.identify_bytes(&merged, Keeping::Content)?,
            mode: if old.mode == new.mode { own.mode } else { new.mode },
        })
    }
}
