//! Loads a plugin from any source, and installs nothing.

use std::path::Path;

use super::args::Place;
use crate::output::log;
use hermes_config::Config;
use hermes_distribution::{Collection, Fetched, Found, find, name_in, refusal, tell_of};
use hermes_util::error::{Error, Result};
use hermes_wasm::skill;
use hermes_wasm::{Origin, Plugin, Registry, check_name, read_file, stem};

pub enum Inspected {
    /// The plugin comes with its bytes.
    Plugin(Box<Plugin>, Vec<u8>),
    Collection(Box<Collection>),
}

/// Loads whatever `install` takes, without installing it. A `.wasm` file that cannot be used comes
/// back as a broken plugin.
pub async fn inspect_at(
    registry: &Registry,
    origin: &Origin,
    config: &Config,
) -> Result<Inspected> {
    let (file, guess) = (Path::new(&origin.source), name_in(&origin.source));
    let is_in_git = origin.path.is_some() || origin.reference.is_some();
    if !is_in_git && file.exists() && !file.is_dir() && !skill::is_markdown(file) {
        let name = stem(file);
        let wasm = read_file(file, &name, &config.plugin(&name).limits);
        let plugin = registry.inspect(&name, file, wasm.as_deref(), config).await;
        return Ok(Inspected::Plugin(plugin.into(), wasm.unwrap_or_default()));
    }
    let found = find(origin, config.plugin(&guess).limits).await;
    let fetched = match found.map_err(|why| refusal("use", &guess, &why))? {
        Found::Plugin(fetched) => fetched,
        Found::Collection(collection) => return Ok(Inspected::Collection(collection.into())),
    };
    tell_of(&fetched, &log);
    let Fetched { wasm, name, receipt, .. } = fetched;
    if let Err(why) = check_name(&name) {
        log(&format!("note: to be installed, {why}, with --name."));
    }
    let place = receipt.pinned.clone().unwrap_or_default();
    let plugin = registry.inspect(&name, place.as_ref(), Ok(&wasm), config).await;
    Ok(Inspected::Plugin(Plugin { receipt, ..plugin }.into(), wasm))
}

pub async fn inspect(
    registry: &Registry,
    file: &Path,
    config: &Config,
) -> Result<(Plugin, Vec<u8>)> {
    match inspect_at(registry, &Origin::at(file.to_string_lossy().into()), config).await? {
        Inspected::Plugin(plugin, wasm) => Ok((*plugin, wasm)),
        Inspected::Collection(_) => {
            Err(Error::Usage(format!("{} holds skills. Name one of them", file.display())))
        }
    }
}

impl Place {
    pub fn origin(self, source: String) -> Origin {
        Origin { source, path: self.path, reference: self.reference }
    }
}
