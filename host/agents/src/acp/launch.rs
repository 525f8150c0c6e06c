//! Prepares what an ACP agent is started with in one run.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::calls::KINDS;
use crate::{RunSpec, pipes};
use hermes_config::Profile;
use hermes_util::files::{expand_tilde, write_atomically};
use hermes_util::json::merge;
use hermes_util::plain_text::{USUAL_LIMIT, read_text};

/// Returns the profile, with the run's MCP tools among its `tools` under each name that agents give
/// them.
pub fn with_mcp_tools(profile: &Profile, spec: &RunSpec) -> Profile {
    let mut profile = profile.clone();
    for tool in spec.tools.iter().filter(|_| !profile.no_mcp) {
        let Some((server, name)) = tool.strip_prefix("mcp__").and_then(|it| it.split_once("__"))
        else {
            continue;
        };
        let spellings = [
            format!("{server}_{name}"),
            format!("mcp_{server}_{name}"),
            format!("mcp.{server}.{name}"),
            tool.clone(),
        ];
        for spelling in spellings {
            profile.tools.entry(spelling).or_insert_with(|| tool.clone());
        }
    }
    profile
}

pub fn missing_tool<'a>(profile: &Profile, spec: &'a RunSpec) -> Option<&'a String> {
    spec.tools.iter().find(|tool| {
        !profile.tools.values().any(|it| it == *tool)
            && !KINDS.iter().any(|(_, tools)| tools.contains(&tool.as_str()))
    })
}

pub struct Launch {
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

impl Launch {
    /// Prepares the agent's arguments and variables, and writes the profile's files.
    pub fn prepare(profile: &Profile, spec: &RunSpec) -> Result<Self, String> {
        for (name, text) in &profile.files {
            let path = spec.scratch.join(name);
            write_atomically(&path, text.as_bytes())
                .map_err(|it| pipes::cannot_write(&path, &it))?;
        }
        let placed =
            |text: &String| text.replace("{scratch}", &spec.scratch_for_agent().to_string_lossy());
        let temporary = pipes::temporary_folder(spec)?.to_string_lossy().into_owned();
        let mut variables = defaults(profile, spec)?;
        variables.insert("TMPDIR".into(), temporary);
        variables.extend(profile.env.iter().map(|(name, value)| (name.clone(), placed(value))));
        for name in &profile.random_env {
            variables.insert(name.clone(), uuid::Uuid::new_v4().simple().to_string());
        }
        if let Some(variable) = &profile.settings_env {
            variables.insert(variable.clone(), settings(profile, spec, variable)?.to_string());
        }
        Ok(Self { arguments: profile.args.iter().map(placed).collect(), variables })
    }
}

/// Returns the values for variables that the host's environment does not have.
fn defaults(profile: &Profile, spec: &RunSpec) -> Result<BTreeMap<String, String>, String> {
    let blank = |name: &String| (name.clone(), String::new());
    let mut variables: BTreeMap<_, _> = profile.pinned_env.iter().map(blank).collect();
    let mut files = profile.env_files.iter().map(|file| expand_tilde(file));
    if let Some(file) = files.find(|file| file.is_file()) {
        let text = read_text(&file, USUAL_LIMIT).map_err(|error| format!("{error}."))?;
        variables.extend(super::env_file::variables_in(&text));
    }
    variables.retain(|name, _| {
        std::env::var_os(name).is_none() && !spec.hidden_variables.contains(name)
    });
    Ok(variables)
}

fn settings(profile: &Profile, spec: &RunSpec, variable: &str) -> Result<Value, String> {
    let own = profile.env.get(variable).cloned().or_else(|| std::env::var(variable).ok());
    let settings = own.as_deref().unwrap_or("{}").parse().ok().filter(Value::is_object);
    let mut settings = settings
        .ok_or_else(|| format!("{variable} is not a JSON object. Correct it, or unset it."))?;
    // None of the operator's own permissions may let a call bypass the gate.
    let mut ours = profile.settings.clone();
    if let Some(key) = &profile.permissions_key {
        settings[key] = Value::Null;
        let rule = |tool| if spec.tools.contains(tool) { "ask" } else { "deny" };
        let rules: Map<_, _> =
            profile.tools.iter().map(|(name, tool)| (name.clone(), rule(tool).into())).collect();
        merge(&mut ours, &json!({ key: rules }));
    }
    merge(&mut settings, &ours);
    Ok(settings)
}
