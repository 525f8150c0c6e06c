//! This module presents as files what a home shares with its fleet: `plugins/NAME.wasm`, the
//! receipts and earlier versions in `installs/NAME/`, and as `grants/NAME` the shared keys of the
//! plugin's table in `config.toml`.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::Digests;
use hermes_config::{Config, Home, SharedKeys};
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::{make_private_dir, write_atomically};
use hermes_wasm::digest;

#[derive(Clone)]
pub struct Shelf {
    home: Home,
    /// Digests are remembered, so that only a file that has changed is read again.
    known: Arc<Mutex<HashMap<String, (Stamp, String)>>>,
}

type Stamp = [i64; 4];

impl Shelf {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), known: Arc::default() }
    }

    /// Returns the digests of the shared files. It fails if the config is broken, which must not
    /// read as a revocation of every grant.
    pub async fn digests(&self) -> Result<Digests> {
        let own = self.clone();
        blocking(move || {
            let (config, mut digests) = (Config::load(&own.home)?, Digests::new());
            for name in config.plugin_names() {
                if let Some(keys) = shared_keys(&config, name) {
                    digests.insert(format!("{GRANTS}{name}"), digest(&keys));
                }
            }
            let mut paths = own.list("plugins")?;
            for folder in own.list("installs").unwrap_or_default() {
                paths.extend(own.list(&folder).unwrap_or_default());
            }
            for path in paths.into_iter().filter(|path| is_shared(path)) {
                if let Some(digest) = own.digest_of(&path)? {
                    digests.insert(path, digest);
                }
            }
            own.known.lock().retain(|path, _| digests.contains_key(path));
            Ok(digests)
        })
        .await
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        if let Some(name) = path.strip_prefix(GRANTS) {
            return Ok(shared_keys(&Config::load(&self.home)?, name));
        }
        let file = self.file(path)?;
        file.exists().then(|| fs::read(&file).at(&file)).transpose()
    }

    /// Writes a shared file, or removes it if `bytes` is `None`.
    pub fn write(&self, path: &str, bytes: Option<&[u8]>) -> Result<()> {
        if let Some(name) = path.strip_prefix(GRANTS) {
            let keys: Option<SharedKeys> =
                bytes.map(serde_json::from_slice).transpose().map_err(|error| {
                    Error::Damaged(format!(
                        "the fleet's grant for {name} cannot be read ({error}). Grant it again"
                    ))
                })?;
            return keys.unwrap_or_default().write(&self.home, name);
        }
        let file = self.file(path)?;
        match bytes {
            Some(bytes) => write_with_folder(&file, bytes),
            None => fs::remove_file(&file).at(&file),
        }
    }

    /// Keeps a copy, if there is anything to keep, and says where.
    pub fn put_aside(&self, path: &str) -> Result<Option<PathBuf>> {
        let Some(bytes) = self.read(path)? else { return Ok(None) };
        let copy = self.home.fleet().join("replaced").join(path.replace('/', "-"));
        write_with_folder(&copy, &bytes).map(|()| Some(copy))
    }

    fn digest_of(&self, path: &str) -> Result<Option<String>> {
        let file = self.file(path)?;
        let Some(it) = file.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST) else {
            return Ok(None);
        };
        let stamp = [it.ino() as i64, it.len() as i64, it.ctime(), it.ctime_nsec()];
        let mut known = self.known.lock();
        if known.get(path).is_none_or(|(old, _)| *old != stamp) {
            known.insert(path.into(), (stamp, digest(&fs::read(&file).at(&file)?)));
        }
        Ok(Some(known[path].1.clone()))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let place = self.home.root().join(folder);
        let names = fs::read_dir(&place).at(&place)?.flatten().map(|entry| entry.file_name());
        Ok(names.filter_map(|name| Some(format!("{folder}/{}", name.to_str()?))).collect())
    }

    /// Returns where a shared file lies. A path from the database must not reach anything else in
    /// the home.
    fn file(&self, path: &str) -> Result<PathBuf> {
        match is_shared(path) {
            true => Ok(self.home.root().join(path)),
            false => {
                Err(Error::Damaged(format!("the fleet lists {path:?}, which is no plugin's file")))
            }
        }
    }
}

fn is_shared(path: &str) -> bool {
    let parts: Vec<_> = path.split('/').collect();
    let is_plain = parts.iter().all(|part| !part.is_empty() && !part.starts_with('.'));
    match parts[..] {
        ["plugins", file] => is_plain && file.ends_with(".wasm"),
        ["installs", _, _] => is_plain,
        _ => false,
    }
}

fn shared_keys(config: &Config, name: &str) -> Option<Vec<u8>> {
    SharedKeys::of(config, name).map(|keys| json!(keys).to_string().into())
}

fn write_with_folder(file: &Path, bytes: &[u8]) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    make_private_dir(folder).and_then(|()| write_atomically(file, bytes)).at(file)
}

pub(super) const GRANTS: &str = "grants/";
/// No host would load a larger file.
const LARGEST: u64 = 64 << 20;
