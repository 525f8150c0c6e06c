//! Changes several plugins and their grants, all or not at all.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::installer::{Candidate, Installer, refusal};
use super::shelf::Shelf;
use hermes_config::{GrantRecord, remove_grant, write_grant};
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::{make_private_dir, write_atomically};
use hermes_util::tree::remove_tree;
use hermes_wasm::skill::is_markdown;
use hermes_wasm::{Plugin, Receipt, Source};

/// A holding is all that a home has of one plugin, or is to have.
#[derive(Serialize, Deserialize)]
pub struct Holding {
    pub name: String,
    #[serde(skip)]
    pub wasm: Vec<u8>,
    pub receipt: Receipt,
    pub grant: Option<GrantRecord>,
}

/// Every plugin in a batch has passed its trial.
pub struct Batch {
    wanted: Vec<(Candidate, Option<GrantRecord>)>,
    /// These plugins are replaced, or else removed.
    present: Vec<Plugin>,
}

impl Batch {
    pub async fn plan(
        installer: Installer<'_>,
        holdings: Vec<Holding>,
        present: Vec<Plugin>,
    ) -> Result<Self> {
        let mut wanted = Vec::new();
        for Holding { name, wasm, receipt, grant } in holdings {
            let candidate = installer.candidate(&name, receipt, wasm).await;
            wanted.push((candidate.map_err(|why| refusal("install", &name, &why))?, grant));
        }
        Ok(Self { wanted, present })
    }

    /// Returns a line for each file that changes, and tells how each new version differs.
    pub fn describe(&self, installer: Installer) -> Vec<String> {
        let mut lines = Vec::new();
        for (new, _) in &self.wanted {
            match self.old(&new.plugin.name) {
                None => lines.push(format!("add {}", new.plugin.name)),
                Some(old) if old.digest == new.plugin.digest => {}
                Some(old) => {
                    installer.show_change(old, new);
                    lines.push(format!("replace {}", old.name));
                }
            }
        }
        lines.extend(self.unwanted().map(|old| format!("remove {}", old.name)));
        lines
    }

    pub fn changes_files(&self) -> bool {
        let is_there =
            |new: &Plugin| self.old(&new.name).is_some_and(|old| old.digest == new.digest);
        self.unwanted().next().is_some()
            || !self.wanted.iter().all(|(new, _)| is_there(&new.plugin))
    }

    /// Returns what was there before. After a failure, that is back in its place.
    pub async fn apply(self, installer: Installer<'_>) -> Result<Vec<Holding>> {
        let earlier = self.present.iter().map(Holding::of).collect::<Result<Vec<_>>>()?;
        let Err(error) = self.carry_out(installer).await else { return Ok(earlier) };
        match self.restore(installer, &earlier).await {
            Ok(()) => Err(error),
            Err(next) => Err(Error::Usage(format!(
                "{error}. Putting the earlier plugins back failed too: {next}. Mend that, and run this again"
            ))),
        }
    }

    async fn carry_out(&self, installer: Installer<'_>) -> Result<()> {
        for (Candidate { plugin, wasm }, grant) in &self.wanted {
            let shelf = Shelf::open(installer.home, &plugin.name).await?;
            // No moment may come in which the new bytes have a grant that was meant for others.
            if plugin.config.grant().is_some() && plugin.config.grant() != *grant {
                remove_grant(installer.home, &plugin.name)?;
            }
            shelf.put(wasm, plugin.receipt.clone(), self.old(&plugin.name))?;
            if let Some(Source::File(text)) = self.old(&plugin.name).map(|old| &old.source)
                && *text != shelf.file
            {
                fs::remove_file(text).at(text)?;
            }
            if let Some(grant) = grant {
                if grant.digest.is_none() {
                    installer.grantee(&plugin.name).appoint(plugin)?;
                }
                if plugin.config.grant().as_ref() != Some(grant) {
                    write_grant(installer.home, &plugin.name, grant)?;
                }
            }
        }
        for old in self.unwanted() {
            installer.remove(&old.name, false).await?;
        }
        Ok(())
    }

    async fn restore(&self, installer: Installer<'_>, earlier: &[Holding]) -> Result<()> {
        for (Candidate { plugin, .. }, _) in &self.wanted {
            let shelf = Shelf::open(installer.home, &plugin.name).await?;
            let was_there = self.old(&plugin.name).is_some_and(|old| old.source == plugin.source);
            if !was_there && shelf.file.is_file() {
                fs::remove_file(&shelf.file).at(&shelf.file)?;
                shelf.clear()?;
                _ = remove_grant(installer.home, &plugin.name);
            }
        }
        for (Holding { name, wasm, receipt, grant }, old) in earlier.iter().zip(&self.present) {
            match &old.source {
                Source::File(path) if is_markdown(path) => write_atomically(path, wasm).at(path)?,
                _ => Shelf::open(installer.home, name).await?.put(wasm, receipt.clone(), None)?,
            }
            match grant {
                Some(grant) => write_grant(installer.home, name, grant)?,
                None => remove_grant(installer.home, name)?,
            }
        }
        Ok(())
    }

    fn old(&self, name: &str) -> Option<&Plugin> {
        self.present.iter().find(|old| old.name == name)
    }

    fn unwanted(&self) -> impl Iterator<Item = &Plugin> {
        self.present
            .iter()
            .filter(|old| self.wanted.iter().all(|(new, _)| new.plugin.name != old.name))
    }
}

const LIST: &str = "list.json";

impl Holding {
    fn of(plugin: &Plugin) -> Result<Self> {
        let wasm = match &plugin.source {
            Source::File(path) => fs::read(path).at(path)?,
            Source::Bundled => Vec::new(),
        };
        let (name, receipt) = (plugin.name.clone(), plugin.receipt.clone());
        Ok(Self { name, wasm, receipt, grant: plugin.current_record() })
    }

    /// The list is written last, so a folder that a crash has left half full counts as empty.
    pub fn write_all(all: &[Self], folder: &Path) -> Result<()> {
        remove_tree(folder).and_then(|()| make_private_dir(folder)).at(folder)?;
        for Self { name, wasm, .. } in all {
            fs::write(folder.join(format!("{name}.wasm")), wasm).at(folder)?;
        }
        Self::write_list(all, folder)
    }

    pub fn read_all(folder: &Path) -> Option<Vec<Self>> {
        let with_file = |holding: Self| {
            Some(Self {
                wasm: fs::read(folder.join(format!("{}.wasm", holding.name))).ok()?,
                ..holding
            })
        };
        Self::read_list(folder)?.into_iter().map(with_file).collect()
    }

    pub fn forget_grant(folder: &Path, name: &str) -> Result<()> {
        let Some(mut all) = Self::read_list(folder) else { return Ok(()) };
        all.iter_mut()
            .filter(|holding| holding.name == name)
            .for_each(|holding| holding.grant = None);
        Self::write_list(&all, folder)
    }

    fn read_list(folder: &Path) -> Option<Vec<Self>> {
        serde_json::from_slice(&fs::read(folder.join(LIST)).ok()?).ok()
    }

    fn write_list(all: &[Self], folder: &Path) -> Result<()> {
        write_atomically(&folder.join(LIST), serde_json::json!(all).to_string().as_bytes())
            .at(folder)
    }
}
