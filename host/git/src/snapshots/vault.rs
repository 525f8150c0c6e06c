//! A vault is a bare repository of the host's own, in which a file's bytes are stored exactly as
//! they are.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::record::Moment;
use crate::git::{Git, line};
use hermes_util::files::{make_private_dir, private_file, write_atomically};
use hermes_util::tree::{remove_tree, remove_whole};

#[derive(Clone)]
pub struct Vault {
    path: PathBuf,
    /// If there are any, these words run the vault's git.
    wrapper: Vec<OsString>,
}

/// Returns a name for a folder that is safe to use as a file name.
pub fn key(dir: &Path) -> String {
    hex::encode(&Sha256::digest(dir.as_os_str().as_bytes())[..12])
}

impl Vault {
    pub fn new(snapshots: &Path, key: &str) -> Self {
        Self { path: snapshots.join("objects").join(key), wrapper: Vec::new() }
    }

    pub fn through(self, wrapper: Vec<OsString>) -> Self {
        Self { wrapper, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Waits until no other process uses the vault, and makes the vault if need be.
    pub fn lock(&self) -> Result<File> {
        let lock = self.lock_as_it_is()?;
        if !self.path.join("HEAD").exists() {
            // An index may have outlived the objects that it names.
            remove_tree(&self.path.join("indexes"))?;
            for folder in ["objects", "refs/tasks", "info"] {
                make_private_dir(&self.path.join(folder))?;
            }
            write_atomically(&self.path.join("info/attributes"), NO_CONVERSION.as_bytes())?;
            write_atomically(&self.path.join("HEAD"), b"ref: refs/heads/none\n")?;
        }
        Ok(lock)
    }

    /// Locks the vault without making it, and so needs no room on the disk.
    pub fn lock_as_it_is(&self) -> Result<File> {
        make_private_dir(self.path.parent().unwrap_or(&self.path))?;
        let lock = private_file().append(true).open(self.path.with_extension("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Returns a git that reads nobody's settings, and so behaves the same everywhere.
    pub fn git(&self) -> Git {
        let git =
            Git::new(&self.path).with("GIT_DIR", &self.path).with("GIT_LITERAL_PATHSPECS", "1");
        let git = git.with("GIT_CONFIG_GLOBAL", "/dev/null").with("GIT_CONFIG_NOSYSTEM", "1");
        let git = git.through(self.wrapper.clone());
        SETTINGS.iter().fold(git, |git, (key, value)| git.set(key, value))
    }

    /// Returns the ids of the contents of these plain files, whose paths must be absolute.
    pub fn identify(&self, files: &[PathBuf], keeping: Keeping) -> Result<Vec<String>> {
        let mut objects = Vec::new();
        for some in files.chunks(200) {
            let mut arguments = keeping.hash_object();
            arguments.extend(["--"].map(OsStr::new));
            arguments.extend(some.iter().map(|file| file.as_os_str()));
            objects.extend(self.git().text(&arguments)?.lines().map(String::from));
        }
        Ok(objects)
    }

    pub fn identify_bytes(&self, bytes: &[u8], keeping: Keeping) -> Result<String> {
        let mut arguments = keeping.hash_object();
        arguments.push("--stdin".as_ref());
        Ok(line(&self.git().feed(&arguments, bytes)?))
    }

    /// Returns the path of the index that makes the next snapshot of this folder quick. The index
    /// can be deleted.
    pub fn index_of(&self, dir: &Path) -> Result<PathBuf> {
        make_private_dir(&self.path.join("indexes"))?;
        Ok(self.path.join("indexes").join(key(dir)))
    }

    /// A ref keeps a tree from being pruned.
    pub fn keep(&self, task_id: &str, moment: Moment, tree: &str) -> Result<()> {
        let folder = self.path.join("refs/tasks").join(task_id);
        make_private_dir(&folder)?;
        Ok(write_atomically(&folder.join(moment.to_string()), format!("{tree}\n").as_bytes())?)
    }

    pub fn forget(&self, task_id: &str) -> Result<()> {
        Ok(remove_tree(&self.path.join("refs/tasks").join(task_id))?)
    }

    /// Returns the ids of the tasks that have snapshots here.
    pub fn task_ids(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path.join("refs/tasks")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    pub fn remove(&self) -> Result<()> {
        Ok(remove_whole(&self.path)?)
    }

    /// Deletes all that neither a ref nor one of these objects needs. It deletes before it writes
    /// anything, so it frees a full disk, and a kill at any point leaves only garbage.
    pub fn collect_garbage(&self, needed: &HashSet<String>) -> Result<()> {
        // An index may name content that is about to go.
        remove_whole(&self.path.join("indexes"))?;
        let roots: String = needed.iter().map(|object| format!("{object}\n")).collect();
        let listing = [
            "rev-list", "--ignore-missing", "--missing=allow-any", "--objects",
            "--no-object-names", "--all", "--stdin",
        ];
        let reached = line(&self.git().feed(&listing, roots.as_bytes())?);
        let reached: HashSet<&str> = reached.lines().collect();
        self.sweep(&reached)?;
        if fs::read_dir(self.path.join("objects/pack")).is_ok_and(|mut it| it.next().is_some()) {
            // The repack loosens the objects that no ref needs, so that the sweep can decide on
            // them.
            let repacked = self.git().run(&["repack", "-A", "-d", "-q", "-n"]);
            self.sweep(&reached)?;
            repacked?;
        }
        Ok(())
    }

    /// The host deletes by itself, because a `git prune` would outlive a killed host and its lock.
    fn sweep(&self, reached: &HashSet<&str>) -> Result<()> {
        for folder in fs::read_dir(self.path.join("objects"))? {
            let folder = folder?;
            let start = folder.file_name().to_string_lossy().into_owned();
            if start.starts_with("tmp_") {
                remove_tree(&folder.path())?;
                continue;
            }
            for file in fs::read_dir(folder.path()).into_iter().flatten().flatten() {
                let name = file.file_name().to_string_lossy().into_owned();
                let is_garbage = match start.len() {
                    2 => !reached.contains(format!("{start}{name}").as_str()),
                    _ => name.starts_with("tmp_") || name.starts_with(".tmp-"),
                };
                if is_garbage {
                    fs::remove_file(file.path())?;
                }
            }
        }
        Ok(())
    }
}

/// This choice says whether content is stored, or only named.
#[derive(Clone, Copy)]
pub enum Keeping {
    Content,
    Nothing,
}

impl Keeping {
    fn hash_object<'a>(self) -> Vec<&'a OsStr> {
        match self {
            Self::Content => ["hash-object", "--no-filters", "-w"].map(OsStr::new).into(),
            Self::Nothing => ["hash-object", "--no-filters"].map(OsStr::new).into(),
        }
    }
}

/// These attributes override every `.gitattributes` in the folder.
const NO_CONVERSION: &str = "* -text -filter -ident !eol !working-tree-encoding !diff\n";

const SETTINGS: [(&str, &str); 8] = [
    ("core.autocrlf", "false"),
    ("core.fileMode", "true"),
    ("core.symlinks", "true"),
    ("core.protectNTFS", "false"),
    ("core.fsync", "loose-object"),
    ("core.fsyncMethod", "batch"),
    ("index.skipHash", "true"),
    ("repack.writeBitmaps", "false"),
];
