//! This module finds which settings files count in a folder, and what the paths in each are
//! relative to.

use std::fs;
use std::path::{Path, PathBuf};

use super::{from_folder, literal, parts, takes_path};
use hermes_config::ClaudeSettings;

pub struct Source {
    pub file: PathBuf,
    /// A rule's `/path` is relative to these folders.
    roots: Vec<PathBuf>,
    /// A rule's `./path` is relative to these folders, besides the task's own.
    other_folders: Vec<PathBuf>,
}

/// Returns the user's file, and the files from the task's folder up to the top of its repository.
/// In a worktree the main checkout's files count too, since its personal file is ignored and so not
/// checked out.
pub fn find(dir: &Path, user_folder: Option<PathBuf>) -> Vec<Source> {
    let top = dir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(dir);
    let main = main_checkout(top);
    let twin = |folder: &Path| Some(main.as_ref()?.join(folder.strip_prefix(top).ok()?));
    let mut sources = Vec::new();
    if let Some(folder) = user_folder {
        let file = folder.join("settings.json");
        sources.push(Source {
            file,
            roots: vec![folder],
            other_folders: Vec::from_iter(twin(dir)),
        });
    }
    for folder in dir.ancestors().take_while(|folder| folder.starts_with(top)) {
        let roots: Vec<PathBuf> = [folder.to_owned()].into_iter().chain(twin(folder)).collect();
        let other_folders: Vec<PathBuf> = roots.iter().filter(|it| *it != dir).cloned().collect();
        let mut seen = Vec::new();
        for file in roots.iter().flat_map(|root| ClaudeSettings::files_of(root)) {
            // A checked-out copy says nothing new.
            let rules = ClaudeSettings::read(&file).map(|it| it.deny_rules().collect::<String>());
            if !seen.contains(&rules) {
                seen.push(rules);
                sources.push(Source {
                    file,
                    roots: roots.clone(),
                    other_folders: other_folders.clone(),
                });
            }
        }
    }
    sources
}

impl Source {
    /// Returns the rule, with each path that depends on this file's place made absolute.
    pub fn placed(&self, rule: &str) -> Vec<String> {
        let rule = rule.trim();
        let (tool, Some(path)) = parts(rule) else { return vec![rule.into()] };
        if !takes_path(tool) || path.starts_with("//") || path.starts_with(['~', '!']) {
            return vec![rule.into()];
        }
        let under = |folder: &PathBuf, rest: &str| format!("{tool}(/{}{rest})", literal(folder));
        match path.strip_prefix('/') {
            Some(rest) => self.roots.iter().map(|root| under(root, rest)).collect(),
            None => {
                let elsewhere = self.other_folders.iter().map(|it| under(it, &from_folder(path)));
                [rule.to_owned()].into_iter().chain(elsewhere).collect()
            }
        }
    }
}

/// Finds the main checkout from git's own files, so that no git runs in a folder which is not
/// trusted.
fn main_checkout(top: &Path) -> Option<PathBuf> {
    let line = |file: PathBuf| {
        file.metadata().ok().filter(|it| it.is_file() && it.len() < 8192)?;
        Some(fs::read_to_string(file).ok()?.trim_end().to_owned())
    };
    let git_dir = top.join(line(top.join(".git"))?.strip_prefix("gitdir: ")?);
    let common = git_dir.join(line(git_dir.join("commondir"))?).canonicalize().ok()?;
    common.parent().filter(|_| common.ends_with(".git")).map(PathBuf::from)
}
