//! Starts a program so that nothing it starts outlives it, and nothing else is ever signalled.

mod deadline;
#[cfg(not(target_os = "linux"))]
mod group;
#[cfg(target_os = "linux")]
mod keeper;
pub mod lookup;
mod strays;
mod vetted;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::Retryable;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

pub use self::deadline::Deadline;
#[cfg(not(target_os = "linux"))]
use self::group::Leash;
#[cfg(target_os = "linux")]
use self::keeper::Leash;
pub use self::strays::Keepers;
pub use self::vetted::Vetting;
use crate::{Sandbox, Tether};
use hermes_git::{LEFT_BY_GIT, Starter};
use hermes_util::clock::{every, within};
use hermes_util::error::is_shortage;

/// A launcher starts every process of one task.
#[derive(Clone, Debug, Default)]
pub struct Launcher {
    /// No process inherits these variables.
    pub hidden_variables: Vec<String>,
    /// This locked file stays open until the last process is gone, even if the host dies first.
    pub presence: Option<Arc<File>>,
    /// Every process ends at this deadline, whatever has become of the host.
    pub deadline: Option<Deadline>,
    /// The launcher goes on trying for this long while the system is short of descriptors,
    /// processes or memory.
    pub patience: Duration,
    /// Every process goes into this sandbox.
    pub sandbox: Option<Sandbox>,
    /// Each [`Vetting`] is kept in this folder. Without the folder, a program is asked for its
    /// version each time.
    pub cache: Option<PathBuf>,
    pub keepers: Keepers,
}

impl Launcher {
    /// Makes the command for a program. A relative path counts from the host's folder, since the
    /// task's folder must not supply the program.
    pub fn command(&self, binary: &Path, dir: &Path) -> Command {
        if let Some(sandbox) = &self.sandbox {
            let mut command = sandbox.command(binary, dir);
            command.stdout(Stdio::piped());
            return command;
        }
        let absolute = std::path::absolute(binary).ok().filter(|_| binary.components().count() > 1);
        let mut command = Command::new(absolute.as_deref().unwrap_or(binary));
        command.current_dir(dir).stdout(Stdio::piped());
        // Otherwise the agent's git could work on another repository than the gate has looked at.
        for variable in self.hidden_variables.iter().map(String::as_str).chain(LEFT_BY_GIT) {
            command.env_remove(variable);
        }
        command
    }

    /// Starts what `command` describes, and calls `command` again for each try.
    pub async fn start(
        &self,
        mut command: impl FnMut() -> io::Result<Command>,
    ) -> io::Result<Tree> {
        let mut spawn = || -> io::Result<Tree> {
            let mut command = command()?;
            let tether = self.sandbox.as_ref().map(|it| it.tether(&mut command)).transpose()?;
            let (child, leash) =
                Leash::spawn(command, self.presence.clone(), self.deadline.clone())?;
            let _entry = self.keepers.enter(child.id());
            Ok(Tree { child, leash: Some(leash), tether, _entry })
        };
        let patiently = (|| std::future::ready(spawn()))
            .retry(every(RETRY_PAUSE))
            .when(|error| is_shortage(error) && !self.patience.is_zero());
        let mut tree = match within(self.patience, patiently).await {
            Some(started) => started?,
            None => spawn()?,
        };
        if let (Some(sandbox), Some(tether)) = (&self.sandbox, &mut tree.tether) {
            sandbox.attach(tether, &mut tree.child).await?;
        }
        Ok(tree)
    }
}

#[async_trait]
impl Starter for Launcher {
    async fn run_to_end(
        &self,
        command: &(dyn Fn() -> Command + Sync),
    ) -> io::Result<(ExitStatus, Vec<u8>)> {
        let quiet = || {
            let mut command = command();
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
            Ok(command)
        };
        let (mut tree, mut complaint) = (self.start(quiet).await?, Vec::new());
        let stderr = tree.child.stderr.take().expect("it has been piped");
        let (status, ()) = tokio::join!(tree.wait(), read_tail(stderr, &mut complaint, 1000));
        Ok((status?, complaint))
    }
}

/// A tree is a program and its descendants. Dropping it ends them all.
pub struct Tree {
    pub child: Child,
    leash: Option<Leash>,
    tether: Option<Tether>,
    /// The tree's keeper counts among the launcher's for as long as this entry lives.
    _entry: Arc<Option<u32>>,
}

impl Tree {
    /// Sends SIGTERM, and SIGKILL to whatever ignores it.
    pub fn terminate(&mut self) {
        self.leash = None;
        if let Some(tether) = &self.tether {
            tether.let_go();
        }
    }

    /// Waits for the program's end, which is also the end of its descendants.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await;
        self.terminate();
        status
    }
}

/// Reads to the end, and keeps the last `limit` bytes in `tail`.
pub async fn read_tail(mut stream: impl AsyncRead + Unpin, tail: &mut Vec<u8>, limit: usize) {
    let mut chunk = vec![0; 16 << 10];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        tail.extend(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(limit));
    }
}

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A program has this long between SIGTERM and SIGKILL.
const GRACE_MS: u16 = 3000;
