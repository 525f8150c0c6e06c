//! Lists what needs a person: open questions, changes that await review, and failures.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Refusal, Tasks};
use hermes_core::changes::Warning;
use hermes_core::history::{TaskRecord, TaskStatus, TaskView};
use hermes_core::landing::Landed;
use hermes_core::state::TaskState;
use hermes_memory::{Listing, Spend};
use hermes_store::{PluginData, Selection};
use hermes_util::error::Result;
use hermes_util::text::{clip, one_line};

/// Each list has the newest task first, except `review`, where tasks with warnings lead.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Briefing {
    /// This list has the changes that have not been landed, undone, discarded or dismissed, and the
    /// runs with a warning.
    review: Vec<Entry>,
    /// This list has the period's failures that have not been retried, continued or dismissed.
    failures: Vec<Entry>,
    /// This list has the period's other completed tasks, such as answers and what has been landed.
    others: Vec<Entry>,
    running: Vec<Entry>,
    queued: u32,
    spend: Spend,
    /// A briefing is cut if there were more tasks than one briefing looks at.
    is_cut: bool,
}

/// An entry describes a task in a few words, together with the unreviewed tasks that it continues.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = BriefingEntry)]
pub struct Entry {
    task_id: String,
    task_text: String,
    /// The place is the URL of the task's repository, or else the task's folder.
    place: String,
    pattern: String,
    status: TaskStatus,
    is_waiting: bool,
    occurred_at: String,
    cost_usd: Option<f64>,
    /// This is the start of the cause in the task's reason. A completed task has none.
    cause: Option<String>,
    verified: Option<bool>,
    proven: Option<bool>,
    warnings: Vec<Warning>,
    /// The number of files is null where no snapshot could be taken.
    files: Option<usize>,
    added: u64,
    removed: u64,
    /// The entry stands for this many earlier tasks.
    earlier: usize,
    /// The tasks have made or brought in this many commits.
    commits: usize,
    is_landed: bool,
    landed: Option<Landed>,
    is_undone: bool,
    is_discarded: bool,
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
            review: Vec::new(),
            failures: Vec::new(),
            others: Vec::new(),
            running: Vec::new(),
            queued: self.store.counts().await?.queued,
            spend,
            is_cut: records.len() == MOST_TASKS,
        };
        // Only the store knows an open task's present state, and only it can tell a follow-up from
        // a retry.
        let needed = records.iter().filter(|it| it.is_open() || it.parent_id.is_some());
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
            list.push(Entry::new(thread));
        }
        briefing
            .review
            .sort_by_key(|it| it.warnings.is_empty() && it.cause.is_none() && it.landed.is_none());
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

impl Entry {
    /// `thread` has the task itself first.
    fn new(thread: &[TaskView]) -> Self {
        let task = &thread[0];
        let changes: Vec<_> = thread.iter().filter_map(|it| it.changes.as_ref()).collect();
        let files = || changes.iter().flat_map(|it| &it.files);
        let paths: HashSet<_> = files().map(|file| &file.path).collect();
        let omitted: usize = changes.iter().map(|it| it.omitted).sum();
        let reason = task.reason.as_ref().filter(|_| task.status != TaskStatus::Running);
        Self {
            task_id: task.task_id.clone(),
            task_text: one_line(&task.task_text, 200),
            place: task.repo.clone().unwrap_or_else(|| task.dir.clone()),
            pattern: task.pattern.clone(),
            status: task.status,
            is_waiting: task.question.is_some(),
            occurred_at: task.occurred_at.clone(),
            cost_usd: thread.iter().map(|it| it.cost_usd).sum(),
            cause: reason.map(|reason| clip(reason.cause.trim(), 300).into()),
            verified: task.verified,
            proven: task.proven,
            warnings: thread.iter().flat_map(|it| &it.warnings).cloned().collect(),
            files: (!changes.is_empty()).then_some(paths.len() + omitted),
            added: files().map(|file| file.added).sum(),
            removed: files().map(|file| file.removed).sum(),
            earlier: thread.len() - 1,
            commits: changes.iter().map(|it| it.commits.len()).sum(),
            is_landed: task.landed.as_ref().is_some_and(Landed::is_complete),
            landed: task.landed.clone(),
            is_undone: task.undone,
            is_discarded: task.discarded,
        }
    }
}

/// A change in the user's own folder is listed for this long. A change in a worktree is listed
/// until the worktree goes.
const REVIEW_TIME: SignedDuration = SignedDuration::from_hours(7 * 24);
const MOST_TASKS: usize = 2000;
