//! Sets git up to run outside on a real repository, or in an empty sandbox on a stand-in, and reads
//! what it prints.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Repository;
use crate::launch::lookup::find_program;
use crate::mounts::Mounts;
use crate::probe::Bubblewrap;
use crate::toolchains::share_program;
use hermes_git::Git;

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

pub fn git_outside(repository: &Repository) -> Git {
    Git::new(&repository.top).with("GIT_DIR", &repository.git_dir).offline()
}

/// Returns a git that runs in an empty sandbox, where `mounts` has the stand-in at `git_dir`.
/// Whatever the stand-in holds can reach nothing else.
pub fn git_inside(mounts: Mounts, git_dir: &str) -> Result<Git> {
    let bubblewrap = Bubblewrap::find().map_err(anyhow::Error::msg)?;
    let git = Git::new("/".as_ref()).through(words_for_git(&bubblewrap, mounts));
    Ok(git
        .with("PATH", "/usr/bin:/bin")
        .with("GIT_DIR", git_dir)
        .offline()
        .within(TIME_LIMIT_INSIDE))
}

/// Returns the words that start git with these mounts.
pub fn words_for_git(bubblewrap: &Bubblewrap, mut mounts: Mounts) -> Vec<OsString> {
    let program = find_program("git".as_ref()).unwrap_or_else(|| "git".into());
    share_program(&mut mounts, &program);
    let command = bubblewrap.command(&mounts);
    let leading = [command.get_program()].into_iter().chain(command.get_args());
    leading.chain([program.as_os_str()]).map(OsString::from).collect()
}

impl Refs {
    pub fn read(git: &Git) -> Result<Self> {
        let (mut head, mut all) = (None, BTreeMap::new());
        for line in
            git.text(&["for-each-ref", "--format=%(objectname) %(refname) %(HEAD)"])?.lines()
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
        let otherwise = || match git.text(&["symbolic-ref", "--quiet", "HEAD"]) {
            Ok(name) => Ok(Head::Branch(name)),
            Err(_) => git.text(&["rev-parse", "--verify", "HEAD"]).map(Head::Detached),
        };
        Ok(Self { head: head.map_or_else(otherwise, Ok)?, all })
    }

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

/// A stand-in may hold a named pipe, on which git would wait for ever.
const TIME_LIMIT_INSIDE: Duration = Duration::from_mins(2);
