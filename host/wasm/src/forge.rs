//! Lets a component speak for a forge or a tracker, about one repository.

use std::sync::Arc;

use super::Plugin;
pub use super::bindings::exports::hermes::plugin::forge::{
    Check, CheckState, Issue, Labelling, ListedIssue, Proposal, PullRequest, PullState, Remark,
    Subject,
};
use super::guest::{Guest, call};
use super::sandbox::Reach;
use hermes_core::plugin_data::PluginData;

/// All text from a forge is as the plugin gave it, so none of it is fit to print yet.
pub struct Forge {
    guest: Arc<Guest>,
    reach: Reach,
    repo: String,
}

type Page<T> = (Vec<T>, Option<String>);

impl Plugin {
    /// Returns the plugin with its storage, origins and secrets, or why it cannot have them.
    pub fn forge(&self, repo: &str, storage: Arc<dyn PluginData>) -> Result<Forge, String> {
        let guest = self.loaded.as_ref()?.guest.clone().filter(|guest| guest.forge.is_some());
        Ok(Forge {
            guest: guest.ok_or_else(|| format!("it is a {} plugin, and no forge", self.kind()))?,
            reach: self.service_reach(storage)?,
            repo: repo.into(),
        })
    }
}

impl Forge {
    pub async fn ping(&self) -> Result<(), String> {
        call!(self.guest, self.reach.clone(), forge.call_ping(&self.repo))?
    }

    pub async fn may_write(&self, person: &str) -> Result<bool, String> {
        call!(self.guest, self.reach.clone(), forge.call_may_write(&self.repo, person))?
    }

    pub async fn issues(&self, label: &str) -> Result<Vec<ListedIssue>, String> {
        all_pages(|page| async move {
            call!(self.guest, self.reach.clone(), forge.call_issues(&self.repo, label, &page))?
        })
        .await
    }

    pub async fn issue(&self, id: &str, label: &str) -> Result<Option<Issue>, String> {
        call!(self.guest, self.reach.clone(), forge.call_get_issue(&self.repo, id, label))?
    }

    pub async fn remarks(&self, subject: &Subject) -> Result<Vec<Remark>, String> {
        all_pages(|page| async move {
            call!(self.guest, self.reach.clone(), forge.call_remarks(&self.repo, subject, &page))?
        })
        .await
    }

    /// Returns the comment's id.
    pub async fn comment(
        &self,
        subject: &Subject,
        text: &str,
        replaces: Option<&str>,
    ) -> Result<String, String> {
        let repo = &self.repo;
        call!(self.guest, self.reach.clone(), forge.call_comment(repo, subject, text, replaces))?
    }

    pub async fn propose(&self, proposal: &Proposal) -> Result<PullRequest, String> {
        call!(self.guest, self.reach.clone(), forge.call_propose(&self.repo, proposal))?
    }

    pub async fn pull_request(&self, id: &str) -> Result<Option<PullRequest>, String> {
        call!(self.guest, self.reach.clone(), forge.call_get_pull_request(&self.repo, id))?
    }

    pub async fn checks(&self, revision: &str) -> Result<Vec<Check>, String> {
        call!(self.guest, self.reach.clone(), forge.call_checks(&self.repo, revision))?
    }

    pub async fn log(&self, check: &Check) -> Result<String, String> {
        call!(self.guest, self.reach.clone(), forge.call_log(&self.repo, check))?
    }
}

async fn all_pages<T, F>(read: impl Fn(String) -> F) -> Result<Vec<T>, String>
where
    F: Future<Output = Result<Page<T>, String>>,
{
    let (mut all, mut page) = (Vec::new(), String::new());
    for _ in 0..MOST_PAGES {
        let (items, next) = read(page).await?;
        all.extend(items);
        let Some(next) = next else { return Ok(all) };
        page = next;
    }
    Err(format!("one of its lists has more than {MOST_PAGES} pages"))
}

const MOST_PAGES: usize = 100;
