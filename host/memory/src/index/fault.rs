//! This module decides what is to blame when work on the index fails. A large index takes minutes
//! to build, so it is thrown away only for a fault of its own.

use rusqlite::ErrorCode;

/// This error says why a sound index is of no further use.
#[derive(Debug, thiserror::Error)]
pub(super) enum Outdated {
    #[error("another release has written the index")]
    Format,
    #[error("the file was replaced, edited or cut")]
    Journal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The index is corrupt or outdated.
    Index,
    /// The disk is full, failing or read-only, or another program has locked the file.
    Machine,
    /// The fault is the index's only if the same work succeeds on a new index.
    Unclear,
}

impl Fault {
    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<Outdated>() {
            return Self::Index;
        }
        if error.is::<std::io::Error>() {
            return Self::Machine;
        }
        match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Index,
            Some(
                ErrorCode::DiskFull
                | ErrorCode::SystemIoFailure
                | ErrorCode::CannotOpen
                | ErrorCode::ReadOnly
                | ErrorCode::PermissionDenied
                | ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked
                | ErrorCode::FileLockingProtocolFailed
                | ErrorCode::OutOfMemory,
            ) => Self::Machine,
            _ => Self::Unclear,
        }
    }
}
