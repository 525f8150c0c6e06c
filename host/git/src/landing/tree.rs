//! Makes trees with tasks' changes, and with nobody else's. No file or index of the user's changes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::git::{Git, fields, line, named, path, path_list};
use crate::patch::LARGEST_TEXT;
use crate::repository::{Entries, entries, set_entries};
use crate::snapshots::{Moment, Snapshot, TaskSnapshots};

/// This is an index and a work tree of the host's own.
struct Stage {
    git: Git,
    scratch: TempDir,
}

impl Stage {
    fn new(git: &Git, tree: Option<&str>) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let dir = scratch.path().join(FILES);
        fs::create_dir(&dir)?;
        let git = git.clone().in_tree(&dir).with("GIT_INDEX_FILE", scratch.path().join("index"));
        let git = git
            .set("core.sparseCheckout", "false")
            .set("index.sparse", "false")
            .set("core.splitIndex", "false")
            .set("core.safecrlf", "false");
        git.run(&["read-tree", tree.unwrap_or("--empty")])?;
        Ok(Self { git, scratch })
    }

    /// Gives these files the versions of a snapshot. That holds raw bytes, and adding them converts
    /// them as the repository would.
    fn add(
        &self,
        task: &TaskSnapshots,
        snapshot: &Snapshot,
        files: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let (dir, recorded) = (self.scratch.path().join(FILES), task.files_of(snapshot)?);
        let (present, gone): (Vec<_>, Vec<_>) = files.iter().partition(|it| recorded.contains(*it));
        task.write_files(snapshot, &present, &dir)?;
        self.git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &path_list(gone))?;
        let add = ["update-index", "--add", "--replace", "-z", "--stdin"];
        self.git.feed(&add, &path_list(present)).map(drop)
    }

    /// A partial clone lacks the content of the files that it has never checked out.
    fn write(&self) -> Result<String> {
        self.git.text(&["write-tree", "--missing-ok"])
    }
}

/// Returns a tree like `base`, in which these files are as they are in `source`.
pub(super) fn overlay(
    git: &Git,
    base: &str,
    source: Option<&str>,
    files: &BTreeSet<PathBuf>,
) -> Result<String> {
    let (result, wanted) = (Stage::new(git, Some(base))?, entries(&Stage::new(git, source)?.git)?);
    let lines = |file| wanted.get(file).map_or(&[][..], Vec::as_slice);
    set_entries(&result.git, files.iter().map(|file| (file, lines(file))))?;
    result.write()
}

/// Returns the tree with these files as `git add --all` would take them from a snapshot.
pub(super) fn with_files_of(
    git: &Git,
    tree: &str,
    (task, snapshot): (&TaskSnapshots, &Snapshot),
    mut files: BTreeSet<PathBuf>,
) -> Result<String> {
    let stage = Stage::new(git, Some(tree))?;
    let committed = entries(&stage.git)?;
    files.retain(|file| committed.get(file).is_none_or(|it| !it[0].starts_with(SUBMODULE)));
    refuse_filtered(&stage.git, task, &path_list(&files))?;
    stage.add(task, snapshot, &files)?;
    // A file that was taken out of git, and is ignored now, stays out.
    let recorded = task.files_of(snapshot)?;
    let rules: Vec<_> = recorded.iter().filter(|file| file.ends_with(".gitignore")).collect();
    task.write_files(snapshot, &rules, &stage.scratch.path().join(FILES))?;
    let ignored =
        stage.git.run(&["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])?;
    let untracked = fields(&ignored).map(path).filter(|file| !committed.contains_key(file));
    stage.git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &path_list(untracked))?;
    stage.write()
}

pub fn with_patch(git: &Git, tree: &str, patch: &[u8]) -> Result<String> {
    let stage = Stage::new(git, Some(tree))?;
    stage.git.feed(&["apply", "--cached", "--whitespace=nowarn"], patch)?;
    stage.write()
}

/// Returns those of the files that the task found in another version than `base` has.
pub(super) fn edited_before(
    git: &Git,
    base: Option<&str>,
    task: &TaskSnapshots,
    files: &BTreeSet<PathBuf>,
) -> Result<Vec<PathBuf>> {
    let stage = Stage::new(git, base)?;
    let committed = entries(&stage.git)?;
    stage.add(task, &task.get(Moment::Before)?, files)?;
    let found = entries(&stage.git)?;
    let is_submodule = |file| committed.get(file).is_some_and(|it| it[0].starts_with(SUBMODULE));
    let edited =
        files.iter().filter(|it| committed.get(*it) != found.get(*it) && !is_submodule(*it));
    Ok(edited.cloned().collect())
}

/// Returns the base's tree with one task's changes up to a moment, or `None` if they make no
/// difference to it.
pub fn tree_with_changes(
    git: &Git,
    base: Option<&str>,
    snapshots: &TaskSnapshots,
    end: Moment,
) -> Result<Option<String>> {
    let (before, after) = (snapshots.get(Moment::Before)?, snapshots.get(end)?);
    let disputed = after.change.as_ref().map(|it| it.disputed_files()).unwrap_or_default();
    ensure!(
        disputed.is_empty(),
        "both the task and somebody else have changed {}, or it cannot be told who has. Commit the \
         changes by hand",
        named(&disputed)
    );
    let files: BTreeSet<_> = snapshots.differences(&before, &after)?.into_keys().collect();
    let as_committed = |snapshot: &Snapshot| -> Result<Entries> {
        let stage = Stage::new(git, base)?;
        stage.add(snapshots, snapshot, &files)?;
        // The task may have put more files under a filter.
        refuse_filtered(&stage.git, snapshots, &path_list(&files))?;
        entries(&stage.git)
    };
    let result = Stage::new(git, base)?;
    let committed = entries(&result.git)?;
    refuse_submodules(&committed, files.iter())?;
    refuse_filtered(&result.git, snapshots, &path_list(&files))?;
    let versions = Versions { committed, old: as_committed(&before)?, new: as_committed(&after)? };
    let updates = versions.updates(git, result.scratch.path(), files.iter())?;
    if updates.is_empty() {
        return Ok(None);
    }
    set_entries(&result.git, updates.iter().map(|(file, lines)| (file, lines.as_slice())))?;
    result.write().map(Some)
}

/// The versions are the index entries of the base, and of the base with the task's files as they
/// were before and after the task.
struct Versions {
    committed: Entries,
    old: Entries,
    new: Entries,
}

impl Versions {
    /// Returns the entries that give the base the task's changes to these files, and no other
    /// edits.
    fn updates<'a>(
        &self,
        git: &Git,
        scratch: &Path,
        files: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Entries> {
        let (mut updates, mut entangled) = (Entries::new(), Vec::new());
        for file in files {
            match (self.committed.get(file), self.old.get(file), self.new.get(file)) {
                (committed, old, new) if new == committed || new == old => {}
                (committed, old, new) if old == committed => {
                    drop(updates.insert(file.clone(), new.cloned().unwrap_or_default()))
                }
                (Some(committed), Some(old), Some(new)) => {
                    match merge(git, scratch, [committed, old, new]) {
                        Ok(merged) => drop(updates.insert(file.clone(), vec![merged])),
                        Err(_) => entangled.push(file.clone()),
                    }
                }
                _ => entangled.push(file.clone()),
            }
        }
        ensure!(
            entangled.is_empty(),
            "its changes to {} build on edits that were uncommitted, or made after the first task, and \
         cannot be taken alone. Commit both by hand. If your check writes such a file, have git ignore it",
            named(&entangled)
        );
        Ok(updates)
    }
}

fn refuse_submodules<'a>(
    committed: &Entries,
    files: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let is_in_submodule = |file: &&PathBuf| {
        file.ancestors()
            .any(|path| committed.get(path).is_some_and(|lines| lines[0].starts_with(SUBMODULE)))
    };
    let inner: Vec<_> = files.filter(is_in_submodule).cloned().collect();
    ensure!(
        inner.is_empty(),
        "it changed files of a submodule: {}. Commit the changes by hand",
        named(&inner)
    );
    Ok(())
}

/// Refuses files that need one of the repository's own filters, which do not run here. Without its
/// filter, a file might be committed unencrypted.
fn refuse_filtered(git: &Git, snapshots: &TaskSnapshots, files: &[u8]) -> Result<()> {
    let config = snapshots.saved_config();
    let own_settings =
        git.text(&["config", "--name-only", "--list", "--file", &config.to_string_lossy()])?;
    let is_switched_off = |filter: &str| {
        ["clean", "process"].map(|kind| format!("filter.{filter}.{kind}")).iter().any(|key| {
            own_settings.lines().any(|line| line == key)
                && git.text(&["config", key]).unwrap_or_default().is_empty()
        })
    };
    let printed = git.feed(&["check-attr", "--cached", "-z", "--stdin", "filter"], files)?;
    let mut filtered = Vec::new();
    for [file, _, filter] in fields(&printed).collect::<Vec<_>>().as_chunks().0 {
        if is_switched_off(&String::from_utf8_lossy(filter)) {
            filtered.push(path(file));
        }
    }
    ensure!(
        filtered.is_empty(),
        "{} must pass through a filter of the repository's own, which the host does not run. Commit the \
         changes by hand",
        named(&filtered)
    );
    Ok(())
}

/// Applies the change from the second version to the third to the first, and gives the index's line.
fn merge(git: &Git, scratch: &Path, versions: [&Vec<String>; 3]) -> Result<String> {
    let [committed, old, new] = versions.map(|lines| lines[0].split(' ').collect::<Vec<_>>());
    let files = ["committed", "old", "new"].map(|name| scratch.join(format!("{name}.version")));
    for (file, version) in files.iter().zip([&committed, &old, &new]) {
        let size: u64 = git.text(&["cat-file", "-s", version[1]])?.parse()?;
        ensure!(size <= LARGEST_TEXT, "it is too large to merge");
        fs::write(file, git.run(&["cat-file", "blob", version[1]])?)?;
    }
    let merged = git.run(&[
        Path::new("merge-file"),
        Path::new("--stdout"),
        &files[0],
        &files[1],
        &files[2],
    ])?;
    let object = line(&git.feed(&["hash-object", "-w", "--stdin", "--no-filters"], &merged)?);
    let mode = if old[0] == new[0] { committed[0] } else { new[0] };
    Ok(format!("{mode} {object} 0"))
}

const SUBMODULE: &str = "160000";
const FILES: &str = "files";
