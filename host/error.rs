//! The one error type.

use std::io;
use std::path::{Path, PathBuf};

/// Why a task could not be attempted. An attempt that goes wrong is an [`Outcome`](crate::Outcome).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The task, or something that it names, cannot be used.
    #[error("{0}")]
    Usage(String),
    /// `config.toml` cannot be used.
    #[error("{0}")]
    Config(String),
    /// A file of the host's cannot be read or written.
    #[error("cannot use {}: {cause}. Check its permissions and the free space", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Names the path in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.into(), cause })
    }
}
