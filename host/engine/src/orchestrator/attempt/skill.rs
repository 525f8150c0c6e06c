//! Gives a run the files that its Markdown pattern brings.

use super::NoStart;
use hermes_agents::{RunSpec, Session};
use hermes_core::reason::ReasonCode;
use hermes_util::blocking::blocking;
use hermes_wasm::Plugin;
use hermes_wasm::skill::FOLDER_VARIABLE;

/// Unpacks the pattern's files into the run's scratch folder, which lies outside the task's folder
/// and is removed with the run.
pub(super) async fn unpack_files(plugin: &Plugin, spec: &mut RunSpec) -> Result<(), NoStart> {
    if !plugin.card().is_some_and(|card| card.has_files) {
        return Ok(());
    }
    let (own, place) = (plugin.clone(), spec.place_for_skill());
    let unpack = move || match own.skill()? {
        Some(skill) => skill.unpack(&place).map_err(|error| format!("{error}. Check TMPDIR")),
        None => Ok(()),
    };
    blocking(move || Ok(unpack())).await?.map_err(|why| {
        let name = &plugin.name;
        let cause = format!("The files of {name} cannot be unpacked: {why}. Then retry.");
        NoStart::because(ReasonCode::NoWorkplace, cause)
    })?;
    let folder = spec.skill_folder().unwrap_or_default();
    for text in [&mut spec.prompt, &mut spec.system_prompt] {
        *text = text.replace(FOLDER_VARIABLE, &folder.to_string_lossy());
    }
    // A session that goes on keeps its first prompts, with the folder of an earlier run in them.
    if let Session::Resume { message, .. } = &mut spec.session {
        let folder = folder.display();
        *message += &format!("\n\nSupervisor: the instructions' files have moved to {folder} now.");
    }
    Ok(())
}
