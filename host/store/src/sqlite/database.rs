//! This module holds the connection to `store.db`. Its work runs off the runtime's workers, one
//! transaction at a time.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::Mutex;

use super::migration;
use hermes_config::Home;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::private_file;
use hermes_util::text::shell_path;

#[derive(Clone)]
pub struct Database {
    home: Home,
    open: Arc<Mutex<Option<Open>>>,
}

struct Open {
    connection: Connection,
    inode: u64,
}

/// A durability says what a write must survive.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// The write survives the death of the process. It reaches the disk with the next stronger
    /// write.
    Kill,
    PowerCut,
    /// The write survives a power cut, and what has been deleted is in no file afterwards.
    Erasure,
}

impl Database {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), open: Arc::default() }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.with_connection(move |db| work(&*db.transaction()?)).await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_then(durability, work, |_| {}).await
    }

    /// `then` runs after the commit, before this process reads or writes again.
    pub async fn write_then<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection) -> anyhow::Result<T> + Send + 'static,
        then: impl FnOnce(&T) + Send + 'static,
    ) -> Result<T> {
        self.with_connection(move |db| {
            let level = if durability == Durability::Kill { "NORMAL" } else { "FULL" };
            db.pragma_update(None, "synchronous", level)?;
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            if durability == Durability::Erasure {
                scrub(db)?;
            }
            then(&value);
            Ok(value)
        })
        .await
    }

    pub async fn check(&self) -> Result<()> {
        let path = self.home.store();
        self.read(move |db| {
            let finding: String = db.query_one("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            anyhow::ensure!(finding == "ok", damaged(&path, &finding));
            Ok(())
        })
        .await
    }

    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (mut slot, home) = (self.open.clone().lock_owned().await, self.home.clone());
        blocking(move || {
            let path = home.store();
            // Other processes would not see what is written to a file that has been removed.
            let inode = path.metadata().map(|metadata| metadata.ino()).ok();
            let mut open = match slot.take().filter(|open| Some(open.inode) == inode) {
                Some(open) => open,
                None => open(&home).map_err(|error| explain(&path, error))?,
            };
            let result = work(&mut open.connection).map_err(|error| explain(&path, error));
            *slot = Some(open);
            result
        })
        .await
    }
}

/// Leaves what has been deleted neither in a free page nor in the write-ahead log.
fn scrub(db: &Connection) -> anyhow::Result<()> {
    db.execute_batch("VACUUM")?;
    // A reader that outlasts the busy timeout is reported in the row, and not as an error.
    let is_held_up: bool = db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if is_held_up {
        let text = "another process is reading store.db, so store.db-wal may still hold what was \
                    deleted. End that process, and try again";
        return Err(Error::Busy(text.into()).into());
    }
    Ok(())
}

fn open(home: &Home) -> anyhow::Result<Open> {
    let (path, one_at_a_time) = (home.store(), home.lock_file("store")?);
    one_at_a_time.lock().at(&path)?;
    // Only a new file is opened here: closing a second handle would drop this process's locks.
    if private_file().write(true).create_new(true).open(&path).is_ok() {
        for companion in ["db-wal", "db-shm", "db-journal"] {
            _ = fs::remove_file(path.with_extension(companion));
        }
    }
    let inode = path.metadata().at(&path)?.ino();
    let mut connection = Connection::open(&path)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")?;
    migration::migrate(&mut connection, home)?;
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    Ok(Open { connection, inode })
}

fn explain(path: &Path, error: anyhow::Error) -> Error {
    let error = match error.downcast::<Error>() {
        Ok(own) => return own,
        Err(other) => other,
    };
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    let kind = match code {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            return damaged(path, &error.to_string());
        }
        Some(ErrorCode::DatabaseBusy) => {
            let cure = "Look for a hermes-host that is stopped, as by Ctrl-Z, and let it go on";
            return Error::Busy(format!("another process has locked {}. {cure}", path.display()));
        }
        Some(ErrorCode::DiskFull) => io::ErrorKind::StorageFull,
        Some(ErrorCode::ReadOnly) => io::ErrorKind::PermissionDenied,
        _ => io::ErrorKind::Other,
    };
    Error::io(path, io::Error::new(kind, error))
}

fn damaged(path: &Path, finding: &str) -> Error {
    let (from, to) = (shell_path(path), shell_path(&path.with_extension("db.damaged")));
    Error::Damaged(format!(
        "{} is damaged ({}). Restore a backup of it, or move it away with `mv {from} {to}`. The \
         history then stays, queued tasks end as failed, and named tokens and plugins' storage are lost",
        path.display(),
        hermes_util::text::one_line(finding, 200)
    ))
}
