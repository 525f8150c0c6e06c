//! `plugin install` and `plugin remove`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde_json::json;

use super::args::{Install, Place};
use super::offer::offer_grant;
use crate::cli::output::{Output, count, log};
use crate::config::{Config, GrantRecord, Home, SandboxLimits, remove_grant, write_grant};
use crate::distribution::{
    Change, Fetched, Shelf, check_policy, fetch, name_in, spoken_signer, verify_digest,
};
use crate::plugin::{Origin, Plugin, Receipt, Registry, Source, check_name, read_file, stem};
use crate::skill::{self, Package, Skill};
use crate::store::Store;
use crate::util::error::{AtPath, Error, Result};

/// What the commands that change a plugin work with.
#[derive(Clone, Copy)]
pub struct Installer<'a> {
    pub home: &'a Home,
    pub registry: &'a Arc<Registry>,
    pub store: &'a dyn Store,
    pub config: &'a Config,
}

/// Bytes that may take a plugin's place, loaded as they would be there.
pub struct Candidate {
    pub plugin: Plugin,
    pub wasm: Vec<u8>,
}

impl Installer<'_> {
    /// Returns the plugin's name.
    pub async fn install(self, arguments: Install) -> Result<String> {
        let Install { source, place, name, digest } = arguments;
        let origin = place.origin(source);
        let guess = name.clone().unwrap_or_else(|| name_in(&origin.source));
        let fetched = fetch_aloud(&origin, self.config.plugin(&guess).limits).await;
        let fetched = fetched.map_err(|why| refusal("install", &guess, &why))?;

        let is_own_choice =
            name.is_some() || !fetched.is_built || has_name_in(&origin, &fetched.name);
        let name = name.unwrap_or(fetched.name.clone());
        let refuse = |why: anyhow::Error| refusal("install", &name, &why);
        check_name(&name).map_err(|why| refuse(anyhow!("{why}, with --name")))?;
        let fits_text = |digest: &String| {
            fetched.text.as_ref().is_some_and(|text| verify_digest(text, digest).is_ok())
        };
        if let Some(digest) = digest.filter(|digest| !fits_text(digest)) {
            verify_digest(&fetched.wasm, &digest).map_err(refuse)?;
        }
        let shelf = Shelf::open(self.home, &name).await?;
        let new = self.candidate(&name, &shelf, fetched.receipt, fetched.wasm).await;
        let new = new.map_err(refuse)?;

        let old = self.registry.find(&name, self.config).await.ok();
        if !is_own_choice && old.as_ref().is_some_and(|old| has_much_to_lose(old, &new.plugin)) {
            return Err(refuse(anyhow!(
                "its text gives it the name of another plugin. Pass --name with a new name, or with this one to replace that"
            )));
        }
        match &old {
            Some(old) if old.source == Source::Bundled => log(&format!(
                "note: this replaces the bundled {name}, and inherits none of its grants."
            )),
            Some(old) => {
                if let Err(why) = self.check_same_signer(old, &new.plugin) {
                    log(&format!("warning: {why}."));
                }
                if old.digest != new.plugin.digest {
                    new.show_change_from(old);
                }
            }
            None => {}
        }
        shelf.put(&new.wasm, new.plugin.receipt.clone(), old.as_ref())?;
        self.tie_grant_to_signer(&new.plugin)?;
        drop(shelf);
        offer_grant(self.home, &new.plugin, self.config).await?;
        Ok(name)
    }

    /// Refuses what the operator's policy forbids, and what does not load.
    pub async fn candidate(
        self,
        name: &str,
        shelf: &Shelf,
        receipt: Receipt,
        wasm: Vec<u8>,
    ) -> anyhow::Result<Candidate> {
        check_policy(self.config, receipt.signer.as_deref())?;
        let plugin = self.registry.inspect(name, &shelf.file, Ok(&wasm), self.config).await;
        if let Err(why) = &plugin.loaded {
            bail!("{why}");
        }
        Ok(Candidate { plugin: Plugin { receipt, ..plugin }, wasm })
    }

    /// From a plugin's first signed version on, a grant that follows updates follows only that key.
    pub fn tie_grant_to_signer(self, new: &Plugin) -> Result<()> {
        let open = new.config.grant().filter(|it| it.digest.is_none() && it.signer.is_none());
        match open.zip(new.receipt.signer.clone()) {
            Some((grant, signer)) => {
                write_grant(self.home, &new.name, &GrantRecord { signer: Some(signer), ..grant })
            }
            None => Ok(()),
        }
    }

    pub fn check_same_signer(self, old: &Plugin, new: &Plugin) -> anyhow::Result<()> {
        let [before, now] = [old, new].map(|plugin| plugin.receipt.signer.as_deref());
        if before.is_some() && before != now {
            let [before, now] = [before, now].map(|signer| spoken_signer(self.config, signer));
            bail!("the installed version is signed by {before}, but this one by {now}");
        }
        Ok(())
    }

    /// Where these very bytes were installed from.
    pub async fn installed_from(self, plugin: &Plugin) -> Result<Option<String>> {
        if plugin.receipt.pinned.is_some() {
            return Ok(plugin.receipt.pinned.clone());
        }
        // Release 1.0.0 wrote no receipts.
        let mark = self.store.plugin_data(&plugin.name).mark("installed-from").await?;
        let source = mark.as_ref().and_then(|mark| mark.split_once(' '));
        Ok(source.filter(|(digest, _)| *digest == plugin.digest).map(|(_, source)| source.into()))
    }

    pub async fn remove(self, name: &str, purge: bool, output: Output) -> Result<u8> {
        let path = match self.registry.find(name, self.config).await?.source {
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
                     under [plugins.{name}] in config.toml"
                )));
            }
        };
        let shelf = Shelf::open(self.home, name).await?;
        // A grant left behind would pass to the next file of this name.
        remove_grant(self.home, name)?;
        std::fs::remove_file(&path).at(&path)?;
        shelf.clear()?;
        if purge {
            self.store.plugin_data(name).purge().await?;
        }
        output.print(&json!({ "name": name, "removed": true }), || {
            format!("Removed {name} and its grant.")
        });
        Ok(0)
    }
}

impl Candidate {
    /// It goes to stderr, where it comes before the question about the grant.
    pub fn show_change_from(&self, old: &Plugin) -> Change {
        let change = Change::between(old, &self.plugin, skill_in(&self.wasm).as_ref());
        if let Some(diff) = change.diff.as_deref().filter(|diff| !diff.is_empty()) {
            log(diff.trim_end());
        }
        log(&change.headline());
        change
    }
}

/// Whether the operator has typed this name as the last part of the source, and so has seen it.
fn has_name_in(origin: &Origin, name: &str) -> bool {
    let place = origin.path.as_ref().unwrap_or(&origin.source).to_lowercase();
    let mut parts = place.rsplit('/').filter(|part| !["", "skill.md"].contains(part));
    parts.next().is_some_and(|last| last.trim_end_matches(".md") == name)
}

/// Whether something from another source would displace an adapter, or inherit a grant.
fn has_much_to_lose(old: &Plugin, new: &Plugin) -> bool {
    let source = |plugin: &Plugin| plugin.receipt.origin.clone().map(|it| (it.source, it.path));
    source(old) != source(new)
        && (matches!(old.kind(), "memory" | "channel")
            || (new.grant().granted && old.digest != new.digest))
}

pub fn skill_in(wasm: &[u8]) -> Option<Skill> {
    Package::open(wasm).ok()?.map(Package::into_skill)
}

/// Fetches, and says what a skill brings and what was left out of it.
pub async fn fetch_aloud(origin: &Origin, limits: SandboxLimits) -> anyhow::Result<Fetched> {
    let fetched = fetch(origin, limits).await?;
    let files = skill_in(&fetched.wasm).map(|skill| skill.files).unwrap_or_default();
    if !files.is_empty() {
        let mut paths: Vec<_> = files.iter().take(8).map(|file| file.path.as_str()).collect();
        paths.extend((files.len() > paths.len()).then_some("…"));
        log(&format!("note: it brings {}: {}", count(files.len(), "file"), paths.join(", ")));
    }
    for note in &fetched.notes {
        log(&format!("note: {note}"));
    }
    Ok(fetched)
}

pub fn refusal(verb: &str, name: &str, why: &anyhow::Error) -> Error {
    Error::Usage(format!("cannot {verb} {name}: {why:#}"))
}

/// Whatever `install` takes, loaded but not installed. A `.wasm` file that cannot be used is broken.
pub async fn inspect_at(
    registry: &Registry,
    origin: &Origin,
    config: &Config,
) -> Result<(Plugin, Vec<u8>)> {
    let (file, guess) = (Path::new(&origin.source), name_in(&origin.source));
    let is_in_git = origin.path.is_some() || origin.reference.is_some();
    if !is_in_git && file.exists() && !file.is_dir() && !skill::is_markdown(file) {
        let name = stem(file);
        let wasm = read_file(file, &name, &config.plugin(&name).limits);
        let plugin = registry.inspect(&name, file, wasm.as_deref(), config).await;
        return Ok((plugin, wasm.unwrap_or_default()));
    }
    let fetched = fetch_aloud(origin, config.plugin(&guess).limits).await;
    let Fetched { wasm, name, receipt, .. } =
        fetched.map_err(|why| refusal("use", &guess, &why))?;
    if let Err(why) = check_name(&name) {
        log(&format!("note: to be installed, {why}, with --name."));
    }
    let place = receipt.pinned.clone().unwrap_or_default();
    let plugin = registry.inspect(&name, place.as_ref(), Ok(&wasm), config).await;
    Ok((Plugin { receipt, ..plugin }, wasm))
}

pub async fn inspect(
    registry: &Registry,
    file: &Path,
    config: &Config,
) -> Result<(Plugin, Vec<u8>)> {
    inspect_at(registry, &Origin::at(file.to_string_lossy().into()), config).await
}

impl Place {
    pub fn origin(self, source: String) -> Origin {
        Origin { source, path: self.path, reference: self.reference }
    }
}
