//! Follows a pull request from its landing to its verdict.

use std::collections::BTreeMap;

use anyhow::{Error, Result};
use jiff::{SignedDuration, Timestamp};

use super::Poll;
use super::case::{Case, Lookout};
use crate::tasks::Refusal;
use hermes_core::forge::Fate;
use hermes_core::record::{Decided, Record};
use hermes_core::state::TaskState;
use hermes_util::text::one_line;
use hermes_wasm::forge::{PullRequest, PullState};

impl Poll<'_> {
    /// Gives each task that has been landed on a pull request, by anybody, a place in a case.
    pub(super) async fn adopt_landings(&self) -> Result<()> {
        for (task_id, pull) in self.cases.landings().await? {
            let thread = match self.tasks.thread(&task_id).await {
                Err(Refusal::NoSuchTask(_)) => Vec::new(),
                thread => thread?,
            };
            if let Some(first) = thread.first() {
                let issue = first.task.forge.as_ref().and_then(|link| link.issue.as_deref());
                let mut case = self.cases.find(Case::of_issue(issue.unwrap_or_default())).await?;
                if !case.tasks.contains(&first.id)
                    || case.pull.as_ref().is_some_and(|it| *it != pull)
                {
                    case = self.cases.find(Case::of_pull_request(&pull)).await?;
                }
                let is_by_hand = !case.tasks.contains(&task_id);
                let ids = thread.into_iter().map(|task| task.id);
                let new: Vec<_> = ids.filter(|id| !case.tasks.contains(id)).collect();
                case.tasks.extend(new);
                if is_by_hand && case.issue.is_none() {
                    (case.stop, case.rounds, case.counted_from) = (None, 0, case.tasks.len());
                }
                (case.pull, case.fate, case.is_at_rest) = (Some(pull), None, false);
                self.save(&case).await?;
            }
            self.cases.clear_landing(&task_id).await?;
        }
        Ok(())
    }

    /// Returns the case's pull request while it is open, and notes its fate once it is not.
    pub(super) async fn open_pull_request(&self, case: &mut Case) -> Result<Option<PullRequest>> {
        let Some(id) = case.pull.as_ref().filter(|_| case.fate.is_none()) else { return Ok(None) };
        let pull = self.forge.pull_request(id).await.map_err(Error::msg)?;
        case.pull_url = pull.as_ref().map(|pull| one_line(&pull.url, 500)).or(case.pull_url.take());
        case.fate = match pull.as_ref().map(|pull| pull.state) {
            Some(PullState::Open) => return Ok(pull),
            Some(PullState::Merged) => Some(Fate::Merged),
            Some(PullState::Closed) | None => Some(Fate::Closed),
        };
        Ok(None)
    }

    /// Gives the landed tasks their verdict, and frees their worktree. Returns false while a
    /// follow-up has still to end.
    pub(super) async fn conclude(&self, case: &Case, fate: Fate) -> Result<bool> {
        if !self.cancel_latest(case).await? {
            return Ok(false);
        }
        let thread = self.states(case).await?;
        let landed =
            thread.iter().filter(|task| task.record.landed.as_ref().is_some_and(|it| it.pushed));
        let is_news = |task: &TaskState| task.record.decided.is_none_or(|it| it.fate != fate);
        for (place, task) in landed.enumerate().filter(|(_, task)| is_news(task)) {
            let decided = Decided { fate, is_first: place == 0 };
            self.tasks.note(task.clone(), Record::Decided(decided)).await?;
        }
        let mut with_worktree = thread.iter().filter(|task| task.record.worktree.is_some());
        if let Some(task) = with_worktree.rfind(|task| !task.record.is_discarded) {
            self.tasks.free_worktree(task).await?;
        }
        if fate == Fate::Closed {
            let (case, now) = (case.key.clone(), Timestamp::now());
            self.cases.keep_lookout(&Lookout { case, since: now, last: now }).await?;
        }
        Ok(true)
    }

    /// Takes up each case again whose closed pull request is open or merged by now. The longer one has
    /// been closed, the less often it is looked at, unless its issue has changed.
    pub(super) async fn look_for_reopened(
        &self,
        revisions: &BTreeMap<String, String>,
    ) -> Result<()> {
        for lookout in self.cases.lookouts().await? {
            let mut case =
                self.cases.find(Case { key: lookout.case.clone(), ..Case::default() }).await?;
            let (now, revision) =
                (Timestamp::now(), case.issue.as_ref().and_then(|id| revisions.get(id)));
            let age = now.duration_since(lookout.since);
            let is_due = now.duration_since(lookout.last) >= LONGEST_PAUSE.min(age / 10)
                || revision.is_some_and(|revision| !case.knows(revision));
            if case.fate != Some(Fate::Closed) || age > LONGEST_LOOKOUT {
                self.cases.end_lookout(&lookout).await?;
            } else if is_due {
                case.fate = None;
                self.open_pull_request(&mut case).await?;
                if case.fate != Some(Fate::Closed) {
                    self.save(&Case { is_at_rest: false, ..case }).await?;
                }
                self.cases.keep_lookout(&Lookout { last: now, ..lookout }).await?;
            }
        }
        Ok(())
    }
}

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(30);
const LONGEST_LOOKOUT: SignedDuration = SignedDuration::from_hours(30 * 24);
