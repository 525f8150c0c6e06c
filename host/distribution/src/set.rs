//! Lists a home's added plugins in a file, and makes another home match that file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Holding};
use super::fetch::{Found, find};
use super::installer::{Installer, refusal};
use hermes_config::{GrantRecord, write_disabled, write_grant, write_sandbox_on};
use hermes_util::error::{Error, Result};
use hermes_util::plain_text::{USUAL_LIMIT, read_text};
use hermes_wasm::{Membership, Origin, Plugin, Receipt, Source, check_name, digest};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PluginSet {
    /// An empty file is a mistake, and must not read as the wish to remove all plugins.
    plugins: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    /// These very bytes are to be had here. A file that was put in place by hand has no source.
    source: Option<String>,
    digest: String,
    signer: Option<String>,
    #[serde(default, skip_serializing_if = "is_off")]
    sandbox: bool,
    #[serde(default, skip_serializing_if = "is_off")]
    disabled: bool,
    /// `plugin update` looks here, if that is not the source.
    updates: Option<Origin>,
    collection: Option<Membership>,
    grant: Option<Grant>,
}

/// This is a grant in the spelling of `config.toml`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Grant {
    tools: Option<Vec<String>>,
    max_cost_usd: Option<f64>,
    models: Option<Vec<String>>,
    runners: Option<Vec<String>>,
    origins: Option<Vec<String>>,
    hosts: Option<Vec<String>>,
    toolboxes: Option<Vec<String>>,
    unasked: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "is_off")]
    follow_updates: bool,
}

fn is_off(switch: &bool) -> bool {
    !switch
}

/// A sync has fetched and tried all that it needs, and has changed nothing yet.
pub struct PlannedSync {
    pub changes: Vec<String>,
    batch: Batch,
    /// The plugins with these names stay as they are, but perhaps for their grants.
    staying: Vec<String>,
    set: PluginSet,
}

impl PluginSet {
    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |why: String| Error::Usage(format!("{}: {why}", path.display()));
        let set: Self = toml::from_str(&read_text(path, USUAL_LIMIT)?).map_err(|error| {
            refuse(format!(
                "{}. `plugin export` writes such a file",
                hermes_config::explain(&error).trim_end_matches('.')
            ))
        })?;
        for (name, entry) in &set.plugins {
            let names = [name].into_iter().chain(entry.collection.as_ref().map(|it| &it.name));
            names
                .map(|it| check_name(it))
                .chain(entry.record().map(|it| it.check()))
                .collect::<Result<(), _>>()
                .map_err(|why| refuse(format!("[plugins.{name}]: {why}")))?;
        }
        Ok(set)
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).unwrap_or_default()
    }
}

impl Entry {
    fn of(plugin: &Plugin) -> Self {
        let Receipt { origin, pinned, signer, collection, had_query, .. } = plugin.receipt.clone();
        let grant = |record: GrantRecord| {
            let GrantRecord {
                tools,
                max_cost_usd,
                models,
                runners,
                origins,
                hosts,
                toolboxes,
                unasked,
                digest,
                ..
            } = record;
            Grant {
                tools,
                max_cost_usd,
                models,
                runners,
                origins,
                hosts,
                toolboxes,
                unasked,
                follow_updates: digest.is_none(),
            }
        };
        Self {
            updates: origin.filter(|origin| Some(&origin.source) != pinned.as_ref()),
            source: pinned.filter(|_| !had_query),
            digest: plugin.digest.clone(),
            signer,
            sandbox: plugin.config.sandbox == Some(true),
            disabled: plugin.config.disabled,
            collection,
            grant: plugin.current_record().map(grant),
        }
    }

    fn record(&self) -> Option<GrantRecord> {
        let grant = self.grant.as_ref()?;
        Some(GrantRecord {
            tools: grant.tools.clone(),
            max_cost_usd: grant.max_cost_usd,
            models: grant.models.clone(),
            runners: grant.runners.clone(),
            origins: grant.origins.clone(),
            hosts: grant.hosts.clone(),
            toolboxes: grant.toolboxes.clone(),
            unasked: grant.unasked.clone(),
            digest: Some(self.digest.clone()).filter(|_| !grant.follow_updates),
            signer: self.signer.clone().filter(|_| grant.follow_updates),
        })
    }

    /// Says how the plugin's standing would differ from that of the installed one.
    fn changes(&self, name: &str, old: Option<&Plugin>) -> Vec<String> {
        let mut lines = Vec::new();
        if self.record() != old.and_then(Plugin::current_record) {
            lines.push(match &self.grant {
                Some(grant) => {
                    let powers = toml::to_string(grant).unwrap_or_default();
                    format!("grant {name}: {}", powers.trim().replace('\n', ", "))
                }
                None => format!("revoke {name}"),
            });
        }
        if self.sandbox && old.is_none_or(|old| old.config.sandbox != Some(true)) {
            lines.push(format!("sandbox {name}"));
        }
        if self.disabled != old.is_some_and(|old| old.config.disabled) {
            lines.push(format!("{} {name}", if self.disabled { "disable" } else { "enable" }));
        }
        lines
    }

    fn has_provenance_of(&self, plugin: &Plugin, source: Option<&String>) -> bool {
        let present = Self::of(plugin);
        present.source.as_ref() == source
            && (self.signer.is_none() || present.signer == self.signer)
            && (self.updates.is_none() || present.updates == self.updates)
            && present.collection == self.collection
    }

    fn holding(&self, name: &str, found: &Found) -> anyhow::Result<Holding> {
        let (wasm, mut receipt) = match (found, &self.collection) {
            (Found::Plugin(one), None) => (one.wasm.clone(), one.receipt.clone()),
            (Found::Collection(all), Some(wanted)) => {
                let member = all.members.iter().find(|member| member.path == wanted.path);
                let member =
                    member.with_context(|| format!("its source has no {}", wanted.path))?;
                (member.skill.component(), all.receipt_of(member, &wanted.name, &wanted.only))
            }
            _ => bail!("its source does not hold what the file says. Export the set again"),
        };
        let (wanted, got) = (&self.digest, digest(&wasm));
        ensure!(
            *wanted == got,
            "the file gives the digest {wanted}, but its source has {got}. If you trust that, install \
             it and export the set again. Markdown has another digest in each release of hermes-host"
        );
        ensure!(
            self.signer.is_none() || self.signer == receipt.signer,
            "it is not signed by the key in the file"
        );
        receipt.origin = self.updates.clone().or(receipt.origin);
        Ok(Holding { name: name.into(), wasm, receipt, grant: self.record() })
    }
}

impl Installer<'_> {
    /// Returns the plugins that are files in the home's own folder.
    pub async fn added(self) -> Vec<Plugin> {
        let mut plugins = self.registry.scan_on_disk(self.config).await;
        let folder = self.home.plugins();
        plugins.retain(|it| matches!(&it.source, Source::File(path) if path.starts_with(&folder)));
        plugins
    }

    pub async fn export(self) -> PluginSet {
        let mut plugins = BTreeMap::new();
        for plugin in self.added().await {
            let entry = Entry::of(&plugin);
            if entry.source.is_none() {
                (self.tell)(&format!(
                    "warning: no source is recorded for {}, so `plugin sync` cannot fetch it",
                    plugin.name
                ));
            }
            plugins.insert(plugin.name, entry);
        }
        PluginSet { plugins }
    }

    /// A source that is a relative path starts at `folder`.
    pub async fn plan_sync(self, set: PluginSet, folder: &Path) -> Result<PlannedSync> {
        let (mut present, mut sources) = (self.added().await, BTreeMap::new());
        let (mut wanted, mut standings, mut staying) = (Vec::new(), Vec::new(), Vec::new());
        for (name, entry) in &set.plugins {
            let refuse = |why: anyhow::Error| refusal("sync", name, &why);
            standings.extend(entry.changes(name, present.iter().find(|old| old.name == *name)));
            let source = entry.source.as_ref().map(|source| {
                match source.contains(':') && !source.starts_with('.') {
                    true => source.clone(),
                    false => std::path::absolute(folder.join(source))
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into(),
                }
            });
            let same =
                present.iter().position(|old| old.name == *name && old.digest == entry.digest);
            if let Some(place) = same {
                if source.is_none() || entry.has_provenance_of(&present[place], source.as_ref()) {
                    staying.push(present.remove(place).name);
                    continue;
                }
                standings.extend(source.iter().map(|source| format!("take {name} from {source}")));
            }
            let source = source
                .ok_or_else(|| refuse(anyhow!("the file gives no `source` for it. Add one")))?;
            if !sources.contains_key(&source) {
                let found =
                    find(&Origin::at(source.clone()), self.config.plugin(name).limits).await;
                sources.insert(source.clone(), found.map_err(refuse)?);
            }
            wanted.push(entry.holding(name, &sources[&source]).map_err(refuse)?);
        }
        let batch = Batch::plan(self, wanted, present).await?;
        Ok(PlannedSync { changes: [batch.describe(self), standings].concat(), batch, staying, set })
    }
}

impl PlannedSync {
    /// After a failure, the plugins and `config.toml` are as they were.
    pub async fn apply(self, installer: Installer<'_>) -> Result<()> {
        let earlier = hermes_util::files::read_or_empty(&installer.home.config())?;
        // The settings come first, so that no new plugin ever runs without them.
        let applied = match self.write_settings(installer).await {
            Ok(()) => self.batch.apply(installer).await.map(drop),
            failed => failed,
        };
        applied.map_err(|error| match hermes_config::restore_config(installer.home, &earlier) {
            Ok(()) => error,
            Err(also) => Error::Usage(format!("{error}. Its settings are not taken back: {also}")),
        })
    }

    async fn write_settings(&self, installer: Installer<'_>) -> Result<()> {
        let Installer { home, config, .. } = installer;
        for (name, entry) in &self.set.plugins {
            let before = config.plugin(name);
            if entry.sandbox && before.sandbox != Some(true) {
                write_sandbox_on(home, name)?;
            }
            if entry.disabled != before.disabled {
                write_disabled(home, name, entry.disabled)?;
            }
            match entry.record() {
                record if record == before.grant() => {}
                None => installer.revoke(name).await.map(drop)?,
                Some(record) if self.staying.contains(name) => write_grant(home, name, &record)?,
                Some(_) => {}
            }
        }
        Ok(())
    }
}
