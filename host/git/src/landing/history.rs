//! Reads a branch's commits, and says whose each one is.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::git::{Git, fields, line, path};
use crate::repository::Repository;
use crate::snapshots::Snapshot;
use hermes_util::text::{one_line, short_digest};

#[derive(Clone)]
pub struct History(pub(super) Git, pub(super) Repository);

#[derive(Clone)]
pub struct Logged {
    pub id: String,
    pub parents: Vec<String>,
    pub subject: String,
    /// This is the author's address, and the time in seconds.
    authorship: (String, u64),
}

/// These are the keys of the commits that tasks have made. A key outlasts a rebase and a signature.
pub type OwnCommits = BTreeSet<String>;

impl Logged {
    pub fn key(&self) -> String {
        short_digest(&format!("{:?} {}", self.authorship, self.subject))
    }

    pub fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }
}

impl History {
    pub fn of(repository: &Repository) -> Self {
        Self(repository.reader(), repository.clone())
    }

    /// Returns the commits that `tip` has and none of `known` has, newest first.
    pub fn between(
        &self,
        tip: &str,
        known: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<Logged>> {
        let known: String = known.into_iter().map(|id| format!("^{}\n", id.as_ref())).collect();
        self.log(&["--ignore-missing"], &format!("{tip}\n{known}"))
    }

    pub fn commit(&self, id: &str) -> Result<Logged> {
        Ok(self.log(&["-1"], id)?.remove(0))
    }

    /// Returns the subjects that show a repository's style, newest first.
    pub fn recent_subjects(&self, tip: &str) -> Vec<String> {
        let commits = self.log(&["--no-merges", "-8"], tip).unwrap_or_default();
        commits.iter().map(|commit| one_line(&commit.subject, 100)).collect()
    }

    pub fn contains(&self, tip: &str, commit: &str) -> bool {
        tip == commit || self.0.run(&["merge-base", "--is-ancestor", commit, tip]).is_ok()
    }

    pub fn fork_of(&self, one: &str, other: &str) -> Option<String> {
        self.0.text(&["merge-base", one, other]).ok()
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.0.text(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    pub fn differing_files(&self, one: &str, other: &str) -> Result<BTreeSet<PathBuf>> {
        let listed = self.0.run(&["diff-tree", "-r", "-z", "--name-only", one, other])?;
        Ok(fields(&listed).map(path).collect())
    }

    /// Returns the files that these commits change. Of a merge, that is what neither parent has.
    pub fn files_in(&self, commits: &[Logged]) -> Result<BTreeSet<PathBuf>> {
        let ids: String = commits.iter().map(|commit| format!("{}\n", commit.id)).collect();
        let list =
            ["diff-tree", "--stdin", "-r", "-z", "-c", "--root", "--no-commit-id", "--name-only"];
        Ok(fields(&self.0.feed(&list, ids.as_bytes())?).map(path).collect())
    }

    /// Returns those of the files that hold the markers of a conflict.
    pub fn files_with_conflicts(&self, tree: &str, files: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let is_marked = |file: &&PathBuf| {
            let mut name = OsString::from(format!("{tree}:"));
            name.push(file);
            let content = self.0.run(&["cat-file".into(), "blob".into(), name]).unwrap_or_default();
            let has =
                |marker| content.split(|byte| *byte == b'\n').any(|it| it.starts_with(marker));
            has(b"<<<<<<< ") && has(b">>>>>>> ")
        };
        files.iter().filter(is_marked).cloned().collect()
    }

    /// Says whether a base has all that a branch changes, through a merge, a rebase or a squash.
    pub fn has_merged(&self, base: &str, tip: &str) -> bool {
        let merged = || self.merged_tree(base, tip).ok().flatten();
        self.contains(base, tip) || merged().is_some_and(|it| self.tree_of(base).ok() == Some(it))
    }

    /// Returns `None` if the two conflict.
    pub fn merged_tree(&self, one: &str, other: &str) -> Result<Option<String>> {
        // A merge would run the repository's merge drivers, which an agent may have changed.
        let git = self.1.git()?;
        let printed = git.feed(&["merge-tree", "--stdin"], format!("{one} {other}\n").as_bytes());
        let printed = printed.context("cannot try a merge, which needs git 2.39 or later")?;
        Ok(match fields(&printed).collect::<Vec<_>>()[..] {
            [b"1", tree, ..] => Some(line(tree)),
            _ => None,
        })
    }

    pub fn conflicts(&self, base: &str, tip: &str) -> Result<bool> {
        Ok(self.merged_tree(base, tip)?.is_none())
    }

    /// Returns the tips of all that the remotes are known to have.
    pub fn published(&self) -> Result<Vec<String>> {
        let listed = self.0.text(&["for-each-ref", "--format=%(objectname)", "refs/remotes"])?;
        Ok(listed.lines().map(String::from).collect())
    }

    /// Returns the commits that a task has made between two snapshots. Its merges and rebases bring
    /// in others too, but those were written before the task began.
    pub fn made_between(
        &self,
        before: &Snapshot,
        after: &Snapshot,
        own: &OwnCommits,
    ) -> Result<Vec<Logged>> {
        let Some(tip) = after.head() else { return Ok(Vec::new()) };
        let replaced = match before.head() {
            Some(start) => self.between(start, [tip])?,
            None => Vec::new(),
        };
        let (replaced_own, replaced_others): (Vec<_>, Vec<_>) =
            replaced.into_iter().partition(|commit| own.contains(&commit.key()));
        let began = before.taken_at.duration_since(SystemTime::UNIX_EPOCH)?.as_secs();
        let is_made = |commit: &Logged| {
            // An amended commit keeps the time at which it was first written.
            let is_amended = replaced_own.iter().any(|it| it.authorship == commit.authorship);
            let is_copy = replaced_others.iter().any(|it| it.key() == commit.key());
            !is_copy && (commit.authorship.1 >= began || is_amended)
        };
        let known = self.elsewhere(tip)?.into_iter().chain(before.head().map(String::from));
        Ok(self.between(tip, known)?.into_iter().filter(is_made).collect())
    }

    /// Returns the tips of the branches on which others may have committed while the task ran: the
    /// remotes', and the one that the user has checked out beside the task's worktree.
    fn elsewhere(&self, tip: &str) -> Result<Vec<String>> {
        let without = format!("--no-contains={tip}");
        let listed =
            self.0.text(&["for-each-ref", "--format=%(objectname)", &without, "refs/remotes"])?;
        let users = self.0.text(&["rev-parse", "--verify", "--quiet", "HEAD"]).ok();
        let users = users.filter(|head| !self.contains(head, tip));
        Ok(listed.lines().map(String::from).chain(users).collect())
    }

    /// Returns the commits of others that would be lost if the branch went from `old` to `new`. The
    /// tasks have `seen` some of its earlier tips, and may have written those commits again.
    pub fn dropped(
        &self,
        old: &str,
        new: &str,
        own: &OwnCommits,
        seen: &[String],
    ) -> Result<Vec<Logged>> {
        let kept: BTreeSet<_> = self.between(new, [old])?.iter().map(Logged::key).collect();
        let unseen = self.between(old, seen.iter().map(String::as_str).chain([new]))?;
        let mut dropped = Vec::new();
        for commit in self.log(&["--cherry-pick", "--left-only"], &format!("{old}...{new}"))? {
            let was_seen = unseen.iter().all(|it| it.id != commit.id);
            let is_accounted_for = own.contains(&commit.key()) || kept.contains(&commit.key());
            let is_plain_merge = || {
                let resolved = self.0.run(&["diff-tree", "--cc", "--no-commit-id", &commit.id]);
                commit.is_merge() && resolved.is_ok_and(|patch| patch.is_empty())
            };
            if !(was_seen && is_accounted_for || is_plain_merge()) {
                dropped.push(commit);
            }
        }
        Ok(dropped)
    }

    fn log(&self, options: &[&str], revisions: &str) -> Result<Vec<Logged>> {
        let format = "--format=%H%x1f%P%x1f%ae%x1f%at%x1f%s";
        let fixed = [
            "log", "--no-show-signature", "--no-mailmap", "--encoding=UTF-8", "--topo-order", "-z",
            format,
        ];
        let printed =
            self.0.feed(&[&fixed, options, &["--stdin", "--"]].concat(), revisions.as_bytes())?;
        let read = |record: &[u8]| {
            let text = line(record);
            let [id, parents, author, time, subject] =
                text.splitn(5, '\x1f').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(Logged {
                id: id.into(),
                parents: parents.split_whitespace().map(String::from).collect(),
                subject: subject.into(),
                authorship: (author.into(), time.parse().unwrap_or(0)),
            })
        };
        let read_or_refuse =
            |record| read(record).ok_or_else(|| anyhow::anyhow!("git printed no commit"));
        fields(&printed).map(read_or_refuse).collect()
    }
}
