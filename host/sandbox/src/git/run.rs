//! Runs git: outside on a real repository, or in an empty sandbox on a stand-in.

use std::collections::BTreeMap;
use std::io::{self, Seek, Write};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::Repository;
use crate::launch::lookup::find_program;
use crate::mounts::Mounts;
use crate::probe::Programs;
use crate::toolchains::share_program;
use hermes_util::text::one_line;

pub struct Git<'a> {
    command: Box<dyn Fn() -> Command + Sync + 'a>,
}

/// This holds a repository's refs and HEAD.
#[derive(Clone, Serialize, Deserialize)]
pub struct Refs {
    pub head: Head,
    /// Each full name maps to its object's id.
    pub all: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Head {
    Branch(String),
    Detached(String),
}

impl<'a> Git<'a> {
    /// No hook runs, and nothing is fetched.
    pub fn outside(repository: &'a Repository) -> Self {
        let command = move || {
            let mut command = Command::new("git");
            command.current_dir(&repository.top).arg("--git-dir").arg(&repository.git_dir);
            for setting in
                ["core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never"]
            {
                command.args(["-c", setting]);
            }
            for variable in
                ["GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"]
            {
                command.env_remove(variable);
            }
            command
        };
        Self { command: Box::new(command) }
    }

    /// Runs git in an empty sandbox, where `mounts` has the stand-in at `git_dir`. Whatever the
    /// stand-in holds can reach nothing else.
    pub fn inside(programs: &'a Programs, mut mounts: Mounts, git_dir: &'a str) -> Self {
        let git = find_program("git".as_ref()).unwrap_or_else(|| "git".into());
        share_program(&mut mounts, &git);
        let command = move || {
            let mut command = programs.command(&mounts);
            command.env("PATH", "/usr/bin:/bin").args(["timeout", "-s", "KILL", LONGEST_SECONDS]);
            command.arg(&git).args(["--git-dir", git_dir]);
            command
        };
        Self { command: Box::new(command) }
    }

    pub fn run(&self, arguments: &[&str]) -> io::Result<Vec<u8>> {
        self.pipe(arguments, Stdio::null(), Stdio::piped())
    }

    pub fn line(&self, arguments: &[&str]) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).trim_end_matches('\n').into())
    }

    pub fn pipe(&self, arguments: &[&str], input: Stdio, output: Stdio) -> io::Result<Vec<u8>> {
        let done = (self.command)().args(arguments).stdin(input).stdout(output).output()?;
        if done.status.success() {
            return Ok(done.stdout);
        }
        let said = one_line(&String::from_utf8_lossy(&done.stderr), 300);
        Err(io::Error::other(format!("git {} failed: {said}", arguments[0])))
    }

    pub fn refs(&self) -> io::Result<Refs> {
        let (mut head, mut all) = (None, BTreeMap::new());
        for line in
            self.line(&["for-each-ref", "--format=%(objectname) %(refname) %(HEAD)"])?.lines()
        {
            let mut fields = line.split(' ');
            if let (Some(id), Some(name)) = (fields.next().filter(|id| is_id(id)), fields.next()) {
                all.insert(name.to_owned(), id.to_owned());
                if fields.next() == Some("*") {
                    head = Some(Head::Branch(name.into()));
                }
            }
        }
        // HEAD names a branch with no commit yet, or no branch.
        let otherwise = || match self.line(&["symbolic-ref", "--quiet", "HEAD"]) {
            Ok(name) => Ok(Head::Branch(name)),
            Err(_) => self.line(&["rev-parse", "--verify", "HEAD"]).map(Head::Detached),
        };
        Ok(Refs { head: head.map_or_else(otherwise, Ok)?, all })
    }
}

impl Refs {
    pub fn head_commit(&self) -> Option<&String> {
        match &self.head {
            Head::Branch(name) => self.all.get(name),
            Head::Detached(id) => Some(id),
        }
    }
}

pub fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns the parts of what git prints with `-z`. A part that is not UTF-8 is empty.
pub fn records(output: &[u8]) -> impl Iterator<Item = &str> {
    output.split(|byte| *byte == 0).map(|record| str::from_utf8(record).unwrap_or_default())
}

/// Turns bytes into a program's input.
pub fn input(bytes: &[u8]) -> io::Result<Stdio> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file.into())
}

/// A stand-in may hold a named pipe, on which git would wait for ever.
const LONGEST_SECONDS: &str = "120";
