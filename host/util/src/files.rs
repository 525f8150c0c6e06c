//! Makes files that only their owner can read, and that a crash does not leave half written.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use crate::error::{AtPath, Result};

pub fn make_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Returns options that create a file, if need be, that only its owner can read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600);
    options
}

/// Replaces a file so that a reader, or a crash, sees all of the old one or all of the new.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = draft_beside(path, bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// Replaces a file whole, without waiting for the disk. After a power cut it may be empty.
pub fn replace_quickly(path: &Path, bytes: &[u8]) -> io::Result<()> {
    draft_beside(path, bytes)?.persist(path)?;
    Ok(())
}

/// Writes a temporary file in the folder of `path`, from where a rename can put it in place.
fn draft_beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(bytes)?;
    Ok(draft)
}

/// Appends values as whole lines of JSON, or nothing at all. Hold the file's lock meanwhile.
pub fn append_lines(file: &mut File, values: impl IntoIterator<Item: Serialize>) -> io::Result<()> {
    // A line that a crash cut short must not take the next one with it.
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    if let Some(offset) = length.checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    let mut bytes = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
    for value in values {
        serde_json::to_writer(&mut bytes, &value)?;
        bytes.push(b'\n');
    }
    file.write_all(&bytes).inspect_err(|_| _ = file.set_len(length))
}

/// Returns a file's bytes, or none at all if it does not exist yet.
pub fn read_or_empty(path: &Path) -> Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        other => other.at(path),
    }
}

/// Expands a leading `~`, which a shell leaves as it is in `--home=~/x`, in quotes and in files.
pub fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
