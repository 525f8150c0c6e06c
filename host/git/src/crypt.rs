//! Finds the keys with which git-crypt has been unlocked in a repository.
//!
//! A repository's own filters do not run outside the sandbox. The host knows what this one does, so
//! it runs git-crypt by a command of its own, and never by the one in the repository's settings.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::process::Command;

use super::call::Call;
use super::git::{Git, TIME_LIMIT};
use super::repository::Repository;
use hermes_util::text::shell_path;

#[derive(Clone)]
pub struct CryptKey {
    /// Attributes and settings know the key's filter by this name.
    pub filter: String,
    file: PathBuf,
}

/// A filter cleans a file on its way into git, and smudges it on its way out.
#[derive(Clone, Copy)]
pub enum Direction {
    Clean,
    Smudge,
}

impl Direction {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Clean, Self::Smudge].into_iter().find(|it| it.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Smudge => "smudge",
        }
    }
}

impl CryptKey {
    pub fn all_in(common_dir: &Path) -> Vec<Self> {
        let files = fs::read_dir(common_dir.join(FOLDER).join("keys")).into_iter().flatten();
        let key = |file: fs::DirEntry| {
            let filter = match file.file_name().to_str()? {
                "default" => FOLDER.into(),
                name => format!("{FOLDER}-{name}"),
            };
            Some(Self { filter, file: file.path() })
        };
        files.flatten().filter_map(key).collect()
    }

    /// Returns the host's own value for a setting of this key's filter.
    pub(super) fn value_of(&self, setting: &str) -> Option<String> {
        let name = setting.strip_prefix(&format!("filter.{}.", self.filter))?;
        if name == "required" {
            return Some("true".into());
        }
        let (direction, file) = (Direction::named(name)?.name(), shell_path(&self.file));
        // Git replaces `%f` in a filter's command.
        Some(format!("git-crypt {direction} --key-file={}", file.replace('%', "%%")))
    }

    /// Encrypts or decrypts one file's content.
    pub async fn convert(&self, direction: Direction, content: &[u8]) -> Result<Vec<u8>> {
        let mut command = Command::new("git-crypt");
        command.current_dir("/").arg(direction.name()).arg("--key-file").arg(&self.file);
        Ok(Call::new("git-crypt".into(), command, TIME_LIMIT).feeding(content).printed().await?)
    }
}

/// Returns a git whose git-crypt needs no keys in the worktree, which a new one does not have yet.
pub(crate) fn from_any_worktree(repository: &Repository, mut git: Git) -> Git {
    for key in CryptKey::all_in(&repository.common_dir) {
        let setting = format!("filter.{}.smudge", key.filter);
        git = git.set(&setting, &key.value_of(&setting).unwrap_or_default());
    }
    git
}

/// Lets git-crypt find the repository's keys from a linked worktree, where it looks in vain.
pub(super) fn unlock_worktree(own: &Repository, worktree: &Path) -> Result<()> {
    let keys = own.common_dir.join(FOLDER);
    if keys.is_dir() {
        symlink(keys, Repository::find(worktree)?.git_dir.join(FOLDER))?;
    }
    Ok(())
}

const FOLDER: &str = "git-crypt";
