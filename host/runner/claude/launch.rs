//! How the CLI is started.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Map, json};
use tempfile::NamedTempFile;

use crate::config::McpServer;
use crate::launch::Launcher;
use crate::model::agent::mcp_server_of;
use crate::runner::RunSpec;
use crate::runner::pipes::{self, Process};

/// Earlier versions expand `@file` and `/command` in a prompt, whatever they are told.
const OLDEST_VERSION: [u64; 3] = [2, 1, 248];

pub enum Start<'a> {
    New(&'a str),
    Resume(&'a str),
}

/// The process, and a file that must last as long as it does.
pub async fn start(
    binary: &Path,
    spec: &RunSpec,
    start: Start<'_>,
    budget_usd: f64,
) -> Result<(Process, Option<NamedTempFile>), String> {
    let mcp_config = mcp_config(spec).map_err(|error| {
        format!("Cannot write the MCP settings to a temporary file: {error}. Check TMPDIR.")
    })?;
    let arguments = arguments(spec, start, budget_usd);
    let command = || {
        let mut command = spec.launcher.command(binary, &spec.dir);
        // This one is the same as `--bare`, which silently turns off the gate's hook.
        command.env_remove("CLAUDE_CODE_SIMPLE").env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        if spec.confined {
            // The status of a repository above the folder would name files outside it.
            command.env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
        }
        command.args(&arguments);
        if let Some(file) = &mcp_config {
            command.arg("--mcp-config").arg(file.path());
        }
        command
    };
    let process = Process::start(&spec.launcher, command).await;
    Ok((process.map_err(|error| cannot_start(binary, &error))?, mcp_config))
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

pub fn check_version(text: &str) -> Result<(), String> {
    let version = text.trim().split([' ', '-', '+', '\n']).next().unwrap_or_default();
    let numbers: Result<Vec<u64>, _> = version.split('.').map(str::parse).collect();
    match numbers {
        Ok(numbers) if numbers.len() == 3 && numbers[..] < OLDEST_VERSION[..] => {
            let oldest = OLDEST_VERSION.map(|number| number.to_string()).join(".");
            Err(format!(
                "claude {version} is too old: before version {oldest} it cannot be told to take a \
                 prompt as plain text. Run `claude update`."
            ))
        }
        _ => Ok(()),
    }
}

/// No tool is approved here: only the gate's answer approves one, so without the hook all fail.
fn arguments(spec: &RunSpec, start: Start, budget_usd: f64) -> Vec<String> {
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
    arguments.push(format!("--max-budget-usd={budget_usd}"));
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

/// In a private file, because the settings may hold keys and a command line is public.
fn mcp_config(spec: &RunSpec) -> io::Result<Option<NamedTempFile>> {
    if spec.mcp_servers.is_empty() {
        return Ok(None);
    }
    let entry = |server: &McpServer| match &server.url {
        Some(url) => json!({ "type": "http", "url": url, "headers": server.headers }),
        None => json!({ "command": server.command, "args": server.args, "env": server.env }),
    };
    let servers: Map<_, _> =
        spec.mcp_servers.iter().map(|(name, it)| (name.clone(), entry(it))).collect();
    let mut file = NamedTempFile::with_suffix(".json")?;
    file.write_all(json!({ "mcpServers": servers }).to_string().as_bytes())?;
    Ok(Some(file))
}

fn cannot_start(binary: &Path, error: &io::Error) -> String {
    pipes::cannot_start(binary, error, "npm install -g @anthropic-ai/claude-code", "--claude-bin")
}
