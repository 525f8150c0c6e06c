//! Starts a task or answers its question, once for each event.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Poll;
use super::case::{Case, Deed, Step, Stop};
use crate::tasks::Refusal;
use hermes_core::approver::Answer;
use hermes_core::forge::ForgeLink;
use hermes_core::state::{Phase, TaskState};
use hermes_core::task::{Task, new_task_id};
use hermes_git::Worktree;
use hermes_store::Selection;

impl Poll<'_> {
    pub(super) async fn start(
        &self,
        case: &mut Case,
        task: Task,
        events: BTreeSet<String>,
        is_round: bool,
    ) -> Result<()> {
        // The case lands its tasks itself, since a pull request needs no passed check.
        let task = Task { origin: Some(format!("forge {}", self.name)), land: None, ..task };
        let (task, id) =
            (self.intake.accept_for_queue(task, Some(self.config)).await?, new_task_id());
        case.step = Some(Step { deed: Deed::Start { task: id.clone(), is_round }, events });
        self.save(case).await?;
        self.tasks.submit_as(&id, task, None, self.config.serve.max_queue).await?;
        self.finish_step(case).await
    }

    /// Starts a follow-up on the case's branch, or stops the case if it may have none.
    pub(super) async fn follow_up(
        &self,
        case: &mut Case,
        text: String,
        events: BTreeSet<String>,
        is_round: bool,
    ) -> Result<()> {
        let thread = self.states(case).await?;
        let counted = thread.iter().filter(|it| !case.tasks[..case.counted_from].contains(&it.id));
        let spent: f64 = counted.map(|state| state.record.cost_usd).sum();
        let left = self.table.options.cost_cap_usd().map(|budget| budget - spent);
        if left.is_some_and(|left| left < LEAST_USEFUL_USD) {
            case.stop = Some(Stop::NoMoneyLeft);
            return Ok(());
        }
        if is_round {
            self.undo_failed_rounds(&thread).await;
        }
        let earlier = thread.iter().rfind(|state| state.record.has_spawned);
        let task = match self.tasks.follow_up(earlier.map_or("", |it| &it.id), text).await {
            Err(Refusal::Barred(..) | Refusal::NoSuchTask(_)) => {
                case.stop = Some(Stop::TakenOver);
                return Ok(());
            }
            task => self.in_a_worktree(task?)?,
        };
        let by_hand = || ForgeLink { forge: self.name.into(), issue: None, closing_line: None };
        let forge = Some(task.forge.clone().unwrap_or_else(by_hand));
        let task = Task { forge, cost_cap_usd: left.or(task.cost_cap_usd), ..task };
        self.start(case, task, events, is_round).await
    }

    /// A round starts from what reviewers see, and not from a failed round that was never pushed.
    async fn undo_failed_rounds(&self, thread: &[TaskState]) {
        for TaskState { id, record, .. } in
            thread.iter().rev().take_while(|it| it.record.landed.is_none())
        {
            let has_changes = record.changes.as_ref().is_some_and(|changes| !changes.is_empty());
            if has_changes && record.reason.is_some() && !record.is_undone && !record.is_discarded {
                // If that is refused, the round goes on from those changes, and is checked with them.
                _ = Box::pin(self.tasks.undo(id)).await;
            }
        }
    }

    /// Nobody expects a follow-up that starts by itself, so it keeps out of the user's own folder.
    fn in_a_worktree(&self, mut task: Task) -> Result<Task> {
        if let Some(earlier) = task.continuation.as_mut().filter(|it| it.worktree.is_none()) {
            let place = Worktree::for_task(&self.tasks.config.home, self.config, &earlier.task_id)?;
            (earlier.worktree, earlier.session) = (Some(place.root.to_string_lossy().into()), None);
            task = task.with_worktree(Some(true));
        }
        Ok(task)
    }

    pub(super) async fn answer(
        &self,
        case: &mut Case,
        question: String,
        text: String,
        by: String,
        events: BTreeSet<String>,
    ) -> Result<()> {
        case.step = Some(Step { deed: Deed::Answer { question: question.clone() }, events });
        self.save(case).await?;
        let task_id = case.tasks.last().map_or("", String::as_str);
        match self.tasks.answer_agent(task_id, Some(question), text, Answer::new(true, by)).await {
            // The time has just run out. The task may still end with its question.
            Err(Refusal::Conflict(_) | Refusal::Barred(..)) => case.step = None,
            answered => drop(answered?),
        }
        self.finish_step(case).await
    }

    /// Counts a step's events as handled if it has been taken. Otherwise they will call for it again.
    pub(super) async fn finish_step(&self, case: &mut Case) -> Result<()> {
        let Some(Step { deed, events }) = case.step.clone() else { return Ok(()) };
        match deed {
            Deed::Start { task, is_round } if self.tasks.store.task(&task).await?.is_some() => {
                case.tasks.push(task);
                case.rounds += u32::from(is_round);
                case.handled.extend(events);
                (case.question, case.gathering, case.refused_landing) = (None, None, None);
            }
            Deed::Answer { question }
                if self.tasks.questions().await?.iter().all(|it| it.id != question) =>
            {
                case.handled.extend(events);
                case.question = None;
            }
            Deed::Start { .. } | Deed::Answer { .. } => {}
        }
        case.step = None;
        Ok(())
    }

    /// Returns whether the case's latest task has ended already.
    pub(super) async fn cancel_latest(&self, case: &Case) -> Result<bool> {
        let Some(latest) = self.latest(case).await?.filter(is_at_work) else { return Ok(true) };
        match self.tasks.cancel(&latest.id).await {
            Ok(()) | Err(Refusal::Conflict(_)) => Ok(false),
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub(super) async fn latest(&self, case: &Case) -> Result<Option<TaskState>> {
        let Some(id) = case.tasks.last() else { return Ok(None) };
        Ok(self.tasks.store.task(id).await?)
    }

    /// Returns the case's tasks, oldest first, but for those that have been forgotten.
    pub(super) async fn states(&self, case: &Case) -> Result<Vec<TaskState>> {
        Ok(self.tasks.store.tasks(Selection::Ids(case.tasks.clone())).await?)
    }
}

pub fn is_at_work(task: &TaskState) -> bool {
    task.phase != Phase::Ended || task.lease.is_some()
}

const LEAST_USEFUL_USD: f64 = 0.01;
