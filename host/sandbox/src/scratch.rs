//! This module keeps one sandbox's own files. They lie in the host's home, so that nothing is left
//! in the task's folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::layout::{HELPER, SHELL, WRAPPED};
use crate::launch::lookup::{find_program, joined, search_path};
use hermes_util::files::make_private_dir;
use hermes_util::text::shell_word;
use hermes_util::tree::remove_tree;

/// These files of `/etc` are written anew, and so say nothing about the machine.
pub const STAND_INS: [&str; 4] = ["passwd", "group", "hosts", "nsswitch.conf"];

pub struct Scratch {
    pub path: PathBuf,
    /// The lock is held for as long as the sandbox is in use.
    _lock: File,
}

impl Scratch {
    pub fn new(root: &Path, home: &Path) -> io::Result<Self> {
        let path = root.join("live").join(uuid::Uuid::new_v4().simple().to_string());
        make_private_dir(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        let scratch = Self { path, _lock: lock };

        let public = scratch.public();
        make_private_dir(&public.join("bin"))?;
        for name in ["confine", "confine-script", "git-crypt"] {
            symlink(HELPER, public.join(name))?;
        }
        for name in WRAPPED.iter().filter(|name| find_program(name.as_ref()).is_some()) {
            symlink(HELPER, public.join("bin").join(name))?;
        }
        let path = shell_word(&joined(search_path()).to_string_lossy());
        fs::write(public.join("path.sh"), format!("export PATH={path}\n"))?;
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        let name = if uid == 0 { "root" } else { "agent" };
        let texts = [
            format!("{name}:x:{uid}:{gid}:{name}:{}:{SHELL}\n", home.display()),
            format!("{name}:x:{gid}:\n"),
            "127.0.0.1 localhost sandbox\n::1 localhost\n".into(),
            "passwd: files\ngroup: files\nhosts: files\n".into(),
        ];
        for (name, text) in STAND_INS.iter().zip(texts) {
            fs::write(public.join(name), text)?;
        }
        Ok(scratch)
    }

    /// Returns the scratch folders that a host left behind when it died.
    pub fn abandoned(root: &Path) -> Vec<Self> {
        let claim = |path: PathBuf| {
            // The folder's maker takes the lock before it writes anything.
            let lock = File::open(&path).ok().filter(|_| path.join("public").exists())?;
            lock.try_lock().ok()?;
            Some(Self { path, _lock: lock })
        };
        let entries = fs::read_dir(root.join("live")).into_iter().flatten().flatten();
        entries.filter_map(|entry| claim(entry.path())).collect()
    }

    pub fn public(&self) -> PathBuf {
        self.path.join("public")
    }

    pub fn remove(self) {
        // What stays is tried again when the next sandbox opens.
        _ = remove_tree(&self.path);
    }

    /// Moves the folder to a place where nothing removes it, and returns that place.
    pub fn keep(self) -> PathBuf {
        let kept = self.path.with_file_name("../kept");
        let place = make_private_dir(&kept).and_then(|()| kept.canonicalize());
        let place = place.map(|kept| kept.join(self.path.file_name().unwrap_or_default()));
        place.and_then(|place| fs::rename(&self.path, &place).map(|()| place)).unwrap_or(self.path)
    }
}
