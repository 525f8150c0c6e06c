//! What the operator is told, and asked, about a pattern that wants Bash.

use crate::cli::output::log;
use crate::cli::terminal::Terminal;
use crate::config::{Config, Home, write_grant, write_sandboxed_grant};
use crate::launch::sandbox::probe;
use crate::model::pattern::Manifest;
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
    let (name, record) = (&plugin.name, super::grant::as_requested(plugin));
    let mut question = format!("{name} asks for {}. Grant it?", powers(manifest));
    if manifest.tools.iter().any(|tool| tool == "Bash") {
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

/// What a pattern can do that has just been granted Bash.
pub fn bash_note(is_sandboxed: bool) -> String {
    match is_sandboxed {
        true => IN_THE_SANDBOX.into(),
        false => format!("{OUTSIDE} Grant it with --sandbox to keep it to its task's folder."),
    }
}

const IN_THE_SANDBOX: &str = "note: in the sandbox, a pattern with Bash can read, change and delete \
    anything in the task's folder, commit there, and send what it reads to the model and to the \
    allowed hosts. It cannot see your other files or your keys, or push.";
const OUTSIDE: &str = "note: with Bash and no sandbox, a pattern can do all that you can.";
