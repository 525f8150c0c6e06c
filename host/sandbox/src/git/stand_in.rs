//! Makes the folder that git in a sandbox takes for the repository's own.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};

use super::hooks::Hooks;
use super::locate::is_real_folder;
use super::run::{Head, Refs, git_outside};
use super::settings::{QUERY, Settings};
use super::unfinished::{self, Unfinished};
use super::{Repository, lfs};
use crate::Checkout;
use crate::layout::GIT;
use crate::mounts::{Mount, Mounts};
use crate::scratch::Scratch;
use hermes_git::CryptKey;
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
    /// The stand-in began with these settings, with the index that is kept in this file, and with
    /// the [`Unfinished`] work that has this digest. A record that release 1.1 has left has none.
    pub config: Option<String>,
    pub first_index: Option<PathBuf>,
    pub first_unfinished: Option<String>,
    /// These hooks and settings lie in the work tree, and cannot be written.
    #[serde(default)]
    pub read_only: Vec<PathBuf>,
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
        checkout: Checkout,
        scratch: &Scratch,
        number: usize,
        crypt_keys: &mut Vec<CryptKey>,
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
        let mut settings = Settings::read(&listed.map_err(io::Error::other)?, &repository.top);
        for key in CryptKey::all_in(&repository.common_dir) {
            settings.add_crypt_key(&key, crypt_keys.len());
            crypt_keys.push(key);
        }
        let unfinished = Unfinished::read(&repository.git_dir);
        let own_branch = match &base.head {
            Head::Branch(name) => Some(name.clone()),
            Head::Detached(_) => unfinished.rebased_branch(),
        };
        let path = scratch.path.join(format!("{number}.git"));
        let mut stand_in = Self {
            objects_place: format!("{GIT}/{number}-shared/objects").into(),
            config: Some(settings.text.clone()),
            first_index: Some(path.with_extension("index")),
            first_unfinished: Some(unfinished.digest()),
            read_only: Vec::new(),
            absent: Vec::new(),
            fingerprint: Vec::new(),
            path,
            repository,
            base,
            own_branch,
        };
        stand_in.fill(&settings)?;
        unfinished.write(&stand_in.path)?;
        stand_in.fingerprint = stand_in.stamps();
        let mut hooks =
            Hooks { repository: &stand_in.repository, stand_in: &stand_in.path, mounts };
        let hooks = hooks.lend(settings.hooks.as_deref())?;
        stand_in.mount(&stand_in.place(number), mounts)?;
        // In a worktree of the host's, hooks are files like any other, which a rebase may change.
        let hooks = hooks.into_iter().filter(|_| checkout == Checkout::Users);
        stand_in.guard(hooks.chain(settings.included), mounts);
        Ok(stand_in)
    }

    /// Most runs leave git alone, and then there is nothing to carry over.
    pub fn has_changed(&self) -> bool {
        self.stamps() != self.fingerprint
    }

    /// Returns where git in the sandbox finds the stand-in that has this number.
    pub fn place(&self, number: usize) -> PathBuf {
        let entry = self.repository.top.join(".git");
        if entry == self.repository.git_dir { entry } else { format!("{GIT}/{number}").into() }
    }

    /// Mounts the repository's objects, read-only, where the stand-in looks for them.
    pub fn lend_objects(&self, mounts: &mut Mounts) {
        let objects = self.repository.common_dir.join("objects");
        mounts.set(&self.objects_place, Mount::ReadOnly(objects));
    }

    fn fill(&self, settings: &Settings) -> io::Result<()> {
        let (Repository { git_dir, common_dir, .. }, path) = (&self.repository, &self.path);
        for folder in ["objects/info", "refs/heads", "info"] {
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
        let own = split_index.iter().map(String::as_str).chain(["index", "info/sparse-checkout"]);
        let own = own.map(|name| (git_dir, name));
        let common = ["shallow", "info/attributes", "info/exclude"].map(|name| (common_dir, name));
        for (folder, name) in own.chain(common) {
            let source = folder.join(name);
            if source.canonicalize().is_ok_and(|real| real == source) {
                copy_tree(&source, &path.join(name))?;
            }
        }
        if let Some(copy) = self.first_index.as_ref().filter(|_| path.join("index").exists()) {
            fs::copy(path.join("index"), copy)?;
        }
        if let Some(ignored) = settings.ignore_file.as_ref().and_then(|file| fs::read(file).ok()) {
            let own = fs::read(path.join("info/exclude")).unwrap_or_default();
            fs::write(path.join("info/exclude"), [ignored, own].join(&b'\n'))?;
        }
        Ok(())
    }

    fn mount(&self, place: &Path, mounts: &mut Mounts) -> io::Result<()> {
        let Repository { top, common_dir, .. } = &self.repository;
        let entry = top.join(".git");
        if entry == place {
            mounts.cover(&entry, Mount::Writable(self.path.clone()));
        } else {
            let pointer = self.path.with_extension("pointer");
            fs::write(&pointer, format!("gitdir: {}\n", place.display()))?;
            mounts.cover(&entry, Mount::ReadOnly(pointer));
            mounts.set(place, Mount::Writable(self.path.clone()));
        }
        self.lend_objects(mounts);
        // Git LFS looks for its objects beside those that a repository borrows.
        if is_real_folder(&common_dir.join(lfs::OBJECTS)) {
            let place = self.objects_place.with_file_name(lfs::OBJECTS);
            mounts.set(place, Mount::ReadOnly(common_dir.join(lfs::OBJECTS)));
        }
        Ok(())
    }

    /// Makes read-only what tells the user's git what to run, and notes what is not there yet.
    fn guard(&mut self, sensitive: impl Iterator<Item = PathBuf>, mounts: &mut Mounts) {
        let Repository { top, common_dir, .. } = &self.repository;
        // A bare repository may lie in the task's folder, beside its worktrees.
        for path in sensitive.chain([common_dir.clone()]) {
            // An install must be able to replace its packages, whose code a hook runs anyway.
            if path.iter().any(|part| part == "node_modules") {
                continue;
            }
            let Ok(path) = path.canonicalize() else {
                self.absent.push(path);
                continue;
            };
            let is_hidden = path.iter().any(|part| part == ".git");
            if path != *top && !is_hidden && mounts.is_untrusted(&path) {
                mounts.cover(&path, Mount::ReadOnly(path.clone()));
                self.read_only.push(path);
            }
        }
    }

    fn stamps(&self) -> Vec<Stamp> {
        let watched = ["HEAD", "index", "packed-refs", "refs", "refs/heads"].into_iter();
        let mut stamps = Vec::new();
        // A new or changed ref changes `refs` or `refs/heads`, since both folders start out empty.
        for name in watched.chain(unfinished::NAMES) {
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
