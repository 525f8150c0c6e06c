//! Installs, updates, rolls back and removes plugins, for the command line and the API alike.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail};

use super::change::Change;
use super::download::verify_digest;
use super::fetch::{Fetched, Found, fetch, find_within, name_in};
use super::shelf::Shelf;
use super::signature::{check_policy, spoken_signer};
use hermes_config::{Config, GrantRecord, Home, SandboxLimits, remove_grant, write_grant};
use hermes_core::remedy::Remedy;
use hermes_engine::tasks::{KeptVersions, Refusal};
use hermes_store::Store;
use hermes_util::error::{AtPath, Error, Result};
use hermes_wasm::skill::{Package, Skill};
use hermes_wasm::{Grantee, Origin, Plugin, Receipt, Registry, Source, check_name};

/// This callback takes a line for the operator, who should read it before granting anything.
pub type Tell<'a> = &'a (dyn Fn(&str) + Sync);

/// An installer holds what all changes to a plugin work with.
#[derive(Clone, Copy)]
pub struct Installer<'a> {
    pub home: &'a Home,
    pub registry: &'a Arc<Registry>,
    pub store: &'a dyn Store,
    pub config: &'a Config,
    pub tell: Tell<'a>,
}

/// This holds what the operator has said of a plugin that is to be installed.
pub struct Wanted {
    pub origin: Origin,
    pub name: Option<String>,
    pub digest: Option<String>,
    /// Of a collection, only the skills and Claude Code plugins with these names are wanted.
    pub only: Vec<String>,
    /// A source on disk takes nothing from outside this real folder.
    pub within: Option<PathBuf>,
    /// A source is not lasting if it is a passing copy, from which no update will come.
    pub is_lasting: bool,
    /// If this is set, the name in the source says that a plugin of that name is to be replaced.
    pub may_replace: bool,
}

pub enum Installed {
    Plugin(Box<Plugin>),
    /// The collection has this name.
    Collection(String),
}

/// A candidate holds bytes that may take a plugin's place, loaded as they would be there.
pub(super) struct Candidate {
    pub plugin: Plugin,
    pub wasm: Vec<u8>,
}

impl Installer<'_> {
    pub async fn install(self, wanted: Wanted) -> Result<Installed, Refusal> {
        let guess = wanted.name.clone().unwrap_or_else(|| name_in(&wanted.origin.source));
        let refuse = |why: anyhow::Error| refusal("install", &guess, &why);
        match find_within(
            &wanted.origin,
            wanted.within.as_deref(),
            self.config.plugin(&guess).limits,
        )
        .await
        .map_err(refuse)?
        {
            Found::Collection(_) if wanted.digest.is_some() => {
                Err(refuse(anyhow!("a collection has no digest. Pin its commit, with --ref"))
                    .into())
            }
            Found::Collection(all) => Ok(Installed::Collection(
                self.install_collection(all, wanted.name, wanted.only).await?,
            )),
            Found::Plugin(_) if !wanted.only.is_empty() => {
                Err(refuse(anyhow!("it is one plugin, and no collection. Leave out --only")).into())
            }
            Found::Plugin(one) => {
                Ok(Installed::Plugin(self.install_one(one, wanted).await?.into()))
            }
        }
    }

    async fn install_one(self, fetched: Fetched, wanted: Wanted) -> Result<Plugin, Refusal> {
        let Wanted { origin, name, digest, is_lasting, may_replace, .. } = wanted;
        tell_of(&fetched, self.tell);
        let is_own_choice = name.is_some()
            || (may_replace && (!fetched.is_built || has_name_in(&origin, &fetched.name)));
        let name = name.unwrap_or(fetched.name.clone());
        let refuse = |why: anyhow::Error| refusal("install", &name, &why);
        check_name(&name).map_err(|why| mistake("install", &name, &why, Remedy::NamePlugin))?;
        let fits_text = |digest: &String| {
            fetched.text.as_ref().is_some_and(|text| verify_digest(text, digest).is_ok())
        };
        if let Some(digest) = digest.filter(|digest| !fits_text(digest)) {
            verify_digest(&fetched.wasm, &digest).map_err(refuse)?;
        }
        if !self.members(&name).await.is_empty() {
            return Err(mistake(
                "install",
                &name,
                "a collection has that name",
                Remedy::NamePlugin,
            ));
        }
        let shelf = Shelf::open(self.home, &name).await?;
        let receipt = if is_lasting { fetched.receipt } else { Receipt::default() };
        let mut new = self.candidate(&name, receipt, fetched.wasm).await.map_err(refuse)?;

        let old = self.find(&name).await.ok();
        let is_grant_left_over = match &old {
            Some(old) if old.source != Source::Bundled => old.is_namesake,
            // The operator may have written a grant for a plugin that is yet to be installed.
            Some(_) => shelf.has_been_used(),
            None => shelf.has_been_used() || !is_own_choice,
        };
        new.plugin.is_namesake = is_grant_left_over
            && new.plugin.config.follows_updates()
            && !self.grantee(&name).had(&new.plugin.digest);
        if !is_own_choice && old.as_ref().is_some_and(|old| has_much_to_lose(old, &new.plugin)) {
            let why = "it would get the name of another plugin. It needs a new name, or this one to replace that";
            return Err(mistake("install", &name, why, Remedy::NamePlugin));
        }
        // Nobody has seen the name that an upload gets, or what it would replace.
        let is_nameless = !is_lasting && name == "skill";
        let is_bundled = old.as_ref().is_some_and(|old| old.source == Source::Bundled);
        if !is_own_choice && !may_replace && (is_nameless || is_bundled) {
            let why = match is_bundled {
                true => {
                    "it would replace the bundled plugin. It needs a new name, or this one to replace that"
                }
                false => "its text gives no name",
            };
            return Err(mistake("install", &name, why, Remedy::NamePlugin));
        }
        match &old {
            Some(old) if old.source == Source::Bundled => (self.tell)(&format!(
                "note: this replaces the bundled {name}, and inherits none of its grants."
            )),
            Some(old) => {
                if let Err(why) = self.check_same_signer(old, &new.plugin) {
                    (self.tell)(&format!("warning: {why}."));
                }
                if old.digest != new.plugin.digest {
                    self.show_change(old, &new);
                }
            }
            None => {}
        }
        self.put(&shelf, &new, old.as_ref()).await?;
        Ok(new.plugin)
    }

    /// Puts a new version in place. The version gets the grant under its name, unless that grant is
    /// another plugin's.
    pub(super) async fn put(
        self,
        shelf: &Shelf,
        new: &Candidate,
        old: Option<&Plugin>,
    ) -> Result<()> {
        let Candidate { plugin, wasm } = new;
        if plugin.is_namesake {
            self.retire_grant(&plugin.name).await?;
            (self.tell)("note: the grant of an earlier plugin of this name has been removed.");
        }
        shelf.put(wasm, plugin.receipt.clone(), old)?;
        if plugin.config.follows_updates() && !plugin.is_namesake {
            self.grantee(&plugin.name).appoint(plugin)?;
            self.tie_grant_to_signer(plugin)?;
        }
        Ok(())
    }

    /// Removes the grant of a plugin that is gone, or about to go.
    async fn retire_grant(self, name: &str) -> Result<()> {
        for task_id in KeptVersions::new(self.store).outlast_removal(name, self.config).await? {
            (self.tell)(&format!(
                "note: the task {task_id} has begun with {name}, and keeps it to the end. To stop \
                 that, use `cancel` or `plugin revoke`."
            ));
        }
        remove_grant(self.home, name)
    }

    pub(super) fn grantee(self, name: &str) -> Grantee {
        Grantee::of(&self.home.installs(), name)
    }

    /// Returns where these very bytes were installed from.
    pub async fn installed_from(self, plugin: &Plugin) -> Result<Option<String>> {
        if plugin.receipt.pinned.is_some() {
            return Ok(plugin.receipt.pinned.clone());
        }
        // Release 1.0.0 wrote no receipts.
        let mark = self.store.plugin_data(&plugin.name).mark("installed-from").await?;
        let source = mark.as_ref().and_then(|mark| mark.split_once(' '));
        Ok(source.filter(|(digest, _)| *digest == plugin.digest).map(|(_, source)| source.into()))
    }

    pub async fn remove(self, name: &str, purge: bool) -> Result<()> {
        let plugin = self.find(name).await?;
        let path = match &plugin.source {
            Source::File(path) if path.starts_with(self.home.root()) => path,
            Source::File(path) => {
                let path = path.display();
                return Err(Error::Usage(format!(
                    "{path} is outside the host's home. Delete it yourself"
                )));
            }
            Source::Bundled => {
                return Err(Error::Usage(format!(
                    "{name} is bundled, and cannot be removed. To turn it off, set disabled = true \
                     under [plugins.{name}] in config.toml, as `plugin disable` does"
                )));
            }
        };
        let shelf = Shelf::open(self.home, name).await?;
        // A grant left behind would pass to the next file of this name.
        self.retire_grant(name).await?;
        self.forget_kept_grant(&plugin)?;
        std::fs::remove_file(path).at(path)?;
        shelf.clear()?;
        if purge {
            self.store.plugin_data(name).purge().await?;
        }
        Ok(())
    }

    /// Finds a plugin as its file is on disk, which a serving host may not have loaded yet.
    pub async fn find(self, name: &str) -> Result<Plugin> {
        self.registry.find_on_disk(name, self.config).await
    }

    /// Refuses what the operator's policy forbids, and what does not work.
    pub(super) async fn candidate(
        self,
        name: &str,
        receipt: Receipt,
        wasm: Vec<u8>,
    ) -> anyhow::Result<Candidate> {
        check_policy(self.config, receipt.signer.as_deref())?;
        let file = Shelf::file_of(self.home, name);
        let plugin = self.registry.inspect(name, &file, Ok(&wasm), self.config).await;
        if let Err(why) = plugin.pass_trial().await {
            bail!("{why}");
        }
        Ok(Candidate { plugin: Plugin { receipt, ..plugin }, wasm })
    }

    /// From a plugin's first signed version on, a grant that follows updates follows only that key.
    fn tie_grant_to_signer(self, new: &Plugin) -> Result<()> {
        let open = new.config.grant().filter(|it| it.digest.is_none() && it.signer.is_none());
        match open.zip(new.receipt.signer.clone()) {
            Some((grant, signer)) => {
                write_grant(self.home, &new.name, &GrantRecord { signer: Some(signer), ..grant })
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_same_signer(self, old: &Plugin, new: &Plugin) -> anyhow::Result<()> {
        let [before, now] = [old, new].map(|plugin| plugin.receipt.signer.as_deref());
        if before.is_some() && before != now {
            let [before, now] = [before, now].map(|signer| spoken_signer(self.config, signer));
            bail!("the installed version is signed by {before}, but this one by {now}");
        }
        Ok(())
    }

    pub(super) fn show_change(self, old: &Plugin, new: &Candidate) -> Change {
        let change = Change::between(old, &new.plugin, skill_in(&new.wasm).as_ref());
        if let Some(diff) = change.diff.as_deref().filter(|diff| !diff.is_empty()) {
            (self.tell)(diff.trim_end());
        }
        (self.tell)(&change.headline());
        change
    }
}

/// Says whether the operator has typed this name as the last part of the source, and so has seen
/// it.
fn has_name_in(origin: &Origin, name: &str) -> bool {
    let place = origin.path.as_ref().unwrap_or(&origin.source).to_lowercase();
    let mut parts = place.rsplit('/').filter(|part| !["", "skill.md"].contains(part));
    parts.next().is_some_and(|last| last.trim_end_matches(".md") == name)
}

/// Says whether something from another source would displace any plugin but a pattern, or inherit a grant.
fn has_much_to_lose(old: &Plugin, new: &Plugin) -> bool {
    !old.receipt.has_source_of(&new.receipt)
        && (!matches!(old.kind(), "pattern" | "unknown")
            || (new.grant().granted && old.digest != new.digest))
}

pub(super) fn skill_in(wasm: &[u8]) -> Option<Skill> {
    Package::open(wasm).ok()?.map(Package::into_skill)
}

pub async fn fetch_aloud(
    origin: &Origin,
    limits: SandboxLimits,
    tell: Tell<'_>,
) -> anyhow::Result<Fetched> {
    fetch(origin, limits).await.inspect(|fetched| tell_of(fetched, tell))
}

/// Says what a skill brings, and what was left out of it.
pub fn tell_of(fetched: &Fetched, tell: Tell<'_>) {
    let files = skill_in(&fetched.wasm).map(|skill| skill.files).unwrap_or_default();
    if !files.is_empty() {
        let mut paths: Vec<_> = files.iter().take(8).map(|file| file.path.as_str()).collect();
        paths.extend((files.len() > paths.len()).then_some("…"));
        let noun = if files.len() == 1 { "file" } else { "files" };
        tell(&format!("note: it brings {} {noun}: {}", files.len(), paths.join(", ")));
    }
    for note in &fetched.notes {
        tell(&format!("note: {note}"));
    }
}

/// Makes a refusal that has a remedy. `why` has no full stop.
pub(super) fn mistake(verb: &str, name: &str, why: &str, remedy: Remedy) -> Refusal {
    Refusal::Mistaken(format!("cannot {verb} {name}: {why}."), remedy)
}

pub fn refusal(verb: &str, name: &str, why: &anyhow::Error) -> Error {
    Error::Usage(format!("cannot {verb} {name}: {why:#}"))
}
