//! Gathers the tasks that land together, and what earlier landings have left of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::check_not_undone;
use crate::tasks::refusal::cannot;
use crate::tasks::{Refusal, Tasks};
use hermes_config::Home;
use hermes_core::landing::{BranchStart, Foundation, Landed};
use hermes_core::remedy::Remedy;
use hermes_core::state::TaskState;
use hermes_git::{
    Checkout, Moment, Remotes, Repository, Snapshots, TaskSnapshots, UsersGit, Worktree,
    off_thread, top_of,
};
use hermes_store::Selection;
use hermes_util::redact::Redactor;
use hermes_util::text::{shell_word, short_id};

#[derive(Clone)]
pub struct Thread {
    /// The oldest task comes first.
    pub tasks: Arc<[TaskState]>,
    /// It is found from the project, because a worktree's files are the agent's, and may be gone.
    pub repository: Repository,
    pub users: Arc<UsersGit>,
    pub redactor: Redactor,
    home: Home,
    /// These tasks are not in the thread, but have worked in its worktree or are on its branch.
    pub others: Arc<[TaskState]>,
    /// The first task has started from the work of these, oldest first.
    pub built_on: Arc<[TaskState]>,
    /// Another task is at work in the worktree now.
    pub is_in_use: bool,
}

impl Tasks {
    /// Returns the tasks that this one continues, oldest first, and then the task itself. If one of
    /// them has been forgotten, the thread starts after that one.
    pub(in crate::tasks) async fn thread(&self, id: &str) -> Result<Vec<TaskState>, Refusal> {
        let mut thread = vec![self.ended(id, "landed").await?];
        while let Some(earlier) = thread[0].lands_after() {
            match self.ended(earlier, "landed").await {
                Err(Refusal::NoSuchTask(_)) => break,
                earlier => thread.insert(0, earlier?),
            }
        }
        Ok(thread)
    }

    /// Refuses a thread whose last task has nothing that could be landed.
    pub(in crate::tasks) fn check_landable(&self, last: &TaskState) -> Result<(), Refusal> {
        check_not_undone(last)?;
        if last.record.landed.is_none() && self.snapshots(&last.id)?.repository().is_none() {
            // Git may refuse a repository that is there, as it does another user's.
            let cause = match Repository::find(&last.task.dir) {
                Err(error) if top_of(&last.task.dir).is_some() => {
                    format!("git cannot use the task's repository: {error:#}.")
                }
                _ => "the task's folder is in no git repository.".into(),
            };
            return Err(Refusal::Barred(cause, Remedy::TakePatch));
        }
        Ok(())
    }

    pub(super) async fn open_thread(&self, id: &str) -> Result<Thread, Refusal> {
        let tasks = self.thread(id).await?;
        self.check_landable(&tasks[tasks.len() - 1])?;
        self.with_surroundings(tasks).await
    }

    pub(super) async fn with_surroundings(&self, tasks: Vec<TaskState>) -> Result<Thread, Refusal> {
        let landings = tasks.iter().filter_map(|task| task.record.landed.as_ref());
        let mut ids: BTreeSet<String> = landings.flat_map(|it| it.tasks.clone()).collect();
        let mut is_in_use = false;
        if let Some(worktree) =
            tasks.iter().find_map(|it| Worktree::at(it.record.worktree.clone()?))
        {
            ids.extend(self.tasks_in(&worktree).await?.into_iter().map(|task| task.task_id));
            let open = self.store.tasks(Selection::OpenIn(worktree.root)).await?;
            is_in_use = open.iter().any(|task| task.record.has_spawned);
        }
        ids.retain(|id| tasks.iter().all(|task| task.id != *id));
        let others = self.store.tasks(Selection::Ids(ids.into_iter().collect())).await?.into();
        let mut built_on = Vec::new();
        for id in tasks[0].run.foundation.iter().flat_map(|it| &it.tasks) {
            built_on.extend(self.store.task(id).await?);
        }
        let (built_on, home, redactor) =
            (built_on.into(), self.config.home.clone(), self.config.redactor.clone());
        let open = move || {
            let repository = Repository::find(&tasks[0].task.dir)?;
            // Outside the sandbox, an agent can change the repository's settings.
            let unsandboxed = tasks.iter().filter(|task| !task.record.was_sandboxed);
            let saved = unsandboxed.filter_map(|task| Snapshots::new(&home).of(&task.id)).next();
            let users = UsersGit::open(&repository, saved.map(|it| it.saved_config()).as_deref())?;
            let (tasks, users) = (tasks.into(), Arc::new(users));
            Ok(Thread { tasks, repository, users, redactor, home, others, built_on, is_in_use })
        };
        off_thread(open).await.map_err(|error| cannot("open the task's repository", &error))
    }
}

impl Thread {
    pub fn first(&self) -> &TaskState {
        &self.tasks[0]
    }

    pub fn last(&self) -> &TaskState {
        &self.tasks[self.tasks.len() - 1]
    }

    /// Returns the tasks that have not been undone.
    pub fn live(&self) -> impl DoubleEndedIterator<Item = &TaskState> {
        self.tasks.iter().filter(|task| !task.record.is_undone)
    }

    pub fn foundation(&self) -> Option<&Foundation> {
        self.first().run.foundation.as_ref()
    }

    /// Returns all tasks whose work the branch gets, oldest first.
    pub fn all_landing(&self) -> impl DoubleEndedIterator<Item = &TaskState> {
        self.built_on.iter().chain(self.live())
    }

    pub fn worktree(&self) -> Option<Worktree> {
        self.last().record.worktree.clone().and_then(Worktree::at)
    }

    pub fn checkout(&self) -> Option<Checkout> {
        Checkout::of(&self.repository, &self.worktree()?)
    }

    pub fn snapshots(&self, task: &TaskState) -> Result<TaskSnapshots> {
        let found = Snapshots::new(&self.home).of(&task.id);
        found.with_context(|| {
            format!(
                "task {} has no snapshot: none could be taken, or it has been pruned",
                short_id(&task.id)
            )
        })
    }

    /// Returns the commit that a task found, or left.
    pub fn head(&self, task: &TaskState, moment: Moment) -> Option<String> {
        self.snapshots(task).ok()?.get(moment).ok()?.head().map(String::from)
    }

    pub fn last_landing(&self) -> Option<&Landed> {
        self.tasks.iter().rev().find_map(|task| task.record.landed.as_ref())
    }

    /// Returns what any task has noted of a landing on this branch.
    pub fn landings_on<'a>(&'a self, branch: &'a str) -> impl Iterator<Item = &'a Landed> {
        let all =
            self.tasks.iter().chain(&*self.others).filter_map(|task| task.record.landed.as_ref());
        all.filter(move |landed| landed.branch == branch)
    }

    /// Says whether a landing's branch holds changes that have been undone since.
    pub fn holds_undone(&self, landed: &Landed) -> bool {
        let is_on_it = |task: &TaskState| {
            task.record.landed.as_ref().is_some_and(|it| it.branch == landed.branch)
        };
        self.tasks.iter().chain(&*self.others).any(|task| task.record.is_undone && is_on_it(task))
    }

    pub fn branch_starts(&self) -> impl Iterator<Item = &BranchStart> {
        self.tasks.iter().filter_map(|task| task.run.branch_start.as_ref())
    }

    /// Returns the branch that the first task has started from.
    pub fn base_branch(&self) -> Option<String> {
        let first = self.first();
        let in_place =
            || self.snapshots(first).ok()?.get(Moment::Before).ok()?.branch().map(String::from);
        let inherited = self.built_on.first().and_then(|task| task.task.base_branch.clone());
        let own = inherited.or(first.task.base_branch.clone());
        own.or_else(|| in_place().filter(|_| !first.task.worktree))
    }

    pub fn remotes(&self) -> Result<Remotes<'_>> {
        Remotes::of(&self.users, self.base_branch().as_deref())
    }

    /// Returns the command by which the agent gets this as its next task.
    pub fn continue_command(&self, text: &str) -> String {
        format!(
            "{} continue {} {}",
            self.home.command(),
            short_id(&self.last().id),
            shell_word(text)
        )
    }
}
