//! Implements `plugin dev`, which keeps the installed plugin in step with its author's folder.

use std::path::Path;
use std::time::Duration;

use super::author::{build_failed, run_cases};
use super::offer::offer_grant;
use crate::output::{Output, log};
use hermes_author::{Project, build_if_stale, last_saved};
use hermes_distribution::Installer;
use hermes_engine::orchestrator::Services;
use hermes_util::error::Result;
use hermes_wasm::{PluginStatus, View};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Goes on until it is interrupted.
pub async fn dev(services: &Services, dir: &Path, output: Output) -> Result<u8> {
    let watched = Project::open(dir)?;
    let mut may_ask = true;
    loop {
        let seen = last_saved(&watched);
        match round(services, dir, may_ask, output).await {
            Ok(true) => may_ask = false,
            Ok(false) => log("The installed version stays as it is."),
            Err(error) => log(&format!("error: {error}")),
        }
        log("Waiting for the next save. Press Ctrl-C to stop.");
        while last_saved(&watched) == seen {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }
}

/// Returns whether the folder's present state has been installed.
async fn round(services: &Services, dir: &Path, may_ask: bool, output: Output) -> Result<bool> {
    let Services { config: source, registry, store, .. } = services;
    let project = Project::open(dir)?;
    let Ok(component) = build_if_stale(&project).map_err(|error| build_failed(&error)) else {
        return Ok(false);
    };
    let (name, cases) = (&project.name, project.cases());
    if cases.exists() && run_cases(registry, name, &cases, &component, output).await? != 0 {
        return Ok(false);
    }
    // The author may have changed the grant since the last round.
    let (home, config) = (&source.home, source.load()?);
    let installer = Installer { home, registry, store: &**store, config: &config, tell: &log };
    installer.install_edit(name, &component).await?;
    if may_ask {
        offer_grant(home, &registry.find_on_disk(name, &source.load()?).await?, &config).await?;
    }
    let plugin = registry.find_on_disk(name, &source.load()?).await?;
    log(&match plugin.status() {
        (PluginStatus::NeedsGrant, Some(why)) => {
            format!("Installed {name}, but {why}.{}", View::new(&plugin).advice(&home.command()))
        }
        _ => format!("Installed {name}."),
    });
    Ok(true)
}
