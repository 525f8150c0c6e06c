//! Shows what a branch's commits change, for its reviewers.

use anyhow::Result;

use super::history::{History, Logged};
use crate::git::{Git, fields, path};
use hermes_core::changes::{FileChange, FileStatus};

impl History {
    /// Without a base, all of the tip's files are new.
    pub fn changes(&self, base: Option<&str>, tip: &str) -> Result<Vec<FileChange>> {
        let base = base.map_or_else(|| self.empty_tree(), |it| Ok(it.into()))?;
        let git = self.0.clone().comparing();
        let list = |form| git.run(&["diff-tree", "-r", "-z", form, &base, tip]);
        let (statuses, counts) = (list("--name-status")?, list("--numstat")?);
        let statuses: Vec<_> = fields(&statuses).collect();
        let change = |([status, file], counts): (&[&[u8]; 2], &[u8])| {
            let status = match *status {
                b"A" => FileStatus::Added,
                b"D" => FileStatus::Deleted,
                _ => FileStatus::Modified,
            };
            let (mut change, counts) =
                (FileChange::new(&path(file), status), String::from_utf8_lossy(counts));
            let mut counts = counts.split('\t').map(|count| count.parse().unwrap_or(0));
            (change.added, change.removed) =
                (counts.next().unwrap_or(0), counts.next().unwrap_or(0));
            change
        };
        Ok(statuses.as_chunks().0.iter().zip(fields(&counts)).map(change).collect())
    }

    /// Returns the beginning of the patch, which leaves out no text.
    pub fn patch(&self, base: Option<&str>, tip: &str, most_bytes: usize) -> Result<String> {
        let base = base.map_or_else(|| self.empty_tree(), |it| Ok(it.into()))?;
        let git = self.without_attributes();
        git.with_hidden_texts(git.patch(&[&base, tip], &[], most_bytes)?, most_bytes)
    }

    /// Does the same for each commit. Of a merge, the patch has what neither parent has.
    pub fn patches(&self, commits: &[Logged], most_bytes: usize) -> Result<String> {
        let ids: String = commits.iter().map(|commit| format!("{}\n", commit.id)).collect();
        let (git, each) =
            (self.without_attributes(), ["--stdin", "--cc", "--root", "--no-commit-id"]);
        git.with_hidden_texts(git.patch(&each, ids.as_bytes(), most_bytes)?, most_bytes)
    }

    /// Under an attribute such as `-diff`, git would not say which lines are new. It finds a project's
    /// attributes in the work tree and the index, so it is given ones that have none.
    fn without_attributes(&self) -> Git {
        let objects = self.1.common_dir.join("objects");
        self.0.clone().in_tree(&objects).with("GIT_INDEX_FILE", objects.join("none"))
    }

    fn empty_tree(&self) -> Result<String> {
        self.0.text(&["hash-object", "-t", "tree", "/dev/null"])
    }
}
