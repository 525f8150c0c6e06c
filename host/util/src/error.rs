//! This module defines the one error type.

use std::io;
use std::path::{Path, PathBuf};

/// An error says why a task could not be attempted. An attempt that goes wrong is an
/// `Outcome`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The task, or something that it names, cannot be used.
    #[error("{0}")]
    Usage(String),
    /// `config.toml` cannot be used.
    #[error("{0}")]
    Config(String),
    /// Another process holds something that is needed. A later try may work.
    #[error("{0}")]
    Busy(String),
    /// A file of the host's is damaged.
    #[error("{0}")]
    Damaged(String),
    /// A file of the host's cannot be read or written.
    #[error("cannot use {}: {cause}. {}", path.display(), cure(cause))]
    #[non_exhaustive]
    Io {
        /// The path names the file or folder.
        path: PathBuf,
        /// The cause is what the system said.
        cause: io::Error,
    },
}

impl Error {
    #[doc(hidden)]
    pub fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause }
    }

    /// Says whether the home cannot be written at all, as on a read-only disk.
    #[doc(hidden)]
    pub fn is_read_only(&self) -> bool {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem))
    }

    /// Says whether the error is the machine's trouble, and may pass.
    #[doc(hidden)]
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Io { .. } | Self::Busy(_))
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Says whether the system has run out of descriptors, processes or memory, which waiting may cure.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
}

pub const SHORTAGE_CURE: &str =
    "Run fewer tasks at once, or raise the limits that `ulimit -n -u -v` shows";

fn cure(cause: &io::Error) -> &'static str {
    match cause.kind() {
        _ if is_shortage(cause) => SHORTAGE_CURE,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "Free some space on its disk",
        _ => "Check its permissions and the free space",
    }
}

/// This trait names the path in an I/O error.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(path, cause))
    }
}
