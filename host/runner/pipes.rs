//! An agent's process that speaks JSON, a line at a time.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::lines::{BadLine, Lines, object};
use crate::launch::{Launcher, Tree, read_tail};
use crate::util::error::{SHORTAGE_CURE, is_shortage};
use crate::util::text::one_line;

pub struct Process {
    tree: Tree,
    /// A task does the writing, so that a CLI that does not read cannot block the host.
    stdin: Option<mpsc::UnboundedSender<Value>>,
    stdout: ChildStdout,
    stderr: JoinHandle<Vec<u8>>,
    lines: Lines,
    ready: VecDeque<Result<String, BadLine>>,
}

/// The start of what a program prints for `--version`.
pub async fn version(launcher: &Launcher, binary: &Path, dir: &Path) -> io::Result<String> {
    let command = || {
        let mut command = launcher.command(binary, dir);
        command.arg("--version").stdin(Stdio::null()).stderr(Stdio::null());
        Ok(command)
    };
    let (mut tree, mut printed) = (launcher.start(command).await?, Vec::new());
    if let Some(stdout) = tree.child.stdout.take() {
        _ = timeout(VERSION_TIME, stdout.take(200).read_to_end(&mut printed)).await;
    }
    tree.terminate();
    _ = tree.wait().await;
    Ok(one_line(&String::from_utf8_lossy(&printed), 100))
}

/// `install` is the command that installs it, and `setting` is where its path can be given.
pub fn cannot_start(binary: &Path, error: &io::Error, install: &str, setting: &str) -> String {
    if is_shortage(error) {
        return format!("Cannot start `{}`: {error}. {SHORTAGE_CURE}.", binary.display());
    }
    let cause = match error.kind() {
        io::ErrorKind::NotFound if binary.components().count() == 1 => {
            "it was not found on PATH".into()
        }
        io::ErrorKind::NotFound => "it was not found".into(),
        _ => error.to_string(),
    };
    let how = if install.is_empty() { String::new() } else { format!(" with `{install}`") };
    format!(
        "Cannot start `{}`: {cause}. Install it{how}, or give its path to {setting}.",
        binary.display()
    )
}

impl Process {
    /// `command` is called again for each try.
    pub async fn start(
        launcher: &Launcher,
        mut command: impl FnMut() -> Command,
    ) -> io::Result<Self> {
        let piped = || {
            let mut command = command();
            command.stdin(Stdio::piped()).stderr(Stdio::piped());
            Ok(command)
        };
        let mut tree = launcher.start(piped).await?;
        let child = &mut tree.child;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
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
        Ok(Self { tree, stdin: Some(sender), stdout, stderr, lines, ready })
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
    pub async fn line(&mut self) -> Option<Result<String, BadLine>> {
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
                return self.lines.finish().filter(|line| object(line).is_ok()).map(Ok);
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

const VERSION_TIME: Duration = Duration::from_secs(5);
const LAST_WORDS: Duration = Duration::from_millis(500);
