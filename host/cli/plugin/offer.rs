//! The question that follows the installation of a plugin.

use super::grant::{IN_THE_SANDBOX, OUTSIDE, as_requested};
use crate::cli::output::log;
use crate::cli::terminal::Terminal;
use crate::config::{Config, Home, write_grant, write_sandboxed_grant};
use crate::launch::sandbox::probe;
use crate::model::pattern::Manifest;
use crate::model::tools::has_shell;
use crate::plugin::{Plugin, powers};
use crate::util::error::Result;

/// Asks whether a plugin gets what its manifest asks for. For Bash, the sandbox is offered first.
pub async fn ask_for_grant(
    terminal: &Terminal,
    home: &Home,
    plugin: &Plugin,
    manifest: &Manifest,
    config: &Config,
) -> Result<()> {
    let (name, record) = (&plugin.name, as_requested(plugin));
    let mut question = format!("{name} asks for {}. Grant it?", powers(manifest));
    if has_shell(&manifest.tools) {
        let is_sandboxed = config.sandboxes(name);
        match probe(crate::cli::own_binary()).await {
            Err(why) if !is_sandboxed => log(&format!("note: {why}")),
            _ => {
                log(IN_THE_SANDBOX);
                let offer =
                    format!("{name} asks for {}. Grant it, in the sandbox?", powers(manifest));
                if terminal.confirm(&offer).await {
                    return write_sandboxed_grant(home, name, &record);
                }
                if is_sandboxed {
                    return Ok(());
                }
                question = "Grant it with no sandbox?".into();
            }
        }
        log(OUTSIDE);
    }
    if terminal.confirm(&question).await {
        write_grant(home, name, &record)?;
    }
    Ok(())
}
