//! Records the work that git keeps beside the files and branches: stashes, and a merge or rebase
//! under way.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::repository::Repository;
use hermes_util::files::write_atomically;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    /// The oldest stash comes first.
    stashes: Vec<Stash>,
    /// The marks are the files that say what is being merged, picked or reverted.
    marks: BTreeMap<String, String>,
    pub is_rebasing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stash {
    commit: String,
    message: String,
}

impl Unfinished {
    pub fn read(repository: &Repository) -> Self {
        let git_dir = &repository.git_dir;
        // A linked worktree has no such file, and the stashes that it shares are not its task's.
        let log = small_file(&git_dir.join("logs/refs/stash")).unwrap_or_default();
        let stash = |line: &str| {
            let (commit, message) = (line.split(' ').nth(1)?, line.split_once('\t')?.1);
            Some(Stash { commit: commit.into(), message: message.into() })
        };
        let mark = |name: &&str| Some((name.to_string(), small_file(&git_dir.join(name))?));
        Self {
            stashes: log.lines().filter_map(stash).collect(),
            marks: MARKS.iter().filter_map(mark).collect(),
            is_rebasing: ["rebase-merge", "rebase-apply"]
                .iter()
                .any(|it| git_dir.join(it).exists()),
        }
    }

    /// Returns the commits that a merge under way brings in.
    pub fn merged(&self) -> Vec<String> {
        let lines = self.marks.get("MERGE_HEAD").into_iter().flat_map(|text| text.lines());
        lines
            .filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .map(String::from)
            .collect()
    }

    pub fn check_move(&self, from: &Self, to: &Self) -> Result<()> {
        if from.is_rebasing == to.is_rebasing || self.is_rebasing == to.is_rebasing {
            return Ok(());
        }
        ensure!(
            !self.is_rebasing,
            "the task has left a rebase half done. Run `git rebase --abort` first"
        );
        anyhow::bail!(
            "a rebase was under way, and cannot be taken up again. `git reflog` has the earlier commits, \
             and `diff` has the task's changes"
        )
    }

    /// Brings back the stashes that `to` has and that have been dropped in `from`. It drops none
    /// itself.
    pub fn carry_out_move(&self, repository: &Repository, from: &Self, to: &Self) -> Result<()> {
        let is_lost =
            |stash: &&Stash| !from.stashes.contains(stash) && !self.stashes.contains(stash);
        for Stash { commit, message } in to.stashes.iter().filter(is_lost) {
            if let Some(commit) = repository.commit(commit) {
                repository
                    .git()?
                    .run(&["stash", "store", "--quiet", "--message", message, &commit])?;
            }
        }
        if self.marks == from.marks && self.marks != to.marks {
            for name in MARKS {
                let file = repository.git_dir.join(name);
                match to.marks.get(name) {
                    Some(text) => write_atomically(&file, text.as_bytes())?,
                    None => _ = fs::remove_file(file),
                }
            }
        }
        Ok(())
    }
}

/// Reads a file only if it is plain and small. An agent may have put a link, a pipe or something
/// huge in its place.
fn small_file(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() < 1_000_000)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into())
}

const MARKS: [&str; 5] =
    ["MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
