//! Makes patches for reading, in bounded memory.

use anyhow::{Context, Result};

use crate::blobs::Blobs;
use crate::git::Git;

impl Git {
    /// Comparing lines takes about twenty times a file's size in memory, so a large file counts as
    /// binary.
    pub(crate) fn comparing(self) -> Self {
        self.set("core.bigFileThreshold", &LARGEST_TEXT.to_string())
    }

    /// Returns the beginning of the patch that `git diff-tree` makes with these arguments.
    pub(crate) fn patch(&self, ends: &[&str], input: &[u8], most_bytes: usize) -> Result<String> {
        let git = self.clone().comparing().set("core.quotePath", "false");
        let call = git.call(&[&["diff-tree", "-r", "--patch"], ends].concat());
        Ok(String::from_utf8_lossy(&call.feeding(input).beginning(most_bytes as u64)?).into())
    }

    /// Git calls a text binary if it is large, if it was binary before, or if an attribute says so.
    /// This puts each such text into the patch as if all its lines were new, until the patch has
    /// `most_bytes`.
    pub(crate) fn with_hidden_texts(&self, patch: String, most_bytes: usize) -> Result<String> {
        if patch.len() >= most_bytes || !patch.contains("\nBinary files ") {
            return Ok(patch);
        }
        let mut blobs = Blobs::open(&self.clone().comparing())?;
        let (mut whole, mut header, mut new_object) = (String::new(), "", None);
        for line in patch.split_inclusive('\n') {
            if line.starts_with("diff --") {
                header = line;
            } else if line.starts_with("index ") {
                new_object = new_object_in(line);
            } else if line.starts_with("Binary files ")
                && let Some(object) = new_object.filter(|_| whole.len() < most_bytes)
            {
                let content = blobs.beginning(object, most_bytes as u64)?;
                if !is_binary(&content) {
                    let name = new_name_in(header).context("git named no file")?;
                    add_as_new(&mut whole, &name, &String::from_utf8_lossy(&content));
                    continue;
                }
            }
            whole += line;
        }
        Ok(whole)
    }
}

/// Reads `index OLD..NEW MODE`. A deleted file has only zeros for its new id.
fn new_object_in(line: &str) -> Option<&str> {
    let id = line.split_once("..")?.1.split_whitespace().next()?;
    id.contains(|digit| digit != '0').then_some(id)
}

/// Returns `b/NAME`, in quotes if git has put it in quotes.
fn new_name_in(header: &str) -> Option<String> {
    let header = header.trim_end_matches('\n');
    if let Some(merged) = header.strip_prefix("diff --cc ") {
        return Some(match merged.strip_prefix('"') {
            Some(quoted) => format!("\"b/{quoted}"),
            None => format!("b/{merged}"),
        });
    }
    // No renames are looked for, so both names have the same length.
    let both = header.strip_prefix("diff --git ")?;
    both.get(both.len() / 2 + 1..).map(String::from)
}

/// This is git's own test.
fn is_binary(content: &[u8]) -> bool {
    content.iter().take(8000).any(|byte| *byte == 0)
}

fn add_as_new(patch: &mut String, name: &str, text: &str) {
    let lines = || text.split_terminator('\n');
    *patch += &format!("--- /dev/null\n+++ {name}\n@@ -0,0 +1,{} @@\n", lines().count());
    patch.extend(lines().flat_map(|line| ["+", line, "\n"]));
}

pub const LARGEST_TEXT: u64 = 8 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_names_its_new_file() {
        for (header, name) in [
            ("diff --git a/é b/x b/é b/x\n", "b/é b/x"),
            (r#"diff --git "a/x\ny" "b/x\ny""#, r#""b/x\ny""#),
            ("diff --cc a b\n", "b/a b"),
            (r#"diff --cc "x\ty""#, r#""b/x\ty""#),
        ] {
            assert_eq!(new_name_in(header).as_deref(), Some(name));
        }
    }

    #[test]
    fn only_a_file_that_is_still_there_has_a_new_object() {
        assert_eq!(new_object_in("index 0000000..0a1b2c3 100644\n"), Some("0a1b2c3"));
        assert_eq!(new_object_in("index 1111111,2222222..3333333\n"), Some("3333333"));
        assert_eq!(new_object_in("index 0a1b2c3..0000000\n"), None);
    }
}
