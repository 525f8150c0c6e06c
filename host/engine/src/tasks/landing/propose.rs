//! Opens or updates a pushed branch's pull request, through a forge plugin or else with gh.

use anyhow::{Context, Result};

use super::draft::Draft;
use super::text::{is_draft, pull_request_body};
use crate::tasks::Tasks;
use hermes_config::Config;
use hermes_core::forge::without_mentions;
use hermes_core::landing::{Landed, Reach};
use hermes_git::{PullRequest, off_thread};
use hermes_wasm::forge::Proposal;

impl Tasks {
    /// Returns the pull request's URL, if the branch has one or is to get one.
    pub(super) async fn propose(
        &self,
        draft: &Draft,
        landed: &Landed,
        reach: Reach,
    ) -> Result<Option<String>> {
        if reach < Reach::PullRequest && landed.pull_request.is_none() {
            return Ok(None);
        }
        let (own, config) = (draft.clone(), self.config.load()?);
        let (request, forge) = off_thread({
            let config = config.clone();
            move || Ok((own.pull_request()?, own.forge(&config)?))
        })
        .await?;
        let thread = draft.thread.clone();
        let Some(name) = forge else {
            if landed.pull_request.is_some() {
                return Ok(landed.pull_request.clone());
            }
            return off_thread(move || thread.remotes()?.open_pull_request(&request).map(Some))
                .await;
        };
        let (source, base) = off_thread(move || {
            let remotes = thread.remotes()?;
            Ok((remotes.configured_push_url(), remotes.find_base()?))
        })
        .await?;
        let PullRequest { branch, title, body, is_draft } = request;
        let (commit, extra) = (draft.tip.clone(), Vec::new());
        let proposal = Proposal { source, branch, commit, base, title, body, is_draft, extra };
        self.propose_on_forge(&name, &draft.thread.last().id, proposal, &config).await.map(Some)
    }
}

impl Draft {
    fn pull_request(&self) -> Result<PullRequest> {
        let own = self.own_commits()?;
        let first = own.iter().rfind(|commit| !commit.is_merge()).or(own.last());
        let subject = &first.context("the branch has no commit of the task's")?.subject;
        Ok(PullRequest {
            branch: self.branch.clone(),
            title: without_mentions(&self.thread.redactor.text(subject)),
            body: pull_request_body(&self.thread),
            is_draft: is_draft(&self.thread),
        })
    }

    /// Returns the name of the forge that is set up for the base's remote, if one is.
    fn forge(&self, config: &Config) -> Result<Option<String>> {
        let linked = self.thread.last().task.forge.as_ref().map(|link| &link.forge);
        if let Some(name) = linked.filter(|name| config.forges.contains_key(*name)) {
            return Ok(Some(name.clone()));
        }
        let urls = self.thread.remotes()?.upstream_urls();
        Ok(urls.iter().find_map(|url| config.forge_at(url)).map(|(name, _)| name.clone()))
    }
}
