//! Decides where a thread's branch starts, and has the work of its tasks put on top.

use anyhow::Result;

use super::text::commit_message;
use super::thread::Thread;
use hermes_core::landing::Landed;
use hermes_core::review::Review;
use hermes_core::state::TaskState;
use hermes_git::{Builder, Moment, OwnCommits};

/// A branch is left behind if it holds changes that have been undone, or those of another follow-up
/// that this thread has not started from.
pub fn goes_on_from(thread: &Thread, landed: &Landed) -> bool {
    let is_in_thread = |id: &String| thread.tasks.iter().any(|task| task.id == *id);
    let unlanded = thread.live().rev().take_while(|task| task.record.landed.is_none());
    let has_started_there =
        unlanded.filter_map(|task| task.run.branch_start.as_ref()).any(|it| it.commit.is_some());
    let is_there = thread.repository.commit(&landed.commit).is_some();
    !thread.holds_undone(landed)
        && (has_started_there || (is_there && landed.tasks.iter().all(is_in_thread)))
}

pub struct Built<'a> {
    pub builder: Builder<'a>,
    /// Somebody has moved the branch here from another folder. The work must still be put on top.
    pub moved_to: Option<String>,
}

pub fn build<'a>(
    thread: &'a Thread,
    earlier: Option<&Landed>,
    branch: &str,
    is_left_behind: bool,
    own: OwnCommits,
) -> Result<Built<'a>> {
    let live: Vec<_> = thread.live().collect();
    let done = earlier.and_then(|_| live.iter().rposition(|task| task.record.landed.is_some()));
    let done = done.map_or(0, |last| last + 1);
    let has_whole_start =
        |task: &&TaskState| task.run.branch_start.as_ref().is_some_and(|it| it.commit.is_some());
    let resumed = live.iter().rposition(has_whole_start).filter(|_| !is_left_behind);
    let has_commits =
        |task: &&TaskState| task.record.changes.as_ref().is_some_and(|it| it.has_moved);
    let is_in_worktree = thread.worktree().is_some() && !is_left_behind;
    // A worktree's own history becomes the branch, unless a landing has all of it already.
    let follows_worktree = is_in_worktree
        && (earlier.is_none() || resumed >= Some(done) || live[done..].iter().any(has_commits));

    let (start, tasks) = match earlier.filter(|_| !follows_worktree) {
        Some(landed) => {
            (Some(moved_by_hand(thread, branch).unwrap_or(landed.commit.clone())), &live[done..])
        }
        None if follows_worktree => {
            let tasks = &live[resumed.unwrap_or(0)..];
            (thread.head(tasks[0], Moment::Before), tasks)
        }
        None => (thread.head(thread.first(), Moment::Before), &live[..]),
    };
    let mut builder = Builder::new(&thread.repository, &thread.users, start, own)?;
    for task in tasks.iter().filter(|task| task.record.has_spawned) {
        if let Some(found) = thread.head(task, Moment::Before).filter(|_| follows_worktree) {
            builder.follow(&found)?;
        }
        builder.add(&thread.snapshots(task)?, commit_message(thread, task))?;
    }
    if tasks.iter().any(|task| task.record.reviews.iter().any(Review::holds)) {
        builder.squash()?;
    }
    let worked_on = thread.last().record.branch.as_ref().filter(|_| follows_worktree);
    let mut moved_to = worked_on.and_then(|branch| moved_by_hand(thread, branch));
    let head = thread.checkout().and_then(|checkout| checkout.head());
    if let Some(tip) = moved_to.take_if(|tip| Some(&*tip) == head.as_ref()) {
        builder.follow(&tip)?;
    }
    builder.check_finished()?;
    Ok(Built { builder, moved_to })
}

/// Returns a branch's tip if neither a task nor a landing has put it there.
fn moved_by_hand(thread: &Thread, branch: &str) -> Option<String> {
    let tip = thread.repository.branch_tip(branch)?;
    let was_left_by = |task: &TaskState| {
        let snapshots = thread.snapshots(task).ok();
        let ends =
            snapshots.iter().flat_map(|it| [Moment::Before, Moment::After].map(|end| it.get(end)));
        ends.flatten().any(|end| [end.head(), end.commit()].contains(&Some(&tip)))
    };
    let is_known = thread.landings_on(branch).any(|it| it.commit == tip)
        || thread.tasks.iter().chain(&*thread.others).any(was_left_by);
    (!is_known).then_some(tip)
}
