//! Keeps one plugin's file, and the version before it.
//!
//! Replacing the file is the one step that counts. All that this step needs is written before it,
//! under the digests, and what it leaves over is removed after it. So a crash leaves one version or
//! the other.

use std::fs;
use std::path::{Path, PathBuf};

use hermes_config::Home;
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{make_private_dir, write_atomically};
use hermes_util::tree::remove_tree;
use hermes_wasm::{Plugin, Receipt, Source, digest};

pub struct Shelf {
    pub file: PathBuf,
    folder: PathBuf,
    _lock: fs::File,
}

impl Shelf {
    /// Waits for any other command that is changing this plugin.
    pub async fn open(home: &Home, name: &str) -> Result<Self> {
        Ok(Self {
            _lock: home.wait_for_lock(&format!("install-{name}")).await?,
            file: Self::file_of(home, name),
            folder: home.installs().join(name),
        })
    }

    pub fn file_of(home: &Home, name: &str) -> PathBuf {
        home.plugins().join(format!("{name}.wasm"))
    }

    /// Puts the bytes in place of `old`, which is kept with its grant if it can be of use.
    pub fn put(&self, wasm: &[u8], mut receipt: Receipt, old: Option<&Plugin>) -> Result<()> {
        make_private_dir(&self.folder).at(&self.folder)?;
        if let Some(plugins) = self.file.parent() {
            make_private_dir(plugins).at(plugins)?;
        }
        let new = digest(wasm);
        receipt.grant = None;
        receipt.previous = match old.filter(|old| old.source == Source::File(self.file.clone())) {
            Some(old) if old.digest != new && (old.loaded.is_ok() || old.config.disabled) => {
                self.keep(old)?
            }
            Some(old) => old.receipt.previous.clone().filter(|previous| *previous != new),
            None => None,
        };
        receipt.previous_version =
            old.and_then(|old| match receipt.previous.as_ref() == Some(&old.digest) {
                true => Some(old.loaded.as_ref().ok()?.manifest.version.clone()),
                false => old.receipt.previous_version.clone(),
            });
        self.write_receipt(&new, &receipt)?;
        write_atomically(&self.file, wasm).at(&self.file)?;

        let mut needed = vec![Receipt::path(&self.folder, &new)];
        if let Some(previous) = &receipt.previous {
            needed.extend([Receipt::path(&self.folder, previous), self.kept_file(previous)]);
        }
        for entry in fs::read_dir(&self.folder).at(&self.folder)?.flatten() {
            if !needed.contains(&entry.path()) {
                _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    /// Says whether a plugin has been here and has not been removed, whether or not its file is
    /// still here.
    pub fn has_been_used(&self) -> bool {
        fs::read_dir(&self.folder).is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Returns the version that `current` replaced, if it is still whole.
    pub fn previous(&self, current: &Plugin) -> Option<(Vec<u8>, Receipt)> {
        // A file that has been damaged has no receipt, but only one earlier version is ever kept.
        let of_damaged = || {
            let mut receipts = Receipt::all_in(&self.folder).filter(|_| current.loaded.is_err());
            receipts.find_map(|it| it.previous.filter(|digest| self.kept_file(digest).exists()))
        };
        let wanted = &current.receipt.previous.clone().or_else(of_damaged)?;
        let wasm = fs::read(self.kept_file(wanted)).ok().filter(|wasm| digest(wasm) == *wanted)?;
        Some((wasm, Receipt::read(&self.folder, wanted)))
    }

    /// Drops the previous version's grant, so that no rollback brings back what the operator has
    /// taken away.
    pub fn forget_grant(&self, current: &Plugin) -> Result<()> {
        let Some(previous) = &current.receipt.previous else { return Ok(()) };
        let receipt = Receipt::read(&self.folder, previous);
        self.write_receipt(previous, &Receipt { grant: None, ..receipt })
    }

    pub fn clear(&self) -> Result<()> {
        remove_tree(&self.folder).at(&self.folder)
    }

    /// Keeps a copy of `old` and returns its digest, unless the file has changed since it was
    /// loaded.
    fn keep(&self, old: &Plugin) -> Result<Option<String>> {
        let wasm = fs::read(&self.file).at(&self.file)?;
        if digest(&wasm) != old.digest {
            return Ok(None);
        }
        write(&self.kept_file(&old.digest), &wasm)?;
        let receipt = Receipt { grant: old.current_record(), ..old.receipt.clone() };
        self.write_receipt(&old.digest, &receipt)?;
        Ok(Some(old.digest.clone()))
    }

    fn kept_file(&self, digest: &str) -> PathBuf {
        Receipt::path(&self.folder, digest).with_extension("wasm")
    }

    fn write_receipt(&self, digest: &str, receipt: &Receipt) -> Result<()> {
        let json = serde_json::json!(receipt).to_string();
        write(&Receipt::path(&self.folder, digest), json.as_bytes())
    }
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, bytes).at(path)
}
