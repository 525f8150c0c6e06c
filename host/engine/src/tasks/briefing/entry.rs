//! Describes one task for the briefing, and says in plain words how far it can be trusted.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use hermes_core::approver::Question;
use hermes_core::changes::{Warning, WarningKind};
use hermes_core::history::{TaskStatus, TaskView};
use hermes_core::landing::Landed;
use hermes_core::reason::ReasonCode;
use hermes_util::text::{clip, one_line, short_id};

/// An entry describes a task in a few words, together with the unreviewed tasks that it continues.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = BriefingEntry)]
pub struct Entry {
    pub task_id: String,
    pub task_text: String,
    /// If the task is a follow-up, this is what the earliest task in the entry was asked.
    pub first_text: Option<String>,
    /// The verdict is one plain sentence.
    pub verdict: String,
    pub confidence: Confidence,
    pub reason_code: Option<ReasonCode>,
    pub conflicts: Vec<Conflict>,
    /// The task has started from the changes of these, which land with it.
    pub after: Vec<String>,
    pub question: Option<Question>,
    pub has_worktree: bool,
    /// The place is the URL of the task's repository, or else the task's folder.
    pub place: String,
    pub pattern: String,
    pub status: TaskStatus,
    pub is_waiting: bool,
    pub occurred_at: String,
    pub cost_usd: Option<f64>,
    /// This is the start of the cause in the task's reason. A completed task has none.
    pub cause: Option<String>,
    pub verified: Option<bool>,
    pub proven: Option<bool>,
    pub warnings: Vec<Warning>,
    /// The number of files is null where no snapshot could be taken.
    pub files: Option<usize>,
    pub added: u64,
    pub removed: u64,
    /// The entry stands for this many earlier tasks.
    pub earlier: usize,
    /// These are their ids, oldest first.
    pub earlier_ids: Vec<String>,
    /// The tasks have made or brought in this many commits.
    pub commits: usize,
    pub is_landed: bool,
    pub landed: Option<Landed>,
    pub is_undone: bool,
    pub is_discarded: bool,
}

/// The least trustworthy comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    /// The work has failed, has a warning, or could not be pushed.
    Doubtful,
    /// Nothing speaks against the work, and nothing proves it.
    Unproven,
    /// A test proves the work, and nothing speaks against it.
    Proven,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "with", rename_all = "kebab-case")]
pub enum Conflict {
    /// The change conflicts with the branch that it started from, as that is here or was last fetched.
    Base { branch: Option<String> },
    /// The change conflicts with this other waiting one.
    Task { id: String },
}

/// Says in one sentence what an ended task has come to.
pub fn verdict_in_words(task: &TaskView, has_changes: bool) -> String {
    let has = |kind| task.warnings.iter().any(|warning| warning.kind == kind);
    let code = task.reason.as_ref().map(|reason| reason.code);
    let words = match (task.status, task.proof.as_ref().and_then(|proof| proof.shown.as_ref())) {
        (TaskStatus::Queued | TaskStatus::Running, _) => "It has not ended.",
        _ if code == Some(ReasonCode::NeedsAnswer) => "The agent needs an answer.",
        _ if has(WarningKind::TestsWeakened) => {
            "It has weakened the tests, so its check shows nothing."
        }
        _ if code == Some(ReasonCode::CheckFailed) => "Its check fails.",
        _ if code == Some(ReasonCode::EarlierTaskFailed) => "It did not run.",
        (TaskStatus::AwaitingConfirm, _) => "It was not approved.",
        (TaskStatus::Aborted, _) => "It was stopped before it had finished.",
        (TaskStatus::Failed, _) => "It has failed.",
        _ if task.changes.is_some() && !has_changes => "It has changed nothing.",
        (_, Some(shown)) if task.proven == Some(true) => return format!("Proven: {shown}."),
        _ if has(WarningKind::TestsChanged) => {
            "Its check passes, but only with existing tests changed."
        }
        _ if task.verified == Some(true) => "Its check passes, but no test proves the change.",
        _ if task.verified == Some(false) => "Its check fails, as it did before.",
        _ => "No check ran, so nothing proves it.",
    };
    words.into()
}

impl Entry {
    /// `thread` has the task itself first.
    pub(super) fn new(thread: &[TaskView]) -> Self {
        let task = &thread[0];
        let changes: Vec<_> = thread.iter().filter_map(|it| it.changes.as_ref()).collect();
        let files = || changes.iter().flat_map(|it| &it.files);
        let paths: HashSet<_> = files().map(|file| &file.path).collect();
        let omitted: usize = changes.iter().map(|it| it.omitted).sum();
        let reason = task.reason.as_ref().filter(|_| task.status != TaskStatus::Running);
        let (first, has_changes) =
            (&thread[thread.len() - 1], changes.iter().any(|it| !it.is_empty()));
        let warnings: Vec<_> = thread.iter().flat_map(|it| &it.warnings).cloned().collect();
        let proven = thread
            .iter()
            .find(|it| it.proven == Some(true))
            .filter(|_| task.verified == Some(true));
        let is_idle = task.changes.as_ref().is_some_and(|it| it.is_empty());
        // A follow-up that has changed nothing leaves the proof of the task before it standing.
        let judged = thread
            .get(1)
            .filter(|it| is_idle && reason.is_none() && it.proven == Some(true))
            .unwrap_or(task);
        let mut verdict = verdict_in_words(judged, has_changes);
        if proven.is_some()
            && judged.proven != Some(true)
            && reason.is_none()
            && warnings.is_empty()
        {
            verdict =
                "Its check passes, and earlier work is proven, but no test proves the follow-up."
                    .into();
        }
        let confidence = match judged.proven {
            _ if !warnings.is_empty() || reason.is_some() || task.landed.is_some() => {
                Confidence::Doubtful
            }
            Some(true) => Confidence::Proven,
            _ => Confidence::Unproven,
        };
        Self {
            first_text: (thread.len() > 1).then(|| one_line(&first.task_text, 200)),
            verdict,
            reason_code: reason.map(|reason| reason.code),
            confidence,
            conflicts: Vec::new(),
            after: Vec::new(),
            question: task.question.clone(),
            has_worktree: task.worktree.is_some() && !task.discarded,
            task_id: task.task_id.clone(),
            task_text: one_line(&task.task_text, 200),
            place: task.repo.clone().unwrap_or_else(|| task.dir.clone()),
            pattern: task.pattern.clone(),
            status: task.status,
            is_waiting: task.question.is_some(),
            occurred_at: task.occurred_at.clone(),
            cost_usd: thread.iter().map(|it| it.cost_usd).sum(),
            cause: reason.map(|reason| short_cause(&reason.cause)),
            verified: task.verified,
            proven: task.proven,
            warnings,
            files: (!changes.is_empty()).then_some(paths.len() + omitted),
            added: files().map(|file| file.added).sum(),
            removed: files().map(|file| file.removed).sum(),
            earlier: thread.len() - 1,
            earlier_ids: thread[1..].iter().rev().map(|it| it.task_id.clone()).collect(),
            commits: changes.iter().map(|it| it.commits.len()).sum(),
            is_landed: task.landed.as_ref().is_some_and(Landed::is_complete),
            landed: task.landed.clone(),
            is_undone: task.undone,
            is_discarded: task.discarded,
        }
    }

    /// Work is no more trustworthy than what lands with it.
    pub(super) fn built_on(mut self, earlier: TaskView) -> Self {
        let (id, is_turned_down) =
            (short_id(&earlier.task_id), earlier.undone || earlier.discarded);
        let other = Self::new(&[earlier]);
        self.confidence = self.confidence.min(if is_turned_down {
            Confidence::Doubtful
        } else {
            other.confidence
        });
        if is_turned_down {
            self.verdict = format!(
                "It builds on task {id}, which has been turned down and would land with it."
            );
        }
        let inherit = |it: Warning| Warning::new(it.kind, format!("{} (in task {id})", it.detail));
        self.warnings.extend(other.warnings.into_iter().map(inherit));
        self.after.push(other.task_id);
        self
    }

    pub fn has_changes(&self) -> bool {
        self.files.is_some_and(|count| count > 0) || self.commits > 0
    }
}

/// What went wrong with a command is at the end of its output.
fn short_cause(cause: &str) -> String {
    let Some((account, output)) = cause.rsplit_once(" Its output ends:\n") else {
        return clip(cause.trim(), 300).into();
    };
    let (account, output) = (account.lines().last().unwrap_or_default(), output.trim_end());
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(200))..];
    let end =
        end.split_once('\n').filter(|_| end.len() < output.len()).map_or(end, |(_, whole)| whole);
    format!("{} Its output ends: {}", one_line(account, 200), one_line(end, 200))
}
