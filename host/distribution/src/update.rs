//! Replaces a plugin with a later or an earlier version.

use std::path::Path;

use anyhow::anyhow;

use super::change::Change;
use super::fetch::{Fetched, fetch};
use super::installer::{Installer, fetch_aloud, mistake, refusal, skill_in};
use super::shelf::Shelf;
use hermes_config::{GrantRecord, remove_grant, write_grant};
use hermes_core::remedy::Remedy;
use hermes_engine::tasks::Refusal;
use hermes_util::error::Result;
use hermes_wasm::skill::is_markdown;
use hermes_wasm::{Origin, Plugin, Source, digest};

impl Installer<'_> {
    /// Updates a plugin, and returns the change and the new version, unless the plugin is up to
    /// date.
    pub async fn update(self, name: &str, is_dry_run: bool) -> Result<Option<(Change, Plugin)>> {
        let refuse = |why: anyhow::Error| refusal("update", name, &why);
        let (shelf, old) = self.take_down("update", name).await?;
        let origin = match old.receipt.origin.clone() {
            Some(origin) => Some(origin),
            None => self.installed_from(&old).await?.map(Origin::at),
        };
        let origin = origin.ok_or_else(|| {
            refuse(anyhow!("no source is recorded for its file. Use `plugin install SOURCE`"))
        })?;
        if old.receipt.had_query {
            return Err(refuse(anyhow!(
                "its URL had a query, which is not recorded. Use `plugin install` with the whole URL"
            )));
        }
        let fetched = fetch_aloud(&origin, old.config.limits, self.tell).await.map_err(refuse)?;
        let is_same = has_same_contents(&old, &fetched);
        let pinned = fetched.receipt.pinned.clone().unwrap_or_default();
        if is_same && fetched.receipt.signer == old.receipt.signer {
            (self.tell)(&format!("{name} is up to date with {pinned}."));
            return Ok(None);
        }

        let mut new = self.candidate(name, fetched.receipt, fetched.wasm).await.map_err(refuse)?;
        new.plugin.is_namesake = old.is_namesake;
        self.check_same_signer(&old, &new.plugin).map_err(|why| {
            refuse(anyhow!("{why}. If its publisher has changed keys, use `plugin install`"))
        })?;
        let change = self.show_change(&old, &new);
        if is_dry_run {
            (self.tell)(&format!("Nothing has been changed. That is what {pinned} holds."));
            return Ok(Some((change, new.plugin)));
        }
        self.put(&shelf, &new, Some(&old)).await?;
        Ok(Some((change, new.plugin)))
    }

    /// Installs what an author has just built. The grant that an earlier build in the same folder had
    /// passes on as it is.
    pub async fn install_edit(self, name: &str, component: &Path) -> Result<()> {
        let refuse = |why: anyhow::Error| refusal("install", name, &why);
        let origin = Origin::at(component.to_string_lossy().into());
        let fetched = fetch(&origin, self.config.plugin(name).limits).await.map_err(refuse)?;
        let shelf = Shelf::open(self.home, name).await?;
        let old = self.find(name).await.ok();
        let is_from_folder = |old: &Plugin| {
            let source = old.receipt.origin.as_ref().map(|it| Path::new(&it.source).canonicalize());
            source.is_some_and(|it| {
                it.is_ok_and(|it| it == component || component.parent() == Some(&it))
            })
        };
        if old.as_ref().is_some_and(|old| !is_from_folder(old)) {
            return Err(refuse(anyhow!(
                "a plugin from elsewhere has this name. To replace it, use `plugin install` once"
            )));
        }
        let mut new = self.candidate(name, fetched.receipt, fetched.wasm).await.map_err(refuse)?;
        let grant = old.as_ref().and_then(Plugin::current_record);
        new.plugin.is_namesake = grant.is_none() && new.plugin.config.follows_updates();
        self.put(&shelf, &new, old.as_ref()).await?;
        match grant.filter(|grant| grant.digest.is_some()) {
            Some(grant) => write_grant(
                self.home,
                name,
                &GrantRecord { digest: Some(new.plugin.pin()), ..grant },
            ),
            None => Ok(()),
        }
    }

    /// The two versions change places, so a second rollback undoes the first.
    pub async fn rollback(self, name: &str) -> Result<Change, Refusal> {
        let refuse = |why: anyhow::Error| refusal("roll back", name, &why);
        let (shelf, current) = self.take_down("roll back", name).await?;
        let (wasm, receipt) = shelf.previous(&current).ok_or_else(|| {
            mistake("roll back", name, "no earlier version is kept", Remedy::InstallPlugin)
        })?;
        let earlier = self.candidate(name, receipt, wasm).await.map_err(refuse)?;
        let change = self.show_change(&current, &earlier);
        let receipt = &earlier.plugin.receipt;
        shelf.put(&earlier.wasm, receipt.clone(), Some(&current))?;
        match receipt.grant.clone() {
            // If the restored grant followed updates again, the next update would undo what has
            // been granted since.
            Some(grant)
                if grant.digest.is_none() && current.config.grant().as_ref() != Some(&grant) =>
            {
                let digest = Some(earlier.plugin.digest.clone());
                write_grant(self.home, name, &GrantRecord { digest, signer: None, ..grant })?
            }
            Some(grant) => write_grant(self.home, name, &grant)?,
            None => remove_grant(self.home, name)?,
        }
        Ok(change)
    }

    /// Returns an installed plugin and its shelf. No other command changes the plugin while the
    /// shelf is held.
    async fn take_down(self, verb: &str, name: &str) -> Result<(Shelf, Plugin)> {
        // Only the name of a plugin that exists may reach a path.
        self.find(name).await?;
        let shelf = Shelf::open(self.home, name).await?;
        let plugin = self.find(name).await?;
        let why = match &plugin.source {
            _ if let Some(all) = &plugin.receipt.collection => {
                anyhow!("it has come with the collection {}. Name that", all.name)
            }
            Source::File(path) if *path == shelf.file => return Ok((shelf, plugin)),
            Source::File(path) if is_markdown(path) => {
                anyhow!("{} is its source. Edit that", path.display())
            }
            Source::File(path) => anyhow!("{} is outside the host's home", path.display()),
            Source::Bundled => anyhow!("it is bundled, and changes with hermes-host itself"),
        };
        Err(refusal(verb, name, &why))
    }
}

/// A newer host builds other bytes from the same Markdown, which is no reason to lose a grant.
fn has_same_contents(old: &Plugin, fetched: &Fetched) -> bool {
    let has_same_skill = || old.skill().is_ok_and(|skill| skill == skill_in(&fetched.wasm));
    old.digest == digest(&fetched.wasm) || (fetched.is_built && has_same_skill())
}
