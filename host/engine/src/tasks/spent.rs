//! Decides whether a worktree holds anything that its removal would lose.

use anyhow::{Context, Result};

use hermes_core::history::TaskRecord;
use hermes_git::{Moment, Repository, Scan, Snapshot, Snapshots, TaskSnapshots, Worktree, named};

/// Says whether the worktree is as one of its tasks found it or left it.
pub fn is_as_recorded(
    snapshots: &Snapshots,
    worktree: &Worktree,
    tasks: &[TaskRecord],
) -> Result<bool> {
    let own: Vec<_> = tasks.iter().filter_map(|task| snapshots.of(&task.task_id)).collect();
    let Some(first) = own.first() else { return worktree.is_untouched() };
    let now = first.look()?;
    let mut recorded = own
        .iter()
        .flat_map(|task| [Moment::Before, Moment::After].map(|it| task.get(it)))
        .flatten();
    Ok(now.left_out.is_empty()
        && now.ignored_work_since(&first_here(&own)?).is_empty()
        && recorded.any(|it| it.tree == now.tree))
}

/// Says why a worktree must stay. Returns `None` if it is as it was at its start, or as a landed
/// task left it.
pub fn why_keep(
    snapshots: &Snapshots,
    worktree: &Worktree,
    tasks: &[TaskRecord],
) -> Result<Option<String>> {
    let unless = |is_spent: bool| (!is_spent).then(|| UNLANDED.to_owned());
    let opened: Vec<_> = tasks.iter().map(|task| snapshots.of(&task.task_id)).collect();
    let Some(Some(first)) = opened.first() else {
        return Ok(unless(worktree.is_untouched()?));
    };
    if tasks[0].task_id != worktree.task_id() && worktree.root.exists() {
        // The worktree's first task has been forgotten, so nothing says what the worktree held at
        // its start.
        return Ok(unless(worktree.is_untouched()?));
    }
    let mut safe = vec![first.get(Moment::Before)?];
    let landed = tasks.iter().zip(&opened).filter(|(task, _)| task.landed.is_some());
    for own in landed.filter_map(|(_, own)| own.as_ref()) {
        // Only a task's own changes are landed, and not what lay there when it started.
        let before = own.get(Moment::Before)?;
        if safe.iter().any(|it| it.tree == before.tree && it.position == before.position) {
            safe.push(own.get(Moment::After)?);
        }
    }
    if !worktree.root.exists() {
        let repository = Repository::find(tasks[0].dir.as_ref())?;
        let tip = repository.commit(&format!("refs/heads/{}", worktree.branch()));
        return Ok(unless(tip.is_none() || safe.iter().any(|it| it.commit() == tip.as_deref())));
    }
    let now = first.look()?;
    if !now.left_out.is_empty() || !safe.iter().any(|it| is_same(it, &now)) {
        return Ok(unless(false));
    }
    let own: Vec<_> = opened.into_iter().flatten().collect();
    let ignored = now.ignored_work_since(&first_here(&own)?);
    Ok((!ignored.is_empty()).then(|| {
        format!(
            "it has new or edited files that git ignores, and that no landing holds: {}. `discard` its \
             task once you have what you need of them",
            named(&ignored)
        )
    }))
}

/// Returns the first snapshot that this host has taken of the worktree, which holds what the
/// worktree's set-up made.
fn first_here(all: &[TaskSnapshots]) -> Result<Snapshot> {
    let first = all.iter().find(|task| !task.have_travelled()).or(all.first());
    first.context("its tasks have no snapshots")?.get(Moment::Before)
}

fn is_same(snapshot: &Snapshot, now: &Scan) -> bool {
    snapshot.tree == now.tree && snapshot.position == now.position
}

pub const UNLANDED: &str = "it may hold work that is not landed. `land` or `discard` its task";
