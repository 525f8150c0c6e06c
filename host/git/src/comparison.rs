//! Makes patches for reading, in bounded memory.

use anyhow::{Result, ensure};

use crate::call::Call;
use crate::git::{Git, fields, line, path};

/// A comparison says what `git diff-tree` is to compare.
pub struct Comparison<'a> {
    pub git: Git,
    /// These arguments name the two ends, and may limit the comparison to some files.
    pub ends: Vec<&'a str>,
    pub input: &'a [u8],
}

impl Comparison<'_> {
    /// Returns the patch, cut after about this many bytes. It has no binary content.
    pub fn patch(&self, most_bytes: usize) -> Result<String> {
        let printed = self.call(&["--patch"]).beginning(most_bytes as u64)?;
        Ok(String::from_utf8_lossy(&printed).into())
    }

    /// Returns the same as `patch`, but fails if a text is too large to be in it.
    pub fn patch_of_all_text(&self, most_bytes: usize) -> Result<String> {
        let patch = self.patch(most_bytes)?;
        if patch.contains("\nBinary files ") {
            self.refuse_large_texts()?;
        }
        Ok(patch)
    }

    fn refuse_large_texts(&self) -> Result<()> {
        let listed = self.call(&["--raw", "-z", "--diff-filter=d"]).wait()?;
        let listed: Vec<_> = fields(&listed).collect();
        let changes: Vec<_> = listed.as_chunks().0.iter().collect();
        let versions: Vec<_> = changes.iter().map(|[facts, _]| objects_in(facts)).collect();
        let mut sizes = self.sizes(versions.iter().flatten())?.into_iter();
        for ([_, file], versions) in changes.iter().zip(&versions) {
            let largest = sizes.by_ref().take(versions.len()).max().unwrap_or(0);
            let is_hidden = largest > LARGEST_TEXT && versions.first() != versions.last();
            if let Some(new) = versions.last().filter(|_| is_hidden) {
                ensure!(
                    self.is_binary(new)?,
                    "{} is a text of more than {} MiB, which is too large to compare",
                    path(file).display(),
                    LARGEST_TEXT >> 20
                );
            }
        }
        Ok(())
    }

    /// What is missing has the size 0, as the old version of a new file has.
    fn sizes<'b>(&self, objects: impl Iterator<Item = &'b String>) -> Result<Vec<u64>> {
        let list: String = objects.map(|object| format!("{object}\n")).collect();
        let sizes = self.git.feed(&["cat-file", "--batch-check=%(objectsize)"], list.as_bytes())?;
        Ok(line(&sizes).lines().map(|size| size.parse().unwrap_or(0)).collect())
    }

    /// This is git's own test.
    fn is_binary(&self, object: &str) -> Result<bool> {
        Ok(self.git.call(&["cat-file", "blob", object]).beginning(8000)?.contains(&0))
    }

    fn call(&self, form: &[&str]) -> Call<'_> {
        let arguments = [&["diff-tree", "-r"], form, &self.ends].concat();
        self.git.clone().comparing().call(&arguments).feeding(self.input)
    }
}

impl Git {
    /// Comparing lines takes about twenty times a file's size in memory, so a large file counts as
    /// binary.
    pub fn comparing(self) -> Self {
        self.set("core.bigFileThreshold", &LARGEST_TEXT.to_string())
    }
}

/// Returns the ids in a line of `--raw`, which stand between the modes and the status. The new
/// version's is the last.
fn objects_in(facts: &[u8]) -> Vec<String> {
    let words: Vec<_> = line(facts).split(' ').map(String::from).collect();
    let versions = words.len() / 2;
    words.into_iter().skip(versions).take(versions).collect()
}

pub const LARGEST_TEXT: u64 = 8 << 20;
