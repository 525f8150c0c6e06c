//! Opens a pull request with the GitHub CLI.

use anyhow::{Context, Result};
use tokio::process::Command;

use super::remote::Remotes;
use crate::call::Call;
use crate::git::{LEFT_BY_GIT, TIME_LIMIT, line};
use hermes_util::text::regex;

pub struct PullRequest {
    pub branch: String,
    pub title: String,
    pub body: String,
    pub is_draft: bool,
}

impl Remotes<'_> {
    /// Opens the pull request, and returns its URL. Only if gh reads the remotes itself does it
    /// resolve SSH aliases, and find the repository that a fork belongs to.
    pub fn open_pull_request(&self, request: &PullRequest) -> Result<String> {
        let git = self.users.git();
        let has_default =
            git.run(&["config", "--get-regexp", r"^remote\..*\.gh-resolved$"]).is_ok();
        if !has_default && self.upstream != self.push {
            git.run(&["config", &format!("remote.{}.gh-resolved", self.upstream), "base"])?;
        }
        let mut head = request.branch.clone();
        if git.text(&["remote"])?.lines().count() > 1 {
            let url = git.text(&["remote", "get-url", "--", &self.push])?;
            let owner = url.trim_end_matches('/').rsplit(['/', ':']).nth(1).unwrap_or_default();
            head = format!("{owner}:{head}");
        }
        let mut gh = Command::new("gh");
        gh.current_dir(self.users.folder()).env("GH_PROMPT_DISABLED", "1");
        for variable in LEFT_BY_GIT {
            gh.env_remove(variable);
        }
        gh.args(["pr", "create", "--head", &head, "--title", &request.title, "--body-file", "-"]);
        gh.args(request.is_draft.then_some("--draft"));
        gh.args(self.find_base().iter().flat_map(|base| ["--base", base]));
        let error =
            match Call::new("gh pr".into(), gh, TIME_LIMIT).feeding(request.body.as_bytes()).wait()
            {
                Ok(printed) => return Ok(line(&printed).lines().last().unwrap_or_default().into()),
                Err(error) => error,
            };
        // Somebody has opened it already, or an earlier try was cut off.
        let existing = regex(r"already exists: (https?://\S+)")
            .captures(&error.to_string())
            .map(|it| it[1].into());
        existing
            .ok_or(error)
            .context("install the GitHub CLI and run `gh auth login`, or open it yourself")
    }
}
