//! Keeps a home's plugins and grants the same as the fleet's.
//!
//! Commands and the page change only their own home. Each serving host compares its home's files
//! and the fleet's with how both were when they last agreed, and so sees which side has changed.

mod shelf;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::json;

use self::shelf::GRANTS;
pub use self::shelf::Shelf;
use crate::postgres::Fleet;
use hermes_config::Home;
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{read_or_empty, write_atomically};
use hermes_wasm::digest;

/// Digests are keyed by path.
type Digests = BTreeMap<String, String>;

/// Says whether a home's grant is for a plugin that has only its name in common with one of the
/// fleet's. The fleet's plugin is about to take its place, and must not get that grant.
pub fn belongs_to_a_namesake(
    path: &str,
    ours: &Digests,
    theirs: &Digests,
    agreed: &Digests,
) -> bool {
    let Some(name) = path.strip_prefix(GRANTS) else { return false };
    let file = format!("plugins/{name}.wasm");
    let versions = ours.get(&file).zip(theirs.get(&file));
    versions.is_some_and(|(own, shared)| own != shared) && !agreed.contains_key(&file)
}

pub struct Sharing {
    shelf: Shelf,
    agreed: Digests,
    agreed_file: PathBuf,
    /// These digests show the home as it was in the last round.
    seen: Option<Digests>,
}

impl Sharing {
    pub async fn open(home: &Home, fleet: &Fleet) -> Result<Self> {
        let agreed_file = home.fleet().join(format!("plugins-{}.json", fleet.id().await?));
        let agreed = serde_json::from_slice(&read_or_empty(&agreed_file)?).unwrap_or_default();
        Ok(Self { shelf: Shelf::new(home), agreed, agreed_file, seen: None })
    }

    /// One file's failure holds up no other.
    pub async fn round(&mut self, fleet: &Fleet) -> Result<()> {
        let (theirs, ours) = (fleet.files().await?, self.shelf.digests().await?);
        let seen = self.seen.replace(ours.clone()).unwrap_or_else(|| ours.clone());
        let (before, mut result) = (self.agreed.clone(), Ok(()));
        for path in BTreeSet::from_iter(ours.keys().chain(theirs.keys()).chain(before.keys())) {
            let (own, shared, agreed) = (ours.get(path), theirs.get(path), before.get(path));
            let now_agreed = if own == shared {
                Ok(own.cloned())
            } else if shared != agreed
                || (agreed.is_none() && belongs_to_a_namesake(path, &ours, &theirs, &before))
            {
                self.fetch(fleet, path, shared, own != agreed).await
            } else if own == seen.get(path) {
                self.send(fleet, path, agreed).await
            } else {
                // An editor or `cp` may be half way through the file.
                continue;
            };
            match now_agreed {
                Ok(Some(digest)) => drop(self.agreed.insert(path.clone(), digest)),
                Ok(None) => drop(self.agreed.remove(path)),
                Err(error) => result = Err(error),
            }
        }
        if self.agreed != before {
            let json = json!(self.agreed).to_string();
            write_atomically(&self.agreed_file, json.as_bytes()).at(&self.agreed_file)?;
        }
        result
    }

    /// Sends the home's version of a file to the fleet. Like `fetch`, it returns the digest on
    /// which the two sides last agreed.
    async fn send(
        &self,
        fleet: &Fleet,
        path: &str,
        old: Option<&String>,
    ) -> Result<Option<String>> {
        let bytes = self.shelf.read(path)?;
        let new = bytes.as_deref().map(digest);
        let is_taken =
            fleet.swap_file(path, old.map(String::as_str), new.as_deref().zip(bytes.as_deref()));
        Ok(if is_taken.await? { new } else { old.cloned() })
    }

    /// Fetches the fleet's version of a file. Where both sides have changed, that version wins.
    async fn fetch(
        &self,
        fleet: &Fleet,
        path: &str,
        wanted: Option<&String>,
        is_conflict: bool,
    ) -> Result<Option<String>> {
        let bytes = match wanted {
            Some(digest) => fleet.file(path, digest).await?,
            None => None,
        };
        if bytes.is_none() && wanted.is_some() {
            return Ok(self.agreed.get(path).cloned());
        }
        if is_conflict && let Some(kept) = self.shelf.put_aside(path)? {
            tracing::warn!(
                "the fleet has another {path}. This host's is kept as {}",
                kept.display()
            );
        }
        self.shelf.write(path, bytes.as_deref())?;
        Ok(wanted.cloned())
    }
}
