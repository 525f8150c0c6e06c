//! Gives a new worktree what git leaves out of one: its submodules, its keys and hooks, and
//! chosen untracked files.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::git::{Git, fields, path};
use super::repository::{Repository, entries};
use hermes_util::path::without_dots;
use hermes_util::plain_text::read_text;

#[derive(Clone)]
pub struct Request {
    /// The repository is the user's own checkout.
    pub repository: Repository,
    pub start: String,
    /// Without a branch, HEAD is detached.
    pub branch: Option<String>,
    /// The untracked files that match these lines of a `.gitignore` are brought along.
    pub copy: Vec<String>,
    /// The repository's own filters may run only if it is trusted.
    pub is_trusted: bool,
}

/// Returns remarks for the operator.
pub fn complete(request: &Request, worktree: &Path) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    add_submodules(&request.repository.root, worktree, &mut remarks)?;
    copy_files(request, worktree)?;
    Ok(remarks)
}

/// Each submodule comes from the user's own copy if there is one, which needs no network and no
/// login.
fn add_submodules(source: &Path, target: &Path, remarks: &mut Vec<String>) -> Result<()> {
    if !target.join(".gitmodules").exists() {
        return Ok(());
    }
    let repository = Repository::find(target)?;
    for (folder, lines) in entries(&repository.reader())? {
        let ["160000", commit, _] = lines[0].split(' ').collect::<Vec<_>>()[..] else { continue };
        let (from, to) = (source.join(&folder), target.join(&folder));
        if clone_locally(&from, &to, commit).is_ok() {
            add_submodules(&from, &to, remarks)?;
            continue;
        }
        _ = fs::remove_dir_all(&to);
        let mut update: Vec<OsString> =
            ["submodule", "update", "--init", "--recursive", "--checkout", "--"]
                .map(Into::into)
                .into();
        update.push(folder.clone().into());
        if let Err(error) = repository.disarm(Git::new(target))?.run(&update) {
            fs::create_dir_all(&to)?;
            remarks.push(format!("the submodule {} is missing: {error}", folder.display()));
        }
    }
    Ok(())
}

fn clone_locally(from: &Path, to: &Path, commit: &str) -> Result<()> {
    ensure!(from.join(".git").exists(), "the user has no copy");
    // With links, an agent could change the objects of the user's own copy.
    let options =
        ["clone", "--quiet", "--no-checkout", "--no-hardlinks", "--template=", "--"].map(Path::new);
    Git::new(from).run(&[&options[..], &[from, to]].concat())?;
    Git::new(to).run(&["checkout", "--quiet", "--detach", commit])?;
    Git::new(to).run(&["remote", "remove", "origin"])?;
    Ok(())
}

fn copy_files(request: &Request, worktree: &Path) -> Result<()> {
    let (repository, root) = (&request.repository, &request.repository.root);
    // Git passes over a folder of hooks that is missing, and husky has git ignore its own.
    let hooks = repository.hooks_path().filter(|folder| folder.is_relative());
    let hooks = hooks.map(|folder| format!("/{}/", without_dots(&folder).display()));
    let named = untracked(repository, request.copy.iter().chain(&hooks).map(String::as_str))?;
    for file in included(repository)?.into_iter().chain(named) {
        let (from, to) = (root.join(&file), worktree.join(&file));
        let has_link_above = file.ancestors().any(|folder| worktree.join(folder).is_symlink());
        if to.exists() || has_link_above || (from.is_dir() && !from.is_symlink()) {
            continue;
        }
        let copy = || {
            fs::create_dir_all(to.parent().unwrap_or(worktree))?;
            match from.read_link() {
                Ok(target) => std::os::unix::fs::symlink(target, &to),
                Err(_) => fs::copy(&from, &to).map(drop),
            }
        };
        copy().with_context(|| format!("cannot copy {} into it", file.display()))?;
    }
    Ok(())
}

/// Returns the files that `.worktreeinclude` names. As in Claude Code, only ignored ones count.
fn included(repository: &Repository) -> Result<Vec<PathBuf>> {
    let file = repository.root.join(INCLUDE_FILE);
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let text = read_text(&file, LONGEST_INCLUDE_FILE)?;
    let rules = text.lines().map(str::trim_end);
    let mut files =
        untracked(repository, rules.filter(|it| !it.is_empty() && !it.starts_with('#')))?;
    let listing = ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"];
    let ignored: HashSet<_> = fields(&repository.reader().run(&listing)?).map(path).collect();
    files.retain(|file| file.ancestors().any(|part| ignored.contains(part)));
    Ok(files)
}

/// Returns the untracked files that match these lines of a `.gitignore`.
fn untracked<'a>(
    repository: &Repository,
    rules: impl Iterator<Item = &'a str>,
) -> Result<Vec<PathBuf>> {
    let rules: Vec<_> =
        rules.map(|rule| format!("--exclude={}", rule.trim_start_matches("./"))).collect();
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let listing = ["ls-files", "-z", "--others", "--ignored"].map(String::from);
    Ok(fields(&repository.reader().run(&[&listing[..], &rules].concat())?).map(path).collect())
}

const INCLUDE_FILE: &str = ".worktreeinclude";
/// Its lines become arguments of one command.
const LONGEST_INCLUDE_FILE: usize = 100_000;
