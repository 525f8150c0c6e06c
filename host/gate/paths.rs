//! Where a path really leads, and which places are special.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::Verdict;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// Removing or moving, which reaches all that a folder holds.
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
        // A task's folder may itself lie under such a name, as the agent's worktrees do.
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

/// Some programs resolve `..` before they follow links and some after, so a path has two meanings.
pub fn meanings(cwd: &Path, written: &Path) -> Vec<PathBuf> {
    let path = cwd.join(written);
    let steps_up = path.components().any(|part| part == Component::ParentDir);
    let mut both = vec![real(&path)];
    both.extend(steps_up.then(|| real(&tidy(&path))));
    both.dedup();
    both
}

/// Without `.` and `..`, by its text alone.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidied.pop()),
            part => tidied.push(part),
        }
    }
    tidied
}

/// Follows every link in an absolute path, even where the end of it does not exist yet.
pub fn real(path: &Path) -> PathBuf {
    let parts = |path: &Path| path.iter().map(OsString::from).collect::<VecDeque<_>>();
    let (mut resolved, mut rest, mut links) = (PathBuf::from("/"), parts(path), 0);
    while let Some(part) = rest.pop_front() {
        if part == ".." {
            resolved.pop();
        } else if part != "." {
            resolved.push(part);
            if let Ok(target) = resolved.read_link() {
                links += 1;
                if links > MOST_LINKS {
                    return "/".into();
                }
                resolved.pop();
                rest = parts(&target).into_iter().chain(rest).collect();
            }
        }
    }
    resolved
}

/// The folder below which a glob matches; the root, if its wildcards could lead anywhere.
pub fn glob_root(glob: &str) -> String {
    let Some(wildcard) = glob.find(['*', '?', '[', '{', '\\']) else { return glob.into() };
    let (fixed, wild) = glob.split_at(glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let wild = wild.replace('\\', "");
    let opening =
        wild.strip_prefix('{').filter(|_| fixed.is_empty()).and_then(|rest| rest.split('}').next());
    let mut openings = opening.into_iter().flat_map(|group| group.split([',', '{']));
    let restarts =
        wild.starts_with('/') || openings.any(|it| it.is_empty() || it.starts_with(['/', '~']));
    if restarts || wild.split(['/', '{', ',', '}']).any(|part| part == "..") {
        return "/".into();
    }
    fixed.into()
}

const HOOKS_AND_SETTINGS: &[&str] = &[
    ".git/hooks",
    ".git/config",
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
const MOST_LINKS: u32 = 40;
