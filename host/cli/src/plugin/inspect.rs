//! Loads a plugin from any source, and installs nothing.

use std::path::Path;

use super::args::Place;
use crate::output::log;
use hermes_config::Config;
use hermes_distribution::{Fetched, fetch_aloud, name_in, refusal};
use hermes_util::error::Result;
use hermes_wasm::skill;
use hermes_wasm::{Origin, Plugin, Registry, check_name, read_file, stem};

/// Loads whatever `install` takes, without installing it. A `.wasm` file that cannot be used comes
/// back as a broken plugin.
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
    let fetched = fetch_aloud(origin, config.plugin(&guess).limits, &log).await;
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
