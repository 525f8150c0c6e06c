//! Shows what a branch's commits change, for its reviewers.

use anyhow::Result;

use super::history::{History, Logged};
use crate::git::{Git, fields, path};
use hermes_core::changes::{FileChange, FileStatus};

impl History {
    /// Without a base, all of the tip's files are new.
    pub fn changes(&self, base: Option<&str>, tip: &str) -> Result<Vec<FileChange>> {
        let base = base.map_or_else(|| self.empty_tree(), |it| Ok(it.into()))?;
        let list = |form| self.0.run(&["diff-tree", "-r", "-z", form, &base, tip]);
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

    pub fn patch(&self, base: Option<&str>, tip: &str, most_bytes: u64) -> Result<String> {
        let base = base.map_or_else(|| self.empty_tree(), |it| Ok(it.into()))?;
        let call = self.showing_all()?.call(&["diff-tree", "-r", "--patch", &base, tip]);
        Ok(String::from_utf8_lossy(&call.printing_at_most(most_bytes).wait()?).into())
    }

    /// Of a merge, the patch has what neither parent has.
    pub fn patches(&self, commits: &[Logged], most_bytes: u64) -> Result<String> {
        let ids: String = commits.iter().map(|commit| format!("{}\n", commit.id)).collect();
        let show = ["diff-tree", "--stdin", "-r", "--cc", "--root", "--no-commit-id"];
        let call = self.showing_all()?.call(&show).feeding(ids.as_bytes());
        Ok(String::from_utf8_lossy(&call.printing_at_most(most_bytes).wait()?).into())
    }

    /// An attribute such as `-diff` would hide a file's text.
    fn showing_all(&self) -> Result<Git> {
        Ok(self
            .0
            .clone()
            .with("GIT_ATTR_SOURCE", self.empty_tree()?)
            .set("core.quotePath", "false"))
    }

    fn empty_tree(&self) -> Result<String> {
        self.0.text(&["hash-object", "-t", "tree", "/dev/null"])
    }
}
