//! Implements the `plugin` commands that act on all added plugins.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use crate::FAILED;
use crate::output::{Output, log, table};
use crate::terminal::Terminal;
use hermes_config::ConfigSource;
use hermes_distribution::{Installer, PluginSet};
use hermes_util::error::{Error, Result};

pub async fn export(installer: Installer<'_>, output: Output) -> u8 {
    let set = installer.export().await;
    output.print(&set, || set.to_toml());
    0
}

pub async fn sync(
    installer: Installer<'_>,
    file: &Path,
    is_agreed: bool,
    output: Output,
) -> Result<u8> {
    let sync = installer.plan_sync(PluginSet::read(file)?, file.parent().unwrap_or(file)).await?;
    let changes = sync.changes.clone();
    if !changes.is_empty() {
        changes.iter().for_each(|line| log(line));
        let is_agreed = match Terminal::open() {
            Some(terminal) if !is_agreed => terminal.confirm("Make these changes?").await,
            _ => is_agreed,
        };
        if !is_agreed {
            return Err(Error::Usage(
                "nothing has been changed. To make these changes, pass --yes".into(),
            ));
        }
        sync.apply(installer).await?;
    }
    output
        .print(&json!({ "changes": changes }), || format!("This home matches {}.", file.display()));
    Ok(0)
}

/// One plugin's failure does not hold up the others.
pub async fn update_all(
    installer: Installer<'_>,
    source: &ConfigSource,
    is_dry_run: bool,
    output: Output,
) -> Result<u8> {
    let (mut collections, mut results) = (BTreeSet::new(), Vec::new());
    for plugin in installer.added().await {
        let installer = Installer { config: &source.load()?, ..installer };
        let (name, has_changed) = match &plugin.receipt.collection {
            Some(all) if !collections.insert(all.name.clone()) => continue,
            Some(all) => {
                let changes = installer.update_collection(&all.name, is_dry_run).await;
                changes.iter().flatten().for_each(|line| log(&format!("{}: {line}", all.name)));
                (all.name.clone(), changes.map(|changes| !changes.is_empty()))
            }
            None if installer.installed_from(&plugin).await?.is_none() => continue,
            None => {
                let update = installer.update(&plugin.name, is_dry_run).await;
                (plugin.name, update.map(|update| update.is_some()))
            }
        };
        let state = match &has_changed {
            Ok(true) if is_dry_run => "has an update",
            Ok(true) => "updated",
            Ok(false) => "up to date",
            Err(_) => "failed",
        };
        results.push((name, state, has_changed.err().map(|error| error.to_string())));
    }
    let all = results
        .iter()
        .map(|(name, state, error)| json!({ "name": name, "state": state, "error": error }));
    output.print(&Vec::from_iter(all), || {
        let rows = results.iter().map(|(name, state, error)| {
            vec![name.clone(), (*state).into(), error.clone().unwrap_or_default()]
        });
        let advice = match results.iter().any(|(_, state, _)| *state == "updated") {
            true => "\n`plugin list` shows which of them need their grants again.",
            false => "",
        };
        table(&["NAME", "STATE", ""], rows) + advice
    });
    Ok(if results.iter().any(|(_, _, error)| error.is_some()) { FAILED } else { 0 })
}
