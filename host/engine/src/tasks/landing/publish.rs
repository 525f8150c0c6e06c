//! Pushes a draft, unless that would lose or leak a commit.

use anyhow::{Result, bail, ensure};

use super::LandOptions;
use super::draft::Draft;
use hermes_core::landing::Landed;
use hermes_git::{Logged, OwnCommits};
use hermes_util::text::{one_line, short_id};

impl Draft {
    /// Notes in `landed` how far it has got.
    pub fn publish(&mut self, options: &LandOptions, landed: &mut Landed) -> Result<()> {
        let thread = self.thread.clone();
        let (remotes, expected) =
            (thread.remotes()?, self.on_remote.as_ref().map(|it| it.commit.clone()));
        // Reviewers may have gone on from this very commit.
        if !expected.as_ref().is_some_and(|tip| self.history.contains(tip, &self.tip)) {
            landed.pushed = false;
            self.keep_others_commits()?;
            self.keep_removed_commits_out()?;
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
        Ok(())
    }

    /// Returns the commits that a push would publish, and that no task has made. The remote is
    /// known to have `shared` too.
    pub fn private_commits(&self, shared: &[String]) -> Result<Vec<Logged>> {
        let published = self.thread.remotes().and_then(|it| it.known_tips()).unwrap_or_default();
        let known = published.into_iter().chain(shared.iter().cloned());
        let mut commits = self.history.between(&self.tip, known.chain(self.seen_on_remote()))?;
        commits.retain(|commit| !self.own.contains(&commit.key()));
        // An empty remote lacks the whole history, and none of that is a reviewer's.
        if !self.seen_on_remote().is_empty() {
            commits.retain(|commit| !self.is_copy_of_published(commit));
        }
        Ok(commits)
    }

    /// Refuses what a push to the remote's branch could not do as the operator means it.
    pub fn check_remote_branch(&self, options: &LandOptions) -> Result<()> {
        let Some(remote) = &self.on_remote else { return Ok(()) };
        let is_own = |commit: &Logged| self.own.contains(&commit.key());
        ensure!(
            !self.seen_on_remote().is_empty()
                || self.history.between(&remote.commit, self.start())?.iter().any(is_own),
            "{} exists already, and is not this task's. Choose another name with --branch",
            remote.name()
        );
        let is_built_on = self.earlier.as_ref().is_some_and(|landed| {
            landed.commit != remote.commit
                && self.history.contains(&remote.commit, &landed.commit)
                && !self.history.contains(&self.tip, &landed.commit)
        });
        ensure!(
            options.message.is_none() || !is_built_on,
            "others have added commits to {}, so the message of an earlier one stays as it is",
            remote.name()
        );
        Ok(())
    }

    /// A commit that a reviewer has taken off the branch comes back only through a follow-up.
    fn keep_removed_commits_out(&self) -> Result<()> {
        let pushed = self.earlier.as_ref().and_then(Landed::known_on_remote);
        let Some((remote, pushed)) = self.on_remote.as_ref().zip(pushed) else { return Ok(()) };
        let last = self.thread.last();
        let found = last.run.branch_start.as_ref().and_then(|start| start.on_remote.as_ref());
        if found == Some(&remote.commit) && last.record.landed.as_ref().is_none_or(|it| !it.pushed)
        {
            return Ok(());
        }
        let keys = |tip: &str, known: &str| -> Result<OwnCommits> {
            Ok(self.history.between(tip, [known])?.iter().map(Logged::key).collect())
        };
        let (rewritten, new) = (keys(&remote.commit, pushed)?, keys(&self.tip, &remote.commit)?);
        let mut removed = self.history.between(pushed, [&remote.commit])?;
        removed.retain(|commit| new.contains(&commit.key()) && !rewritten.contains(&commit.key()));
        ensure!(
            removed.is_empty(),
            "somebody has taken {} off {}, and a push would bring that back. `continue` goes on from \
             the branch as it is there",
            listed(&removed),
            remote.name()
        );
        Ok(())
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
