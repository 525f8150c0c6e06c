//! Shows what a landing would put on its branch, without asking the remote or moving a ref.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::LandOptions;
use super::draft::Draft;
use crate::tasks::refusal::cannot;
use crate::tasks::{Refusal, Tasks, Work};
use hermes_core::review::Review;
use hermes_git::{Commit, off_thread};
use hermes_util::text::{one_line, printable};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LandingPreview {
    pub branch: String,
    /// These are the commits that the base lacks, oldest first. At most the last 200 are listed.
    pub commits: Vec<PreviewedCommit>,
    /// The commits change these files. At most 2,000 are listed.
    pub files: Vec<String>,
    /// The remarks are those of the landing itself.
    pub remarks: Vec<String>,
    /// These reviews hold the landing, unless their findings are accepted.
    #[serde(default)]
    #[schema(required)]
    pub held_by: Vec<Review>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PreviewedCommit {
    pub subject: String,
    pub message: String,
    pub origin: CommitOrigin,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CommitOrigin {
    Task,
    /// Somebody else has made the commit, and the remote has it.
    Remote,
    /// Somebody else has made the commit, and a push would publish it.
    Private,
}

impl Tasks {
    pub async fn preview_landing(
        &self,
        id: &str,
        options: LandOptions,
    ) -> Result<LandingPreview, Refusal> {
        let work = Work::PreviewLanding(options.clone());
        if let Some(preview) = self.placement.result_from_elsewhere(id, work).await? {
            return Ok(preview);
        }
        let thread = self.open_thread(id).await?;
        let remarks = self.remarks_on(&thread).await;
        let preview = async {
            let draft = off_thread(move || Draft::of(thread, &options)).await?;
            let held_by = self.holding_reviews(&draft).await?;
            off_thread(move || draft.preview(remarks, held_by)).await
        };
        Box::pin(preview).await.map_err(|error| cannot("land the task", &error))
    }
}

impl Draft {
    fn preview(self, mut remarks: Vec<String>, held_by: Vec<Review>) -> Result<LandingPreview> {
        if self.moved_by_hand.is_some() {
            remarks.push(format!("these will follow the commits made by hand on {}", self.branch));
        }
        let base = self.known_base();
        let has_remote = !self.history.published()?.is_empty();
        let private = if has_remote { self.private_commits(&[])? } else { Vec::new() };
        let mut commits = Vec::new();
        for commit in self.history.between(&self.tip, &base)?.iter().take(MOST_COMMITS).rev() {
            let origin = if self.own.contains(&commit.key()) {
                CommitOrigin::Task
            } else if !has_remote || private.iter().any(|it| it.id == commit.id) {
                CommitOrigin::Private
            } else {
                CommitOrigin::Remote
            };
            let message = Commit::read(self.thread.users.git(), &commit.id)?.message;
            let message = printable(String::from_utf8_lossy(&message).trim_end());
            commits.push(PreviewedCommit {
                subject: one_line(&commit.subject, 200),
                message,
                origin,
            });
        }
        let files = match base.and_then(|base| self.history.fork_of(&self.tip, &base)) {
            Some(fork) => self.history.differing_files(&fork, &self.tip)?,
            None => self.history.files_in(&self.own_commits()?)?,
        };
        let files =
            files.iter().take(MOST_FILES).map(|file| file.to_string_lossy().into()).collect();
        Ok(LandingPreview {
            branch: self.branch,
            commits,
            files,
            held_by,
            remarks: [remarks, self.remarks].concat(),
        })
    }

    /// Returns the base as it was last fetched, or else the commit at which the thread began.
    pub(super) fn known_base(&self) -> Option<String> {
        let tracked = self.thread.remotes().ok().and_then(|remotes| remotes.last_known_base());
        // Once the branch has been merged, the base has all of it.
        tracked.filter(|base| !self.history.contains(base, &self.tip)).or_else(|| self.start())
    }
}

const MOST_COMMITS: usize = 200;
const MOST_FILES: usize = 2000;
