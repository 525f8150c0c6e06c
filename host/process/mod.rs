//! Starts a program so that nothing it starts outlives it, and nothing else is ever signalled.

#[cfg(not(target_os = "linux"))]
mod group;
#[cfg(target_os = "linux")]
mod keeper;

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

#[cfg(not(target_os = "linux"))]
use self::group::Leash;
#[cfg(target_os = "linux")]
use self::keeper::Leash;

/// A program and its descendants. Dropping it ends them all.
pub struct Tree {
    pub child: Child,
    leash: Option<Leash>,
}

impl Tree {
    pub fn spawn(command: Command) -> io::Result<Self> {
        let (child, leash) = Leash::spawn(command)?;
        Ok(Self { child, leash: Some(leash) })
    }

    /// Sends SIGTERM, and SIGKILL to whatever ignores it.
    pub fn terminate(&mut self) {
        self.leash = None;
    }

    /// Waits for the program's end, which is also the end of its descendants.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await;
        self.terminate();
        status
    }
}

/// A relative path means the host's folder. The task's folder must not supply the program.
pub fn command_in(binary: &Path, dir: &Path, hidden_variables: &[String]) -> Command {
    let absolute = std::path::absolute(binary).ok().filter(|_| binary.components().count() > 1);
    let mut command = Command::new(absolute.as_deref().unwrap_or(binary));
    command.current_dir(dir).stdout(Stdio::piped());
    for variable in hidden_variables {
        command.env_remove(variable);
    }
    command
}

/// Reads to the end, and keeps the last `limit` bytes in `tail`.
pub async fn read_tail(mut stream: impl AsyncRead + Unpin, tail: &mut Vec<u8>, limit: usize) {
    let mut chunk = vec![0; 16 << 10];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        tail.extend(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(limit));
    }
}

/// How long a program has between SIGTERM and SIGKILL.
const GRACE_MS: u16 = 3000;
