//! Reads as much of a plugin's file as loading needs.
//!
//! A skill may bring many megabytes of files, and every command loads every pattern. So the cache keeps
//! a large skill without its files, beside its digest. A run that unpacks them checks that digest.

use std::borrow::Cow;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::cache::Cache;
use super::entry::check_name;
use super::file::{digest, read_file};
use crate::skill::{Package, from_text, is_markdown};
use hermes_config::SandboxLimits;

pub struct Abridged<'a> {
    /// The bytes are a whole component, which may lack a skill's files.
    pub wasm: Cow<'a, [u8]>,
    /// The digest and the size are those of the whole file.
    pub digest: String,
    pub size: u64,
}

impl<'a> Abridged<'a> {
    pub fn whole(wasm: impl Into<Cow<'a, [u8]>>) -> Self {
        let wasm = wasm.into();
        Self { digest: digest(&wasm), size: wasm.len() as u64, wasm }
    }

    pub fn read(
        path: &Path,
        name: &str,
        limits: &SandboxLimits,
        cache: &Cache,
    ) -> Result<Self, String> {
        check_name(name)?;
        if is_markdown(path) {
            // With the text's own digest, a grant outlasts an upgrade of the host.
            let text = Self::whole(read_file(path, name, limits)?);
            let skill = from_text(&text.wasm, name).map_err(|error| format!("{error:#}"))?.skill;
            return Ok(Self { wasm: skill.component().into(), ..text });
        }
        let stamp = Stamp::of(path).filter(|it| (LARGE..=limits.file_bytes).contains(&it.size));
        if let Some(known) = stamp.as_ref().and_then(|stamp| Self::from_cache(stamp, cache)) {
            return Ok(known);
        }
        let file = Self::whole(read_file(path, name, limits)?);
        if let Some(stamp) = stamp.filter(|before| Stamp::of(path).as_ref() == Some(before))
            && let Ok(Some(package)) = Package::open(&file.wasm)
        {
            cache.keep(
                &stamp.key,
                &[file.digest.as_bytes(), b"\n", &package.without_files()].concat(),
            );
        }
        Ok(file)
    }

    fn from_cache(stamp: &Stamp, cache: &Cache) -> Option<Self> {
        let entry = cache.kept(&stamp.key)?;
        let (digest, rest) = entry.split_at(entry.iter().position(|byte| *byte == b'\n')?);
        let digest = str::from_utf8(digest).ok()?.into();
        Some(Self { wasm: rest[1..].to_vec().into(), digest, size: stamp.size })
    }
}

/// A stamp stands for one version of a file. No program can set a file's time of change back.
#[derive(PartialEq)]
struct Stamp {
    key: String,
    size: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let (device, inode, size) = (file.dev(), file.ino(), file.len());
        let key = format!("{device}-{inode}-{size}-{}-{}.skill", file.ctime(), file.ctime_nsec());
        Some(Self { key, size })
    }
}

/// A file below this size is read about as fast as its cache entry would be.
const LARGE: u64 = 1 << 20;
