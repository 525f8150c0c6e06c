//! Asks the questions that follow the installation of a plugin.

use crate::host::own_binary;
use crate::output::log;
use crate::terminal::Terminal;
use hermes_config::{Config, GrantRecord, Home, write_grant, write_sandboxed_grant};
use hermes_core::pattern::Manifest;
use hermes_core::tools::has_shell;
use hermes_distribution::{
    IN_THE_SANDBOX, LEAVES_THE_MACHINE, OUTSIDE, as_requested, spoken_signer,
};
use hermes_sandbox::probe;
use hermes_util::error::Result;
use hermes_wasm::{Plugin, PluginStatus, powers};

/// Asks for the grant that a plugin lacks, if somebody is at a terminal.
pub async fn offer_grant(home: &Home, plugin: &Plugin, config: &Config) -> Result<()> {
    let terminal = Terminal::open().filter(|_| plugin.status().0 == PluginStatus::NeedsGrant);
    let (Some(terminal), Ok(usable)) = (terminal, &plugin.loaded) else { return Ok(()) };
    if let Some(key) = &plugin.receipt.signer {
        log(&format!("note: it is signed by {}.", spoken_signer(config, Some(key))));
    }
    if !usable.tools.is_empty() {
        log(LEAVES_THE_MACHINE);
    }
    let mut manifest = usable.manifest.clone();
    if plugin.leaves_tools_open() {
        manifest.tools = choose_tools(&terminal, &plugin.name, manifest.tools).await;
    }
    ask_for_grant(&terminal, home, plugin, &manifest, config).await
}

/// Asks which of the usual tools the operator wants to give to a Markdown pattern that names none.
async fn choose_tools(terminal: &Terminal, name: &str, mut tools: Vec<String>) -> Vec<String> {
    log(&format!("{name} does not say which tools it needs. It can read the task's folder."));
    let kinds: [(&[&str], _); 2] = [
        (&["Edit", "Write"], "May it also change files there?"),
        (&["Bash"], "May it run commands, such as scripts of its own?"),
    ];
    for (kind, question) in kinds {
        let is_of_kind = |tool: &String| kind.contains(&tool.as_str());
        if tools.iter().any(is_of_kind) && !terminal.confirm(question).await {
            tools.retain(|tool| !is_of_kind(tool));
        }
    }
    tools
}

/// Asks whether a plugin gets what the manifest asks for. For Bash, the sandbox is offered first.
async fn ask_for_grant(
    terminal: &Terminal,
    home: &Home,
    plugin: &Plugin,
    manifest: &Manifest,
    config: &Config,
) -> Result<()> {
    let name = &plugin.name;
    let record = GrantRecord { tools: Some(manifest.tools.clone()), ..as_requested(plugin) };
    let mut question = format!("{name} asks for {}. Grant it?", powers(manifest));
    if has_shell(&manifest.tools) {
        let is_sandboxed = config.sandboxes(name);
        match probe(own_binary()).await {
            Err(why) if !is_sandboxed => log(&format!("note: {why}")),
            trial => {
                if let Err(why) = trial {
                    log(&format!("warning: {why}"));
                }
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
