//! This module says which places are special.

use std::path::{Path, PathBuf};

use super::Verdict;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// The path is removed or moved, which reaches all that a folder holds.
    Remove,
}

pub struct Places {
    pub dir: PathBuf,
    pub host_home: PathBuf,
    pub extra_plugins: Option<PathBuf>,
    pub user_home: Option<PathBuf>,
}

impl Places {
    pub fn expand_tilde(&self, written: &str) -> PathBuf {
        match (Path::new(written).strip_prefix("~"), &self.user_home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => written.into(),
        }
    }

    pub fn is_hosts(&self, path: &Path, access: Access) -> bool {
        let is_plugin = path.extension().is_some_and(|end| end == "wasm")
            && path.parent() == self.extra_plugins.as_deref();
        path.starts_with(&self.host_home)
            || (access == Access::Remove && self.host_home.starts_with(path))
            || (access != Access::Read && is_plugin)
    }

    pub fn judge(&self, path: &Path, access: Access) -> Verdict {
        if access == Access::Read {
            return Verdict::AUTO;
        }
        if access == Access::Remove
            && self.user_home.as_ref().is_some_and(|home| home.starts_with(path))
        {
            return Verdict::confirm("it removes your home folder");
        }
        // A task's folder may itself lie under the name of a settings folder, as the agent's
        // worktrees do.
        let below = path.strip_prefix(&self.dir).unwrap_or(path);
        let text = format!("/{}/", below.to_string_lossy().to_lowercase());
        let in_home = path.parent() == self.user_home.as_deref();
        let is_startup_file = in_home && STARTUP_FILES.split(' ').any(|name| path.ends_with(name));
        match is_startup_file
            || text.match_indices('/').any(|(at, _)| opens_with_setting(&text[at + 1..]))
        {
            true => Verdict::confirm(format!(
                "it changes hooks or agent settings ({})",
                below.display()
            )),
            false => Verdict::AUTO,
        }
    }
}

fn opens_with_setting(path: &str) -> bool {
    HOOKS_AND_SETTINGS
        .iter()
        .any(|name| path.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')))
}

pub fn is_cache_name(name: &str) -> bool {
    name.ends_with(".pyc") || CACHE_NAMES.split(' ').any(|known| known == name)
}

const CACHE_NAMES: &str = ".cache __pycache__ .pytest_cache .mypy_cache .ruff_cache .DS_Store";
const HOOKS_AND_SETTINGS: &[&str] = &[
    ".git/hooks",
    ".git/config",
    ".hermes-host.toml",
    ".husky",
    ".githooks",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".claude",
    ".claude.json",
    ".mcp.json",
    ".codex",
    ".gemini",
    ".opencode",
    "opencode.json",
    ".cursor/mcp.json",
];
const STARTUP_FILES: &str = ".bashrc .bash_profile .profile .zshrc .zshenv .zprofile .gitconfig";
