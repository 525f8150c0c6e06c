//! Runs an agent's process that speaks JSON, a line at a time.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::RunSpec;
use super::lines::{BadLine, Lines, object};
use hermes_sandbox::launch::{Launcher, Tree, read_tail};
use hermes_util::error::{SHORTAGE_CURE, is_shortage};
use hermes_util::files::make_private_dir;
use hermes_util::text::{one_line, regex};

pub struct Process {
    tree: Tree,
    /// A tokio task does the writing, so that a CLI that does not read cannot block the host.
    stdin: Option<mpsc::UnboundedSender<Value>>,
    stdout: ChildStdout,
    stderr: JoinHandle<Vec<u8>>,
    lines: Lines,
    ready: VecDeque<Result<String, BadLine>>,
    strays: u32,
    last_stray: Option<String>,
}

/// An exit says how a process ended.
pub struct Exit {
    pub was_killed: bool,
    description: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.description)
    }
}

/// Returns the agent's TMPDIR, so that what the agent and its commands leave there goes with the
/// run.
pub fn temporary_folder(spec: &RunSpec) -> Result<PathBuf, String> {
    if spec.is_sandboxed() {
        return Ok("/tmp".into());
    }
    let folder = spec.scratch.join("tmp");
    make_private_dir(&folder).map_err(|error| cannot_write(&folder, &error))?;
    Ok(folder)
}

pub fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("Cannot write {}: {error}. Check TMPDIR and the free space.", path.display())
}

/// Returns what a program prints for `--version`, without what a wrapper prints before it.
pub async fn version(launcher: &Launcher, binary: &Path, dir: &Path) -> io::Result<String> {
    let command = || {
        let mut command = launcher.command(binary, dir);
        command.arg("--version").stdin(Stdio::null()).stderr(Stdio::null());
        Ok(command)
    };
    let (mut tree, mut printed) = (launcher.start(command).await?, Vec::new());
    if let Some(stdout) = tree.child.stdout.take() {
        _ = timeout(VERSION_TIME, stdout.take(64 << 10).read_to_end(&mut printed)).await;
    }
    tree.terminate();
    _ = tree.wait().await;
    let (printed, number) = (String::from_utf8_lossy(&printed), regex(r"\d+\.\d+\.\d+"));
    let line = printed.lines().rfind(|line| number.is_match(line));
    Ok(one_line(line.unwrap_or(&printed), 100))
}

/// Explains why a program cannot start. `install` is the command that installs the program, and
/// `setting` is where its path can be given.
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
        Ok(Self {
            tree,
            stdin: Some(sender),
            stdout,
            stderr,
            lines,
            ready,
            strays: 0,
            last_stray: None,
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

    /// Returns the next line, or `None` at the end. It is safe to cancel.
    pub async fn line(&mut self) -> Option<Result<String, BadLine>> {
        let mut chunk = [0; 8 << 10];
        while self.ready.is_empty() {
            let length = tokio::select! {
                biased;
                read = self.stdout.read(&mut chunk) => read.unwrap_or(0),
                // Something that could not be ended may hold the pipe open for ever.
                () = long_gone(&mut self.tree) => 0,
            };
            if length == 0 {
                // A line that the end cut short says less than the exit does.
                return self.lines.finish().filter(|line| object(line).is_ok()).map(Ok);
            }
            self.ready.extend(self.lines.feed(&chunk[..length]));
        }
        self.ready.pop_front()
    }

    /// Lets a line pass that is not the protocol's, such as a wrapper script's greeting, unless there
    /// have been too many. A message that follows such text on its line is read next.
    pub fn skip(&mut self, bad: BadLine, line: &str) -> Result<(), String> {
        self.strays += 1;
        match bad {
            BadLine::Junk(text) if self.strays <= MOST_STRAY_LINES => self.last_stray = Some(text),
            BadLine::Junk(_) => {
                return Err(format!("more than {MOST_STRAY_LINES} stray lines, and then {bad}"));
            }
            BadLine::Oversized => return Err(bad.to_string()),
        }
        if let Some(start @ 1..) = line.find("{\"")
            && object(&line[start..]).is_ok()
        {
            self.ready.push_front(Ok(line[start..].into()));
        }
        Ok(())
    }

    /// Waits until the process and its descendants are gone, and says how it ended.
    pub async fn reap(mut self) -> Exit {
        self.close_stdin();
        _ = timeout(LAST_WORDS, self.tree.wait()).await;
        self.terminate();
        let status = self.tree.wait().await;
        // A shell or a sandbox around the process reports a signal as an exit code.
        let was_killed = status.as_ref().is_ok_and(|status| {
            status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL)
        });
        let mut description = status.map_or_else(|error| error.to_string(), |it| it.to_string());
        let stderr = timeout(LAST_WORDS, self.stderr).await.ok().and_then(Result::ok);
        let said = one_line(&String::from_utf8_lossy(&stderr.unwrap_or_default()), 600);
        if let Some(said) = Some(said).filter(|said| !said.is_empty()).or(self.last_stray) {
            description += &format!("; it said: {said}");
        }
        Exit { was_killed, description }
    }
}

async fn long_gone(tree: &mut Tree) {
    _ = tree.wait().await;
    tokio::time::sleep(LAST_WORDS).await;
}

const MOST_STRAY_LINES: u32 = 1000;
const VERSION_TIME: Duration = Duration::from_secs(5);
const LAST_WORDS: Duration = Duration::from_millis(500);
