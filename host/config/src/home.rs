//! Opens the home folder, and says where each thing lies in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::{expand_tilde, make_private_dir, private_file};
use hermes_util::text::shell_path;

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
    /// Tasks leave their traces in this folder. It is `root`, except for a trial of `eval`.
    state: PathBuf,
    extra_plugins: Option<PathBuf>,
    is_in_fleet: bool,
}

impl Home {
    /// Opens `chosen`, else `HERMES_HOST_HOME`, else `~/.hermes-host`, making it if need be.
    pub fn open(chosen: Option<PathBuf>) -> Result<Self> {
        let from_env = || std::env::var_os("HERMES_HOST_HOME").filter(|value| !value.is_empty());
        let root = chosen
            .or_else(|| from_env().map(PathBuf::from))
            .map(|root| expand_tilde(&root))
            .or_else(default_root);
        let root = root.ok_or_else(|| {
            Error::Usage("cannot find your home folder. Pass --home or set HERMES_HOST_HOME".into())
        })?;
        if root.exists() && !root.is_dir() {
            let root = root.display();
            return Err(Error::Usage(format!("{root} is not a folder. Pass a folder to --home")));
        }
        // A home that cannot be written can still be read.
        if let Err(error) = make_private_dir(&root.join("plugins")).at(&root)
            && !(error.is_read_only() && root.is_dir())
        {
            return Err(error);
        }
        let root = root.canonicalize().at(&root)?;
        Ok(Self { state: root.clone(), root, extra_plugins: None, is_in_fleet: false })
    }

    /// Returns a home with the same settings and plugins, but with a memory, a store, logs,
    /// snapshots and a cache of its own.
    pub fn with_state_in(self, state: PathBuf) -> Self {
        Self { state, ..self }
    }

    /// Adds a second plugin folder, under the same rules as the home's own.
    pub fn with_extra_plugins(self, folder: &Path) -> Result<Self> {
        let real = expand_tilde(folder).canonicalize().ok().filter(|real| real.is_dir());
        let refusal =
            || Error::Usage(format!("{} is not a folder. Pass one to --plugins", folder.display()));
        Ok(Self { extra_plugins: Some(real.ok_or_else(refusal)?), ..self })
    }

    /// Marks the home as part of a fleet, so that its memory is a copy of the fleet's. What it has
    /// from working alone stays as it is.
    pub fn in_fleet(self) -> Self {
        Self { is_in_fleet: true, ..self }
    }

    pub fn is_in_fleet(&self) -> bool {
        self.is_in_fleet
    }

    /// Returns the folder for what the home keeps as a host of a fleet.
    pub fn fleet(&self) -> PathBuf {
        self.root.join("fleet")
    }

    pub fn extra_plugins(&self) -> Option<&Path> {
        self.extra_plugins.as_deref()
    }

    /// Returns the folder's real path, with no symbolic link in it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn config(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    pub fn plugins(&self) -> PathBuf {
        self.root.join("plugins")
    }

    /// Returns the folder that keeps where each installed plugin came from, and the version before
    /// it.
    pub fn installs(&self) -> PathBuf {
        self.root.join("installs")
    }

    pub fn memory(&self) -> PathBuf {
        self.memory_folder().join("memory.jsonl")
    }

    fn memory_folder(&self) -> PathBuf {
        if self.is_in_fleet { self.fleet() } else { self.state.clone() }
    }

    pub fn runs(&self) -> PathBuf {
        self.state.join("runs")
    }

    pub fn run_log(&self, task_id: &str) -> PathBuf {
        // An id may come from an edited memory file, so it gets no say in the folder.
        self.runs().join(format!("{}.jsonl", task_id.replace('/', "_")))
    }

    /// Returns the folder where release 1.0.0 kept the reservations of running tasks.
    pub fn active(&self) -> PathBuf {
        self.state.join("active")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.state.join("snapshots")
    }

    /// Returns the folder that has an empty file for each open task whose session holds the text of
    /// a forgotten task.
    pub fn sessions_to_erase(&self) -> PathBuf {
        self.state.join("sandbox/to-erase")
    }

    pub fn evals(&self) -> PathBuf {
        self.root.join("evals")
    }

    pub fn cache(&self) -> PathBuf {
        self.state.join("cache")
    }

    pub fn index(&self) -> PathBuf {
        self.memory_folder().join("memory.index")
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("store.db")
    }

    pub fn token(&self) -> PathBuf {
        self.root.join("token")
    }

    /// Returns the file where `serve` leaves its address for the commands that are its clients.
    pub fn url(&self) -> PathBuf {
        self.root.join("serve.url")
    }

    /// Waits for the lock that orders changes between hosts. Dropping the file releases it.
    pub fn lock(&self) -> Result<File> {
        let file = self.lock_file("home")?;
        file.lock().at(&self.root)?;
        Ok(file)
    }

    /// Waits for a lock that may be held for long.
    pub async fn wait_for_lock(&self, name: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        while let Err(error) = file.try_lock() {
            match error {
                fs::TryLockError::WouldBlock => {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await
                }
                fs::TryLockError::Error(error) => return Err(error).at(&self.root),
            }
        }
        Ok(file)
    }

    /// Opens the file that stands for a lock, without locking it.
    pub fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.lock_path(name);
        let open = || private_file().append(true).open(&path);
        open()
            .or_else(|_| make_private_dir(&self.state.join("locks")).and_then(|()| open()))
            .at(&path)
    }

    pub fn lock_path(&self, name: &str) -> PathBuf {
        self.state.join("locks").join(name.replace('/', "_"))
    }

    /// Returns the start of a command that reaches this home folder and its plugins.
    pub fn command(&self) -> String {
        let mut command = String::from("hermes-host");
        let is_default = default_root().and_then(|root| root.canonicalize().ok()).as_deref()
            == Some(&self.root)
            && std::env::var_os("HERMES_HOST_HOME").is_none();
        if !is_default {
            command += &format!(" --home {}", shell_path(&self.root));
        }
        if let Some(plugins) = &self.extra_plugins {
            command += &format!(" --plugins {}", shell_path(plugins));
        }
        command
    }
}

fn default_root() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".hermes-host"))
}
