//! Lets the hooks that would run for the user run in the sandbox, and keeps a run from changing
//! what runs for the user afterwards.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use regex::Regex;

use super::Repository;
use super::locate::is_real_folder;
use crate::mounts::{Mount, Mounts};
use crate::toolchains::share_virtual_environment;
use hermes_util::files::make_private_dir;
use hermes_util::path::without_dots;
use hermes_util::text::regex;
use hermes_util::tree::copy_tree;

pub struct Hooks<'a> {
    pub repository: &'a Repository,
    /// The stand-in lies at this path in the host's home.
    pub stand_in: &'a Path,
    pub mounts: &'a mut Mounts,
}

impl Hooks<'_> {
    /// `named` is the folder that the settings name. Returns the files and folders outside the git
    /// folder whose content the user's git would run.
    pub fn lend(&mut self, named: Option<&Path>) -> io::Result<Vec<PathBuf>> {
        let (usual, copy) = (self.repository.common_dir.join("hooks"), self.stand_in.join("hooks"));
        let mut sensitive = Vec::new();
        // Tools install their hooks during set-up, so the stand-in has a copy that they can write to.
        if is_real_folder(&usual) {
            copy_tree(&usual, &copy)?;
            for hook in fs::read_dir(&usual)?.flatten() {
                sensitive.extend(self.link_again(&hook.path(), &copy.join(hook.file_name()))?);
            }
            self.share_interpreters(&usual);
        } else {
            sensitive.extend(self.link_again(&usual, &copy)?);
        }
        if let Some(folder) = named.map(without_dots) {
            // Husky's `_` only calls the scripts in the folder above.
            let scripts = folder.parent().filter(|_| folder.ends_with("_")).unwrap_or(&folder);
            if !self.mounts.is_untrusted(scripts) {
                self.mounts.share_found(scripts);
                self.share_interpreters(&folder);
            } else if scripts != folder && is_real_folder(scripts) && !folder.is_symlink() {
                self.cover_with_copy(&folder)?;
            }
            sensitive.push(scripts.into());
        }
        Ok(sensitive)
    }

    /// If `original` is a link, makes `copy` a link that works inside, and returns its target.
    fn link_again(&mut self, original: &Path, copy: &Path) -> io::Result<Option<PathBuf>> {
        let Ok(target) = fs::read_link(original) else { return Ok(None) };
        let target = without_dots(&original.with_file_name("").join(target));
        let Repository { top, common_dir, .. } = self.repository;
        let main_top = common_dir.parent().filter(|_| common_dir.ends_with(".git"));
        // A worktree has its own version of a script that the repository tracks.
        let target = match main_top.and_then(|main_top| target.strip_prefix(main_top).ok()) {
            Some(inner) if !inner.starts_with(".git") => top.join(inner),
            Some(_) => fs::read_link(original)?,
            None => {
                self.mounts.share_found(&target);
                target
            }
        };
        symlink(&target, copy)?;
        Ok(Some(target).filter(|target| target.is_absolute()))
    }

    /// Husky writes its folder anew at each install.
    fn cover_with_copy(&mut self, folder: &Path) -> io::Result<()> {
        let copy = self.stand_in.with_extension("hooks");
        make_private_dir(&copy)?;
        fs::create_dir_all(folder)?;
        copy_tree(folder, &copy)?;
        self.mounts.cover(folder, Mount::Writable(copy));
        Ok(())
    }

    /// A hook of pre-commit's names the Python that has installed it.
    fn share_interpreters(&mut self, folder: &Path) {
        for hook in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_script =
                hook.metadata().is_ok_and(|it| it.is_file() && it.len() < LONGEST_SCRIPT);
            if !is_script || hook.path().extension().is_some() {
                continue;
            }
            for found in PYTHON.captures_iter(&fs::read_to_string(hook.path()).unwrap_or_default())
            {
                share_virtual_environment(self.mounts, found[1].as_ref());
            }
        }
    }
}

static PYTHON: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?m)(?:=['"]?|^#!)(/.+)/bin/python"#));

const LONGEST_SCRIPT: u64 = 64 << 10;
