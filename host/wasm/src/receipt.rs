//! Records what `plugin install` knows of the bytes that it has put in place.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use hermes_config::GrantRecord;

/// An origin is a source, as `plugin install` takes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// These bytes had this grant when they were replaced.
    pub grant: Option<GrantRecord>,
}

impl Receipt {
    /// `folder` is the plugin's own, in the home's `installs`.
    pub fn path(folder: &Path, digest: &str) -> PathBuf {
        folder.join(format!("{}.json", digest.replace([':', '/'], "-")))
    }

    /// Reads a receipt. One that cannot be read vouches for nothing.
    pub fn read(folder: &Path, digest: &str) -> Self {
        let bytes = std::fs::read(Self::path(folder, digest)).ok();
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }
}
