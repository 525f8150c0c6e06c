//! This module implements `land`, by which a task and the tasks that it continues become a branch,
//! and perhaps a push and a pull request.
//!
//! A landing first makes all of its commits, which changes nothing that anybody sees. Then it pushes,
//! records how far it has got, and only at last moves the local branch. So whatever refuses it or cuts
//! it off, the same command can be run again.

mod assemble;
mod conflicts;
mod draft;
mod foundation;
mod hooks;
mod preview;
mod propose;
mod publish;
mod rebase;
mod remarks;
mod resume;
mod reviews;
mod text;
mod thread;
mod wish;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(super) use self::conflicts::KnownMerges;
use self::draft::Draft;
pub use self::hooks::HookTrial;
pub use self::preview::{CommitOrigin, LandingPreview};
pub use self::resume::Resumed;
pub(super) use self::resume::is_all_on_branch;
pub use self::text::{ask_for_message, branch_name};
use self::thread::Thread;
use super::refusal::cannot;
use super::{Refusal, Tasks, Work};
use hermes_core::landing::{Landed, Reach};
use hermes_core::record::Record;
use hermes_core::remedy::Remedy;
use hermes_core::state::TaskState;
use hermes_git::off_thread;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LandOptions {
    pub reach: Reach,
    /// The last commit gets this message.
    pub message: Option<String>,
    pub branch: Option<String>,
    /// The change moves onto the base as the remote has it now.
    pub rebase: bool,
    /// The change lands although a reviewer holds it.
    #[serde(default)]
    pub accept_findings: bool,
    /// Nobody has looked at the change, so nothing is published that the task has not made.
    pub is_unattended: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = RemarkedLanding)]
pub struct Landing {
    #[serde(flatten)]
    pub landed: Landed,
    /// The remarks give the doubts about the landed tasks, and whatever else the operator should
    /// know of the branch.
    #[serde(default)]
    #[schema(required)]
    pub remarks: Vec<String>,
}

impl From<Reach> for LandOptions {
    fn from(reach: Reach) -> Self {
        Self { reach, ..Self::default() }
    }
}

impl Tasks {
    /// Landing a task again does only the steps that are still missing.
    pub async fn land(&self, id: &str, options: LandOptions) -> Result<Landing, Refusal> {
        let work = Work::Land(options.clone());
        if let Some(landing) = self.placement.result_from_elsewhere(id, work).await? {
            return Ok(landing);
        }
        let _one_at_a_time = self.config.home.wait_for_lock("review").await?;
        let thread = self.open_thread(id).await?;
        // A branch in the host's own mirror is of no use to anybody.
        let least = if thread.first().task.repo.is_some() { Reach::Push } else { Reach::Commit };
        let options = LandOptions { reach: options.reach.max(least), ..options };
        let mut remarks = self.remarks_on(&thread).await;
        let done = Box::pin(self.commit_and_publish(&thread, &options)).await;
        let (draft, landed) = done.map_err(|error| cannot("land the task", &error))?;
        remarks.extend(draft.remarks.clone());

        self.note_landed(&thread, &landed).await?;
        let moved = off_thread(move || draft.move_branch()).await;
        moved.map_err(|error| cannot("move the branch. Mend the cause, and land again", &error))?;
        self.placement.share_landing(self, id).await?;
        match landed.is_complete() {
            true => Ok(Landing { landed, remarks }),
            false => Err(Refusal::Conflict(format!("the task is {landed}"))),
        }
    }

    async fn commit_and_publish(
        &self,
        thread: &Thread,
        options: &LandOptions,
    ) -> anyhow::Result<(Draft, Landed)> {
        let (own, chosen) = (thread.clone(), options.clone());
        let mut draft = off_thread(move || Draft::of(own, &chosen)).await?;
        draft.check_branch_is_free()?;
        self.follow_local_branch(&mut draft).await?;
        // A remote that is away keeps nobody from committing.
        let mut obstacle = None;
        if options.reach > Reach::Commit || (options.rebase && !draft.seen_on_remote().is_empty()) {
            obstacle = self.catch_up_with_remote(&mut draft).await.err();
            let (own, chosen) = (draft.clone(), options.clone());
            off_thread(move || own.check_remote_branch(&chosen)).await?;
        }
        if options.rebase {
            self.rebase(&mut draft, options.reach).await?;
        }
        self.run_hooks(&mut draft, options).await?;
        self.pass_reviewers(&mut draft, options).await?;
        let (options, reach) = (options.clone(), options.reach);
        let (draft, mut landed) = off_thread(move || {
            draft
                .sign()
                .context("its commits cannot be signed. Let your key work with no prompt")?;
            let mut landed = draft.landed();
            if options.reach > Reach::Commit {
                let published = obstacle.map_or_else(|| draft.publish(&options, &mut landed), Err);
                landed.refusal = published.err().map(|error| format!("{error:#}"));
            }
            Ok((draft, landed))
        })
        .await?;
        if reach > Reach::Commit && landed.is_complete() {
            match self.propose(&draft, &landed, reach).await {
                Ok(url) => landed.pull_request = url,
                Err(error) => landed.refusal = Some(format!("{error:#}")),
            }
        }
        Ok((draft, landed))
    }

    /// A refusal is no news for the tasks whose work the remote has already.
    async fn note_landed(&self, thread: &Thread, landed: &Landed) -> Result<(), Refusal> {
        for task in thread.live().filter(|task| task.record.landed.as_ref() != Some(landed)) {
            let was_pushed = task.record.landed.as_ref().is_some_and(|it| it.pushed);
            if landed.is_complete() || !was_pushed || task.id == thread.last().id {
                self.note(task.clone(), Record::Landed(landed.clone())).await?;
            }
        }
        // What the thread builds on keeps any landing of its own.
        let is_new = |task: &&TaskState| {
            !task.record.is_undone
                && task
                    .record
                    .landed
                    .as_ref()
                    .is_none_or(|it| it.branch == landed.branch && it != landed)
        };
        for task in thread.built_on.iter().filter(is_new).filter(|_| landed.is_complete()) {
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
