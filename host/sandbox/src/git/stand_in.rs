//! Makes the folder that git in a sandbox takes for the repository's own.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};

use super::Repository;
use super::locate::is_real_folder;
use super::run::{Head, Refs, git_outside};
use super::settings::{QUERY, Settings};
use crate::layout::GIT;
use crate::mounts::{Mount, Mounts};
use hermes_util::files::make_private_dir;
use hermes_util::tree::copy_tree;

#[derive(Serialize, Deserialize)]
pub struct StandIn {
    pub repository: Repository,
    /// The stand-in lies at this path in the host's home.
    pub path: PathBuf,
    /// The repository's objects are mounted here.
    pub objects_place: PathBuf,
    /// The repository had these refs when the stand-in was made.
    pub base: Refs,
    /// This is the one existing branch that the run may move.
    pub own_branch: Option<String>,
    /// The repository had these entries of [`UNFINISHED`].
    pub unfinished: Vec<String>,
    /// The user's git would use these hooks and settings, if they were there.
    pub absent: Vec<PathBuf>,
    fingerprint: Vec<Stamp>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    name: String,
    inode: u64,
    changed_at: (i64, i64),
    /// Entries are counted only for a folder.
    entries: usize,
}

impl StandIn {
    pub fn make(
        repository: Repository,
        scratch: &Path,
        number: usize,
        mounts: &mut Mounts,
    ) -> io::Result<Self> {
        let (base, listed) = {
            let git = git_outside(&repository);
            std::thread::scope(|scope| {
                let listed = scope.spawn(|| git.run(&QUERY));
                (
                    Refs::read(&git),
                    listed.join().unwrap_or_else(|_| Err(anyhow!("cannot read git's settings"))),
                )
            })
        };
        let base = base.map_err(io::Error::other)?;
        let settings = Settings::read(&listed.map_err(io::Error::other)?, &repository.top);
        let rebased = ["rebase-merge/head-name", "rebase-apply/head-name"]
            .iter()
            .find_map(|file| fs::read_to_string(repository.git_dir.join(file)).ok());
        let own_branch = match &base.head {
            Head::Branch(name) => Some(name.clone()),
            Head::Detached(_) => rebased.map(|name| name.trim().into()),
        };
        let unfinished =
            UNFINISHED.split_whitespace().filter(|name| repository.git_dir.join(name).exists());
        let mut stand_in = Self {
            path: scratch.join(format!("{number}.git")),
            objects_place: format!("{GIT}/{number}-objects").into(),
            unfinished: unfinished.map(String::from).collect(),
            absent: settings.sensitive.iter().filter(|path| !path.exists()).cloned().collect(),
            fingerprint: Vec::new(),
            repository,
            base,
            own_branch,
        };
        stand_in.fill(&settings)?;
        stand_in.fingerprint = stand_in.stamps();
        stand_in.mount(&format!("{GIT}/{number}"), &settings, mounts)?;
        Ok(stand_in)
    }

    /// Most runs leave git alone, and then there is nothing to carry over.
    pub fn has_changed(&self) -> bool {
        self.stamps() != self.fingerprint
    }

    fn fill(&self, settings: &Settings) -> io::Result<()> {
        let (Repository { git_dir, common_dir, .. }, path) = (&self.repository, &self.path);
        for folder in ["objects/info", "refs/heads", "info", "hooks"] {
            make_private_dir(&path.join(folder))?;
        }
        fs::write(
            path.join("objects/info/alternates"),
            format!("{}\n", self.objects_place.display()),
        )?;
        fs::write(path.join("config"), &settings.text)?;
        let head = match &self.base.head {
            Head::Branch(name) => format!("ref: {name}\n"),
            Head::Detached(id) => format!("{id}\n"),
        };
        fs::write(path.join("HEAD"), head)?;
        let refs = self.base.all.iter().filter(|(name, _)| *name != "refs/stash");
        fs::write(
            path.join("packed-refs"),
            refs.map(|(name, id)| format!("{id} {name}\n")).collect::<String>(),
        )?;

        let split_index = fs::read_dir(git_dir)?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let split_index: Vec<String> =
            split_index.filter(|name| name.starts_with("sharedindex.")).collect();
        let own = self.unfinished.iter().chain(&split_index).map(String::as_str);
        let own = own.chain(["index", "info/sparse-checkout"]).map(|name| (git_dir, name));
        let common = ["shallow", "info/attributes", "info/exclude"].map(|name| (common_dir, name));
        for (folder, name) in own.chain(common) {
            let source = folder.join(name);
            if source.canonicalize().is_ok_and(|real| real == source) {
                copy_tree(&source, &path.join(name))?;
            }
        }
        if let Some(ignored) = settings.ignore_file.as_ref().and_then(|file| fs::read(file).ok()) {
            let own = fs::read(path.join("info/exclude")).unwrap_or_default();
            fs::write(path.join("info/exclude"), [ignored, own].join(&b'\n'))?;
        }
        Ok(())
    }

    /// Mounts the stand-in. `elsewhere` is its place if the work tree has only a `.git` file.
    fn mount(&self, elsewhere: &str, settings: &Settings, mounts: &mut Mounts) -> io::Result<()> {
        let Repository { top, git_dir, common_dir } = &self.repository;
        let entry = top.join(".git");
        let place = if entry == *git_dir { entry.clone() } else { elsewhere.into() };
        if entry == *git_dir {
            mounts.cover(&entry, Mount::Writable(self.path.clone()));
        } else {
            let pointer = self.path.with_extension("pointer");
            fs::write(&pointer, format!("gitdir: {elsewhere}\n"))?;
            mounts.cover(&entry, Mount::ReadOnly(pointer));
            mounts.set(&place, Mount::Writable(self.path.clone()));
        }
        mounts.set(&self.objects_place, Mount::ReadOnly(common_dir.join("objects")));
        mounts.set(place.join("config"), Mount::ReadOnly(self.path.join("config")));
        let hooks = Some(common_dir.join("hooks")).filter(|hooks| is_real_folder(hooks));
        mounts.set(
            place.join("hooks"),
            Mount::ReadOnly(hooks.unwrap_or_else(|| self.path.join("hooks"))),
        );

        // A bare repository may lie in the task's folder, beside its worktrees.
        for path in settings
            .sensitive
            .iter()
            .chain([common_dir])
            .filter_map(|path| path.canonicalize().ok())
        {
            let is_hidden = path.components().any(|part| part.as_os_str() == ".git");
            if path != *top && !is_hidden && mounts.is_untrusted(&path) {
                mounts.cover(&path, Mount::ReadOnly(path.clone()));
            }
        }
        Ok(())
    }

    fn stamps(&self) -> Vec<Stamp> {
        let watched = ["HEAD", "index", "packed-refs", "refs", "refs/heads"].into_iter();
        let mut stamps = Vec::new();
        // A new or changed ref changes `refs` or `refs/heads`, since both folders start out empty.
        for name in watched.chain(self.unfinished.iter().map(String::as_str)) {
            if let Ok(file) = self.path.join(name).symlink_metadata() {
                let entries = fs::read_dir(self.path.join(name)).ok().filter(|_| file.is_dir());
                stamps.push(Stamp {
                    name: name.into(),
                    inode: file.ino(),
                    changed_at: (file.ctime(), file.ctime_nsec()),
                    entries: entries.map_or(0, Iterator::count),
                });
            }
        }
        stamps
    }
}

/// Git keeps these while a merge, rebase or cherry-pick waits for its conflicts to be resolved.
const UNFINISHED: &str = "MERGE_HEAD MERGE_MSG MERGE_MODE CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply sequencer";
