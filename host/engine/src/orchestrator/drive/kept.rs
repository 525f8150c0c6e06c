//! Keeps the check's results for a while, so that no run is repeated.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hermes_config::Home;
use hermes_util::files::{make_private_dir, private_file, replace_quickly};
use hermes_util::tree::remove_tree;
use hermes_verdict::CheckRun;

/// A result that cannot be kept or read only costs another run, so no method fails.
#[derive(Clone)]
pub struct KeptResults {
    folder: PathBuf,
}

impl KeptResults {
    pub fn new(home: &Home) -> Self {
        Self { folder: home.cache().join("checks") }
    }

    pub fn get(&self, key: &str) -> Option<CheckRun> {
        let file = Some(self.folder.join(key)).filter(|file| !has_expired(file))?;
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    pub fn put(&self, key: &str, run: &CheckRun) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for expired in files.map(|it| it.path()).filter(|file| has_expired(file)) {
            _ = fs::remove_file(expired);
        }
        let bytes = serde_json::to_vec(run).unwrap_or_default();
        _ = make_private_dir(&self.folder)
            .and_then(|()| replace_quickly(&self.folder.join(key), &bytes));
    }

    pub fn remove(&self, key: &str) {
        _ = fs::remove_file(self.folder.join(key));
    }

    /// A check's output may quote a task that is to be forgotten.
    pub fn clear(&self) -> io::Result<()> {
        remove_tree(&self.folder)
    }

    /// Waits while another task works on this result. The turn lasts until the file is dropped.
    pub async fn await_turn(&self, key: &str) -> Option<File> {
        make_private_dir(&self.folder).ok()?;
        let file = private_file().write(true).open(self.folder.join(format!("{key}.lock"))).ok()?;
        // A wait that blocks could not be given up when the task is stopped.
        while let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Some(file)
    }
}

fn has_expired(file: &Path) -> bool {
    let age =
        file.metadata().and_then(|it| it.modified()).map(|it| it.elapsed().unwrap_or_default());
    age.is_ok_and(|age| age > LIFE)
}

/// A check also depends on what no key covers, such as a toolchain or a database. So a result serves
/// one night's tasks, and no more.
const LIFE: Duration = Duration::from_hours(12);
const LOOK_EVERY: Duration = Duration::from_millis(50);
