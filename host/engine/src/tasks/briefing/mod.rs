//! Lists what needs a person: open questions, changes that await review, and failures.

mod entry;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::entry::{Confidence, Conflict, Entry, verdict_in_words};
use super::{Refusal, Tasks};
use hermes_core::history::{TaskRecord, TaskStatus, TaskView};
use hermes_core::landing::Landed;
use hermes_core::state::TaskState;
use hermes_memory::{Listing, Spend};
use hermes_store::{PluginData, Selection};
use hermes_util::error::Result;

/// Each list has the newest task first, except `review`, where doubtful work leads and proven work
/// comes last.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Briefing {
    /// Each of these tasks waits for an answer.
    pub questions: Vec<Entry>,
    /// This list has the changes that have not been landed, undone, discarded or dismissed, and the
    /// runs with a warning.
    pub review: Vec<Entry>,
    /// This list has the period's failures that have not been retried, continued or dismissed.
    pub failures: Vec<Entry>,
    /// This list has the period's other completed tasks, such as answers and what has been landed.
    pub others: Vec<Entry>,
    pub running: Vec<Entry>,
    pub queued: u32,
    pub spend: Spend,
    /// A briefing is cut if there were more tasks than one briefing looks at.
    pub is_cut: bool,
}

impl Tasks {
    /// The period is the time before now for which failures and costs count.
    pub async fn briefing(&self, period: SignedDuration) -> Result<Briefing> {
        let ago = |time: SignedDuration| (Timestamp::now() - time).as_millisecond();
        let (since, review_since) = (ago(period), ago(period.max(REVIEW_TIME)));
        let (records, spend) = self
            .memory
            .ask(move |index| Ok((index.current(review_since, MOST_TASKS)?, index.spend(since)?)))
            .await?;
        let mut briefing = Briefing {
            questions: Vec::new(),
            review: Vec::new(),
            failures: Vec::new(),
            others: Vec::new(),
            running: Vec::new(),
            queued: self.store.counts().await?.queued,
            spend,
            is_cut: records.len() == MOST_TASKS,
        };
        // Only the store knows an open task's present state, and only it can tell a follow-up from
        // a retry, or what a task builds on.
        let is_needed = |it: &&TaskRecord| {
            it.is_open() || it.parent_id.is_some() || (it.has_spawned && it.landed.is_none())
        };
        let needed = records.iter().filter(is_needed);
        let needed = Selection::Ids(needed.map(|it| it.task_id.clone()).collect());
        let states = self.store.tasks(needed).await?.into_iter();
        let states: HashMap<_, _> = states.map(|state| (state.id.clone(), state)).collect();
        let dismissed: HashSet<_> =
            self.dismissals().keys(String::new()).await?.into_iter().collect();
        let parents: HashSet<_> = records.iter().filter_map(|it| it.parent_id.as_ref()).collect();

        let threads = threads(&records, &states);
        for thread in records.iter().filter_map(|record| threads.get(record.task_id.as_str())) {
            let (task, is_dismissed) = (&thread[0], dismissed.contains(&thread[0].task_id));
            let ended = task.occurred_at.parse().map_or(0, Timestamp::as_millisecond);
            let list = match task.status {
                TaskStatus::Running => &mut briefing.running,
                TaskStatus::Queued => continue,
                _ if task.question.is_some() => continue,
                _ if !is_dismissed && thread.iter().any(awaits_review) => &mut briefing.review,
                _ if ended < since => continue,
                TaskStatus::Completed => &mut briefing.others,
                _ if is_dismissed || is_settled(task) || parents.contains(&task.task_id) => {
                    continue;
                }
                _ => &mut briefing.failures,
            };
            let first = states.get(&thread[thread.len() - 1].task_id);
            let earlier = first.map(TaskState::builds_on).unwrap_or_default();
            let unlanded = earlier.iter().filter_map(|id| states.get(*id)).map(TaskState::view);
            list.push(
                unlanded.filter(|it| it.landed.is_none()).fold(Entry::new(thread), Entry::built_on),
            );
        }
        for question in self.questions().await? {
            briefing
                .questions
                .extend(self.view(&question.task_id).await.ok().map(|task| Entry::new(&[task])));
        }
        self.mark_conflicts(&mut briefing.review).await;
        for entry in &mut briefing.review {
            if entry.conflicts.iter().any(|conflict| matches!(conflict, Conflict::Base { .. })) {
                entry.confidence = Confidence::Doubtful;
            }
        }
        briefing.review.sort_by_key(|entry| entry.confidence);
        Ok(briefing)
    }

    /// Returns those tasks of a listing that have an open question, whether or not they have
    /// started.
    pub async fn list_waiting(&self, listing: Listing) -> Result<Vec<TaskView>> {
        let asking: HashSet<_> = self.questions().await?.into_iter().map(|it| it.task_id).collect();
        let mut tasks = Vec::new();
        for status in [TaskStatus::Running, TaskStatus::AwaitingConfirm] {
            let all = Listing {
                status: Some(status.to_string()),
                before: None,
                limit: MOST_TASKS,
                ..listing.clone()
            };
            tasks.extend(
                self.list(all).await?.into_iter().filter(|it| asking.contains(&it.task_id)),
            );
        }
        let cursor = tasks.iter().position(|it| Some(&it.task_id) == listing.before.as_ref());
        Ok(tasks.into_iter().skip(cursor.map_or(0, |at| at + 1)).take(listing.limit).collect())
    }

    /// Takes an ended task off the briefing, or puts it back. It changes nothing else.
    pub async fn dismiss(&self, id: &str, is_dismissed: bool) -> Result<(), Refusal> {
        let id = self.ended(id, "dismissed").await?.id;
        match is_dismissed {
            true => _ = self.dismissals().set(id, Vec::new(), u32::MAX as usize).await?,
            false => self.dismissals().delete(id).await?,
        }
        Ok(())
    }

    pub(super) async fn is_dismissed(&self, id: &str) -> Result<bool> {
        Ok(self.dismissals().get(id.into()).await?.is_some())
    }

    /// Returns the record of dismissed tasks. It is kept as plugin data under a name with a space,
    /// which no plugin can have.
    fn dismissals(&self) -> Arc<dyn PluginData> {
        self.store.plugin_data("dismissed tasks")
    }
}

/// Maps the id of each listed task to that task, followed by the unreviewed tasks that it
/// continues.
fn threads<'a>(
    records: &'a [TaskRecord],
    states: &'a HashMap<String, TaskState>,
) -> HashMap<&'a str, Vec<TaskView>> {
    // `heads` maps a task to the follow-up under which it is listed. Follow-ups are newer, so they
    // come first.
    let mut heads = HashMap::<&str, &str>::new();
    let mut threads = HashMap::<&str, Vec<TaskView>>::new();
    for record in records {
        let (id, state) = (record.task_id.as_str(), states.get(&record.task_id));
        let head = heads.get(id).copied().unwrap_or(id);
        let task = state.map_or_else(|| record.view(), |state| state.view());
        if let Some(earlier) = state.and_then(|state| state.task.continuation.as_ref())
            && (head != id || (record.has_spawned && !is_settled(&task)))
        {
            heads.entry(&earlier.task_id).or_insert(head);
        }
        // A dismissed task's work is landed with its follow-up all the same.
        if head == id || awaits_review(&task) {
            threads.entry(head).or_default().push(task);
        }
    }
    threads
}

pub(super) fn is_settled(task: &TaskView) -> bool {
    task.landed.as_ref().is_some_and(Landed::is_complete) || task.undone || task.discarded
}

fn awaits_review(task: &TaskView) -> bool {
    let has_changes =
        task.changes.as_ref().is_some_and(|it| !it.is_empty() || !it.ignored.is_empty());
    let is_doubtful = task.status == TaskStatus::Completed && !task.warnings.is_empty();
    (has_changes || is_doubtful || task.landed.is_some()) && !is_settled(task)
}

/// A change in the user's own folder is listed for this long. A change in a worktree is listed
/// until the worktree goes.
const REVIEW_TIME: SignedDuration = SignedDuration::from_hours(7 * 24);
const MOST_TASKS: usize = 2000;
