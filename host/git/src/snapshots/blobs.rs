//! Reads many blobs from a vault through one process, and holds none of them in memory.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};

use super::vault::Vault;

pub struct Blobs {
    git: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Blobs {
    pub fn open(vault: &Vault) -> Result<Self> {
        let mut command = vault.git().command(&["cat-file", "--batch"]).into_std();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut git = command.spawn().context("cannot start git")?;
        let questions = git.stdin.take().context("git has no input")?;
        let answers = BufReader::new(git.stdout.take().context("git has no output")?);
        Ok(Self { git, questions, answers })
    }

    /// Writes one blob to `target`. After an error, this reader cannot be used again.
    pub fn copy(&mut self, object: &str, target: &mut impl Write) -> Result<()> {
        writeln!(self.questions, "{object}")?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
        let size: u64 = size.with_context(|| format!("the snapshots have lost {object}"))?;
        let copied = io::copy(&mut self.answers.by_ref().take(size), target)?;
        ensure!(copied == size, "the snapshots have only a part of {object}");
        Ok(self.answers.read_exact(&mut [0])?)
    }

    pub fn read(&mut self, object: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(object, &mut bytes)?;
        Ok(bytes)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        _ = self.git.kill();
        _ = self.git.wait();
    }
}

/// Returns the size of each of these blobs.
pub fn sizes<'a>(vault: &Vault, objects: impl Iterator<Item = &'a String>) -> Result<Vec<u64>> {
    let list: String = objects.map(|object| format!("{object}\n")).collect();
    let printed =
        vault.git().feed(&["cat-file", "--batch-check=%(objectsize)"], list.as_bytes())?;
    let sizes = String::from_utf8_lossy(&printed).lines().map(str::parse).collect::<Result<_, _>>();
    sizes.context("the snapshots have lost a file's content")
}
