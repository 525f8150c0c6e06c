//! Pushes a landed branch, and opens its pull request.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::process::Command;

use super::call::Call;
use super::git::{Git, TIME_LIMIT, line};
use super::repository::Repository;

/// A remote has the settings that it had before the agent started. Git runs in a stand-in
/// repository that has the objects and those settings, so nothing that the agent wrote decides
/// where a push goes or what it runs.
pub struct Remote {
    git: Git,
    name: String,
    stand_in: TempDir,
}

pub struct PullRequest<'a> {
    pub branch: &'a str,
    /// The base is the branch that the task started from.
    pub base: Option<&'a str>,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

impl Remote {
    pub fn open(
        repository: &Repository,
        project: &Path,
        saved_config: &Path,
        base: Option<&str>,
    ) -> Result<Self> {
        let stand_in = tempfile::tempdir()?;
        let format = repository.reader().text(&["rev-parse", "--show-object-format"])?;
        Git::new(stand_in.path())
            .run(&["init", "--quiet", "--bare", "--template=", "--object-format", &format])?;
        _ = fs::copy(repository.common_dir.join("shallow"), stand_in.path().join("shallow"));
        // A remote's path may be relative to the project.
        let git = Git::new(project).with("GIT_DIR", stand_in.path());
        git.run(&["config".as_ref(), "include.path".as_ref(), saved_config.as_os_str()])?;
        let git = git.with("GIT_OBJECT_DIRECTORY", repository.common_dir.join("objects"));

        let remotes = git.text(&["remote"])?;
        let remotes: Vec<&str> = remotes.lines().collect();
        let setting = |key: &str| git.text(&["config", key]).ok();
        let of_base = |key: &str| setting(&format!("branch.{}.{key}", base?));
        let chosen = [
            of_base("pushRemote"),
            setting("remote.pushDefault"),
            of_base("remote"),
            Some("origin".into()),
        ];
        let name = match (
            chosen.into_iter().flatten().find(|name| remotes.contains(&name.as_str())),
            &remotes[..],
        ) {
            (Some(name), _) => name,
            (None, [only]) => (*only).into(),
            (None, []) => bail!(
                "the repository had no remote when the task started. Push the branch with git"
            ),
            (None, _) => bail!(
                "the repository has several remotes, and none is `origin`. Push the branch with git"
            ),
        };
        Ok(Self { git, name, stand_in })
    }

    pub fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let git = self.git.clone().set(&format!("remote.{}.mirror", self.name), "false");
        let refspec = format!("{commit}:refs/heads/{branch}");
        git.run(&[
            "push",
            "--quiet",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            &self.name,
            &refspec,
        ])?;
        Ok(())
    }

    /// Opens the pull request, and returns its URL.
    pub fn open_pull_request(&self, request: &PullRequest) -> Result<String> {
        let url = self.git.text(&["config", &format!("remote.{}.url", self.name)])?;
        let mut gh = Command::new("gh");
        gh.current_dir(self.stand_in.path()).env("GH_PROMPT_DISABLED", "1").args(["pr", "create"]);
        gh.args([
            "--repo", &url, "--head", request.branch, "--title", request.title, "--body",
            request.body,
        ]);
        gh.args(request.is_draft.then_some("--draft"));
        // A branch that only this machine has cannot be the base.
        let is_shared = |base: &&str| {
            self.git
                .run(&["ls-remote", "--exit-code", "--", &self.name, &format!("refs/heads/{base}")])
                .is_ok()
        };
        gh.args(request.base.filter(is_shared).into_iter().flat_map(|base| ["--base", base]));
        let printed = Call::new("gh pr".into(), gh, TIME_LIMIT)
            .wait()
            .context("install the GitHub CLI and run `gh auth login`, or open it yourself")?;
        Ok(line(&printed).lines().last().unwrap_or_default().into())
    }
}
