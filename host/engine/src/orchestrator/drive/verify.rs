//! Runs a check, or a repository's set-up.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;

use super::report_files::ReportFiles;
use hermes_core::checkpoint::CheckFailure;
use hermes_git::off_thread;
use hermes_sandbox::launch::{Launcher, read_tail};
use hermes_util::clock::{spoken, within};
use hermes_util::text::{one_line, printable};
use hermes_verdict::CheckRun;

#[derive(Clone)]
pub struct Verify {
    /// The purpose is `check` or `set-up`.
    pub purpose: &'static str,
    pub command: String,
    /// This is the command as the user has written it, before any folder in it was replaced.
    pub shown_command: String,
    pub dir: PathBuf,
    pub limit: Duration,
    pub launcher: Launcher,
    pub variables: Vec<(&'static str, OsString)>,
    /// The command writes its JUnit XML here, counted from `dir`.
    pub report: Option<String>,
    /// The folder is a worktree or a copy of these, whose files the command must not use.
    pub origins: Vec<PathBuf>,
}

impl Verify {
    pub fn new(
        purpose: &'static str,
        command: &str,
        dir: &Path,
        limit: Duration,
        launcher: &Launcher,
    ) -> Self {
        Self {
            purpose,
            command: command.into(),
            shown_command: command.into(),
            dir: dir.into(),
            limit,
            launcher: launcher.clone(),
            variables: Vec::new(),
            report: None,
            origins: Vec::new(),
        }
    }

    /// Runs the command, and reads its report. The output of a pass is not worth keeping.
    pub async fn check(&self) -> CheckRun {
        let run = self.check_with_output().await;
        if run.has_passed() { CheckRun { output: String::new(), ..run } } else { run }
    }

    pub async fn check_with_output(&self) -> CheckRun {
        let Some(pattern) = self.report.clone() else { return self.exit().await };
        let dir = self.dir.clone();
        let files = off_thread(move || Ok(ReportFiles::before_check(&dir, &pattern))).await;
        let run = self.exit().await;
        let read = off_thread(move || Ok(files?.read())).await;
        match read.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(report) => run.with_report(report, &self.subject()),
            Err(problem) => CheckRun { report_problem: Some(problem), ..run },
        }
    }

    fn subject(&self) -> String {
        format!("the {} `{}`", self.purpose, one_line(&self.shown_command, 200))
    }

    async fn exit(&self) -> CheckRun {
        let watched = self.launcher.sandbox.as_ref().map(|sandbox| (sandbox, sandbox.mark()));
        let (mut tail, start) = (Vec::new(), std::time::Instant::now());
        let ended = self.execute(&mut tail).await;
        let duration = start.elapsed();
        let printed = String::from_utf8_lossy(&tail).into_owned();
        let (how, cannot_start) = match &ended {
            Ok(Some(status)) if status.success() => {
                return CheckRun { output: printed, duration, ..CheckRun::default() };
            }
            Ok(Some(status)) => {
                (format!("failed ({status})"), matches!(status.code(), Some(126 | 127)))
            }
            Ok(None) => (format!("timed out after {}", spoken(self.limit)), false),
            Err(error) => (format!("could not be run: {error}"), true),
        };
        let shown = &tail[tail.len().saturating_sub(SHOWN_BYTES)..];
        let output = printable(String::from_utf8_lossy(shown).trim_end());
        let failure = CheckFailure {
            reason: format!("{} {how}", self.subject()),
            output: if output.is_empty() { "(no output)".into() } else { output },
            cannot_start,
        };
        let mut hints =
            watched.map_or(Vec::new(), |(it, mark)| it.hints(mark, &self.command, &printed));
        hints.extend(hint_at_odd_space(&self.shown_command));
        CheckRun {
            failure: Some(failure),
            hints,
            output: printed,
            duration,
            has_timed_out: matches!(ended, Ok(None)),
            ..CheckRun::default()
        }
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

/// A command that was copied from a web page often has a no-break space, which no message shows.
fn hint_at_odd_space(command: &str) -> Option<String> {
    let space = command.chars().find(|letter| letter.is_whitespace() && !letter.is_ascii())?;
    Some(format!(
        "The command has a special space (U+{:04X}), which the shell takes for a letter. Type a \
         plain space in its place.",
        u32::from(space)
    ))
}

const KEPT_BYTES: usize = 200_000;
const SHOWN_BYTES: usize = 4000;
