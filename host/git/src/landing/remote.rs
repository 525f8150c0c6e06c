//! Fetches a task's base and its branch, and pushes that branch.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::users_git::UsersGit;
use crate::git::Git;
use hermes_util::url::without_login;

/// These are the remotes that plain git would use for a branch that starts at the base.
pub struct Remotes<'a> {
    pub(super) users: &'a UsersGit,
    /// Branches are pushed to this remote, which may be a fork.
    pub(super) push: String,
    pub(super) upstream: String,
    /// The upstream knows the base by this name.
    base: Option<String>,
}

/// A remote's branch is at this commit, which the repository now has.
#[derive(Clone)]
pub struct Fetched {
    pub remote: String,
    pub branch: String,
    pub commit: String,
}

impl Fetched {
    pub fn name(&self) -> String {
        format!("{}/{}", self.remote, self.branch)
    }
}

impl<'a> Remotes<'a> {
    /// `base` is the branch that the task started from.
    pub fn of(users: &'a UsersGit, base: Option<&str>) -> Result<Self> {
        let listed = users.git().text(&["remote"])?;
        let all: Vec<&str> = listed.lines().collect();
        let of_base = |key: &str| users.setting(&format!("branch.{}.{key}", base?));
        let is_known = |name: &String| all.contains(&name.as_str());
        let tracked = of_base("remote").filter(is_known);
        let chosen = [
            of_base("pushRemote"),
            users.setting("remote.pushDefault"),
            tracked.clone(),
            Some("origin".into()),
        ];
        let push = match (chosen.into_iter().flatten().find(is_known), &all[..]) {
            (Some(name), _) => name,
            (None, [only]) => (*only).into(),
            (None, []) => bail!(
                "the repository has no remote, or had none before a task outside the sandbox. Add one, or push the branch with git"
            ),
            (None, _) => bail!(
                "the repository has several remotes, and none is `origin`. Set remote.pushDefault, or push the branch with git"
            ),
        };
        let merged =
            of_base("merge").and_then(|it| Some(it.strip_prefix("refs/heads/")?.to_owned()));
        let base = merged.filter(|_| tracked.is_some()).or(base.map(String::from));
        Ok(Self { users, upstream: tracked.unwrap_or(push.clone()), push, base })
    }

    /// Returns the upstream's name for the base. A base that only this machine has gives way to the
    /// upstream's default branch.
    pub fn find_base(&self) -> Result<String> {
        let wanted = self.base.as_ref().map(|base| format!("refs/heads/{base}"));
        let mut list = vec!["ls-remote", "--symref", "--", &self.upstream, "HEAD"];
        list.extend(wanted.as_deref());
        let listed = self.fetching_git().text(&list)?;
        let is_shared = listed.lines().any(|line| line.split('\t').nth(1) == wanted.as_deref());
        let default = listed
            .lines()
            .find_map(|it| it.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        let base = self.base.as_deref().filter(|_| is_shared).or(default);
        base.map(String::from)
            .with_context(|| format!("{} has no such branch, and no default one", self.upstream))
    }

    /// Returns the base as it was last fetched, without asking the remote.
    pub fn last_known_base(&self) -> Option<String> {
        let tracked = |name: &str| {
            self.users.repository.commit(&format!("refs/remotes/{}/{name}", self.upstream))
        };
        self.base.as_deref().and_then(tracked).or_else(|| tracked("HEAD"))
    }

    /// Returns the tips of what these two remotes are known to have. A commit that only some other
    /// remote has, such as a private backup, is not published.
    pub fn known_tips(&self) -> Result<Vec<String>> {
        let [push, upstream] = [&self.push, &self.upstream].map(|it| format!("refs/remotes/{it}/"));
        let list = ["for-each-ref", "--format=%(objectname)", &push, &upstream];
        Ok(self.users.repository.reader().text(&list)?.lines().map(String::from).collect())
    }

    /// `own` is a commit that will be rebased onto the base, or merged with it.
    pub fn fetch_base(&self, own: &str) -> Result<Fetched> {
        self.fetch(&self.upstream, &self.upstream, &self.find_base()?, own)
    }

    /// Fetches a branch from where it is pushed to, if it is there.
    pub fn fetch_branch(&self, branch: &str, own: &str) -> Result<Option<Fetched>> {
        let (source, name) = (self.push_source()?, format!("refs/heads/{branch}"));
        let listed = self.fetching_git().text(&["ls-remote", "--", &source, &name])?;
        let is_there = listed.lines().any(|line| line.split('\t').nth(1) == Some(&name));
        is_there.then(|| self.fetch(&source, &self.push, branch, own)).transpose()
    }

    /// Returns the tips of all branches that the remote has now.
    pub fn branch_tips(&self) -> Result<Vec<String>> {
        let listed =
            self.fetching_git().text(&["ls-remote", "--heads", "--", &self.push_source()?])?;
        Ok(listed.lines().filter_map(|line| Some(line.split_once('\t')?.0.into())).collect())
    }

    /// Pushes with a lease: the remote's branch must still be at `expected`, or must not exist.
    pub fn push(&self, commit: &str, branch: &str, expected: Option<&str>) -> Result<()> {
        let git = self.users.git().clone().set(&format!("remote.{}.mirror", self.push), "false");
        let (git, name) = (git.with("GIT_ADVICE", "0"), format!("refs/heads/{branch}"));
        if self.uses_lfs() {
            let nothing = "0".repeat(commit.len());
            let update = format!("{commit} {commit} {name} {}\n", expected.unwrap_or(&nothing));
            let upload = ["lfs", "pre-push", &self.push, &self.push_url()?];
            git.clone()
                .within(TIME_TO_UPLOAD)
                .feed(&upload, update.as_bytes())
                .context("its LFS objects cannot be pushed")?;
        }
        let lease = format!("--force-with-lease={name}:{}", expected.unwrap_or_default());
        let options =
            ["push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", &lease, "--"];
        git.run(&[&options[..], &[&self.push, &format!("{commit}:{name}")]].concat())?;
        self.track(&self.push, branch, commit);
        Ok(())
    }

    /// Returns the URL of the base's remote as the settings write it, and as git rewrites that.
    pub fn upstream_urls(&self) -> Vec<String> {
        let rewritten = self.users.git().text(&["remote", "get-url", "--", &self.upstream]);
        let written = self.users.setting(&format!("remote.{}.url", self.upstream));
        written.into_iter().chain(rewritten).collect()
    }

    /// Returns where a push goes, as the settings write it but with no login.
    pub fn configured_push_url(&self) -> String {
        let setting = |key: &str| self.users.setting(&format!("remote.{}.{key}", self.push));
        without_login(&setting("pushurl").or_else(|| setting("url")).unwrap_or_default())
    }

    pub(super) fn push_url(&self) -> Result<String> {
        self.users.git().text(&["remote", "get-url", "--push", "--", &self.push])
    }

    /// Returns what to read from in order to see the place that a push goes to.
    fn push_source(&self) -> Result<String> {
        let (url, read) =
            (self.push_url()?, self.users.git().text(&["remote", "get-url", "--", &self.push])?);
        Ok(if url == read { self.push.clone() } else { url })
    }

    fn fetch(&self, source: &str, remote: &str, branch: &str, own: &str) -> Result<Fetched> {
        let (git, refspec) = (self.fetching_git(), format!("+refs/heads/{branch}:{FETCHED}"));
        let options = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--",
        ];
        git.run(&[&options[..], &[source, &refspec]].concat())?;
        let commit = git.text(&["rev-parse", "--verify", FETCHED])?;
        // No other git of the host's can fetch content. What is still missing is named when it is needed.
        if self.users.setting(&format!("remote.{remote}.promisor")).is_some() {
            _ = git.run(&[
                "diff",
                "--shortstat",
                "--no-ext-diff",
                "--no-textconv",
                &format!("{own}...{commit}"),
                "--",
            ]);
        }
        if self.uses_lfs() {
            _ = git.run(&["lfs", "fetch", remote, &commit]);
        }
        self.track(remote, branch, &commit);
        Ok(Fetched { remote: remote.into(), branch: branch.into(), commit })
    }

    /// Keeps the user's own record of the remote up to date, as plain git does. Nothing is lost if
    /// that fails, as it does while the user fetches.
    fn track(&self, remote: &str, branch: &str, commit: &str) {
        let name = format!("refs/remotes/{remote}/{branch}");
        _ = self
            .users
            .repository
            .reader()
            .run(&["update-ref", "--no-deref", "-m", "hermes-host", &name, commit]);
    }

    fn uses_lfs(&self) -> bool {
        let objects = std::fs::read_dir(self.users.folder().join(".git/lfs/objects"));
        objects.is_ok_and(|mut objects| objects.next().is_some())
    }

    fn fetching_git(&self) -> Git {
        self.users.git().clone().unattended()
    }
}

const FETCHED: &str = "refs/hermes/fetched";
const TIME_TO_UPLOAD: Duration = Duration::from_hours(1);
