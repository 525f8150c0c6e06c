//! Brings a follow-up's worktree to its branch as that is now, and fetches the base.

use anyhow::{Context, Result, ensure};

use super::thread::Thread;
use crate::tasks::refusal::cannot;
use crate::tasks::{Refusal, Tasks};
use hermes_core::landing::{BranchStart, Landed};
use hermes_core::state::TaskState;
use hermes_git::{Checkout, Fetched, History, Moment, Worktree, off_thread};
use hermes_util::text::one_line;

#[derive(Default)]
pub struct Resumed {
    pub start: BranchStart,
    /// The follow-up works on this branch.
    pub branch: Option<String>,
    /// The worktree has been pruned, and is to be made again at this commit.
    pub rebuild_at: Option<String>,
    pub has_moved: bool,
    /// The agent is told these sentences.
    pub news: Vec<String>,
    pub warnings: Vec<String>,
}

impl Tasks {
    /// `earlier` is the task that the follow-up continues. If that one's branch has been merged, the
    /// follow-up begins `new_branch`.
    pub async fn resume_branch(
        &self,
        earlier: &str,
        worktree: &Worktree,
        new_branch: String,
    ) -> Result<Resumed, Refusal> {
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        let tasks = match self.thread(earlier).await {
            Err(Refusal::NoSuchTask(_)) => return Ok(Resumed::default()),
            tasks => tasks?,
        };
        let (thread, worktree) = (self.with_surroundings(tasks).await?, worktree.clone());
        let resumed = off_thread(move || resume(&thread, &worktree, new_branch)).await;
        resumed.map_err(|error| cannot("go on with the task's branch", &error))
    }
}

/// Says whether a thread's worktree held nothing that a new one at its branch would lack.
pub fn is_all_on_branch(thread: &[TaskState]) -> bool {
    let is_empty = |task: &TaskState| {
        !task.record.has_spawned || task.record.changes.as_ref().is_some_and(|it| it.is_empty())
    };
    thread
        .iter()
        .all(|task| task.record.landed.is_some() || task.record.is_undone || is_empty(task))
}

fn resume(thread: &Thread, worktree: &Worktree, new_branch: String) -> Result<Resumed> {
    let landed = thread.last_landing().filter(|landed| !thread.holds_undone(landed));
    let branch = landed.map(|it| it.branch.clone()).or(thread.last().record.branch.clone());
    let mut resumed = Resumed { branch, ..Resumed::default() };
    let checkout = Checkout::of(&thread.repository, worktree);
    let head = checkout.as_ref().and_then(Checkout::head);
    let mut remote = resumed.fetch(thread, landed, head.as_deref().unwrap_or("HEAD"));
    let mut target = landed.map(|it| newest_tip(thread, it, remote.as_ref())).transpose()?;
    let is_whole = is_all_on_branch(&thread.tasks);
    let is_merged = |(base, tip): (&String, &String)| {
        is_whole && History::of(&thread.repository).has_merged(base, tip)
    };
    if resumed.start.base.as_ref().zip(target.as_ref()).is_some_and(is_merged) {
        resumed.begin_afresh(new_branch);
        (target, remote) = (resumed.start.base.clone(), None);
    }

    match (&checkout, landed.zip(target.as_ref())) {
        (None, _) if !worktree.root.exists() && is_whole => {
            let start = || {
                thread.head(thread.first(), Moment::Before).or(thread.first().task.start.clone())
            };
            resumed.rebuild_at = target.clone().or_else(start).or(resumed.start.base.clone());
            // A branch that is left behind must stay as it is.
            resumed.branch.take_if(|_| landed.is_none() && thread.last_landing().is_some());
            resumed.start.commit = target;
        }
        (Some(checkout), Some((landed, target))) if is_whole => {
            // Release 1.1 left a landed change uncommitted in its worktree.
            if checkout.landed().is_none() && !checkout.uncommitted_files()?.is_empty() {
                checkout.settle_at(&landed.commit)?;
            }
            let commits_by_hand = checkout.landed().is_some_and(|it| Some(&it) != head.as_ref())
                && !head.iter().all(|it| thread.has_had(it, target));
            ensure!(
                !commits_by_hand,
                "its worktree has commits that are not on {}. Put them there first",
                landed.branch
            );
            checkout
                .switch_to(target, resumed.branch.as_ref().unwrap_or(&landed.branch))
                .context("put your edits in its worktree aside first")?;
            resumed.start.commit = Some(target.clone());
        }
        (Some(checkout), Some((landed, _))) => {
            // If this fails, the agent is told below.
            _ = remote.as_ref().map(|remote| checkout.fast_forward(&remote.commit, &landed.branch));
        }
        _ => {}
    }
    let now = resumed.rebuild_at.clone().or_else(|| checkout.as_ref()?.head());
    resumed.has_moved = now != head;
    if let Some((remote, now)) = remote.zip(now) {
        resumed.tell_of(thread, &remote, &now, head.as_deref())?;
    }
    Ok(resumed)
}

impl Resumed {
    /// A follow-up goes on without a remote that is away. Its landing cannot drop anything.
    fn fetch(&mut self, thread: &Thread, landed: Option<&Landed>, head: &str) -> Option<Fetched> {
        let remotes = thread.remotes().ok()?;
        match remotes.fetch_base(head) {
            Ok(base) => {
                self.news
                    .push(format!("The base has just been fetched, and is `{}`.", base.name()));
                self.start.base = Some(base.commit);
            }
            Err(error) => self.warnings.push(format!("the base was not fetched: {error:#}")),
        }
        let fetched = remotes.fetch_branch(&landed?.branch, head);
        let fetched = fetched
            .map_err(|error| self.warnings.push(format!("the branch was not fetched: {error:#}")));
        let fetched = fetched.ok()??;
        self.start.on_remote = Some(fetched.commit.clone());
        Some(fetched)
    }

    fn begin_afresh(&mut self, branch: String) {
        (self.branch, self.start.is_afresh, self.start.on_remote) = (Some(branch), true, None);
        self.news
            .push("Your earlier work has been merged, so you are on a new branch there.".into());
    }

    fn tell_of(
        &mut self,
        thread: &Thread,
        remote: &Fetched,
        now: &str,
        before: Option<&str>,
    ) -> Result<()> {
        let history = History::of(&thread.repository);
        let pushed = thread
            .landings_on(&remote.branch)
            .filter_map(Landed::known_on_remote)
            .map(String::as_str);
        let added = history
            .between(&remote.commit, pushed.chain(before).chain(self.start.base.as_deref()))?;
        let subjects: Vec<_> =
            added.iter().take(20).map(|it| format!("\"{}\"", one_line(&it.subject, 100))).collect();
        if added.is_empty() {
            return Ok(());
        }
        self.news.push(match history.contains(now, &remote.commit) {
            true => format!("Your branch now has commits that others have pushed: {}. Keep them.", subjects.join(", ")),
            false => format!(
                "Others have pushed commits to `{}` that your branch lacks: {}. Commit your work, and merge them in.",
                remote.name(),
                subjects.join(", ")
            ),
        });
        Ok(())
    }
}

impl Thread {
    /// Says whether a commit is in the history of the branch, or was where a task has left off.
    pub fn has_had(&self, commit: &str, tip: &str) -> bool {
        let was_left_by =
            |task: &TaskState| self.head(task, Moment::After).as_deref() == Some(commit);
        self.tasks.iter().any(was_left_by) || History::of(&self.repository).contains(tip, commit)
    }
}

/// Returns the remote's tip, unless the local branch has work that the remote has never had.
fn newest_tip(thread: &Thread, landed: &Landed, remote: Option<&Fetched>) -> Result<String> {
    let repository = &thread.repository;
    let local = repository.branch_tip(&landed.branch).or_else(|| repository.commit(&landed.commit));
    let is_published = |local: &String, remote: &Fetched| {
        let was_there = thread.branch_starts().any(|it| it.on_remote.as_ref() == Some(local));
        was_there
            || landed.known_on_remote() == Some(local)
            || History::of(repository).contains(&remote.commit, local)
    };
    let remote =
        remote.filter(|remote| local.as_ref().is_none_or(|local| is_published(local, remote)));
    remote
        .map(|it| it.commit.clone())
        .or(local)
        .context("the branch is gone, here and on the remote. Use `retry`")
}
