//! `plugin install` and `plugin remove`.

use std::path::Path;

use serde_json::json;

use super::grant::{BASH_WARNING, as_requested};
use super::view::powers;
use crate::cli::output::{Output, log};
use crate::cli::terminal::Terminal;
use crate::config::{Config, remove_grant, write_grant};
use crate::error::{AtPath, Error, Result};
use crate::home::write_atomically;
use crate::orchestrator::Orchestrator;
use crate::plugin::{Plugin, PluginStatus, Source};

pub async fn inspect(
    host: &Orchestrator,
    file: &Path,
    config: &Config,
) -> Result<(Plugin, Vec<u8>)> {
    if !file.exists() {
        return Err(Error::Usage(format!("{} does not exist. Pass a .wasm file", file.display())));
    }
    Ok(host.registry.inspect(file, config).await)
}

/// Returns the plugin's name.
pub async fn install(host: &Orchestrator, file: &Path, config: &Config) -> Result<String> {
    let (plugin, wasm) = inspect(host, file, config).await?;
    let refuse = |why: &String| Error::Usage(format!("cannot install {}: {why}", file.display()));
    let manifest = &plugin.loaded.as_ref().map_err(refuse)?.manifest;
    let name = plugin.name.clone();
    if let Ok(old) = host.registry.find(&name, config).await
        && old.source == Source::Bundled
    {
        log(&format!("note: this replaces the bundled {name}, and inherits none of its grants."));
    }
    let path = host.home.plugins().join(format!("{name}.wasm"));
    write_atomically(&path, &wasm).at(&path)?;

    if plugin.status().0 == PluginStatus::NeedsGrant
        && let Some(terminal) = Terminal::open()
    {
        if manifest.tools.iter().any(|tool| tool == "Bash") {
            log(BASH_WARNING);
        }
        let question = format!(
            "{name} asks for {}. Grant it?",
            powers(&manifest.tools, manifest.max_cost_usd)
        );
        if terminal.confirm(&question).await {
            write_grant(&host.home, &name, &as_requested(&plugin))?;
        }
    }
    Ok(name)
}

pub async fn remove(
    host: &Orchestrator,
    name: &str,
    config: &Config,
    output: Output,
) -> Result<u8> {
    let path = match host.registry.find(name, config).await?.source {
        Source::File(path) if path.starts_with(host.home.root()) => path,
        Source::File(path) => {
            let path = path.display();
            return Err(Error::Usage(format!(
                "{path} is outside the host's home. Delete it yourself"
            )));
        }
        Source::Bundled => {
            let cure = format!(
                "To turn it off, set disabled = true under [plugins.{name}] in config.toml"
            );
            return Err(Error::Usage(format!("{name} is bundled, and cannot be removed. {cure}")));
        }
    };
    // A grant left behind would pass to the next file of this name.
    remove_grant(&host.home, name)?;
    std::fs::remove_file(&path).at(&path)?;
    output.print(&json!({ "name": name, "removed": true }), || {
        format!("Removed {name} and its grant.")
    });
    Ok(0)
}
