//! One process of the CLI: its command line, its pipes and its end.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::lines::{BadLine, Lines};
use crate::agent::mcp_server_of;
use crate::config::McpServer;
use crate::process::{Tree, read_tail};
use crate::runner::RunSpec;
use crate::text::one_line;

/// Earlier versions expand `@file` and `/command` in a prompt, whatever they are told.
const OLDEST_VERSION: [u64; 3] = [2, 1, 248];

pub enum Start<'a> {
    New(&'a str),
    Resume(&'a str),
}

pub struct Process {
    tree: Tree,
    /// A task does the writing, so that a CLI that does not read cannot block the host.
    stdin: Option<mpsc::UnboundedSender<Value>>,
    stdout: ChildStdout,
    stderr: JoinHandle<Vec<u8>>,
    lines: Lines,
    ready: VecDeque<Result<Value, BadLine>>,
    _mcp_config: Option<NamedTempFile>,
}

impl Process {
    pub fn start(
        binary: &Path,
        spec: &RunSpec,
        start: Start,
        budget_usd: f64,
    ) -> Result<Self, String> {
        let mut command = command(binary, spec);
        command
            .args(arguments(spec, start, budget_usd))
            .stdin(Stdio::piped())
            .stderr(Stdio::piped());
        let mcp_config = mcp_config(spec).map_err(|error| {
            format!("Cannot write the MCP settings to a temporary file: {error}. Check TMPDIR.")
        })?;
        if let Some(file) = &mcp_config {
            command.arg("--mcp-config").arg(file.path());
        }
        let mut tree = Tree::spawn(command).map_err(|error| cannot_start(binary, &error))?;
        let child = &mut tree.child;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("The agent was started without its pipes.".into());
        };

        let (sender, mut outgoing) = mpsc::unbounded_channel::<Value>();
        tokio::spawn(async move {
            while let Some(line) = outgoing.recv().await
                && stdin.write_all(format!("{line}\n").as_bytes()).await.is_ok()
            {}
        });
        let stderr = tokio::spawn(async move {
            let mut tail = Vec::new();
            read_tail(stderr, &mut tail, 600).await;
            tail
        });
        let (lines, ready) = Default::default();
        Ok(Self {
            tree,
            stdin: Some(sender),
            stdout,
            stderr,
            lines,
            ready,
            _mcp_config: mcp_config,
        })
    }

    pub fn send(&self, line: Value) {
        if let Some(stdin) = &self.stdin {
            _ = stdin.send(line);
        }
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub fn terminate(&mut self) {
        self.tree.terminate();
    }

    /// The next line, or `None` at the end. It is safe to cancel.
    pub async fn line(&mut self) -> Option<Result<Value, BadLine>> {
        let mut chunk = [0; 8 << 10];
        while self.ready.is_empty() {
            let length = tokio::select! {
                biased;
                read = self.stdout.read(&mut chunk) => read.unwrap_or(0),
                // Something that could not be ended may hold the pipe open for ever.
                _ = async { (self.tree.wait().await, tokio::time::sleep(LAST_WORDS).await) } => 0,
            };
            if length == 0 {
                // A line that the end cut short says less than the exit does.
                return self.lines.finish().filter(Result::is_ok);
            }
            self.ready.extend(self.lines.feed(&chunk[..length]));
        }
        self.ready.pop_front()
    }

    /// Waits until it and its descendants are gone, and says how it went.
    pub async fn reap(mut self) -> String {
        self.close_stdin();
        _ = timeout(LAST_WORDS, self.tree.wait()).await;
        self.terminate();
        let status = self.tree.wait().await.map_or_else(|e| e.to_string(), |it| it.to_string());
        let stderr = timeout(LAST_WORDS, self.stderr).await.ok().and_then(Result::ok);
        match one_line(&String::from_utf8_lossy(&stderr.unwrap_or_default()), 600) {
            said if said.is_empty() => status,
            said => format!("{status}; it said: {said}"),
        }
    }
}

/// Refuses too old a CLI before it sees the prompt. One that gives no version is checked again
/// when it starts.
pub async fn check_installed_version(binary: &Path, spec: &RunSpec) -> Result<(), String> {
    let mut command = command(binary, spec);
    command.arg("--version").stdin(Stdio::null()).stderr(Stdio::null());
    let mut tree = Tree::spawn(command).map_err(|error| cannot_start(binary, &error))?;
    let mut printed = Vec::new();
    if let Some(stdout) = tree.child.stdout.take() {
        _ = timeout(VERSION_TIME, stdout.take(200).read_to_end(&mut printed)).await;
    }
    tree.terminate();
    _ = tree.wait().await;
    check_version(&String::from_utf8_lossy(&printed))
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

fn command(binary: &Path, spec: &RunSpec) -> Command {
    // A relative path means the host's folder. The task's folder must not supply the agent.
    let has_folder = binary.components().count() > 1;
    let absolute = std::path::absolute(binary).ok().filter(|_| has_folder);
    let mut command = Command::new(absolute.as_deref().unwrap_or(binary));
    command.current_dir(&spec.dir).stdout(Stdio::piped());
    for variable in &spec.hidden_variables {
        command.env_remove(variable);
    }
    // This one is the same as `--bare`, which silently turns off the gate's hook.
    command.env_remove("CLAUDE_CODE_SIMPLE");
    command.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    if spec.confined {
        // The status of a repository above the folder would name files outside it.
        command.env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
    }
    command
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
    let cause = match error.kind() {
        io::ErrorKind::NotFound if binary.components().count() == 1 => {
            "it was not found on PATH".into()
        }
        io::ErrorKind::NotFound => "it was not found".into(),
        _ => error.to_string(),
    };
    format!(
        "Cannot start `{}`: {cause}. Install it with `npm install -g @anthropic-ai/claude-code`, \
         or pass its path to --claude-bin.",
        binary.display()
    )
}

const VERSION_TIME: Duration = Duration::from_secs(5);
const LAST_WORDS: Duration = Duration::from_millis(500);
