//! Has the reviewers judge a finish that the evidence lets stand.

use super::conductor::{FinishDecision, FinishStep};
use super::judge::Judge;
use crate::orchestrator::ChangesSoFar;
use crate::reviewers::DIFF_TO_READ;
use hermes_core::review::{Review, ReviewAdvice, Submission};
use hermes_core::state::Subject;
use hermes_core::supervisor::{Check, Input};
use hermes_git::{Moment, Snapshot, TaskSnapshots, off_thread};
use hermes_util::text::{clip, short_digest};

impl Judge {
    /// `verified` is the result of the check, if it has run.
    pub(super) async fn review_finish(&self, verified: Option<bool>) -> FinishDecision {
        let Some(mut reviews) = self.reviews().await else { return done(Check::Passed, verified) };
        let mut notes = self.evidence.notes.lock();
        let earlier = std::mem::take(&mut notes.reviews);
        let find_same = |review: &Review| earlier.iter().find(|it| it.keys().eq(review.keys()));
        for review in &mut reviews {
            review.accepted_by = find_same(review).and_then(|it| it.accepted_by.clone());
        }
        // An agent that has heard these very findings has had its chance.
        let is_due = |review: &&Review, advice| review.advice == advice && review.holds();
        let has_news =
            reviews.iter().any(|it| is_due(&it, ReviewAdvice::SendBack) && find_same(it).is_none());
        let has_question = reviews.iter().any(|it| is_due(&it, ReviewAdvice::Ask));
        let to_mend = reviews.iter().filter(|it| is_due(it, ReviewAdvice::SendBack));
        let message = send_back(&to_mend.flat_map(Review::lines).collect::<Vec<_>>());
        notes.reviews = reviews;
        if has_news && notes.times_sent_back < MOST_TIMES_SENT_BACK {
            notes.times_sent_back += 1;
            return done(message, verified);
        }
        match has_question {
            true => FinishDecision::Next(FinishStep::ConfirmReviews(verified)),
            false => done(Check::Passed, verified),
        }
    }

    /// Asks the operator about each review that wants that. A no with a reason goes to the agent.
    pub(super) async fn confirm_reviews(&self, verified: Option<bool>) -> FinishDecision {
        let mut reviews = self.evidence.notes.lock().reviews.clone();
        let mut to_mend = Vec::new();
        for review in reviews.iter_mut().filter(|it| it.advice == ReviewAdvice::Ask && it.holds()) {
            let findings = review.lines().join("\n");
            let text =
                format!("The agent has finished.\n{}\nAccept the change?", clip(&findings, 3000));
            let subject = Subject::Review(short_digest(&review.keys().collect::<String>()));
            let answer = self.operator.ask(self.operator.question(subject, text, Vec::new())).await;
            if answer.approved {
                review.accepted_by = Some(answer.by);
            } else if !answer.by.is_empty() && answer.reason.is_some() {
                to_mend.extend([findings, answer.refusal()]);
            }
        }
        let mut notes = self.evidence.notes.lock();
        notes.reviews = reviews;
        if to_mend.is_empty() || notes.times_sent_back >= MOST_TIMES_SENT_BACK {
            return done(Check::Passed, verified);
        }
        notes.times_sent_back += 1;
        done(send_back(&to_mend), verified)
    }

    /// Returns `None` if what the reviewers have last said still stands.
    async fn reviews(&self) -> Option<Vec<Review>> {
        let (reviewers, snapshots) =
            self.reviewers.as_ref().zip(self.evidence.snapshots.clone())?;
        let dir = snapshots.root().join(snapshots.prefix());
        let (start, upstreams) =
            (self.evidence.start, self.evidence.circumstances.upstreams.clone());
        let now = self.evidence.tracker.snapshot().await;
        let change = off_thread(move || change_so_far(&snapshots, now?, start, &upstreams));
        let change = change.await.transpose()?;
        if change.as_ref().is_ok_and(|it| it.files.is_empty()) {
            return Some(Vec::new());
        }
        let notes = self.evidence.notes.lock().clone();
        let summary = self.evidence.last_words.lock().clone();
        let submission = Submission {
            is_landing: false,
            pattern: self.pattern.clone(),
            summary,
            check: notes.checked,
            proven: notes.proof.as_ref().and_then(|proof| proof.proven),
            warnings: [notes.doubts(false), notes.remarks()].concat(),
        };
        Some(reviewers.review(self.brief.clone(), &submission, &dir, change).await)
    }
}

/// Returns the task's whole change, or `None` if a later stage has added nothing to it.
fn change_so_far(
    snapshots: &TaskSnapshots,
    now: Snapshot,
    stage_start: Moment,
    upstreams: &[String],
) -> anyhow::Result<Option<ChangesSoFar>> {
    let before = snapshots.get(Moment::Before)?;
    if stage_start != Moment::Before && snapshots.get(stage_start)?.has_same_files(&now) {
        return Ok(None);
    }
    let mut files = snapshots.differences(&before, &now)?;
    // What a merge has brought in is not the task's.
    for merged in upstreams.iter().flat_map(|it| snapshots.with_upstream(&before, it)) {
        let own = snapshots.differing_files(&merged.tree, &now.tree)?;
        files.retain(|file, _| own.binary_search(file).is_ok());
    }
    let files: Vec<_> = files.into_values().collect();
    let patch = snapshots.text_patch([&before, &now], &files, DIFF_TO_READ)?;
    let patch = snapshots.with_hidden_texts(patch, DIFF_TO_READ)?;
    Ok(Some(ChangesSoFar { files, patch, history: String::new() }))
}

fn send_back(findings: &[String]) -> Check {
    Check::Reminder(format!(
        "a review holds your change back:\n{}\nMend that, in any commits of yours too, and finish \
         again. If a finding is wrong, say why.",
        findings.join("\n")
    ))
}

fn done(check: Check, verified: Option<bool>) -> FinishDecision {
    FinishDecision::Done(Input::Checked(check), verified)
}

const MOST_TIMES_SENT_BACK: u32 = 2;
