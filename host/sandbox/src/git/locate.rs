//! Finds repositories. An earlier run may have written any `.git` in the folder, so one that points
//! elsewhere counts only if that place points back.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Repository;
use super::disarm::has_new_orders;
use super::run::{git_outside, records};

/// An entry is what a folder has by the name of `.git`.
pub enum Entry {
    None,
    Link,
    Unclear,
    Repository(Repository),
}

pub fn entry(top: &Path) -> Entry {
    let path = top.join(".git");
    let repository = match path.symlink_metadata() {
        Err(_) => return Entry::None,
        Ok(it) if it.is_symlink() => return Entry::Link,
        Ok(it) if it.is_dir() => {
            Some(Repository { top: top.into(), git_dir: path.clone(), common_dir: path })
                .filter(|it| it.git_dir.join("commondir").symlink_metadata().is_err())
        }
        Ok(_) => pointed_to(top),
    };
    let repository = repository.filter(|it| is_real_folder(&it.common_dir.join("objects")));
    repository.map_or(Entry::Unclear, Entry::Repository)
}

/// Says whether a `.git` that is a file or a link leads to a folder with new orders for git.
pub fn leads_to_new_orders(top: &Path, since: SystemTime) -> bool {
    let entry = top.join(".git");
    let git_dir = path_in(&entry, "gitdir: ").or(entry.canonicalize().ok());
    let common_dir = git_dir.as_ref().and_then(|it| path_in(&it.join("commondir"), ""));
    git_dir.iter().chain(&common_dir).any(|folder| has_new_orders(folder, since))
}

/// Says whether a path is a folder, with no link on the way to it.
pub fn is_real_folder(path: &Path) -> bool {
    path.is_dir() && path.canonicalize().is_ok_and(|real| real == path)
}

impl Repository {
    pub fn submodules(&self) -> Vec<PathBuf> {
        if !self.top.join(".gitmodules").is_file() {
            return Vec::new();
        }
        let query =
            ["config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
        let listed = git_outside(self).run(&query).unwrap_or_default();
        let paths =
            records(&listed).filter_map(|record| Some(self.top.join(record.split_once('\n')?.1)));
        paths.filter(|path| path.starts_with(&self.top) && is_real_folder(path)).collect()
    }
}

/// Returns the repository of a linked worktree, or of a submodule.
fn pointed_to(top: &Path) -> Option<Repository> {
    let git_dir = path_in(&top.join(".git"), "gitdir: ")?;
    if git_dir.join("commondir").exists() {
        let common_dir = path_in(&git_dir.join("commondir"), "")?;
        let points_back = path_in(&git_dir.join("gitdir"), "")? == top.join(".git");
        let is_registered = git_dir.parent()? == common_dir.join("worktrees");
        return (points_back && is_registered).then(|| Repository {
            top: top.into(),
            git_dir,
            common_dir,
        });
    }
    let repository = Repository { top: top.into(), git_dir: git_dir.clone(), common_dir: git_dir };
    let work_tree = git_outside(&repository).text(&["config", "--local", "core.worktree"]).ok()?;
    (repository.git_dir.join(work_tree).canonicalize().ok()? == top).then_some(repository)
}

/// Returns the real path that a file names after a label.
fn path_in(file: &Path, label: &str) -> Option<PathBuf> {
    path_named_in(file, label)?.canonicalize().ok()
}

/// Returns the path that a file names after a label, whether or not anything lies there.
pub fn path_named_in(file: &Path, label: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
    Some(file.parent()?.join(text.strip_prefix(label)?.trim_end_matches(['\r', '\n'])))
}
