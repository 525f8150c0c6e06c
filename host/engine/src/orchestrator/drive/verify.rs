//! Runs a check, or a repository's set-up.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use regex::Captures;
use tokio::net::unix::pipe::Receiver;

use hermes_core::checkpoint::CheckFailure;
use hermes_git::Replica;
use hermes_sandbox::launch::{Launcher, read_tail};
use hermes_util::clock::{spoken, within};
use hermes_util::text::{one_line, printable, regex};

#[derive(Clone)]
pub struct Verify {
    /// The purpose is `check` or `set-up`.
    pub purpose: &'static str,
    pub command: String,
    pub dir: PathBuf,
    pub limit: Duration,
    pub launcher: Launcher,
    pub variables: Vec<(&'static str, OsString)>,
}

pub enum Ran {
    Passed,
    Failed(CheckFailure),
}

impl Verify {
    /// Returns the same command, set to run in a copy of the folder `root`.
    pub fn in_copy(&self, root: &Path, replica: &Replica) -> Self {
        let mut moved = self.clone();
        moved.dir = replica.root.join(self.dir.strip_prefix(root).unwrap_or(Path::new("")));
        // A command may name the folder, and a sibling folder's name may start with that name.
        let original =
            regex(&format!(r#"{}([/\s"';&|)]|$)"#, regex::escape(&root.to_string_lossy())));
        let copy = |found: &Captures| format!("{}{}", replica.root.display(), &found[1]);
        moved.command = original.replace_all(&self.command, copy).into();
        if PYTHON_PROJECT.iter().any(|file| moved.dir.join(file).exists()) {
            // An editable install points to the original folder, and uv would make it point to the
            // copy for good.
            let sources = Some(moved.dir.join("src")).filter(|it| it.is_dir());
            let mut search = OsString::from(sources.unwrap_or(moved.dir.clone()));
            if let Some(own) = std::env::var_os("PYTHONPATH") {
                search.extend([":".as_ref(), &*own]);
            }
            moved.variables.extend([("PYTHONPATH", search), ("UV_NO_SYNC", "1".into())]);
        }
        if self.command.contains("pip install") {
            moved.variables.push(("PIP_DRY_RUN", "1".into()));
        }
        match &self.launcher.sandbox {
            Some(sandbox) => moved.launcher.sandbox = Some(sandbox.with_copy(replica.place())),
            // Cargo would take what it has built for the copy to be the original's too.
            None if std::env::var_os(CARGO_OUTPUT).is_some() => {
                moved.variables.push((CARGO_OUTPUT, replica.root.join("target").into()));
            }
            None => {}
        }
        moved
    }

    pub async fn run(&self) -> Ran {
        let mut tail = Vec::new();
        let (how, cannot_start) = match self.execute(&mut tail).await {
            Ok(Some(status)) if status.success() => return Ran::Passed,
            Ok(Some(status)) => {
                (format!("failed ({status})"), matches!(status.code(), Some(126 | 127)))
            }
            Ok(None) => (format!("timed out after {}", spoken(self.limit)), false),
            Err(error) => (format!("could not be run: {error}"), true),
        };
        let output = printable(String::from_utf8_lossy(&tail).trim_end());
        Ran::Failed(CheckFailure {
            reason: format!("the {} `{}` {how}", self.purpose, one_line(&self.command, 200)),
            output: if output.is_empty() { "(no output)".into() } else { output },
            cannot_start,
        })
    }

    /// Runs the command, and returns its exit status unless the time ran out.
    async fn execute(&self, tail: &mut Vec<u8>) -> io::Result<Option<ExitStatus>> {
        let mut printed = None;
        let command = || {
            // One pipe for both streams keeps their lines in order.
            let (reader, writer) = io::pipe()?;
            printed = Some(Receiver::from_owned_fd(OwnedFd::from(reader))?);
            let mut command = self.launcher.command("sh".as_ref(), &self.dir);
            command.arg("-c").arg(&self.command).envs(self.variables.clone());
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            Ok(command)
        };
        let mut tree = self.launcher.start(command).await?;
        let output = read_tail(printed.expect("the command has been made"), tail, KEPT_BYTES);
        let work = async { tokio::join!(tree.wait(), output).0 };
        let status = within(self.limit, work).await.transpose();
        tree.terminate();
        tree.wait().await?;
        status
    }
}

const KEPT_BYTES: usize = 4000;
const CARGO_OUTPUT: &str = "CARGO_TARGET_DIR";
const PYTHON_PROJECT: [&str; 2] = ["pyproject.toml", "setup.py"];
