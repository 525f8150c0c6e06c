//! One plugin as the rest of the host sees it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::guard::Guarded;
use crate::config::{GrantRecord, PluginConfig};
use crate::grant::{BUNDLED_DIGEST, Grant};
use crate::pattern::Manifest;

#[derive(Clone)]
pub struct Plugin {
    pub name: String,
    pub source: Source,
    /// Empty for a native pattern, and for a file that was not read.
    pub digest: String,
    pub config: PluginConfig,
    /// The pattern, or why it is broken. A disabled plugin is never loaded.
    pub loaded: Result<Usable, String>,
}

#[derive(Clone)]
pub struct Usable {
    pub manifest: Manifest,
    pub pattern: Arc<Guarded>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// Embedded in the binary, or linked into it by an embedder.
    Bundled,
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PluginStatus {
    Ready,
    NeedsGrant,
    Disabled,
    Broken,
}

impl std::fmt::Display for PluginStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Plugin {
    pub fn grant(&self) -> Grant {
        let record = self.current_record();
        match (&self.source, &self.loaded) {
            (Source::Bundled, Ok(usable)) => Grant::bundled(&usable.manifest, record),
            _ => record.map_or_else(Grant::none, Grant::recorded),
        }
    }

    /// The operator's grant, unless it was made for other bytes.
    pub fn current_record(&self) -> Option<GrantRecord> {
        let fits = |record: &GrantRecord| {
            record
                .digest
                .as_ref()
                .is_none_or(|digest| [&self.digest, &self.pin()].contains(&digest))
        };
        self.config.grant().filter(fits)
    }

    /// The `digest` that ties a grant to this plugin. A bundled one changes with the host.
    pub fn pin(&self) -> String {
        match self.source {
            Source::Bundled => BUNDLED_DIGEST.into(),
            Source::File(_) => self.digest.clone(),
        }
    }

    /// Its status, and the reason if that is not `ready`.
    pub fn status(&self) -> (PluginStatus, Option<String>) {
        let usable = match &self.loaded {
            Err(reason) if self.config.disabled => {
                return (PluginStatus::Disabled, Some(reason.clone()));
            }
            Err(reason) => return (PluginStatus::Broken, Some(reason.clone())),
            Ok(usable) => usable,
        };
        let grant = self.grant();
        let missing = grant.missing(&usable.manifest.tools);
        let reason = if !grant.granted && self.config.grant().is_some() {
            "its file has changed since it was granted".into()
        } else if !missing.is_empty() {
            format!("it asks for {}", missing.join(", "))
        } else if !grant.granted {
            "it runs read-only, and only when named or when no granted pattern claims a task".into()
        } else {
            return (PluginStatus::Ready, None);
        };
        (PluginStatus::NeedsGrant, Some(reason))
    }
}

/// A name ends up in commands, config keys and paths, so it holds nothing special to any of them.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.len() <= 64
        && name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    match name {
        "unknown" => Err("the name \"unknown\" stands for no pattern. Rename it".into()),
        _ if is_plain => Ok(()),
        _ => Err("its name must be up to 64 letters, digits, '-', '_' and '.', and start with a \
                  letter or digit. Rename it"
            .into()),
    }
}
