//! Installs, updates, rolls back and removes a collection of skills as one.
//!
//! Each member is a plugin like any other, and its receipt names the collection.

mod layout;
mod read;

use std::path::PathBuf;

use anyhow::anyhow;

pub use self::read::{Collection, some_of};
use super::batch::{Batch, Holding};
use super::fetch::{Found, find};
use super::installer::{Installer, refusal};
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::tree::remove_tree;
use hermes_wasm::{Membership, Plugin, Source, check_name, digest};

fn membership(plugin: &Plugin) -> Option<&Membership> {
    plugin.receipt.collection.as_ref()
}

fn is_member(plugin: &Plugin, collection: &str) -> bool {
    membership(plugin).is_some_and(|it| it.name == collection)
}

impl Installer<'_> {
    /// Returns nothing if no collection has this name.
    pub async fn members(self, collection: &str) -> Vec<Plugin> {
        self.registry.members_on_disk(collection, self.config).await
    }

    /// Returns the name of the plugin that is meant, which may be given as `PLUGIN:SKILL`.
    pub async fn resolve(self, name: String) -> String {
        let all = if name.contains(':') { self.added().await } else { Vec::new() };
        all.into_iter().find(|plugin| plugin.is_called(&name)).map_or(name, |plugin| plugin.name)
    }

    /// Returns the name that the collection has here. `only` adds to what has been chosen before.
    pub(super) async fn install_collection(
        self,
        collection: Collection,
        name: Option<String>,
        only: Vec<String>,
    ) -> Result<String> {
        let installed = self.registry.scan_on_disk(self.config).await;
        let is_taken =
            |name: &str| installed.iter().any(|it| it.name == name && !is_member(it, name));
        let is_own_choice = name.is_some();
        let name = name.unwrap_or_else(|| match &collection.name {
            own if is_taken(own) => format!("{own}-collection"),
            own => own.clone(),
        });
        let refuse = |why: anyhow::Error| refusal("install", &name, &why);
        check_name(&name).map_err(|why| refuse(anyhow!("{why} with --name")))?;
        collection.check_names(&only).map_err(refuse)?;

        let earlier = installed.iter().find(|plugin| is_member(plugin, &name));
        let is_same = earlier.is_some_and(|it| it.receipt.has_source_of(&collection.receipt));
        if is_taken(&name) || (earlier.is_some() && !is_same && !is_own_choice) {
            return Err(refuse(anyhow!(
                "something else has that name. Give this one another, with --name"
            )));
        }
        let only = match earlier.and_then(membership).filter(|_| is_same) {
            Some(chosen) if chosen.only.is_empty() || only.is_empty() => Vec::new(),
            Some(chosen) => [&chosen.only[..], &only].concat(),
            None => only,
        };
        let batch = self.plan_collection(&collection, &name, &only, &installed).await?;
        self.replace_collection(&name, batch).await?;
        Ok(name)
    }

    /// Returns a line for each member that changes.
    pub async fn update_collection(self, name: &str, is_dry_run: bool) -> Result<Vec<String>> {
        let refuse = |why: anyhow::Error| refusal("update", name, &why);
        let installed = self.registry.scan_on_disk(self.config).await;
        let member = installed.iter().find(|plugin| is_member(plugin, name));
        let source = member.and_then(|it| it.receipt.origin.as_ref().zip(membership(it)));
        let (origin, chosen) =
            source.ok_or_else(|| refuse(anyhow!("no source is recorded for it")))?;
        let Found::Collection(collection) =
            find(origin, self.config.plugin(name).limits).await.map_err(refuse)?
        else {
            return Err(refuse(anyhow!("its source holds one plugin now. Use `plugin install`")));
        };
        let batch = self.plan_collection(&collection, name, &chosen.only, &installed).await?;
        let changes = batch.describe(self);
        if changes.is_empty() {
            (self.tell)(&format!(
                "{name} is up to date with {}.",
                collection.receipt.pinned.unwrap_or_default()
            ));
        } else if !is_dry_run {
            self.replace_collection(name, batch).await?;
        }
        Ok(changes)
    }

    /// The two versions change places, with their grants, so a second rollback undoes the first.
    pub async fn rollback_collection(self, name: &str) -> Result<Vec<String>> {
        let refuse = |why: &str| Error::Usage(format!("cannot roll back {name}: {why}"));
        let mut earlier = Holding::read_all(&self.kept_folder(name))
            .ok_or_else(|| refuse("no earlier version is kept. Install the one that you want"))?;
        let installed = self.registry.scan_on_disk(self.config).await;
        for Holding { name: member, grant, wasm, .. } in &mut earlier {
            if installed.iter().any(|it| it.name == *member && !is_member(it, name)) {
                return Err(refuse(&format!(
                    "another plugin is named {member} now. Remove that first"
                )));
            }
            let is_unchanged = |it: &&Plugin| it.name == *member && it.digest == digest(wasm);
            if let Some(present) = installed.iter().find(is_unchanged) {
                *grant = present.current_record();
            }
            // If a grant followed updates again, the next one would undo what has been granted since.
            let now = self.config.plugin(member).grant();
            if let Some(grant) =
                grant.as_mut().filter(|it| it.digest.is_none() && now.as_ref() != Some(it))
            {
                grant.digest = Some(digest(wasm));
            }
        }
        let members = installed.into_iter().filter(|it| is_member(it, name)).collect();
        let batch = Batch::plan(self, earlier, members).await?;
        let changes = batch.describe(self);
        self.replace_collection(name, batch).await?;
        Ok(changes)
    }

    /// Removes the collection of this name, or else the plugin. Returns the names of the plugins.
    pub async fn remove_named(self, name: &str, purge: bool) -> Result<Vec<String>> {
        let members: Vec<_> = self.members(name).await.into_iter().map(|it| it.name).collect();
        if members.is_empty() {
            let name = self.resolve(name.into()).await;
            return self.remove(&name, purge).await.map(|()| vec![name]);
        }
        for member in &members {
            self.remove(member, purge).await?;
        }
        let kept = self.kept_folder(name);
        remove_tree(&kept).at(&kept).map(|()| members)
    }

    /// Drops a member's earlier grant, so that no rollback brings back what has been taken away.
    pub(super) fn forget_kept_grant(self, member: &Plugin) -> Result<()> {
        let Some(folder) = membership(member).map(|it| self.kept_folder(&it.name)) else {
            return Ok(());
        };
        Holding::forget_grant(&folder, &member.name)
    }

    async fn plan_collection(
        self,
        collection: &Collection,
        name: &str,
        only: &[String],
        installed: &[Plugin],
    ) -> Result<Batch> {
        let members: Vec<_> = installed.iter().filter(|it| is_member(it, name)).cloned().collect();
        let mut wanted: Vec<Holding> = Vec::new();
        let is_chosen =
            |it: &&read::Member| only.is_empty() || only.iter().any(|name| it.is_among(name));
        for member in collection.members.iter().filter(is_chosen) {
            // A member that has moved within its collection is still the same one.
            let has_left = |path: &String| collection.members.iter().all(|it| it.path != *path);
            let is_same = |it: &Membership| {
                it.path == member.path || (it.alias == member.alias() && has_left(&it.path))
            };
            let mut unclaimed =
                members.iter().filter(|old| wanted.iter().all(|it| it.name != old.name));
            let old = unclaimed.find(|old| membership(old).is_some_and(is_same));
            let own = &member.skill.card.name;
            let is_free = |name: &String| {
                check_name(name).is_ok()
                    && wanted.iter().all(|it| it.name != *name)
                    && installed.iter().all(|it| it.name != *name)
            };
            let free = [own.clone(), format!("{}-{own}", member.part), format!("{name}-{own}")];
            let Some(own_name) = old.map(|it| it.name.clone()).or(free.into_iter().find(is_free))
            else {
                (self.tell)(&format!(
                    "note: {} is left out, because no name is free for it",
                    member.path
                ));
                continue;
            };
            let is_same = old
                .is_some_and(|old| old.skill().is_ok_and(|it| it.as_ref() == Some(&member.skill)));
            if !is_same {
                member
                    .notes
                    .iter()
                    .for_each(|note| (self.tell)(&format!("note: {own_name}: {note}")));
            }
            if old.is_none() && own_name != *own {
                (self.tell)(&format!(
                    "note: the name {own} is taken, so {} is {own_name}",
                    member.alias()
                ));
            }
            // A newer host builds other bytes from the same Markdown, which is no reason to lose a grant.
            let wasm = match old.map(|old| &old.source) {
                Some(Source::File(path)) if is_same => std::fs::read(path).at(path)?,
                _ => member.skill.component(),
            };
            let grant = old.filter(|old| old.receipt.has_source_of(&collection.receipt));
            let grant = grant.and_then(|old| old.config.grant());
            let receipt = collection.receipt_of(member, name, only);
            wanted.push(Holding { name: own_name, wasm, receipt, grant });
        }
        collection.left_out(only).iter().for_each(|note| (self.tell)(&format!("note: {note}")));
        if wanted.is_empty() {
            return Err(refusal(
                "use",
                name,
                &anyhow!("it has no skill, command or subagent that works here"),
            ));
        }
        Batch::plan(self, wanted, members).await
    }

    async fn replace_collection(self, name: &str, batch: Batch) -> Result<()> {
        let _lock = self.home.wait_for_lock(&format!("collection-{name}")).await?;
        let is_news = batch.changes_files();
        let earlier = batch.apply(self).await?;
        match is_news && !earlier.is_empty() {
            true => Holding::write_all(&earlier, &self.kept_folder(name)),
            false => Ok(()),
        }
    }

    /// The collection's previous version is kept here.
    fn kept_folder(self, name: &str) -> PathBuf {
        self.home.installs().join(".collections").join(name)
    }
}
