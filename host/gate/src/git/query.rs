//! Puts questions to git. The agent can write the repository's settings, so only subcommands that
//! read are used, nothing that the settings name is run, and the waiting has an end.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use hermes_git::{CallError, Git};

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
        let mut git = Git::new("/".as_ref()).offline().within(self.time_left.get());
        if let Some(home) = self.user_home {
            git = git.with("HOME", home);
        }
        // With `-C`, git starts even if it cannot enter the folder, and then says no.
        let mut words = vec!["-C".as_ref(), dir.as_os_str()];
        words.extend(arguments.iter().map(OsStr::new));

        let started = Instant::now();
        let answer = git.call(&words).printing_at_most(LONGEST_ANSWER).wait();
        self.time_left.set(self.time_left.get().saturating_sub(started.elapsed()));
        match answer {
            Ok(printed) => Some(String::from_utf8_lossy(&printed).trim().into()),
            Err(CallError::Failed { .. }) => None,
            // Without git, the agent's command fails too.
            Err(CallError::NotStarted { cause, .. }) if cause.kind() == ErrorKind::NotFound => None,
            Err(_) => {
                self.has_failed.set(true);
                None
            }
        }
    }
}

/// This limit applies to all of a command's questions together.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const MOST_QUESTIONS: usize = 64;
const LONGEST_ANSWER: u64 = 512 << 10;
