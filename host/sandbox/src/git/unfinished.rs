//! Carries over a merge, rebase or cherry-pick that waits for its conflicts to be resolved.
//!
//! The user's git will obey these files, so nothing comes along that would run a program or move
//! another branch.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use regex::bytes::Regex;

use hermes_util::text::short_digest;
use hermes_util::tree::remove_tree;

/// This maps the path of each such file in a git folder to its content.
#[derive(Default)]
pub struct Unfinished(BTreeMap<String, Vec<u8>>);

impl Unfinished {
    /// No process may be at work in the folder. No link is followed.
    pub fn read(git_dir: &Path) -> Self {
        let (mut files, mut due) = (BTreeMap::new(), Vec::from(NAMES.map(String::from)));
        while let Some(name) = due.pop() {
            let path = git_dir.join(&name);
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() && !name.contains('/') => {
                    let entries = fs::read_dir(path).into_iter().flatten().flatten();
                    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
                    due.extend(names.take(MOST_FILES).map(|inner| format!("{name}/{inner}")));
                }
                Ok(found) if found.is_file() && found.len() < LARGEST_FILE => {
                    files.insert(name, fs::read(path).unwrap_or_default());
                }
                _ => {}
            }
        }
        Self(files)
    }

    pub fn digest(&self) -> String {
        short_digest(&format!("{:?}", self.0))
    }

    /// Returns all that looks like the id of an object, a line for each.
    pub fn ids(&self) -> Vec<u8> {
        let found = self.0.values().flat_map(|content| ID.find_iter(content));
        found.flat_map(|id| [id.as_bytes(), b"\n"].concat()).collect()
    }

    /// Returns the full name of the branch that is being rebased.
    pub fn rebased_branch(&self) -> Option<String> {
        let files = ["rebase-merge/head-name", "rebase-apply/head-name"];
        let name = String::from_utf8_lossy(files.iter().find_map(|file| self.0.get(*file))?);
        Some(name.trim().into()).filter(|name| name != "detached HEAD")
    }

    pub fn would_run_programs(&self) -> bool {
        self.0.iter().any(|(name, content)| match name.rsplit('/').next() {
            Some("git-rebase-todo" | "todo") => UNSAFE_STEP.is_match(content),
            Some("strategy") => !matches!(content.trim_ascii(), b"ort" | b"recursive"),
            Some("opts") => content.windows(8).any(|word| word.eq_ignore_ascii_case(b"strategy")),
            Some("update-refs" | "refs-to-delete") => true,
            _ => false,
        })
    }

    pub fn write(&self, git_dir: &Path) -> io::Result<()> {
        NAMES.iter().try_for_each(|name| remove_tree(&git_dir.join(name)))?;
        for (name, content) in &self.0 {
            let path = git_dir.join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        Ok(())
    }
}

pub const NAMES: [&str; 10] = [
    "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD",
    "REBASE_HEAD", "rebase-merge", "rebase-apply", "sequencer",
];

static ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b([0-9a-f]{40}|[0-9a-f]{64})\b").expect("it is valid"));
static UNSAFE_STEP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m-u)^\s*(x|exec|u|update-ref)\s").expect("it is valid"));

const MOST_FILES: usize = 1000;
const LARGEST_FILE: u64 = 16 << 20;
