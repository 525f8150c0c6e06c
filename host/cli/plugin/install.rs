//! `plugin install` and `plugin remove`.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::offer::ask_for_grant;
use crate::author::{Download, fetch};
use crate::cli::output::{Output, log};
use crate::cli::terminal::Terminal;
use crate::config::{Config, Home, remove_grant};
use crate::model::pattern::Manifest;
use crate::model::tools::is_covered;
use crate::plugin::{Plugin, PluginStatus, Registry, Source, check_name, powers, read_file, stem};
use crate::store::Store;
use crate::util::error::{AtPath, Error, Result};
use crate::util::files::write_atomically;

pub async fn inspect(
    registry: &Registry,
    file: &Path,
    config: &Config,
) -> Result<(Plugin, Vec<u8>)> {
    if file.is_dir() {
        return Err(Error::Usage(format!(
            "{} is a folder. Pass the .wasm file that `plugin build` makes in it",
            file.display()
        )));
    }
    if !file.exists() {
        return Err(Error::Usage(format!("{} does not exist. Pass a .wasm file", file.display())));
    }
    let name = stem(file);
    let wasm = read_file(file, &name, &config.plugin(&name).limits);
    Ok((registry.inspect(&name, file, wasm.as_deref(), config).await, wasm.unwrap_or_default()))
}

/// Returns the plugin's name.
pub async fn install(
    home: &Home,
    registry: &Arc<Registry>,
    store: &dyn Store,
    source: &str,
    name: Option<String>,
    digest: Option<String>,
    config: &Config,
) -> Result<String> {
    let is_remote = Download::is_remote(source);
    let name = name.unwrap_or_else(|| {
        if is_remote { Download::name(source).into() } else { stem(source.as_ref()) }
    });
    let refuse =
        |why: &dyn std::fmt::Display| Error::Usage(format!("cannot install {name}: {why:#}"));
    check_name(&name).map_err(|why| refuse(&format!("{why}, with --name")))?;
    let limits = config.plugin(&name).limits;
    let Download { wasm, source } = match is_remote {
        true => fetch(source, limits.file_bytes).await.map_err(|error| refuse(&error))?,
        false => Download {
            wasm: read_file(source.as_ref(), &name, &limits)
                .map_err(|why| refuse(&format!("{source}: {why}")))?,
            source: std::path::absolute(source).at(source.as_ref())?.to_string_lossy().into(),
        },
    };
    digest
        .map_or(Ok(()), |digest| Download::verify(&wasm, &digest))
        .map_err(|error| refuse(&error))?;
    let path = home.plugins().join(format!("{name}.wasm"));
    let plugin = registry.inspect(&name, &path, Ok(&wasm), config).await;
    let manifest = &plugin.loaded.as_ref().map_err(|why| refuse(why))?.manifest;
    match registry.find(&name, config).await {
        Ok(old) if old.source == Source::Bundled => log(&format!(
            "note: this replaces the bundled {name}, and inherits none of its grants."
        )),
        Ok(Plugin { loaded: Ok(old), digest, .. }) if digest != plugin.digest => {
            let (from, to) = (&old.manifest.version, &manifest.version);
            log(&format!(
                "upgrading from {from} to {to}. It newly asks for: {}",
                powers(&beyond(manifest, &old.manifest))
            ));
        }
        _ => {}
    }
    store.plugin_data(&name).set_mark(ORIGIN, format!("{} {source}", plugin.digest)).await?;
    write_atomically(&path, &wasm).at(&path)?;

    if plugin.status().0 == PluginStatus::NeedsGrant
        && let Some(terminal) = Terminal::open()
    {
        ask_for_grant(&terminal, home, &plugin, manifest, config).await?;
    }
    Ok(name)
}

/// Where these very bytes were installed from.
pub async fn origin(store: &dyn Store, plugin: &Plugin) -> Result<Option<String>> {
    let mark = store.plugin_data(&plugin.name).mark(ORIGIN).await?.unwrap_or_default();
    Ok(mark
        .split_once(' ')
        .filter(|(digest, _)| *digest == plugin.digest)
        .map(|(_, source)| source.into()))
}

fn beyond(new: &Manifest, old: &Manifest) -> Manifest {
    let added = |new: &[String], old: &[String]| {
        new.iter().filter(|it| !old.contains(it)).cloned().collect()
    };
    Manifest {
        tools: new.tools.iter().filter(|tool| !is_covered(tool, &old.tools)).cloned().collect(),
        models: added(&new.models, &old.models),
        origins: added(&new.origins, &old.origins),
        secrets: added(&new.secrets, &old.secrets),
        max_cost_usd: new.max_cost_usd.filter(|_| new.max_cost_usd > old.max_cost_usd),
        ..Manifest::default()
    }
}

pub async fn remove(
    home: &Home,
    registry: &Arc<Registry>,
    store: &dyn Store,
    name: &str,
    purge: bool,
    config: &Config,
    output: Output,
) -> Result<u8> {
    let path = match registry.find(name, config).await?.source {
        Source::File(path) if path.starts_with(home.root()) => path,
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
    remove_grant(home, name)?;
    std::fs::remove_file(&path).at(&path)?;
    if purge {
        store.plugin_data(name).purge().await?;
    }
    output.print(&json!({ "name": name, "removed": true }), || {
        format!("Removed {name} and its grant.")
    });
    Ok(0)
}

const ORIGIN: &str = "installed-from";
