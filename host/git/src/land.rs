//! Makes commits of tasks' changes, and of nothing else. No file, index or branch of the user's moves.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::git::{Git, fields, line, named, path, path_list};
use super::repository::{Entries, Repository, entries, set_entries};
use super::snapshots::{LARGEST_TEXT, Moment, Snapshot, TaskSnapshots};
use hermes_core::changes::FileStatus;

/// A commit is made from one task's changes and a message.
pub struct Step {
    pub snapshots: TaskSnapshots,
    pub message: String,
}

/// Puts the commits on a branch, and returns its new tip. The branch is made at `start` if it is new.
pub fn land(
    repository: &Repository,
    branch: &str,
    start: Option<&str>,
    commits: &[Step],
    has_landed_before: bool,
) -> Result<String> {
    let (name, mut git) = (format!("refs/heads/{branch}"), repository.git()?);
    if git.run(&["var", "GIT_COMMITTER_IDENT"]).is_err() {
        git = git.set("user.name", "hermes-host").set("user.email", "hermes-host@localhost");
    }
    let existing = repository.commit(&name);
    let first = existing.clone().or(start.map(String::from));
    let mut tip = first.clone();
    for Step { snapshots, message } in commits {
        let Some(tree) = tree_with_changes(&git, tip.as_deref(), snapshots)? else { continue };
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", &tree];
        arguments.extend(tip.iter().flat_map(|parent| ["-p", parent]));
        tip = Some(line(&git.feed(&arguments, message.as_bytes())?));
    }
    // The branch may hold the changes already, if an earlier try was cut off before it was
    // recorded.
    let tip =
        tip.filter(|tip| has_landed_before || existing.is_some() || Some(tip) != first.as_ref());
    let tip = tip.context("the task has changed nothing that could be committed")?;
    git.run(&["update-ref", "-m", "hermes-host land", &name, &tip, &existing.unwrap_or_default()])?;
    Ok(tip)
}

/// Returns the base's tree with one task's changes, or `None` if they make no difference to it.
pub(super) fn tree_with_changes(
    git: &Git,
    base: Option<&str>,
    snapshots: &TaskSnapshots,
) -> Result<Option<String>> {
    let (before, after) = (snapshots.get(Moment::Before)?, snapshots.get(Moment::After)?);
    let disputed = after.change.as_ref().map(|it| it.disputed_files()).unwrap_or_default();
    ensure!(
        disputed.is_empty(),
        "both the task and somebody else have changed {}, or it cannot be told who has. Commit the \
         changes by hand",
        named(&disputed)
    );
    let changes = snapshots.differences(&before, &after)?;
    let scratch = tempfile::tempdir()?;
    let with_index = |name: &str| -> Result<Git> {
        let dir = scratch.path().join(name);
        fs::create_dir(&dir)?;
        let git = git.clone().in_tree(&dir).with("GIT_INDEX_FILE", dir.with_extension("index"));
        let git = git
            .set("core.sparseCheckout", "false")
            .set("core.splitIndex", "false")
            .set("core.safecrlf", "false");
        git.run(&["read-tree", base.unwrap_or("--empty")])?;
        Ok(git)
    };
    // Snapshots hold raw bytes. Adding them converts them as the repository would.
    let as_committed = |name: &str, snapshot: &Snapshot, absent: FileStatus| -> Result<Entries> {
        let (git, dir) = (with_index(name)?, scratch.path().join(name));
        let (gone, present): (Vec<_>, Vec<_>) =
            changes.keys().partition(|file| changes[*file].status == absent);
        snapshots.write_files(snapshot, &present, &dir)?;
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &path_list(gone))?;
        git.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], &path_list(present))?;
        // The task may have put more files under a filter.
        refuse_filtered(&git, snapshots, &path_list(changes.keys()))?;
        entries(&git)
    };
    let result = with_index("result")?;
    let committed = entries(&result)?;
    refuse_submodules(&committed, changes.keys())?;
    refuse_filtered(&result, snapshots, &path_list(changes.keys()))?;
    let old = as_committed("before", &before, FileStatus::Added)?;
    let new = as_committed("after", &after, FileStatus::Deleted)?;

    let versions = Versions { committed, old, new };
    let updates = versions.updates(git, scratch.path(), changes.keys())?;
    if updates.is_empty() {
        return Ok(None);
    }
    set_entries(&result, updates.iter().map(|(file, lines)| (file, lines.as_slice())))?;
    Ok(Some(result.text(&["write-tree"])?))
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
         cannot be taken alone. Commit both by hand",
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
