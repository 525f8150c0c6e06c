//! Holds SQLite to the contract of a store.

use std::sync::Arc;

use hermes_config::Home;
use hermes_util::redact::Redactor;

use super::Sqlite;
use crate::contract::Handle;

crate::contract!(sqlite, super::open_sqlite(), super::need_no_time);

async fn open_sqlite() -> (Handle, Handle, tempfile::TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    let home = Home::open(Some(scratch.path().into())).unwrap();
    let open = || Arc::new(Sqlite::new(&home, Redactor::new()));
    (open(), open(), scratch)
}

/// A lock file's lease lapses as soon as it is dropped.
fn need_no_time(_: &tempfile::TempDir) {}
