//! Keeps compiled code on disk. Loading such code is as good as running it, so only code that the
//! host itself compiled will do.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::Semaphore;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::compile::{CompileError, Compiler};
use super::runtime::Runtime;
use hermes_util::clock::spoken;
use hermes_util::files::{make_private_dir, write_atomically};

pub struct Cache {
    dir: PathBuf,
    compiler: Compiler,
    /// Compilations share the cores, so running many at once would eat into each one's limit.
    slots: Semaphore,
}

impl Cache {
    pub fn new(dir: PathBuf, compiler: Compiler) -> Self {
        Self { dir, compiler, slots: Semaphore::new(2) }
    }

    /// Returns the compiled form of `wasm`, whose digest is `digest`.
    pub async fn component(
        &self,
        runtime: &Runtime,
        wasm: &[u8],
        digest: &str,
        limit: Duration,
    ) -> Result<Component, String> {
        let (engine, key) = (&runtime.engine, key(&runtime.engine, digest));
        let unfit = |error| format!("it does not fit the sandbox: {error:#}");
        let entry = self.dir.join(format!("{key}.cwasm"));
        // Without this mark, one hostile file would cost every later command the whole limit.
        let too_slow = self.dir.join(format!("{key}.over-{}ms", limit.as_millis()));
        let timed_out =
            || format!("it takes over {} to compile (limits.compile-timeout)", spoken(limit));
        let usable = self.make_private();
        let known = || match usable {
            true if is_whole(&entry, &key) == Some(true) => {
                // SAFETY: only this user can write the entry, the host never changes one in place,
                // and its checksum shows that it is whole and was compiled for this key.
                Some(unsafe { load(engine, &entry) }.map_err(unfit))
            }
            true if too_slow.exists() => Some(Err(timed_out())),
            _ => None,
        };
        if let Some(known) = known() {
            return known;
        }
        let _slot = self.slots.acquire().await;
        // The same bytes may have been compiled meanwhile.
        if let Some(known) = known() {
            return known;
        }

        let code = match self.compiler.compile(runtime, wasm.to_vec(), limit).await {
            Ok(code) => code,
            Err(CompileError::Rejected(reason)) => {
                return Err(format!("it is damaged or not a valid component: {reason}"));
            }
            Err(CompileError::TimedOut) => {
                _ = write_atomically(&too_slow, b"");
                return Err(timed_out());
            }
        };
        // A cache that cannot be written costs time, and nothing else.
        if usable {
            self.prune();
            _ = write_atomically(&entry, &with_checksum(&key, &code));
        }
        // SAFETY: the compiler has just produced these bytes, with this engine's settings.
        unsafe { Component::deserialize(engine, code) }.map_err(unfit)
    }

    /// Keeps bytes other than code, with the same care as code. The key is the name of their file.
    pub fn keep(&self, key: &str, bytes: &[u8]) {
        if self.make_private() {
            self.prune();
            _ = write_atomically(&self.dir.join(key), &with_checksum(key, bytes));
        }
    }

    pub fn kept(&self, key: &str) -> Option<Vec<u8>> {
        let entry = self.dir.join(key);
        if !self.make_private() || is_whole(&entry, key) != Some(true) {
            return None;
        }
        let mut bytes = fs::read(entry).ok()?;
        bytes.truncate(bytes.len().checked_sub(size_of::<u32>())?);
        Some(bytes)
    }

    /// Makes the folder ours alone, and says whether it is. Entries that others could have written
    /// are dropped.
    fn make_private(&self) -> bool {
        let folder = make_private_dir(&self.dir).and_then(|()| fs::symlink_metadata(&self.dir));
        match folder {
            Ok(folder) if folder.is_dir() && is_private(&folder) => true,
            Ok(folder) if folder.is_dir() && is_ours(&folder) => {
                fs::set_permissions(&self.dir, fs::Permissions::from_mode(0o700)).is_ok()
                    && self.entries().all(|entry| fs::remove_file(entry.path()).is_ok())
            }
            _ => false,
        }
    }

    fn prune(&self) {
        for entry in self.entries() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                _ = fs::remove_file(entry.path());
            }
        }
    }

    fn entries(&self) -> impl Iterator<Item = fs::DirEntry> {
        fs::read_dir(&self.dir).into_iter().flatten().flatten()
    }
}

fn key(engine: &Engine, digest: &str) -> String {
    let mut settings = std::hash::DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    format!("{}-{:016x}", digest.trim_start_matches("sha256:"), settings.finish())
}

/// Starts a checksum that covers the key too, so that one plugin's entry cannot stand in for
/// another's.
fn checksum_for(key: &str) -> crc32fast::Hasher {
    crc32fast::Hasher::new_with_initial(crc32fast::hash(key.as_bytes()))
}

/// The checksum comes last, where the loader does not mind it.
fn with_checksum(key: &str, code: &[u8]) -> Vec<u8> {
    let mut checksum = checksum_for(key);
    checksum.update(code);
    [code, &checksum.finalize().to_le_bytes()].concat()
}

/// Says whether the entry is whole. Returns `None` if it cannot be read, or if others could have
/// written it.
fn is_whole(path: &Path, key: &str) -> Option<bool> {
    let file = File::open(path).ok()?;
    let length = file.metadata().ok().filter(is_private)?.len().checked_sub(4)?;
    let mut checksum = checksum_for(key);
    let (mut code, mut chunk, mut recorded) = ((&file).take(length), [0; 32 << 10], [0; 4]);
    while let read @ 1.. = code.read(&mut chunk).ok()? {
        checksum.update(&chunk[..read]);
    }
    (&file).read_exact(&mut recorded).ok()?;
    Some(checksum.finalize().to_le_bytes() == recorded)
}

/// Maps the entry or, on a file system that lets no code run, copies it.
///
/// # Safety
///
/// The file must hold what this engine's compiler produced, and stay so.
unsafe fn load(engine: &Engine, path: &Path) -> wasmtime::Result<Component> {
    // SAFETY: the caller vouches for the file.
    unsafe {
        Component::deserialize_file(engine, path)
            .or_else(|_| Component::deserialize(engine, fs::read(path)?))
    }
}

fn is_private(metadata: &fs::Metadata) -> bool {
    is_ours(metadata) && metadata.mode() & 0o022 == 0
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

const KEPT_FOR: Duration = Duration::from_hours(30 * 24);
