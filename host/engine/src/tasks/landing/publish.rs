//! Pushes a draft and proposes it, unless that would lose or leak a commit.

use anyhow::{Context, Result, bail};

use super::LandOptions;
use super::draft::Draft;
use super::text::{is_draft, pull_request_body};
use hermes_core::landing::{Landed, Reach};
use hermes_git::{Logged, PullRequest};
use hermes_util::text::{one_line, short_id};

impl Draft {
    /// Notes in `landed` how far it has got.
    pub fn publish(&mut self, options: &LandOptions, landed: &mut Landed) -> Result<()> {
        let thread = self.thread.clone();
        let (remotes, expected) =
            (thread.remotes()?, self.on_remote.as_ref().map(|it| it.commit.clone()));
        // Reviewers may have gone on from this very commit.
        if !expected.as_ref().is_some_and(|tip| self.history.contains(tip, &self.tip)) {
            self.keep_others_commits()?;
            let private = self.private_commits(&remotes.branch_tips()?)?;
            if !private.is_empty() && options.is_unattended {
                bail!(
                    "it builds on commits that are neither the task's nor on the remote: {}. Push \
                     those first, leave them out with `land --rebase`, or publish them with `land --push`",
                    listed(&private)
                );
            }
            if !private.is_empty() {
                self.remarks.push(format!("the push has also published {}", listed(&private)));
            }
            remotes.push(&self.tip, &self.branch, expected.as_deref()).map_err(|error| {
                anyhow::anyhow!(
                    "{error:#}. Mend that, and land it again. --message can give it another message"
                )
            })?;
        }
        // A forge deletes a branch once its pull request is merged or closed.
        if expected.is_none() {
            landed.pull_request = None;
        }
        (landed.pushed, landed.last_pushed) = (true, Some(self.tip.clone()));
        if options.reach == Reach::PullRequest && landed.pull_request.is_none() {
            let own = self.own_commits()?;
            let first = own.iter().rfind(|commit| !commit.is_merge()).or(own.last());
            let title = first.context("the branch has no commit of the task's")?.subject.clone();
            let (body, is_draft) = (pull_request_body(&thread), is_draft(&thread));
            let request = PullRequest { branch: self.branch.clone(), title, body, is_draft };
            landed.pull_request = Some(remotes.open_pull_request(&request)?);
        }
        Ok(())
    }

    /// Returns the commits that a push would publish, and that no task has made. The remote is
    /// known to have `shared` too.
    pub fn private_commits(&self, shared: &[String]) -> Result<Vec<Logged>> {
        let known = self.history.published()?.into_iter().chain(shared.iter().cloned());
        let mut commits = self.history.between(&self.tip, known.chain(self.seen_on_remote()))?;
        commits.retain(|commit| !self.own.contains(&commit.key()));
        // An empty remote lacks the whole history, and none of that is a reviewer's.
        if !self.seen_on_remote().is_empty() {
            commits.retain(|commit| !self.is_copy_of_published(commit));
        }
        Ok(commits)
    }

    fn keep_others_commits(&self) -> Result<()> {
        let Some(remote) = &self.on_remote else { return Ok(()) };
        let dropped =
            self.history.dropped(&remote.commit, &self.tip, &self.own, &self.seen_on_remote())?;
        if dropped.is_empty() {
            return Ok(());
        }
        let order = format!(
            "Bring in the commits of {} that your branch lacks, and keep them.",
            remote.name()
        );
        bail!(
            "a push would drop {} from {}. To bring that in: {}",
            listed(&dropped),
            remote.name(),
            self.thread.continue_command(&order)
        )
    }
}

/// Names the first few commits for a message.
fn listed(commits: &[Logged]) -> String {
    let name =
        |commit: &Logged| format!("{} \"{}\"", short_id(&commit.id), one_line(&commit.subject, 72));
    let first: Vec<_> = commits.iter().take(MOST_LISTED).map(name).collect();
    match commits.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

const MOST_LISTED: usize = 5;
