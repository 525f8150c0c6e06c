//! Records what `plugin install` knows of the bytes that it has put in place.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use hermes_config::GrantRecord;

/// An origin is a source, as `plugin install` takes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub source: String,
    /// The path lies inside a git repository.
    pub path: Option<String>,
    pub reference: Option<String>,
}

impl Origin {
    pub fn at(source: String) -> Self {
        Self { source, path: None, reference: None }
    }
}

/// A receipt is filed under the digest, so it says nothing of a file that was put in place in
/// another way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// `plugin update` looks here.
    pub origin: Option<Origin>,
    /// The URL had a query, which may hold a secret and so is not in `origin`.
    pub had_query: bool,
    /// This says where these very bytes were, such as at a commit or a digest.
    pub pinned: Option<String>,
    /// The key whose signature was verified has this fingerprint.
    pub signer: Option<String>,
    /// These bytes replaced the version that has this digest.
    pub previous: Option<String>,
    /// That one called itself this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_version: Option<String>,
    /// These bytes had this grant when they were replaced.
    pub grant: Option<GrantRecord>,
    /// If the plugin has come with a collection, `origin` and `pinned` are the collection's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collection: Option<Membership>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Membership {
    pub name: String,
    /// The member has this path in the collection.
    pub path: String,
    /// Its publisher calls it this, such as `commit-commands:commit`.
    pub alias: String,
    /// The operator has chosen these parts of the collection. With none, all of it is wanted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
}

impl Receipt {
    /// `folder` is the plugin's own, in the home's `installs`.
    pub fn path(folder: &Path, digest: &str) -> PathBuf {
        folder.join(format!("{}.json", digest.replace([':', '/'], "-")))
    }

    /// Says whether both are known to come from one place, in whichever version.
    pub fn has_source_of(&self, other: &Self) -> bool {
        let both = self.origin.as_ref().zip(other.origin.as_ref());
        both.is_some_and(|(a, b)| a.source == b.source && a.path == b.path)
    }

    /// Reads a receipt. One that cannot be read vouches for nothing.
    pub fn read(folder: &Path, digest: &str) -> Self {
        Self::from_file(&Self::path(folder, digest)).unwrap_or_default()
    }

    /// Reads the receipts of all versions of one plugin.
    pub fn all_in(folder: &Path) -> impl Iterator<Item = Self> + use<> {
        let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        let receipts = paths.filter(|path| path.extension().is_some_and(|end| end == "json"));
        receipts.filter_map(|path| Self::from_file(&path))
    }

    fn from_file(path: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }
}
