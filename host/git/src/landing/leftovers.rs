//! Finds what a folder holds beside the tree that its tasks would land, such as the user's own
//! edits.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::tree::tree_with_changes;
use crate::git::{Git, fields, path, path_list};
use crate::snapshots::{Moment, Replica, TaskSnapshots};
use hermes_config::PROJECT_FILE;
use hermes_util::tree::copy_tree;

pub struct Leftovers {
    /// This git's index holds the tree that would be landed.
    git: Git,
    /// The folder lacks these files of the tree that would be landed, or has them in another
    /// version.
    edited: Vec<PathBuf>,
    untracked: Vec<PathBuf>,
    _index: TempDir,
}

impl Leftovers {
    /// `earlier` are the tasks that land with this one, oldest first.
    pub fn of(task: &TaskSnapshots, earlier: &[TaskSnapshots]) -> Result<Self> {
        let repository = task.repository().context("the folder is in no repository")?;
        let git = repository.git()?;
        let first = earlier.first().unwrap_or(task).get(Moment::Before)?;
        let mut tree = first.head().map(String::from);
        // A worktree's commits are landed as they are, so only what is uncommitted can stay behind.
        let start = task.get(Moment::Before)?;
        let is_landed_as_it_is = |earlier: &TaskSnapshots| {
            task.is_of_worktree()
                && earlier.get(Moment::After).is_ok_and(|it| it.head() != start.head())
        };
        let committed = earlier.iter().rposition(is_landed_as_it_is).map_or(0, |last| last + 1);
        if committed > 0 {
            tree = start.head().map(String::from);
        }
        for snapshots in earlier[committed..].iter().chain([task]) {
            tree = tree_with_changes(&git, tree.as_deref(), snapshots, Moment::After)?.or(tree);
        }
        let scratch = tempfile::tempdir()?;
        let (users, own) = (repository.git_dir.join("index"), scratch.path().join("index"));
        // With the times in the user's index, git reads only the files that have changed.
        if users.is_file() {
            copy_tree(&users, &own)?;
        }
        let git =
            git.in_tree(task.root()).with("GIT_INDEX_FILE", own).with("GIT_LITERAL_PATHSPECS", "1");
        let git = git.set("core.splitIndex", "false");
        git.run(&["read-tree", "--reset", "-i", &tree.context("there is nothing to land")?])?;
        git.run(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
        let list = |arguments: &[&str]| -> Result<Vec<PathBuf>> {
            let printed = git.run(arguments)?;
            // The host's own settings have no say in the check's result.
            Ok(fields(&printed).map(path).filter(|file| file != PROJECT_FILE).collect())
        };
        let of_setup = made_by_setup(earlier.first().unwrap_or(task))?;
        let outputs = Some(task.output_rules()).filter(|file| file.exists());
        let outputs = outputs.map(|file| format!("--exclude-from={}", file.display()));
        let listing =
            ["ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__/"];
        let mut untracked = list(&Vec::from_iter(listing.into_iter().chain(outputs.as_deref())))?;
        untracked.retain(|file| !of_setup.contains(file));
        Ok(Self {
            edited: list(&["diff-files", "-z", "--name-only", "--ignore-submodules"])?,
            untracked,
            git,
            _index: scratch,
        })
    }

    pub fn files(&self) -> Vec<PathBuf> {
        [&self.edited[..], &self.untracked].concat()
    }

    /// Gives a copy of the folder the files that would be landed, and no others.
    pub fn clear_from(&self, task: &TaskSnapshots, replica: &Replica) -> Result<()> {
        // The copy only links to the rest of the repository.
        let is_inside =
            |file: &PathBuf| file.starts_with(task.prefix()) || file.iter().count() == 1;
        ensure!(
            self.files().iter().all(is_inside),
            "it cannot be tried: some lie outside the task's folder"
        );
        self.untracked.iter().try_for_each(|file| replica.remove_file(file))?;
        let git = self.git.clone().in_tree(&replica.root);
        git.feed(&["checkout-index", "--force", "-z", "--stdin"], &path_list(&self.edited))?;
        Ok(())
    }
}

/// Returns the untracked files that a thread's first task has found in its new worktree. `setup`
/// makes them in any clone.
pub fn made_by_setup(first: &TaskSnapshots) -> Result<BTreeSet<PathBuf>> {
    let found = first.get(Moment::Before)?;
    let repository = first.repository().filter(|_| first.is_of_worktree());
    let Some((repository, head)) = repository.zip(found.head()) else { return Ok(BTreeSet::new()) };
    let listed =
        repository.reader().run(&["ls-tree", "-r", "-z", "--full-tree", "--name-only", head])?;
    let tracked: BTreeSet<_> = fields(&listed).map(path).collect();
    Ok(first.files_of(&found)?.into_iter().filter(|file| !tracked.contains(file)).collect())
}
