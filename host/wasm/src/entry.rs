//! Describes one plugin as the rest of the host sees it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::canned::CannedService;
use super::guard::Guarded;
use super::guest::Guest;
use super::receipt::Receipt;
use crate::grant::{BUNDLED_DIGEST, Grant};
use crate::skill::Card;
use hermes_config::{GrantRecord, HostRule, PluginConfig};
use hermes_core::parameters::{self, Values};
use hermes_core::pattern::{Brief, Manifest};
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::toolbox::Tool;

#[derive(Clone)]
pub struct Plugin {
    pub name: String,
    pub source: Source,
    /// The digest is empty for a native pattern, and for a file that was not read.
    pub digest: String,
    /// Its file has this many bytes.
    pub size: u64,
    pub config: PluginConfig,
    /// This holds what the plugin offers, or why it is broken. A disabled plugin is never loaded.
    pub loaded: Result<Usable, String>,
    /// The warning says why the file that replaced this plugin is not in use.
    pub warning: Option<String>,
    /// The receipt is empty unless `plugin install` has put these bytes here.
    pub receipt: Receipt,
    /// A plugin is a namesake if the grant under its name follows the updates of another plugin,
    /// which had that name.
    pub is_namesake: bool,
    /// In an author's case, this answers all of the plugin's requests.
    pub canned_service: Option<Arc<CannedService>>,
}

#[derive(Clone)]
pub struct Usable {
    pub manifest: Manifest,
    /// Only a pattern has this.
    pub pattern: Option<Arc<Guarded>>,
    /// A native pattern has no guest.
    pub guest: Option<Arc<Guest>>,
    /// Only a Markdown pattern has a card and a document.
    pub card: Option<Arc<Card>>,
    pub document: Option<Arc<str>>,
    /// A component with stages has its bytes here, and its tasks keep them even if the file has
    /// changed since.
    pub code: Option<Arc<[u8]>>,
    /// Only a toolbox has tools.
    pub tools: Vec<Tool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The plugin is embedded in the binary, or linked into it by an embedder.
    Bundled,
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PluginStatus {
    Ready,
    /// The plugin is in use, and its last call of some kind has failed.
    Failing,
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
    /// Makes a plugin of which nothing more is known, such as a native pattern.
    pub(super) fn new(
        name: String,
        source: Source,
        config: PluginConfig,
        loaded: Result<Usable, String>,
    ) -> Self {
        Self {
            name,
            source,
            digest: String::new(),
            size: 0,
            config,
            loaded,
            warning: None,
            receipt: Receipt::default(),
            is_namesake: false,
            canned_service: None,
        }
    }

    /// Returns the plugin's pattern, or why it has none.
    pub fn pattern(&self) -> Result<Arc<Guarded>, String> {
        self.loaded
            .as_ref()?
            .pattern
            .clone()
            .ok_or_else(|| format!("it is a {} plugin", self.kind()))
    }

    /// Returns a task's values for the plugin's parameters, with the defaults, or says what is
    /// missing or unknown.
    pub fn parameters(&self, given: &Values) -> Result<Values, Reason> {
        let broken = |why| Reason::new(ReasonCode::PatternBroken, why);
        parameters::complete(
            &self.name,
            &self.loaded.as_ref().map_err(broken)?.manifest.params,
            given,
        )
    }

    /// Says whether the plugin is a component that, of its own choice, makes no plan for the task.
    pub async fn declines(&self, task: &Brief) -> bool {
        let Some(guest) = self.loaded.as_ref().ok().and_then(|it| it.guest.as_ref()) else {
            return false;
        };
        matches!(guest.plan_or_decline(task, &[]).await, Ok(Err(_)))
    }

    /// Says whether the operator has added the plugin, as a file or through the library.
    pub fn is_added(&self) -> bool {
        self.source != Source::Bundled || self.loaded.as_ref().is_ok_and(|it| it.guest.is_none())
    }

    pub fn kind(&self) -> &'static str {
        match self.loaded.as_ref().map(|usable| usable.guest.as_deref()) {
            Err(_) => "unknown",
            Ok(Some(guest)) if guest.memory.is_some() => "memory",
            Ok(Some(guest)) if guest.channel.is_some() => "channel",
            Ok(Some(guest)) if guest.forge.is_some() => "forge",
            Ok(Some(guest)) if guest.toolbox.is_some() => "toolbox",
            Ok(Some(guest)) if guest.pattern.is_none() => "reviewer",
            Ok(_) => "pattern",
        }
    }

    /// Says whether the plugin is of a kind that may be granted origins.
    pub fn reaches_services(&self) -> bool {
        self.loaded.as_ref().is_ok_and(|it| it.guest.as_ref().is_some_and(|it| !it.has_folder()))
    }

    /// Says whether the operator's grant was made for other bytes.
    pub fn has_changed(&self) -> bool {
        self.config.grant().is_some() && !self.grant().granted
    }

    pub fn grant(&self) -> Grant {
        let record = self.current_record();
        match (&self.source, &self.loaded) {
            (Source::Bundled, Ok(usable)) => {
                let record = record.unwrap_or_default();
                let hosts = record.hosts.clone().or_else(|| self.requested_hosts());
                Grant::bundled(&usable.manifest, Some(GrantRecord { hosts, ..record }))
            }
            _ => record.map_or_else(Grant::none, Grant::recorded),
        }
    }

    /// Says whether a bundled plugin has been cut down to what an added one has without a grant.
    pub fn is_revoked(&self) -> bool {
        let (has, none) = (self.grant(), Grant::none());
        self.source == Source::Bundled
            && self
                .current_record()
                .is_some_and(|it| it.origins.as_ref().is_some_and(Vec::is_empty))
            && (has.tools, has.max_cost_usd) == (none.tools, none.max_cost_usd)
    }

    /// A pattern asks for hosts with the origins of its manifest.
    pub fn requested_hosts(&self) -> Option<Vec<String>> {
        let usable = self.loaded.as_ref().ok().filter(|usable| usable.pattern.is_some())?;
        let rules = usable.manifest.origins.iter().filter_map(|it| it.parse::<HostRule>().ok());
        Some(rules.map(String::from).collect::<Vec<_>>()).filter(|hosts| !hosts.is_empty())
    }

    /// Returns the operator's grant, unless it was made for other bytes or for another plugin.
    pub fn current_record(&self) -> Option<GrantRecord> {
        let fits = |record: &GrantRecord| {
            record
                .digest
                .as_ref()
                .is_none_or(|digest| [&self.digest, &self.pin()].contains(&digest))
        };
        self.config.grant().filter(fits).filter(|_| !self.has_other_signer() && !self.is_namesake)
    }

    fn has_other_signer(&self) -> bool {
        let wanted = self.config.grant().and_then(|record| record.signer);
        wanted.is_some() && wanted != self.receipt.signer
    }

    pub fn card(&self) -> Option<&Card> {
        self.loaded.as_ref().ok()?.card.as_deref()
    }

    /// Says whether the plugin is Markdown that names no tools, and so takes those that the
    /// operator gives it.
    pub fn leaves_tools_open(&self) -> bool {
        self.card().is_some_and(|card| !card.tools.are_named())
    }

    /// Returns the `digest` that ties a grant to this plugin. A bundled plugin changes with the
    /// host.
    pub fn pin(&self) -> String {
        match self.source {
            Source::Bundled => BUNDLED_DIGEST.into(),
            Source::File(_) => self.digest.clone(),
        }
    }

    /// Returns the plugin's status as the operator is to see it, which may be `failing`.
    pub fn condition(&self) -> (PluginStatus, Option<String>) {
        let guest = self.loaded.as_ref().ok().and_then(|usable| usable.guest.as_ref());
        match guest.and_then(|guest| guest.health().failure()) {
            Some(failure) => (PluginStatus::Failing, Some(failure)),
            None => self.status(),
        }
    }

    /// Returns what the plugin's file and grant allow, and the reason if that is not `ready`.
    pub fn status(&self) -> (PluginStatus, Option<String>) {
        let usable = match &self.loaded {
            Err(reason) if self.config.disabled => {
                return (PluginStatus::Disabled, Some(reason.clone()));
            }
            Err(reason) => return (PluginStatus::Broken, Some(reason.clone())),
            Ok(usable) => usable,
        };
        let grant = self.grant();
        let missing = match usable.pattern {
            Some(_) if self.leaves_tools_open() => Vec::new(),
            Some(_) => grant.missing(&usable.manifest.tools),
            // An operator who grants another origin, such as a proxy's, has made a choice.
            None if grant.origins.is_empty() && self.reaches_services() => {
                usable.manifest.origins.clone()
            }
            None => Vec::new(),
        };
        let reason = if self.is_namesake {
            "the grant under its name was made for another plugin".into()
        } else if self.has_other_signer() {
            "it is not signed by the key that its grant follows".into()
        } else if self.has_changed() {
            "its file has changed since it was granted".into()
        } else if !missing.is_empty() {
            format!("it asks for {}", missing.join(", "))
        } else if !grant.granted && self.leaves_tools_open() {
            "it names no tools, so it runs read-only until you choose them".into()
        } else if !grant.granted && usable.pattern.is_some() {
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
        _ => Err(
            "its name must be up to 64 ASCII letters, digits, '-', '_' and '.', and start with a \
                  letter or digit. Rename it"
                .into(),
        ),
    }
}
