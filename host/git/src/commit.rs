//! Reads a commit, and writes it again with other parents, another message or a signature.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use regex::bytes::Regex;

use super::git::{Git, line};

#[derive(Clone, PartialEq)]
pub struct Commit {
    pub tree: String,
    pub parents: Vec<String>,
    pub message: Vec<u8>,
    pub is_signed: bool,
    /// Each of these is a name, an address and a time. Without one, git takes the user's.
    author: Option<Vec<u8>>,
    committer: Option<Vec<u8>>,
    encoding: Option<String>,
}

/// This maps the id of each commit that has been written again to the id of its copy.
pub type Rewritten = BTreeMap<String, String>;

impl Commit {
    pub fn new(tree: String, parent: Option<&str>, message: &str) -> Self {
        let parents = parent.into_iter().map(String::from).collect();
        let (author, committer, encoding) = Default::default();
        Self {
            tree,
            parents,
            message: message.into(),
            is_signed: false,
            author,
            committer,
            encoding,
        }
    }

    pub fn with_message(self, message: &str) -> Self {
        Self { message: message.into(), encoding: None, ..self }
    }

    /// Makes the commit one that the user wrote at this time.
    pub fn dated(self, git: &Git, time: SystemTime) -> Result<Self> {
        let date = format!("@{}", time.duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
        let person = |name: &str, variable| {
            anyhow::Ok(Some(
                git.clone().with(variable, &date).run(&["var", name])?.trim_ascii_end().into(),
            ))
        };
        let author = person("GIT_AUTHOR_IDENT", AUTHOR[2])?;
        Ok(Self { author, committer: person("GIT_COMMITTER_IDENT", COMMITTER[2])?, ..self })
    }

    pub fn read(git: &Git, id: &str) -> Result<Self> {
        let bytes = git.run(&["cat-file", "commit", id])?;
        let end = memchr::memmem::find(&bytes, b"\n\n").context("git printed no commit")?;
        let mut commit = Self::new(String::new(), None, "");
        commit.message = bytes[end + 2..].into();
        for header in bytes[..end].split(|byte| *byte == b'\n') {
            let (name, value) = header.split_at(memchr::memchr(b' ', header).unwrap_or(0));
            let value = value.trim_ascii_start();
            match name {
                b"tree" => commit.tree = line(value),
                b"parent" => commit.parents.push(line(value)),
                b"author" => commit.author = Some(value.into()),
                b"committer" => commit.committer = Some(value.into()),
                b"encoding" => commit.encoding = Some(line(value)),
                b"gpgsig" | b"gpgsig-sha256" => commit.is_signed = true,
                _ => {}
            }
        }
        Ok(commit)
    }

    fn move_onto(&mut self, copies: &Rewritten) {
        for parent in &mut self.parents {
            *parent = copies.get(parent).unwrap_or(parent).clone();
        }
    }

    /// Stores the commit, and returns its id. A signature uses the key of this git's settings.
    pub fn write(&self, git: &Git, sign: bool) -> Result<String> {
        let mut git = git.clone().within(TIME_TO_SIGN);
        for (person, variables) in [(&self.author, AUTHOR), (&self.committer, COMMITTER)] {
            let Some(parts) = person.as_ref().and_then(|it| PERSON.captures(it)) else { continue };
            for (number, variable) in variables.into_iter().enumerate() {
                git = git.with(variable, OsStr::from_bytes(&parts[number + 1]));
            }
        }
        if let Some(encoding) = &self.encoding {
            git = git.set("i18n.commitEncoding", encoding);
        }
        let signing = if sign { "--gpg-sign" } else { "--no-gpg-sign" };
        let mut arguments = vec!["commit-tree", signing, &self.tree];
        arguments.extend(self.parents.iter().flat_map(|parent| ["-p", parent]));
        Ok(line(&git.feed(&arguments, &self.message)?))
    }
}

/// Says whether the user's own git would sign a commit under these settings.
pub fn signs_commits(git: &Git) -> bool {
    git.text(&["config", "--type=bool", "commit.gpgSign"]).is_ok_and(|value| value == "true")
}

/// Signs the user's commits in a range that have no signature, and moves those after them onto the signed
/// ones. `range` has a revision on each line, as `git rev-list` takes them.
pub fn sign_commits(git: &Git, range: &str) -> Result<Rewritten> {
    let listing = ["rev-list", "--reverse", "--topo-order", "--stdin"];
    let (user, mut rewritten) = (git.run(&["var", "GIT_COMMITTER_IDENT"])?, Rewritten::new());
    for id in line(&git.feed(&listing, range.as_bytes())?).lines() {
        let mut commit = Commit::read(git, id)?;
        let is_users = commit.committer.as_deref().and_then(address_of) == address_of(&user);
        let has_moved = commit.parents.iter().any(|it| rewritten.contains_key(it));
        if (commit.is_signed || !is_users) && !has_moved {
            continue;
        }
        commit.move_onto(&rewritten);
        rewritten.insert(id.into(), commit.write(git, true)?);
    }
    Ok(rewritten)
}

/// Gives commits the messages that `reword` returns for their ids and present messages, and moves
/// those after them onto the copies. Parents come first in `ids`.
pub fn reword_commits(
    git: &Git,
    ids: &[&str],
    reword: impl Fn(&str, &str) -> Option<String>,
) -> Result<Rewritten> {
    let mut rewritten = Rewritten::new();
    for id in ids {
        let original = Commit::read(git, id)?;
        let (message, mut commit) = (String::from_utf8_lossy(&original.message), original.clone());
        if let Some(wanted) = reword(id, &message).filter(|wanted| *wanted != message) {
            commit = commit.with_message(&wanted);
        }
        commit.move_onto(&rewritten);
        if commit != original {
            rewritten.insert((*id).into(), commit.write(git, false)?);
        }
    }
    Ok(rewritten)
}

fn address_of(person: &[u8]) -> Option<&[u8]> {
    Some(PERSON.captures(person.trim_ascii_end())?.get(2)?.as_bytes())
}

static PERSON: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)^(.*?) ?<(.*?)> (.*)$").expect("the expression is valid"));

const AUTHOR: [&str; 3] = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"];
const COMMITTER: [&str; 3] = ["GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE"];
/// A key may wait for a passphrase or a touch that nobody is there to give.
const TIME_TO_SIGN: Duration = Duration::from_mins(1);
