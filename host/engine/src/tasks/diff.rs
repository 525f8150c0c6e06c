//! Gives what a task has changed as a patch.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::refusal::cannot;
use super::{Refusal, Tasks};
use hermes_core::changes::FileChange;
use hermes_git::{Moment, off_thread};
use hermes_util::error::Result;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub files: Vec<FileChange>,
    /// The patch is as `git apply` takes it, except for bytes that are not UTF-8.
    pub patch: String,
    /// The remarks say what the patch lacks of the task's work, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    #[serde(skip)]
    pub exact_patch: Vec<u8>,
}

impl Diff {
    pub fn new(files: Vec<FileChange>, exact_patch: Vec<u8>) -> Self {
        let patch = String::from_utf8_lossy(&exact_patch).into();
        Self { files, patch, remarks: Vec::new(), exact_patch }
    }
}

impl Tasks {
    /// Returns the diff of one failed attempt, or else of the task. For a running task, that is the
    /// diff so far.
    pub async fn diff(&self, id: &str, attempt: Option<u32>) -> Result<Diff, Refusal> {
        _ = self.settle_lapsed().await;
        if let Some(diff) = self.placement.diff_from_elsewhere(id, attempt).await? {
            return Ok(diff);
        }
        let is_running = self.view(id).await?.status.ending().is_none();
        let snapshots = self.snapshots(id)?;
        let compare = move || {
            let end = match attempt.map(Moment::Attempt) {
                Some(moment) if snapshots.has(moment) => snapshots.get(moment)?,
                Some(_) => anyhow::bail!(
                    "no such attempt has failed. Leave the number out for the last one"
                ),
                None if is_running => snapshots.take(Moment::Latest)?,
                None => snapshots.get(Moment::After)?,
            };
            let start = snapshots.get(Moment::Before)?;
            let files = snapshots.differences(&start, &end)?.into_values().collect();
            let remarks = end.gaps().into_iter().map(|warning| warning.detail).collect();
            Ok(Diff { remarks, ..Diff::new(files, snapshots.patch(&start, &end)?) })
        };
        off_thread(compare).await.map_err(|error| cannot("show the changes", &error))
    }
}
