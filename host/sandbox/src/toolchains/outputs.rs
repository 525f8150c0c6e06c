//! Spares a new worktree the compiling of dependencies that an earlier one has compiled.
//!
//! Worktrees cannot share one folder of output, because Cargo would take what it has built from one's
//! sources to be the other's too. A copy that is older than a worktree's files is safe: Cargo builds
//! the project's own code again. A failure here only costs time.

use std::fs;
use std::path::{Path, PathBuf};

use super::modified;
use super::table::{Output, TOOLCHAINS};
use crate::caches::{Cache, copy_whole};
use crate::git::is_real_folder;
use hermes_util::files::private_file;
use hermes_util::text::short_digest;
use hermes_util::tree::remove_whole;

/// No process has had the worktree yet, or none is left.
pub fn lend_outputs(cache: &Cache, worktree: &Path) {
    for output in outputs() {
        let (kept, own) = (cache.store(output.folder), worktree.join(output.folder));
        if !kept.exists() || own.symlink_metadata().is_ok() {
            continue;
        }
        let Ok(lock) = fs::File::open(stamp_of(&kept)) else { continue };
        if lock.lock_shared().is_ok()
            && modified(&stamp_of(&kept)) < modified(&worktree.join(".git"))
        {
            _ = copy_whole(&kept, &own);
        }
    }
}

/// The sandbox's processes have ended.
pub fn keep_outputs(cache: &Cache, worktree: &Path) {
    for output in outputs() {
        let (kept, own) = (cache.store(output.folder), worktree.join(output.folder));
        let lock_file = worktree.join(output.lock_file);
        let is_plain = lock_file.symlink_metadata().is_ok_and(|it| it.is_file());
        if !is_plain || !is_real_folder(&own) || !own.join("CACHEDIR.TAG").exists() {
            continue;
        }
        let versions = short_digest(&fs::read_to_string(lock_file).unwrap_or_default());
        let stamp = stamp_of(&kept);
        let Ok(lock) = private_file().append(true).open(&stamp) else { continue };
        if lock.try_lock().is_ok() && fs::read_to_string(&stamp).is_ok_and(|it| it != versions) {
            _ = remove_whole(&kept)
                .and_then(|()| copy_whole(&own, &kept))
                .and_then(|()| fs::write(&stamp, versions));
        }
    }
}

fn outputs() -> impl Iterator<Item = &'static Output> {
    TOOLCHAINS.iter().filter_map(|toolchain| toolchain.output.as_ref())
}

/// The stamp is the copy's lock, says what the copy was built from, and is no older than any of it.
fn stamp_of(kept: &Path) -> PathBuf {
    kept.with_extension("stamp")
}
