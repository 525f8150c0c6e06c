//! What `plugin install` knows of the bytes that it has put in place.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::GrantRecord;

/// A source, as `plugin install` takes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub source: String,
    /// Inside a git repository.
    pub path: Option<String>,
    pub reference: Option<String>,
}

impl Origin {
    pub fn at(source: String) -> Self {
        Self { source, path: None, reference: None }
    }
}

/// It is filed under the digest, so it says nothing of a file that was put there in another way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// Where `plugin update` looks.
    pub origin: Option<Origin>,
    /// The URL had a query, which may hold a secret and so is not in `origin`.
    pub had_query: bool,
    /// Where these very bytes were, such as at a commit or a digest.
    pub pinned: Option<String>,
    /// The fingerprint of the key whose signature was verified.
    pub signer: Option<String>,
    /// The digest of the version that they replaced.
    pub previous: Option<String>,
    /// The grant that they had when they were replaced.
    pub grant: Option<GrantRecord>,
}

impl Receipt {
    /// `folder` is the plugin's own, in the home's `installs`.
    pub fn path(folder: &Path, digest: &str) -> PathBuf {
        folder.join(format!("{}.json", digest.replace([':', '/'], "-")))
    }

    /// One that cannot be read vouches for nothing.
    pub fn read(folder: &Path, digest: &str) -> Self {
        let bytes = std::fs::read(Self::path(folder, digest)).ok();
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }
}
