//! Reads many blobs from a repository through one process, and holds none of them in memory.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};

use crate::git::Git;

pub struct Blobs {
    git: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Blobs {
    pub fn open(git: &Git) -> Result<Self> {
        let mut command = git.command(&["cat-file", "--batch"]).into_std();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut git = command.spawn().context("cannot start git")?;
        let questions = git.stdin.take().context("git has no input")?;
        let answers = BufReader::new(git.stdout.take().context("git has no output")?);
        Ok(Self { git, questions, answers })
    }

    /// Writes one blob to `target`. After an error, this reader cannot be used again.
    pub fn copy(&mut self, object: &str, target: &mut impl Write) -> Result<()> {
        self.copy_at_most(object, u64::MAX, target)
    }

    pub fn beginning(&mut self, object: &str, most_bytes: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_at_most(object, most_bytes, &mut bytes)?;
        Ok(bytes)
    }

    fn copy_at_most(
        &mut self,
        object: &str,
        most_bytes: u64,
        target: &mut impl Write,
    ) -> Result<()> {
        writeln!(self.questions, "{object}")?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
        let size: u64 = size.with_context(|| format!("the stored content {object} is lost"))?;
        let mut content = self.answers.by_ref().take(size);
        io::copy(&mut content.by_ref().take(most_bytes), target)?;
        io::copy(&mut content, &mut io::sink())?;
        ensure!(content.limit() == 0, "a part of the stored content {object} is lost");
        Ok(self.answers.read_exact(&mut [0])?)
    }

    pub fn read(&mut self, object: &str) -> Result<Vec<u8>> {
        self.beginning(object, u64::MAX)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        _ = self.git.kill();
        _ = self.git.wait();
    }
}

/// Returns the size of each of these blobs.
pub fn sizes<'a>(git: &Git, objects: impl Iterator<Item = &'a String>) -> Result<Vec<u64>> {
    let list: String = objects.map(|object| format!("{object}\n")).collect();
    let printed = git.feed(&["cat-file", "--batch-check=%(objectsize)"], list.as_bytes())?;
    let sizes = String::from_utf8_lossy(&printed).lines().map(str::parse).collect::<Result<_, _>>();
    sizes.context("a file's stored content is lost")
}
