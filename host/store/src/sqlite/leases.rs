//! A lease is a pair of locked files. The system drops a lock when its last holder dies, so a lease
//! lapses at once after a kill, and never because its host is slow or asleep.
//!
//! Only the host holds the first file. The task's processes also hold the second, so that nothing
//! takes over a task while its old agent is still being ended.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::{HeldLease, Lapsed};
use hermes_config::Home;
use hermes_util::blocking::blocking;
use hermes_util::clock::within;
use hermes_util::error::{AtPath, Result};

pub struct FileLease {
    id: String,
    home: Home,
    host: File,
    processes: Arc<File>,
}

impl FileLease {
    pub fn take(home: &Home) -> Result<Self> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let locked = |name: String| {
            let file = home.lock_file(&name)?;
            file.lock().at(&home.lock_path(&name))?;
            Result::<File>::Ok(file)
        };
        let (host, processes) = (locked(host_name(&id))?, Arc::new(locked(processes_name(&id))?));
        Ok(Self { id, home: home.clone(), host, processes })
    }
}

impl HeldLease for FileLease {
    fn id(&self) -> &str {
        &self.id
    }

    fn presence(&self) -> Option<Arc<File>> {
        Some(self.processes.clone())
    }

    fn give_back(self: Box<Self>) {
        _ = fs::remove_file(self.home.lock_path(&processes_name(&self.id)));
    }
}

impl Drop for FileLease {
    fn drop(&mut self) {
        _ = fs::remove_file(self.home.lock_path(&host_name(&self.id)));
        // A child that is being started shares the lock for a moment.
        _ = self.host.unlock();
    }
}

pub async fn lapsed_among(home: &Home, mut leases: Vec<Lapsed>) -> Result<Vec<Lapsed>> {
    if leases.is_empty() {
        return Ok(leases);
    }
    let own_home = home.clone();
    let leases = blocking(move || {
        leases.retain(|it| !is_held(&own_home.lock_path(&host_name(&it.lease))));
        Ok(leases)
    })
    .await?;
    let names = leases.iter().flat_map(|it| [host_name(&it.lease), processes_name(&it.lease)]);
    let files: Arc<[PathBuf]> = names.map(|name| home.lock_path(&name)).collect();
    within(ENDING_TIME, async {
        while !remove_unless_held(files.clone()).await.unwrap_or(false) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
    Ok(leases)
}

async fn remove_unless_held(files: Arc<[PathBuf]>) -> Result<bool> {
    if files.is_empty() {
        return Ok(true);
    }
    blocking(move || {
        if files.iter().any(|file| is_held(file)) {
            return Ok(false);
        }
        for file in files.iter() {
            _ = fs::remove_file(file);
        }
        Ok(true)
    })
    .await
}

/// Says whether the file's lock is held. When in doubt, as without a free descriptor, the lock
/// counts as held.
fn is_held(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

fn host_name(lease: &str) -> String {
    format!("lease-{lease}")
}

fn processes_name(lease: &str) -> String {
    format!("lease-{lease}-processes")
}

/// After this long, a process tree has been ended or given up on.
const ENDING_TIME: Duration = Duration::from_secs(10);
