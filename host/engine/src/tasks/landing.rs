//! This module implements `land`, by which a task's changes become a commit on a branch, and
//! perhaps a push and a pull request.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Work;
use super::landing_text::{
    TRAILER, branch_name, commit_message, is_draft, pull_request_body, subject,
};
use super::refusal::cannot;
use super::{Refusal, Tasks};
use hermes_core::changes::{Landed, Reach};
use hermes_core::history::TaskStatus;
use hermes_core::record::Record;
use hermes_core::remedy::Remedy;
use hermes_core::state::TaskState;
use hermes_git::{
    Moment, PullRequest, Remote, Repository, Step, TaskSnapshots, land, named, off_thread,
};
use hermes_store::Selection;
use hermes_util::text::short_id;

impl Tasks {
    /// Lands a task together with the tasks that it continues. Landing it again does only the steps
    /// that are still missing.
    pub async fn land(&self, id: &str, reach: Reach) -> Result<Landed, Refusal> {
        if let Some(landed) = self.placement.result_from_elsewhere(id, Work::Land(reach)).await? {
            return Ok(landed);
        }
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        let thread = self.thread(id).await?;
        let (first, last) = (&thread[0], &thread[thread.len() - 1]);
        check_not_undone(last)?;
        let (origin, project) = (self.landing_origin(&thread)?, first.task.dir.clone());
        // The repository is found from the project, because a worktree's own files are the agent's
        // and the worktree may be gone.
        let repository = off_thread(move || Repository::find(&project)).await;
        let repository =
            repository.map_err(|error| cannot("open the task's repository", &error))?;
        let mut landed = self.commit(&thread, &repository, &origin).await?;
        self.placement.share_landing(self, id).await?;

        // A branch in the host's own mirror is of no use to anybody.
        if reach == Reach::Commit && first.record.repo.is_none() {
            return Ok(landed);
        }
        let (title, body) = (subject(&first.record), pull_request_body(&thread));
        let is_draft = is_draft(&thread);
        let (base, before) = (first.task.base_branch.clone(), landed.clone());
        let (result, now) = off_thread(move || {
            let result =
                publish(&repository, &origin, base, reach, (&title, &body, is_draft), &mut landed);
            Ok((result, landed))
        })
        .await
        .map_err(|error| cannot("land the task", &error))?;
        if now != before {
            self.note_landed(&thread, &now).await?;
        }
        result.map_err(|error| {
            cannot(&format!("publish the branch {}, which is committed", now.branch), &error)
        })?;
        Ok(now)
    }

    /// Returns the snapshots of the thread's first task, from which its branch starts.
    pub(super) fn landing_origin(&self, thread: &[TaskState]) -> Result<TaskSnapshots, Refusal> {
        let origin = self.snapshots(&thread[0].id)?;
        if origin.repository().is_none() {
            let cause = "the task's folder is in no git repository.";
            return Err(Refusal::Barred(cause.into(), Remedy::TakePatch));
        }
        Ok(origin)
    }

    /// Returns the tasks that this one continues, oldest first, and then the task itself. If one of
    /// them has been forgotten, the thread starts after that one.
    pub(super) async fn thread(&self, id: &str) -> Result<Vec<TaskState>, Refusal> {
        let mut thread = vec![self.ended(id, "landed").await?];
        while let Some(earlier) = &thread[0].task.continuation {
            match self.ended(&earlier.task_id, "landed").await {
                Err(Refusal::NoSuchTask(_)) => break,
                earlier => thread.insert(0, earlier?),
            }
        }
        Ok(thread)
    }

    async fn commit(
        &self,
        thread: &[TaskState],
        repository: &Repository,
        origin: &TaskSnapshots,
    ) -> Result<Landed, Refusal> {
        let earlier = thread
            .iter()
            .enumerate()
            .rev()
            .find_map(|(at, task)| Some((at, task.record.landed.clone()?)));
        // A branch that holds changes which have been undone since is left behind.
        let is_left_behind = match &earlier {
            Some((_, landed)) => self.holds_undone(repository, landed).await?,
            None => false,
        };
        let earlier = earlier.filter(|_| !is_left_behind);
        let (own, id) = (repository.clone(), &thread[thread.len() - 1].id);
        let earlier = off_thread(move || {
            Ok(earlier.filter(|(_, landed)| own.commit(&landed.commit).is_some()))
        })
        .await;
        let (done, earlier) = match earlier.map_err(|error| cannot("land the task", &error))? {
            Some((at, landed)) => (at + 1, Some(landed)),
            None => (0, None),
        };
        let mut commits = Vec::new();
        for task in thread[done..].iter().filter(|task| !task.record.is_undone) {
            commits.push(Step {
                snapshots: self.snapshots(&task.id)?,
                message: commit_message(&task.record),
            });
        }
        let (repository, origin, name) =
            (repository.clone(), origin.clone(), branch_name(&thread[0].record));
        let spare_name = format!("{name}-{}", short_id(id));
        let name = if is_left_behind { spare_name.clone() } else { name };
        let work = move || {
            let start = origin.get(Moment::Before)?.commit().map(String::from);
            let start = earlier.as_ref().map(|it| it.commit.clone()).or(start);
            let mut landed = earlier.unwrap_or(Landed::on(name));
            // A branch that is checked out must not move under its files.
            if !commits.is_empty() && repository.is_checked_out(&landed.branch)? {
                landed = Landed::on(spare_name);
            }
            let commit = land(
                &repository,
                &landed.branch,
                start.as_deref(),
                &commits,
                !landed.commit.is_empty(),
            )?;
            landed.pushed &= commit == landed.commit;
            landed.commit = commit;
            Ok(landed)
        };
        let landed = off_thread(work).await.map_err(|error| cannot("land the task", &error))?;
        self.note_landed(thread, &landed).await?;
        Ok(landed)
    }

    /// Says whether a landed branch holds a task that has been undone. Each commit names its task,
    /// which may also be a follow-up to the one that is being landed.
    async fn holds_undone(
        &self,
        repository: &Repository,
        landed: &Landed,
    ) -> Result<bool, Refusal> {
        let (git, commit) = (repository.reader(), landed.commit.clone());
        let format = format!("--format=%(trailers:key={TRAILER},valueonly)");
        let log =
            move || git.text(&["log", "--no-show-signature", "-n100", &format, &commit, "--"]);
        let ids = off_thread(log).await.unwrap_or_default();
        let ids = ids.split_whitespace().map(String::from).collect();
        Ok(self.store.tasks(Selection::Ids(ids)).await?.iter().any(
            |TaskState { record, .. }| {
                record.is_undone
                    && record.landed.as_ref().is_some_and(|it| it.branch == landed.branch)
            },
        ))
    }

    /// Returns what the operator should know about a landing: the doubts about its tasks, and what
    /// its worktree holds beside their changes.
    pub async fn landing_remarks(&self, id: &str) -> Result<Vec<String>, Refusal> {
        if let Some(remarks) =
            self.placement.result_from_elsewhere(id, Work::LandingRemarks).await?
        {
            return Ok(remarks);
        }
        let (thread, mut remarks) = (self.thread(id).await?, Vec::new());
        if thread[0].task.continuation.is_some() {
            remarks
                .push("it continues a forgotten task, whose changes are not landed with it".into());
        }
        for task in thread.iter().map(|state| &state.record).filter(|task| !task.is_undone) {
            let id = short_id(&task.task_id);
            if task.status != TaskStatus::Completed {
                remarks.push(format!("task {id} ended as {}", task.status));
            }
            for warning in &task.warnings {
                remarks.push(format!("task {id} ({}): {}", warning.kind, warning.detail));
            }
        }
        if thread.iter().all(|task| task.record.worktree.is_some() && !task.record.is_discarded) {
            let landed = thread.iter().filter(|task| !task.record.is_undone);
            let landed =
                landed.map(|task| self.snapshots(&task.id)).collect::<Result<Vec<_>, _>>()?;
            let others = off_thread(move || changed_beside(&landed)).await.unwrap_or_default();
            if !others.is_empty() {
                remarks.push(format!(
                    "other edits in the worktree are not landed: {}",
                    named(&others)
                ));
            }
        }
        Ok(remarks)
    }

    async fn note_landed(&self, thread: &[TaskState], landed: &Landed) -> Result<(), Refusal> {
        for task in thread
            .iter()
            .filter(|task| !task.record.is_undone && task.record.landed.as_ref() != Some(landed))
        {
            self.note(task.clone(), Record::Landed(landed.clone())).await?;
        }
        Ok(())
    }
}

pub(super) fn check_not_undone(task: &TaskState) -> Result<(), Refusal> {
    match task.record.is_undone {
        true => Err(Refusal::Barred("the task has been undone.".into(), Remedy::Redo)),
        false => Ok(()),
    }
}

/// Returns the files that have changed between these tasks, or since the last of them.
fn changed_beside(tasks: &[TaskSnapshots]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = BTreeSet::new();
    for (index, task) in tasks.iter().enumerate() {
        let later = match tasks.get(index + 1) {
            Some(next) => next.get(Moment::Before)?.tree,
            None => task.look()?.tree,
        };
        files.extend(task.differing_files(&task.get(Moment::After)?.tree, &later)?);
    }
    Ok(files.into_iter().collect())
}

/// Pushes the branch, opens a pull request if `reach` asks for one, and notes in `landed` how far
/// it got.
fn publish(
    repository: &Repository,
    origin: &TaskSnapshots,
    base: Option<String>,
    reach: Reach,
    (title, body, is_draft): (&str, &str, bool),
    landed: &mut Landed,
) -> anyhow::Result<()> {
    let base = base.or(origin.get(Moment::Before)?.branch().map(String::from));
    let remote =
        Remote::open(repository, &repository.root, &origin.saved_config(), base.as_deref())?;
    remote.push(&landed.commit, &landed.branch)?;
    landed.pushed = true;
    if reach == Reach::PullRequest && landed.pull_request.is_none() {
        let request =
            PullRequest { branch: &landed.branch, base: base.as_deref(), title, body, is_draft };
        landed.pull_request = Some(remote.open_pull_request(&request)?);
    }
    Ok(())
}
