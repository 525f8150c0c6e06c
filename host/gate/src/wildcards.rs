//! This module works out what a word with wildcards would match. A part of unknown value may match
//! anything.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};

use super::budget::Budget;
use super::shell::UNKNOWN;

pub fn has_any(word: &OsStr) -> bool {
    word.to_string_lossy().contains(['*', '?', '[', UNKNOWN])
}

/// A pattern applies to a single name.
pub struct Pattern {
    /// The glob is `None` if the pattern is malformed, and so matches only itself.
    glob: Option<GlobSet>,
    sees_hidden: bool,
}

impl Pattern {
    pub fn new(part: &OsStr) -> Self {
        let text = part.to_string_lossy();
        let glob = Some(text.replace(UNKNOWN, "*")).filter(|glob| glob.len() <= LONGEST_NAME);
        let glob = glob.and_then(|glob| GlobSet::new([Glob::new(&glob).ok()?]).ok());
        Self { glob, sees_hidden: text.starts_with(['.', UNKNOWN]) }
    }

    pub fn matches(&self, name: &OsStr) -> bool {
        (self.sees_hidden || !name.as_encoded_bytes().starts_with(b"."))
            && self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

/// Returns the paths that an absolute path stands for. They need not exist.
pub fn expand(path: &Path, budget: &Budget) -> Vec<PathBuf> {
    if !has_any(path.as_os_str()) {
        return vec![path.into()];
    }
    let mut paths = vec![PathBuf::new()];
    for part in path {
        let pattern = has_any(part).then(|| Pattern::new(part));
        for folder in std::mem::take(&mut paths) {
            if !budget.has_time() || !budget.take_text(folder.as_os_str().len()) {
                return Vec::new();
            }
            // Quotes may have made the wildcards plain.
            paths.push(folder.join(part));
            let Some(pattern) = &pattern else { continue };
            let entries = folder.read_dir().into_iter().flatten().flatten();
            for entry in entries.take_while(|_| budget.take_text(folder.as_os_str().len())) {
                if pattern.matches(&entry.file_name()) {
                    paths.push(entry.path());
                }
            }
        }
    }
    paths
}

const LONGEST_NAME: usize = 255;
