//! Puts questions to git. The agent can write the repository's settings, so only subcommands that
//! read are used, nothing that the settings name is run, and the waiting has an end.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

type Question = (PathBuf, Vec<String>);

/// The queries serve one shell command, no part of which has run yet, so an answer stays true.
pub struct Queries<'a> {
    user_home: Option<&'a Path>,
    answers: RefCell<HashMap<Question, Option<Rc<str>>>>,
    time_left: Cell<Duration>,
    has_failed: Cell<bool>,
}

impl<'a> Queries<'a> {
    pub fn new(user_home: Option<&'a Path>) -> Self {
        let (answers, has_failed) = Default::default();
        Self { user_home, answers, time_left: Cell::new(LONGEST_WAIT), has_failed }
    }

    /// Says whether some question went without an answer.
    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    /// Returns what git prints, or `None` if git says no.
    pub fn ask(&self, dir: &Path, arguments: &[&str]) -> Option<Rc<str>> {
        if self.has_failed() {
            return None;
        }
        let question = (dir.into(), arguments.iter().map(|it| it.to_string()).collect());
        let mut answers = self.answers.borrow_mut();
        if answers.len() >= MOST_QUESTIONS {
            self.has_failed.set(true);
            return None;
        }
        answers.entry(question).or_insert_with(|| self.run(dir, arguments)).clone()
    }

    fn run(&self, dir: &Path, arguments: &[&str]) -> Option<Rc<str>> {
        let mut command = Command::new("git");
        command.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
        command.args(["--no-pager", "--no-optional-locks", "-C"]).arg(dir).args(arguments);
        // A partial clone would fetch a missing object, through a program of the settings' choice.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        command.envs(self.user_home.map(|home| ("HOME", home)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());

        let started = Instant::now();
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                // Without git, the agent's command fails too.
                self.has_failed.set(error.kind() != std::io::ErrorKind::NotFound);
                return None;
            }
        };
        let (stdout, (sender, printed)) = (child.stdout.take()?, channel());
        _ = std::thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            _ = stdout.take(LONGEST_ANSWER as u64).read_to_end(&mut bytes);
            sender.send(bytes)
        });
        let bytes = printed.recv_timeout(self.time_left.get()).ok();
        self.time_left.set(self.time_left.get().saturating_sub(started.elapsed()));
        let Some(bytes) = bytes.filter(|bytes| bytes.len() < LONGEST_ANSWER) else {
            self.has_failed.set(true);
            _ = child.kill();
            _ = child.wait();
            return None;
        };
        child.wait().ok()?.success().then(|| String::from_utf8_lossy(&bytes).trim().into())
    }
}

/// This limit applies to all of a command's questions together.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const MOST_QUESTIONS: usize = 64;
const LONGEST_ANSWER: usize = 512 << 10;
