//! Holds a task back until the tasks that it comes after have ended.

use std::collections::BTreeSet;

use super::{Refusal, Tasks, leaves_place_open};
use hermes_core::history::TaskStatus;
use hermes_core::state::{Input, Phase, TaskState};
use hermes_core::task::Task;
use hermes_store::Selection;
use hermes_util::error::Result;
use hermes_util::text::short_id;

const MOST_EARLIER_TASKS: usize = 50;

impl Tasks {
    /// Spells out the ids in `after`. Unless the task has been given a place of its own, it works on
    /// the repository of the first of those tasks.
    pub async fn chained(&self, mut task: Task, has_own_place: bool) -> Result<Task, Refusal> {
        if task.after.len() > MOST_EARLIER_TASKS {
            return Err(Refusal::Invalid(format!(
                "a task comes after at most {MOST_EARLIER_TASKS} others"
            )));
        }
        if task.continuation.is_some() && !task.after.is_empty() {
            return Err(Refusal::Invalid(
                "a follow-up comes after its own task alone. Leave out `after`".into(),
            ));
        }
        for (place, start) in std::mem::take(&mut task.after).iter().enumerate() {
            let id = self.whole_id(start).await?;
            let earlier =
                self.store.task(&id).await?.ok_or_else(|| Refusal::NoSuchTask(id.clone()))?;
            if earlier.task.worktree && leaves_place_open(&task) {
                task = task.with_worktree(Some(true));
            }
            if place == 0 && !has_own_place {
                let Task { dir, repo, host, .. } = earlier.task;
                task = Task { dir, repo, host, ..task };
            }
            if !task.after.contains(&id) {
                task.after.push(id);
            }
        }
        Ok(task)
    }

    /// Lets each held task be claimed once nothing is left to wait for. Its run then finds out whether
    /// it can start.
    pub async fn release_held(&self) -> Result<()> {
        let held = self.store.tasks(Selection::Held).await?;
        if held.is_empty() {
            return Ok(());
        }
        let ids: BTreeSet<_> = held.iter().flat_map(|state| state.task.after.clone()).collect();
        let earlier = self.store.tasks(Selection::Ids(ids.into_iter().collect())).await?;
        for state in held {
            let mut own = earlier.iter().filter(|it| state.task.after.contains(&it.id));
            if own.clone().all(is_over) || own.any(|it| is_over(it) && why_unfit(it).is_some()) {
                self.apply(&state.id, Input::Unhold).await?;
            }
        }
        Ok(())
    }

    /// Returns the tasks that this one comes after, or says why it cannot start from them.
    pub async fn earlier_tasks(&self, task: &Task) -> Result<Result<Vec<TaskState>, String>> {
        let mut all = Vec::new();
        for id in &task.after {
            let Some(state) = self.store.task(id).await? else {
                return Ok(Err(format!("task {} has been forgotten", short_id(id))));
            };
            all.push(self.placement.localised(state)?);
        }
        let (over, open): (Vec<_>, Vec<_>) = all.iter().partition(|state| is_over(state));
        let fault = over.into_iter().chain(open).find_map(why_unfit);
        Ok(fault.map_or(Ok(all), Err))
    }
}

fn is_over(state: &TaskState) -> bool {
    state.phase == Phase::Ended && state.lease.is_none() && !state.view().landing
}

fn why_unfit(state: &TaskState) -> Option<String> {
    let (id, record) = (short_id(&state.id), &state.record);
    let why = match state.status() {
        _ if state.phase != Phase::Ended => {
            "has not ended, and only a task from `submit` waits".into()
        }
        _ if record.is_undone => "has been undone".into(),
        _ if record.is_discarded && record.landed.is_none() => "has been discarded".into(),
        TaskStatus::Completed => return None,
        status => format!("has ended as {status}"),
    };
    Some(format!("task {id} {why}"))
}
