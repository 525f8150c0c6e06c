//! A bare repository of the host's own, in which a file's bytes are stored exactly as they are.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::record::Moment;
use crate::util::files::{make_private_dir, private_file, write_atomically};
use crate::workspace::git::Git;

#[derive(Clone)]
pub struct Vault {
    path: PathBuf,
}

/// A name for a folder that is safe as a file's.
pub fn key(dir: &Path) -> String {
    hex::encode(&Sha256::digest(dir.as_os_str().as_bytes())[..12])
}

impl Vault {
    pub fn new(snapshots: &Path, key: &str) -> Self {
        Self { path: snapshots.join("objects").join(key) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Waits until no other process uses it, and makes it if need be.
    pub fn lock(&self) -> Result<File> {
        make_private_dir(self.path.parent().unwrap_or(&self.path))?;
        let lock = private_file().append(true).open(self.path.with_extension("lock"))?;
        lock.lock()?;
        if !self.path.join("HEAD").exists() {
            for folder in ["objects", "refs/tasks", "info"] {
                make_private_dir(&self.path.join(folder))?;
            }
            write_atomically(&self.path.join("info/attributes"), NO_CONVERSION.as_bytes())?;
            write_atomically(&self.path.join("HEAD"), b"ref: refs/heads/none\n")?;
        }
        Ok(lock)
    }

    /// It reads nobody's settings, so it behaves the same everywhere.
    pub fn git(&self) -> Git {
        let git =
            Git::new(&self.path).with("GIT_DIR", &self.path).with("GIT_LITERAL_PATHSPECS", "1");
        let git = git.with("GIT_CONFIG_GLOBAL", "/dev/null").with("GIT_CONFIG_NOSYSTEM", "1");
        SETTINGS.iter().fold(git, |git, (key, value)| git.set(key, value))
    }

    /// The index that makes the next snapshot of this folder quick. It can be deleted.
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

    pub fn drop_tasks<'a>(&self, task_ids: impl Iterator<Item = &'a str>) -> Result<()> {
        let _lock = self.lock()?;
        for id in task_ids {
            _ = fs::remove_dir_all(self.path.join("refs/tasks").join(id));
        }
        if fs::read_dir(self.path.join("refs/tasks"))?.next().is_none() {
            fs::remove_file(self.path.join("HEAD"))?;
            return Ok(fs::remove_dir_all(&self.path)?);
        }
        // An index may name content that is about to go.
        _ = fs::remove_dir_all(self.path.join("indexes"));
        self.git().run(&["repack", "-a", "-d", "-q", "-n"])?;
        self.git().run(&["prune", "--expire=now"])?;
        Ok(())
    }
}

/// This file beats every `.gitattributes` in the folder.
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
