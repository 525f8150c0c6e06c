//! Shows what an operator should read before granting a plugin.

use serde_json::{Value, json};

use hermes_config::Config;
use hermes_wasm::Plugin;
use hermes_wasm::skill::Contents;

pub fn show_sandbox(plugin: &Plugin, config: &Config, all: &mut Value, text: &mut String) {
    if plugin.kind() == "pattern" {
        let is_sandboxed = config.sandboxes(&plugin.name);
        all["sandboxed"] = is_sandboxed.into();
        *text += if is_sandboxed { "sandbox:  on\n" } else { "sandbox:  off\n" };
    }
}

pub fn show_skill(skill: &Contents, all: &mut Value, text: &mut String) {
    let Contents { scripts, files, mcp_tools, .. } = skill;
    text.extend(
        mcp_tools.iter().map(|tool| format!("MCP tool: {tool}, if you grant it by name\n")),
    );
    text.extend(scripts.iter().map(|path| format!("script:   {path}\n")));
    text.extend(files.iter().map(|path| format!("file:     {path}\n")));
    // The bar keeps the text from passing for the host's own lines.
    *text += "\n";
    text.extend(skill.text.lines().map(|line| format!("| {line}\n")));
    all["skill"] = json!(skill);
}
