//! Ties a grant that follows updates to the plugin that it was made for.
//!
//! Such a grant has no digest, so by `config.toml` alone it would pass to any later file of its
//! name. A later file is another plugin if the first one was seen to be deleted, or if it is a new
//! file whose manifest has another name.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::entry::{Plugin, Source};
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{make_private_dir, write_atomically};

/// A grantee holds what is known of the plugin that has the grant of one name.
pub struct Grantee {
    folder: PathBuf,
}

/// The hosts of a fleet share a plugin's identity, so that a host which was away still learns of a
/// deletion.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    /// The name comes from the plugin's manifest, and is not known until the plugin has been
    /// loaded.
    own_name: Option<String>,
    is_deleted: bool,
}

/// A sighting describes the plugin's file as this home last saw it.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sighting {
    path: PathBuf,
    /// The id is the inode and the time of its creation, which overwriting a file does not change.
    file_id: Option<(u64, SystemTime)>,
    digest: String,
    is_gone: bool,
}

impl Grantee {
    /// Returns the grantee of this name. `installs` is the home's `installs` folder.
    pub fn of(installs: &Path, name: &str) -> Self {
        Self { folder: installs.join(name) }
    }

    /// Says whether the grant was made for another plugin than this one.
    pub(super) fn is_other_than(&self, plugin: &Plugin) -> bool {
        let Some(identity) = self.read::<Identity>(IDENTITY) else { return false };
        let seen = self.read::<Sighting>(SIGHTING);
        if seen.as_ref().is_some_and(|seen| seen.digest == plugin.digest) {
            return false;
        }
        let is_same_file = seen.is_some_and(|seen| {
            seen.file_id.is_some() && seen.file_id == path_of(plugin).and_then(file_id)
        });
        let is_renamed = identity.own_name.zip(own_name(plugin)).is_some_and(|(a, b)| a != b);
        identity.is_deleted || (is_renamed && !is_same_file)
    }

    /// Says whether the plugin last had these very bytes.
    pub fn had(&self, digest: &str) -> bool {
        self.read::<Sighting>(SIGHTING).is_some_and(|seen| seen.digest == digest)
    }

    /// Keeps up with a plugin that has just been read, and that has the grant.
    pub(super) fn follow(&self, plugin: &Plugin) -> Result<()> {
        let (identity, seen) = (self.read::<Identity>(IDENTITY), self.read::<Sighting>(SIGHTING));
        let Some((identity, seen)) = identity.zip(seen) else { return self.appoint(plugin) };
        if seen.digest == plugin.digest && !seen.is_gone && identity.own_name.is_some() {
            // The fleet may already have sent the identity of a file that has yet to arrive.
            return self.note_sighting(plugin);
        }
        // Bytes that are broken or disabled have not shown which plugin they are.
        if plugin.loaded.is_err() { Ok(()) } else { self.appoint(plugin) }
    }

    /// From now on, the grant is this plugin's.
    pub fn appoint(&self, plugin: &Plugin) -> Result<()> {
        let known = self.read::<Identity>(IDENTITY).and_then(|identity| identity.own_name);
        let identity = Identity { own_name: own_name(plugin).or(known), is_deleted: false };
        self.write(IDENTITY, identity)?;
        self.note_sighting(plugin)
    }

    /// Ends the grant if the plugin's file has gone. If its whole folder is missing, that does not
    /// count as a deletion.
    pub(super) fn notice_deletion(&self) -> Result<()> {
        let Some(seen) = self.read::<Sighting>(SIGHTING).filter(|seen| !seen.is_gone) else {
            return Ok(());
        };
        let is_missing = seen.path.try_exists().is_ok_and(|exists| !exists);
        if !is_missing || !seen.path.parent().is_some_and(Path::is_dir) {
            return Ok(());
        }
        // Without an identity, the plugin has been removed together with its grant.
        match self.read::<Identity>(IDENTITY) {
            Some(identity) => self.write(IDENTITY, Identity { is_deleted: true, ..identity })?,
            None => return self.forget(),
        }
        self.write(SIGHTING, Sighting { is_gone: true, ..seen })
    }

    /// Forgets the grantee of a name whose grant has stopped following updates.
    pub fn forget(&self) -> Result<()> {
        for path in [SIGHTING, IDENTITY].map(|name| self.folder.join(name)) {
            if path.exists() {
                fs::remove_file(&path).at(&path)?;
            }
        }
        _ = fs::remove_dir(&self.folder);
        Ok(())
    }

    fn note_sighting(&self, plugin: &Plugin) -> Result<()> {
        let Some(path) = path_of(plugin) else { return Ok(()) };
        let (file_id, digest) = (file_id(path), plugin.digest.clone());
        self.write(SIGHTING, Sighting { path: path.into(), file_id, digest, is_gone: false })
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.folder.join(name)).ok()?).ok()
    }

    fn write<T: Serialize + DeserializeOwned + PartialEq>(&self, name: &str, new: T) -> Result<()> {
        if self.read(name).as_ref() == Some(&new) {
            return Ok(());
        }
        let path = self.folder.join(name);
        let json = serde_json::to_vec(&new).map_err(std::io::Error::from).at(&path)?;
        make_private_dir(&self.folder).and_then(|()| write_atomically(&path, &json)).at(&path)
    }
}

fn own_name(plugin: &Plugin) -> Option<String> {
    Some(plugin.loaded.as_ref().ok()?.manifest.own_name.clone())
}

fn path_of(plugin: &Plugin) -> Option<&Path> {
    match &plugin.source {
        Source::File(path) => Some(path),
        Source::Bundled => None,
    }
}

fn file_id(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.ino(), metadata.created().ok()?))
}

const IDENTITY: &str = "grantee.json";
/// This file is hidden, so a fleet does not share it.
const SIGHTING: &str = ".seen.json";
