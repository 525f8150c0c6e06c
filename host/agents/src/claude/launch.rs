//! Starts the CLI.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::settings::Settings;
use crate::RunSpec;
use crate::pipes::{self, Process};
use hermes_config::{ClaudeSettings, McpServer};
use hermes_core::agent::mcp_server_of;
use hermes_sandbox::launch::{Launcher, Vetting};
use hermes_util::files;

/// Earlier versions run a tool when its hook fails, whatever they are told.
const OLDEST_VERSION: [u64; 3] = [2, 1, 317];

pub enum Start<'a> {
    New(&'a str),
    Resume(&'a str),
}

pub async fn start(
    binary: &Path,
    spec: &RunSpec,
    settings: &Settings,
    start: Start<'_>,
    budget_usd: Option<f64>,
) -> Result<Process, String> {
    let temporary = pipes::temporary_folder(spec)?;
    let bare_command = || {
        let mut command = spec.launcher.command(binary, &spec.dir);
        // `CLAUDE_CODE_SIMPLE` is the same as `--bare`, which silently turns off the gate's hook.
        command.env_remove("CLAUDE_CODE_SIMPLE").env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        command.env("TMPDIR", &temporary).env("CLAUDE_CODE_TMPDIR", &temporary);
        if spec.confined {
            // The status of a repository above the folder would name files outside it.
            command.env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
        }
        // A relative `CLAUDE_CONFIG_DIR` would otherwise mean a folder of the task's.
        if !spec.is_sandboxed()
            && std::env::var_os("CLAUDE_CONFIG_DIR").is_some_and(|folder| !folder.is_empty())
        {
            command.envs(ClaudeSettings::user_folder().map(|it| ("CLAUDE_CONFIG_DIR", it)));
        }
        command
    };
    let settings = private_file(spec, "settings.json", &settings.file(spec, &bare_command()))?;
    let servers = mcp_config(spec).map(|it| private_file(spec, "mcp.json", &it)).transpose()?;
    let arguments = arguments(spec, start, budget_usd);
    let command = || {
        let mut command = bare_command();
        command.args(&arguments).arg("--settings").arg(&settings);
        if let Some(servers) = &servers {
            command.arg("--mcp-config").arg(servers);
        }
        command
    };
    Process::start(&spec.launcher, command).await.map_err(|error| cannot_start(binary, &error))
}

/// Refuses too old a CLI before it sees the prompt. One that gives no version is checked again
/// when it starts.
pub async fn installed_version(
    binary: &Path,
    dir: &Path,
    launcher: &Launcher,
) -> Result<String, String> {
    let version = pipes::version(launcher, binary, dir).await;
    let version = version.map_err(|error| cannot_start(binary, &error))?;
    check_version(&version).map(|()| version)
}

/// Refuses too old a CLI for a run. The check is skipped while an earlier answer holds.
pub async fn require_version(binary: &Path, spec: &RunSpec) -> Result<(), String> {
    let (demand, cache) = (format!("{OLDEST_VERSION:?}"), spec.launcher.cache.as_ref());
    let vetting = cache.and_then(|cache| Vetting::of(binary, &demand, cache));
    if vetting.as_ref().is_some_and(Vetting::has_passed) {
        return Ok(());
    }
    let version = installed_version(binary, &spec.dir, &spec.launcher).await?;
    // A binary that has given no version may only have been slow.
    if let Some(vetting) = vetting.filter(|it| it.is_wrapper() || !version.is_empty()) {
        vetting.pass();
    }
    Ok(())
}

pub fn check_version(text: &str) -> Result<(), String> {
    let version = text.trim().split([' ', '-', '+', '\n']).next().unwrap_or_default();
    let numbers: Result<Vec<u64>, _> = version.split('.').map(str::parse).collect();
    match numbers {
        Ok(numbers) if numbers.len() == 3 && numbers[..] < OLDEST_VERSION[..] => {
            let oldest = OLDEST_VERSION.map(|number| number.to_string()).join(".");
            Err(format!(
                "claude {version} is too old: before version {oldest} it runs a tool even when \
                 the gate's hook fails. Run `claude update`."
            ))
        }
        _ => Ok(()),
    }
}

/// Returns the CLI's arguments, which approve no tool. Only the gate's answer approves one, so
/// without the hook all calls fail.
fn arguments(spec: &RunSpec, start: Start, budget_usd: Option<f64>) -> Vec<String> {
    let fixed = "--print --verbose --output-format stream-json --input-format stream-json \
                 --include-partial-messages --disable-slash-commands --permission-prompts=none";
    let mut arguments: Vec<String> = fixed.split(' ').map(String::from).collect();
    let built_in: Vec<&str> = spec
        .tools
        .iter()
        .map(String::as_str)
        .filter(|tool| mcp_server_of(tool).is_none())
        .collect();
    arguments.push(format!("--tools={}", built_in.join(",")));
    arguments.extend(budget_usd.map(|usd| format!("--max-budget-usd={usd}")));
    match spec.trust_folder {
        true => arguments.push("--setting-sources=project,local".into()),
        false => arguments.extend(["--setting-sources=".into(), "--strict-mcp-config".into()]),
    }
    arguments.extend(spec.model.iter().map(|model| format!("--model={model}")));
    arguments.extend(match start {
        Start::New(id) => ["--session-id".into(), id.into()],
        Start::Resume(id) => ["--resume".into(), id.into()],
    });
    arguments
}

/// Writes the contents to a private file, since settings may hold keys and a command line is
/// public.
fn private_file(spec: &RunSpec, name: &str, contents: &Value) -> Result<PathBuf, String> {
    let path = spec.scratch.join(name);
    let file = files::private_file().write(true).truncate(true).open(&path);
    file.and_then(|mut file| file.write_all(contents.to_string().as_bytes()))
        .map_err(|error| pipes::cannot_write(&path, &error))?;
    Ok(spec.scratch_for_agent().join(name))
}

fn mcp_config(spec: &RunSpec) -> Option<Value> {
    let entry = |server: &McpServer| match &server.url {
        Some(url) => json!({ "type": "http", "url": url, "headers": server.headers }),
        None => json!({ "command": server.command, "args": server.args, "env": server.env }),
    };
    let servers: Map<_, _> =
        spec.mcp_servers.iter().map(|(name, it)| (name.clone(), entry(it))).collect();
    (!servers.is_empty()).then(|| json!({ "mcpServers": servers }))
}

fn cannot_start(binary: &Path, error: &io::Error) -> String {
    pipes::cannot_start(binary, error, "npm install -g @anthropic-ai/claude-code", "--claude-bin")
}
