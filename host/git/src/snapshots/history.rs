//! Sorts what has happened to a repository's refs and index into the task's doing and that of others.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::spans::{Author, Witness};
use super::version::{Pair, Pairs, Version};
use crate::git::{fields, path};
use crate::position::Position;
use crate::repository::{Entries, Repository, entries};
use hermes_util::text::short_digest;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// The task alone would have left the repository at this position.
    pub position: Option<Position>,
    pub staged: Pairs<Vec<String>>,
    /// Taking the task's commits back might take somebody else's along.
    pub is_disputed: bool,
    have_others_moved: bool,
    /// The copy of the user's index, as the index was last seen, has this name.
    index: Option<String>,
}

/// These files differ between the commits before and after a move that came while the task was at
/// work, but that the task has not surely made.
#[derive(Default)]
pub struct ForeignCommits {
    files: BTreeSet<PathBuf>,
    author: Option<Author>,
}

impl ForeignCommits {
    /// Returns the author of a change, where `author` is the one that the change's time suggests. A
    /// new file that somebody else has committed is theirs, but `git commit -a` also takes along
    /// whatever the task has just edited.
    pub fn limit(&self, file: &Path, step: &Pair<Version>, author: Author) -> Author {
        match self.author.filter(|_| self.files.contains(file)) {
            Some(Author::Other) if step.before.is_none() => Author::Other,
            Some(_) => author.min(Author::Unclear),
            None => author,
        }
    }
}

impl History {
    pub fn new(position: Option<Position>, staged: Pairs<Vec<String>>) -> Self {
        Self { position, staged, ..Self::default() }
    }

    pub fn note_move(
        &mut self,
        repository: &Repository,
        (old, new): (&Option<Position>, &Option<Position>),
        witness: &Witness,
    ) -> ForeignCommits {
        if old == new {
            return ForeignCommits::default();
        }
        let (Some(old), Some(new)) = (old, new) else {
            // The repository has been deleted, or has come back.
            self.position.clone_from(new);
            return ForeignCommits::default();
        };
        if !old.is_elsewhere_than(new) {
            if let Some(own) = &mut self.position
                && witness.committer_at(None) != Author::Other
            {
                own.take_unfinished_of(new);
            }
            return ForeignCommits::default();
        }
        let marks = [repository.git_dir.join("logs/HEAD"), repository.git_dir.join("HEAD")];
        let [logged, switched] =
            marks.map(|file| file.metadata().and_then(|it| it.modified()).ok());
        let time = logged.map(|time| time.max(switched.unwrap_or(time)));
        let committer = witness.committer_at(time);
        if committer == Author::Other {
            self.have_others_moved = true;
        } else {
            self.position = Some(new.clone());
            self.is_disputed |= self.have_others_moved || committer != Author::Task;
        }
        match committer {
            Author::Task => ForeignCommits::default(),
            // The files' own times then say whose they are.
            _ if !witness.was_at_work(time) => ForeignCommits::default(),
            other => {
                ForeignCommits { files: files_between(repository, old, new), author: Some(other) }
            }
        }
    }

    /// Keeps a copy of the user's index in `folder`, by which the next call tells what was staged.
    pub fn note_index(
        &mut self,
        repository: &Repository,
        folder: &Path,
        witness: &Witness,
    ) -> Result<()> {
        let index = repository.git_dir.join("index");
        let found = index.symlink_metadata().ok().filter(|it| it.is_file());
        let name = found.as_ref().map(|it| {
            let stamp = format!("{} {} {} {}", it.ino(), it.len(), it.mtime(), it.mtime_nsec());
            format!("{}.{COPY}", short_digest(&stamp))
        });
        if name == self.index {
            return Ok(());
        }
        if let Some(copy) = name.as_ref().map(|name| folder.join(name)) {
            // Git replaces its index whole, so a link to it is a copy.
            _ = fs::remove_file(&copy);
            if fs::hard_link(&index, &copy).is_err() {
                fs::copy(&index, &copy)?;
            }
        }
        if witness.committer_at(found.and_then(|it| it.modified().ok())) != Author::Other {
            let read = |name: &Option<String>| match name {
                Some(name) => {
                    entries(&repository.reader().with("GIT_INDEX_FILE", folder.join(name)))
                }
                None => Ok(Entries::new()),
            };
            // The agent may have left the index unreadable, or deleted the repository.
            if let (Ok(old), Ok(new)) = (read(&self.index), read(&name)) {
                self.note_staged(Pairs::between(&old, &new));
            }
        }
        self.index = name;
        Ok(())
    }

    fn note_staged(&mut self, steps: Pairs<Vec<String>>) {
        for (file, step) in steps.0 {
            // What somebody else has staged in between is what an undo must bring back.
            if self.staged.0.get(&file).is_some_and(|own| own.after != step.before) {
                self.staged.0.remove(&file);
            }
            self.staged.record(&file, step);
        }
    }

    /// Deletes the copies of the index that are no longer needed.
    pub fn tidy(&self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_current = self.index.as_ref().is_some_and(|name| entry.file_name() == **name);
            if !is_current && entry.path().extension().is_some_and(|it| it == COPY) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn files_between(repository: &Repository, old: &Position, new: &Position) -> BTreeSet<PathBuf> {
    let git = repository.reader();
    let listed = match (old.checked_out(repository), new.checked_out(repository)) {
        (Some(old), Some(new)) => git.run(&["diff-tree", "-r", "-z", "--name-only", &old, &new]),
        (None, Some(first)) => git.run(&["ls-tree", "-r", "-z", "--name-only", &first]),
        (_, None) => Ok(Vec::new()),
    };
    fields(&listed.unwrap_or_default()).map(path).collect()
}

const COPY: &str = "seen-index";
