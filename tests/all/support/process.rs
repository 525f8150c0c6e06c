use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::holds;

/// This process belongs to a test, and is killed when the test ends.
pub struct Running {
    pub child: Child,
    stdout: File,
    stderr: File,
}

#[derive(Debug)]
pub struct Done {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with_stderr(command, None)
    }

    pub fn start_with_stderr(command: &mut Command, terminal: Option<File>) -> Self {
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        command
            .stdout(stdout.try_clone().unwrap())
            .stderr(terminal.unwrap_or(stderr.try_clone().unwrap()));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn first_line(&mut self) -> String {
        wait_until("a first line", || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            assert!(!has_ended, "it ended: {}", self.stderr());
            contents(&self.stdout).contains('\n')
        });
        contents(&self.stdout).lines().next().unwrap().into()
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Done {
        let has_ended = poll(|| self.child.try_wait().unwrap().is_some());
        assert!(has_ended, "it never ended: {}", self.stderr());
        Done {
            code: self.child.wait().unwrap().code(),
            stdout: contents(&self.stdout),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Returns the outcome, which must have this status and the exit code that goes with it.
    #[track_caller]
    pub fn ends(self, status: &str) -> Value {
        let code = ["completed", "failed", "", "aborted", "awaiting-confirm"]
            .iter()
            .position(|it| *it == status);
        let outcome = self.exits(code.unwrap() as i32).json();
        assert_eq!(outcome["status"], status);
        outcome
    }

    /// Returns the outcome, which must have this status and exactly these kinds of intervention.
    #[track_caller]
    pub fn ends_after(self, status: &str, kinds: &[&str]) -> Value {
        let outcome = self.ends(status);
        let found: Vec<_> =
            outcome["interventions"].as_array().unwrap().iter().map(|it| &it["kind"]).collect();
        assert_eq!(found, kinds, "{outcome}");
        outcome
    }

    /// Returns the outcome of a run that was nudged as stuck, and completed. On a busy machine, a
    /// real agent stalls more often than its script says.
    #[track_caller]
    pub fn ends_after_stalls(self) -> Value {
        let outcome = self.ends("completed");
        let nudges = outcome["interventions"].as_array().unwrap();
        assert!(!nudges.is_empty() && nudges.iter().all(|it| it["kind"] == "stuck"), "{outcome}");
        outcome
    }

    /// Asserts a usage error whose message holds these parts.
    #[track_caller]
    pub fn refuses(self, parts: &[&str]) {
        holds(self.exits(2).stderr, parts);
    }
}

/// Waits until the condition holds. The time limit only turns a hang into a failure, and no test
/// measures time with it.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(condition), "gave up waiting for {what}");
}

fn poll(mut condition: impl FnMut() -> bool) -> bool {
    // Outside CI, somebody is waiting to hear of the failure.
    let patience = Duration::from_secs(if std::env::var_os("CI").is_some() { 240 } else { 60 });
    let (mut waited, mut last_look) = (Duration::ZERO, Instant::now());
    while waited < patience {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(10));
        waited += std::mem::replace(&mut last_look, Instant::now()).elapsed().div_f64(slowdown());
    }
    false
}

/// Returns how many processes share each core. All work takes about that many times as long, so
/// time counts that much less.
fn slowdown() -> f64 {
    let loads = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let load: f64 = loads.split(' ').next().and_then(|it| it.parse().ok()).unwrap_or_default();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (load / cores as f64).max(1.0)
}

/// Says whether a process is alive, given its id as a script wrote it to a file.
pub fn is_alive(pid: &str) -> bool {
    let pid: u32 = pid.trim().parse().unwrap();
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
