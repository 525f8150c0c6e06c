//! Decides whether a worktree holds anything that its removal would lose.

use anyhow::{Context, Result};

use hermes_core::history::TaskRecord;
use hermes_git::{
    Checkout, History, Moment, Repository, Scan, Snapshot, Snapshots, TaskSnapshots, Worktree,
    named,
};

/// Says whether the worktree is as one of its tasks found it or left it.
pub fn is_as_recorded(
    snapshots: &Snapshots,
    worktree: &Worktree,
    tasks: &[TaskRecord],
) -> Result<bool> {
    let own: Vec<_> = tasks.iter().filter_map(|task| snapshots.of(&task.task_id)).collect();
    let Some(first) = own.first() else { return is_untouched(worktree, tasks) };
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
/// task left it. `is_whole` says that the first of the tasks has made the worktree.
pub fn why_keep(
    snapshots: &Snapshots,
    worktree: &Worktree,
    tasks: &[TaskRecord],
    is_whole: bool,
) -> Result<Option<String>> {
    let mut refused =
        tasks.iter().filter(|task| !task.is_undone).filter_map(|task| task.landed.as_ref());
    if let Some(landed) = refused.find(|landed| !landed.is_complete()) {
        return Ok(Some(format!("its work is {landed}")));
    }
    let unless = |is_spent: bool| (!is_spent).then(|| UNLANDED.to_owned());
    let opened: Vec<_> = tasks.iter().map(|task| snapshots.of(&task.task_id)).collect();
    let Some(Some(first)) = opened.first() else {
        return Ok(unless(is_untouched(worktree, tasks)?));
    };
    if !is_whole && worktree.root.exists() {
        // The worktree's first task has been forgotten, so nothing says what the worktree held at
        // its start.
        return Ok(unless(is_untouched(worktree, tasks)?));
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
        let branch =
            tasks.last().filter(|task| task.landed.is_none()).and_then(|it| it.branch.as_ref());
        let tip = branch.and_then(|branch| repository.branch_tip(branch));
        return Ok(unless(tip.is_none() || safe.iter().any(|it| it.commit() == tip.as_deref())));
    }
    let now = first.look()?;
    let is_spent =
        safe.iter().any(|it| is_same(it, &now)) || is_as_landed(worktree, tasks, first, &now)?;
    if !now.left_out.is_empty() || !is_spent {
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

/// Says whether the worktree stands on a landed commit, with no other edits than it started with.
fn is_as_landed(
    worktree: &Worktree,
    tasks: &[TaskRecord],
    first: &TaskSnapshots,
    now: &Scan,
) -> Result<bool> {
    let repository = Repository::find(tasks[0].dir.as_ref())?;
    let Some(checkout) = Checkout::of(&repository, worktree) else { return Ok(false) };
    let (history, head) = (History::of(&repository), checkout.head().context("it has no commit")?);
    let mut safe = history.published()?;
    safe.extend(tasks.iter().filter_map(|task| Some(task.landed.as_ref()?.commit.clone())));
    safe.extend(
        checkout.landed().into_iter().chain(first.get(Moment::Before)?.head().map(String::from)),
    );
    let changed = first.differing_files(&first.get(Moment::Before)?.tree, &now.tree)?;
    let has_edits = checkout.uncommitted_files()?.iter().any(|file| changed.contains(file));
    let tips = [
        Some(head),
        tasks
            .last()
            .filter(|it| it.landed.is_none())
            .and_then(|it| repository.branch_tip(it.branch.as_ref()?)),
    ];
    for tip in tips.iter().flatten() {
        if !history.between(tip, &safe)?.is_empty() {
            return Ok(false);
        }
    }
    Ok(!has_edits)
}

fn is_untouched(worktree: &Worktree, tasks: &[TaskRecord]) -> Result<bool> {
    let found = || worktree.find_branch(&Repository::find(&worktree.root).ok()?);
    let unlanded = tasks.last().filter(|task| task.landed.is_none());
    worktree.is_untouched(unlanded.and_then(|task| task.branch.clone()).or_else(found).as_deref())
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
