//! Makes the commit from which a task starts that comes after others.

use anyhow::{Context, Result, anyhow};

use super::LandOptions;
use super::draft::Draft;
use super::thread::Thread;
use crate::tasks::Tasks;
use hermes_core::forge::Fate;
use hermes_core::landing::Foundation;
use hermes_core::state::TaskState;
use hermes_core::task::Task;
use hermes_git::{Commit, History, Repository, off_thread};
use hermes_util::text::short_id;

impl Tasks {
    /// Returns the commits that landing the earlier tasks would make. Tasks in another repository
    /// give none.
    pub async fn foundation(
        &self,
        task: &Task,
        earlier: Vec<TaskState>,
    ) -> Result<Option<Foundation>> {
        let mut whole: Option<Foundation> = None;
        for state in earlier {
            let (own, other) = (task.clone(), state.task.clone());
            // A task by URL starts from a fresh fetch, which has the change as its reviewers left it.
            let is_merged = state.record.decided.is_some_and(|it| it.fate == Fate::Merged);
            if (is_merged && task.repo.is_some())
                || !off_thread(move || Ok(share_a_repository(&own, &other))).await?
            {
                continue;
            }
            let id = state.id.clone();
            self.placement.take_over(state).await?;
            let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
            let thread = self.with_surroundings(self.thread(&id).await?).await?;
            let add = move || match (whole, foundation_of(&thread)?) {
                (Some(whole), Some(part)) => joined(&thread, whole, part).map(Some),
                (whole, part) => Ok(whole.or(part)),
            };
            whole = off_thread(add)
                .await
                .with_context(|| format!("the change of task {} cannot be had", short_id(&id)))?;
        }
        Ok(whole)
    }
}

fn share_a_repository(one: &Task, other: &Task) -> bool {
    let common_dir = |task: &Task| Repository::find(&task.dir).ok().map(|it| it.common_dir);
    match (&one.repo, &other.repo) {
        (None, None) => common_dir(one).is_some_and(|dir| Some(dir) == common_dir(other)),
        _ => one.dir == other.dir,
    }
}

/// A thread that has changed nothing passes on what it has started from.
fn foundation_of(thread: &Thread) -> Result<Option<Foundation>> {
    let has_changes =
        |task: &TaskState| task.record.changes.as_ref().is_none_or(|it| !it.is_empty());
    if !thread.live().any(has_changes) {
        return Ok(thread.foundation().cloned());
    }
    let draft = Draft::of(thread.clone(), &LandOptions::default())?;
    let tasks = thread.all_landing().map(|task| task.id.clone()).collect();
    Ok(Some(Foundation { root: draft.start(), tip: draft.tip, tasks, commit_keys: draft.own }))
}

fn joined(thread: &Thread, mut whole: Foundation, part: Foundation) -> Result<Foundation> {
    let history = History::of(&thread.repository);
    if history.contains(&part.tip, &whole.tip) {
        whole.tip = part.tip;
    } else if !history.contains(&whole.tip, &part.tip) {
        let tree = history.merged_tree(&whole.tip, &part.tip)?;
        let tree =
            tree.ok_or_else(|| anyhow!("it conflicts with that of another task before this one"))?;
        let message = format!("Merge \"{}\"\n", history.commit(&part.tip)?.subject);
        let mut merge = Commit::new(tree, Some(&whole.tip), &message);
        merge.parents.push(part.tip);
        whole.tip = merge.write(thread.users.git(), false)?;
        whole.commit_keys.insert(history.commit(&whole.tip)?.key());
    }
    whole.root = whole.root.zip(part.root).and_then(|(one, other)| history.fork_of(&one, &other));
    whole.commit_keys.extend(part.commit_keys);
    let new: Vec<_> = part.tasks.into_iter().filter(|id| !whole.tasks.contains(id)).collect();
    whole.tasks.extend(new);
    Ok(whole)
}
