//! Runs one program to its end, within a time limit. Any thread may wait for it.

use std::fs::File;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::version::check_version;
use hermes_util::clock::{spoken, within};
use hermes_util::text::one_line;

/// A call is one run of git, or of a program that runs git.
pub struct Call<'a> {
    /// Messages give the call this name.
    name: String,
    command: Command,
    input: &'a [u8],
    time_limit: Duration,
    most_bytes: u64,
}

/// This error says why a call has no answer.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("cannot start `{name}`: {cause}")]
    NotStarted { name: String, cause: io::Error },
    #[error("`{name}` failed: {complaint}")]
    Failed { name: String, complaint: String },
    #[error("`{name}` took over {}", spoken(*.limit))]
    TooSlow { name: String, limit: Duration },
    #[error("`{name}` printed over {} bytes", .beginning.len())]
    TooLong { name: String, beginning: Vec<u8> },
    #[error(
        "the git on PATH is too old ({found}), and would run a repository's hooks outside the \
         sandbox. Install git {needed} or later"
    )]
    TooOld { found: String, needed: String },
    #[error("cannot wait for git: {0}")]
    Waiting(#[from] io::Error),
}

impl<'a> Call<'a> {
    pub(crate) fn new(name: String, mut command: Command, time_limit: Duration) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C is for the host, which still has a snapshot to take.
        command.process_group(0).kill_on_drop(true);
        Self { name, command, input: &[], time_limit, most_bytes: u64::MAX }
    }

    pub fn feeding(mut self, input: &'a [u8]) -> Self {
        self.command.stdin(Stdio::piped());
        Self { input, ..self }
    }

    pub fn reading_from(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Sends what the program prints to a file, so that the call returns none of it.
    pub fn writing_to(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    pub fn printing_at_most(self, most_bytes: u64) -> Self {
        Self { most_bytes, ..self }
    }

    /// Blocks until the program has ended, and returns what it printed.
    pub fn wait(self) -> Result<Vec<u8>, CallError> {
        block_on(self.printed())
    }

    /// Returns the first bytes that the program prints, and ends it if it has more.
    pub fn beginning(self, most_bytes: u64) -> Result<Vec<u8>, CallError> {
        match self.printing_at_most(most_bytes).wait() {
            Err(CallError::TooLong { beginning, .. }) => Ok(beginning),
            whole => whole,
        }
    }

    /// Returns what the program printed. Dropping the future kills the program.
    pub(crate) async fn printed(self) -> Result<Vec<u8>, CallError> {
        let (name, limit) = (self.name.clone(), self.time_limit);
        let work = async {
            check_version().await?;
            self.execute().await
        };
        within(limit, work).await.unwrap_or(Err(CallError::TooSlow { name, limit }))
    }

    /// Runs the program with no time limit, whatever git's version is.
    pub(crate) async fn execute(self) -> Result<Vec<u8>, CallError> {
        let Self { name, mut command, input, most_bytes, .. } = self;
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(cause) => return Err(CallError::NotStarted { name, cause }),
        };
        let (stdin, mut stdout, mut stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program that stops reading says why by its exit status.
                _ = stdin.write_all(input).await;
            }
            Ok(())
        };
        let listen = async {
            let mut printed = read_up_to(most_bytes.saturating_add(1), stdout.as_mut()).await?;
            if printed.len() as u64 > most_bytes {
                printed.pop();
                return Err(CallError::TooLong { name: name.clone(), beginning: printed });
            }
            Ok(printed)
        };
        let hear_complaint = async {
            let complaint = read_up_to(LONGEST_COMPLAINT, stderr.as_mut()).await?;
            // A full pipe would hold the program up.
            while !read_up_to(LONGEST_COMPLAINT, stderr.as_mut()).await?.is_empty() {}
            Ok(complaint)
        };
        let ((), printed, complaint) = tokio::try_join!(feed, listen, hear_complaint)?;
        if !child.wait().await?.success() {
            let complaint = one_line(&String::from_utf8_lossy(&complaint), 400);
            return Err(CallError::Failed { name, complaint });
        }
        Ok(printed)
    }
}

/// Runs the calls side by side, and returns what each of them printed.
pub fn wait_for_all<const COUNT: usize>(
    calls: [Option<Call<'_>>; COUNT],
) -> Result<[Vec<u8>; COUNT], CallError> {
    let each = calls.map(async |call| match call {
        Some(call) => call.printed().await,
        None => Ok(Vec::new()),
    });
    let mut outputs = block_on(try_join_all(each))?.into_iter();
    Ok(std::array::from_fn(|_| outputs.next().unwrap_or_default()))
}

/// Runs the work on a thread and a runtime of its own. The caller's thread may have no runtime, or
/// be a runtime's worker, on which tokio refuses to block.
fn block_on<T: Send>(
    work: impl Future<Output = Result<T, CallError>> + Send,
) -> Result<T, CallError> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

async fn read_up_to(most_bytes: u64, pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(most_bytes).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

const LONGEST_COMPLAINT: u64 = 64 << 10;

#[cfg(test)]
mod tests {
    use std::io::{Seek, read_to_string};

    use super::*;

    fn shell<'a>(script: &str, time_limit: Duration) -> Call<'a> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Call::new("sh".into(), command, time_limit)
    }

    const AMPLE: Duration = Duration::from_mins(1);

    #[test]
    fn a_thread_with_no_runtime_can_feed_more_than_a_pipe_holds() {
        let input = vec![b'x'; 1 << 20];
        assert_eq!(shell("tee /dev/stderr", AMPLE).feeding(&input).wait().unwrap(), input);
    }

    #[tokio::test]
    async fn a_runtimes_only_worker_can_wait() {
        let printed = wait_for_all([Some(shell("printf one", AMPLE)), None]).unwrap();
        assert_eq!(printed, [b"one".to_vec(), Vec::new()]);
    }

    #[test]
    fn a_file_carries_one_calls_output_to_the_next() {
        let [mut first, mut second] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        shell("printf pack", AMPLE).writing_to(first.try_clone().unwrap()).wait().unwrap();
        first.rewind().unwrap();
        let copy = shell("cat", AMPLE).reading_from(first).writing_to(second.try_clone().unwrap());
        assert!(copy.wait().unwrap().is_empty());
        second.rewind().unwrap();
        assert_eq!(read_to_string(second).unwrap(), "pack");
    }

    #[test]
    fn an_endless_output_has_a_beginning() {
        assert_eq!(shell("exec yes", AMPLE).beginning(3).unwrap(), b"y\ny");
    }

    #[test]
    fn each_way_to_fail_has_its_own_error() {
        let why = |call: Call| call.wait().unwrap_err().to_string();
        assert_eq!(why(shell("echo no >&2; exit 1", AMPLE)), "`sh` failed: no");
        assert_eq!(why(shell("exec yes", AMPLE).printing_at_most(9)), "`sh` printed over 9 bytes");
        assert_eq!(why(shell("exec sleep 60", Duration::from_millis(50))), "`sh` took over 50ms");
    }
}
