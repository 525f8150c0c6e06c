//! Gives a run the files that its Markdown pattern brings.

use std::path::{Path, PathBuf};

use super::NoStart;
use hermes_agents::place_for_skill;
use hermes_core::reason::ReasonCode;
use hermes_util::blocking::blocking;
use hermes_wasm::Plugin;

/// Unpacks the files into the run's scratch folder, which lies outside the task's and is removed with
/// the run. Returns their real path, if there are any.
pub async fn unpack_files(plugin: &Plugin, scratch: &Path) -> Result<Option<PathBuf>, NoStart> {
    if !plugin.card().is_some_and(|card| card.has_files) {
        return Ok(None);
    }
    let (own, place) = (plugin.clone(), place_for_skill(scratch));
    let unpack = move || match own.skill()? {
        Some(skill) => skill.unpack(&place).map_err(|error| format!("{error}. Check TMPDIR")),
        None => Ok(()),
    };
    blocking(move || Ok(unpack())).await?.map_err(|why| {
        let name = &plugin.name;
        let cause = format!("The files of {name} cannot be unpacked: {why}. Then retry.");
        NoStart::because(ReasonCode::NoWorkplace, cause)
    })?;
    Ok(place_for_skill(scratch).canonicalize().ok())
}
