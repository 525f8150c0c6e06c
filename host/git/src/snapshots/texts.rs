//! Reads both sides of each file that differs between two snapshots.

use std::path::PathBuf;

use anyhow::Result;

use super::TaskSnapshots;
use super::record::{Modes, Snapshot};
use super::version::Version;
use crate::blobs::{Blobs, sizes};

pub struct TextChange {
    pub path: PathBuf,
    pub old: Content,
    pub new: Content,
}

#[derive(PartialEq)]
pub enum Content {
    Absent,
    /// The file is a link, is not UTF-8, or is too large to be read.
    Opaque,
    Text(String),
}

impl Content {
    /// Returns nothing where there is no text.
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Absent | Self::Opaque => "",
        }
    }
}

impl TaskSnapshots {
    pub fn text_changes(&self, from: &Snapshot, to: &Snapshot) -> Result<Vec<TextChange>> {
        let no_modes = Modes::default();
        let pairs = self.tree_pairs((&from.tree, &no_modes), (&to.tree, &no_modes))?.0;
        let versions = pairs.values().flat_map(|pair| pair.before.iter().chain(&pair.after));
        let mut sizes = sizes(&self.vault.git(), versions.map(|it| &it.object))?.into_iter();
        let (mut blobs, mut room) = (Blobs::open(&self.vault.git())?, MOST_BYTES);
        let mut read = |version: Option<Version>| -> Result<Content> {
            let Some(version) = version else { return Ok(Content::Absent) };
            let size = sizes.next().unwrap_or(u64::MAX);
            if version.mode.is_none() || size > LARGEST_SOURCE.min(room) {
                return Ok(Content::Opaque);
            }
            room -= size;
            Ok(String::from_utf8(blobs.read(&version.object)?)
                .map_or(Content::Opaque, Content::Text))
        };
        let mut changes = Vec::new();
        for (path, pair) in pairs {
            changes.push(TextChange { path, old: read(pair.before)?, new: read(pair.after)? });
        }
        Ok(changes)
    }
}

const LARGEST_SOURCE: u64 = 1 << 20;
const MOST_BYTES: u64 = 32 << 20;
