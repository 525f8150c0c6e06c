//! Compiled code on disk. Loading it is as good as running it, so only the host's own will do.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::compile::{CompileError, Compiler};
use crate::clock::spoken;
use crate::home::{make_private_dir, write_atomically};

pub struct Cache {
    pub dir: PathBuf,
    pub compiler: Compiler,
}

impl Cache {
    /// The compiled form of `wasm`, whose digest is `digest`.
    pub async fn component(
        &self,
        engine: &Engine,
        wasm: &[u8],
        digest: &str,
        limit: Duration,
    ) -> Result<Component, String> {
        let key = key(engine, digest);
        let entry = self.dir.join(format!("{key}.cwasm"));
        // Without this mark, one hostile file would cost every later command the whole limit.
        let too_slow = self.dir.join(format!("{key}.over-{}ms", limit.as_millis()));
        let timed_out =
            || format!("it takes over {} to compile (limits.compile-timeout)", spoken(limit));
        let usable = self.make_private();
        if usable {
            if let Some(code) = read_entry(&entry, &key)
                // SAFETY: only this user can write the entry, and its checksum shows that it is
                // whole and is what was compiled for this key.
                && let Ok(component) = unsafe { Component::deserialize(engine, code) }
            {
                return Ok(component);
            }
            if too_slow.exists() {
                return Err(timed_out());
            }
        }

        let code = match self.compiler.compile(engine, wasm.to_vec(), limit).await {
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
            _ = write_atomically(&entry, &[&checksum(&key, &code)[..], &code].concat());
        }
        // SAFETY: the compiler has just produced these bytes, with this engine's settings.
        unsafe { Component::deserialize(engine, code) }.map_err(|error| format!("{error:#}"))
    }

    /// Whether the folder is ours alone. Entries that others could have written are dropped.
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

pub fn digest(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
}

fn key(engine: &Engine, digest: &str) -> String {
    let mut settings = std::hash::DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    format!("{}-{:016x}", digest.trim_start_matches("sha256:"), settings.finish())
}

fn read_entry(path: &Path, key: &str) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    file.metadata().ok().filter(is_private)?;
    let (mut recorded, mut code) = ([0; 32], Vec::new());
    file.read_exact(&mut recorded).ok()?;
    file.read_to_end(&mut code).ok()?;
    (checksum(key, &code) == recorded).then_some(code)
}

/// Covers the key too, so that one plugin's entry cannot stand in for another's.
fn checksum(key: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(code).finalize().into()
}

fn is_private(metadata: &fs::Metadata) -> bool {
    is_ours(metadata) && metadata.mode() & 0o022 == 0
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

const KEPT_FOR: Duration = Duration::from_hours(30 * 24);
