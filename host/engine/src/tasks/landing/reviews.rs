//! Has the reviewers judge the very commits that are about to be landed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::LandOptions;
use super::draft::Draft;
use crate::orchestrator::ChangesSoFar;
use crate::reviewers::{DIFF_TO_READ, Reviewers};
use crate::tasks::Tasks;
use hermes_core::pattern::Brief;
use hermes_core::review::{Review, Submission};
use hermes_core::state::TaskState;
use hermes_git::off_thread;

impl Tasks {
    /// Refuses a landing that a reviewer holds, unless the operator accepts the findings.
    pub(super) async fn pass_reviewers(
        &self,
        draft: &mut Draft,
        options: &LandOptions,
    ) -> Result<()> {
        let holding = self.holding_reviews(draft).await?;
        let findings: Vec<_> = holding.iter().flat_map(Review::lines).collect();
        ensure!(
            holding.is_empty() || options.accept_findings,
            "a review holds it:\n{}\nTo land it all the same, pass --accept-findings. To have the agent \
             mend it: {}",
            findings.join("\n"),
            draft.thread.continue_command(&format!("Mend this: {}", findings[0]))
        );
        let keys: Vec<_> = holding.iter().flat_map(|review| draft.keys_of(review)).collect();
        draft.accepted_findings.extend(keys);
        draft
            .remarks
            .extend(findings.iter().map(|finding| format!("landed in spite of {finding}")));
        Ok(())
    }

    /// Returns the reviews that object to something which nobody has accepted.
    pub(super) async fn holding_reviews(&self, draft: &Draft) -> Result<Vec<Review>> {
        let is_published = draft.is_landed_already() && draft.landed().pushed;
        let reviewers = Reviewers::of(&self.delivery, &self.config.load()?);
        let Some(reviewers) = reviewers.filter(|_| !is_published) else { return Ok(Vec::new()) };
        let (thread, own) = (&draft.thread, draft.clone());
        let (first, last) = (thread.first(), &thread.last().record);
        let submission = Submission {
            is_landing: true,
            pattern: last.pattern.clone(),
            summary: last.summary.clone(),
            check: last.verified,
            proven: last.proven(),
            warnings: thread.all_landing().flat_map(|task| task.record.warnings.clone()).collect(),
        };
        let task = Brief::for_runner(&last.task_id, &first.task.text, &last.runner);
        let change = off_thread(move || own.change_for_review()).await;
        let mut reviews = reviewers.review(task, &submission, &draft.folder(), change).await;
        // What a reviewer has held at the last finish stays held, since the files are the same.
        let finished = thread.live().map(|task| &task.record.reviews).rfind(|it| !it.is_empty());
        let stands = |review: &&Review| !review.has_failed && reviewers.has(&review.reviewer);
        // A follow-up's reviews replace those of the task that it continues, whose fault it may
        // have mended.
        let reviewed = || thread.built_on.iter().filter(|task| !task.record.reviews.is_empty());
        let is_replaced = |task: &TaskState| {
            reviewed().any(|later| earlier_ids(later, &thread.built_on).any(|id| id == task.id))
        };
        let inherited =
            reviewed().filter(|task| !is_replaced(task)).flat_map(|task| &task.record.reviews);
        reviews.extend(finished.into_iter().flatten().chain(inherited).filter(stands).cloned());

        let mut settled = draft.accepted();
        reviews.retain(|review| {
            let keys = draft.keys_of(review).into_iter();
            review.holds() && keys.filter(|key| settled.insert(key.clone())).count() > 0
        });
        Ok(reviews)
    }
}

/// Returns the ids of the tasks that one continues, as far back as `known` has them.
fn earlier_ids<'a>(task: &'a TaskState, known: &'a [TaskState]) -> impl Iterator<Item = &'a str> {
    let continued = |task: &'a TaskState| Some(&*task.task.continuation.as_ref()?.task_id);
    std::iter::successors(continued(task), move |id| {
        known.iter().find(|it| it.id == *id).and_then(continued)
    })
}

impl Draft {
    fn change_for_review(&self) -> Result<ChangesSoFar> {
        let (history, tip, most) = (&self.history, &self.tip, DIFF_TO_READ);
        let fork = self.known_base().and_then(|base| history.fork_of(tip, &base));
        // The user's own commits before the task are no part of its change.
        let is_later = |start: &String| {
            history.contains(tip, start) && fork.iter().all(|fork| history.contains(start, fork))
        };
        let base = self.start().filter(is_later).or(fork);
        let known = base.iter().cloned().chain(self.seen_on_remote());
        let mut commits = history.between(tip, known)?;
        commits.retain(|commit| self.own.contains(&commit.key()));
        Ok(ChangesSoFar {
            files: history.changes(base.as_deref(), tip)?,
            patch: history.patch(base.as_deref(), tip, most)?,
            history: history.patches(&commits, most)?,
        })
    }

    /// A failed review says nothing of the change, so accepting it covers no later follow-up.
    fn keys_of(&self, review: &Review) -> Vec<String> {
        match review.has_failed {
            true => review.keys().map(|key| format!("{key} {}", self.thread.last().id)).collect(),
            false => review.keys().collect(),
        }
    }

    fn accepted(&self) -> BTreeSet<String> {
        let records = || self.thread.all_landing().map(|task| &task.record);
        let at_finish = records().flat_map(|it| &it.reviews).filter(|it| it.accepted_by.is_some());
        let at_landing = records().flat_map(|it| &it.landed).flat_map(|it| &it.accepted_findings);
        at_finish.flat_map(Review::keys).chain(at_landing.cloned()).collect()
    }

    /// Returns the task's folder, or the user's own once its worktree is gone.
    fn folder(&self) -> PathBuf {
        let snapshots = self.thread.snapshots(self.thread.last()).ok();
        let own = snapshots.map(|it| it.root().join(it.prefix())).filter(|dir| dir.is_dir());
        own.unwrap_or_else(|| self.thread.last().task.dir.clone())
    }
}
