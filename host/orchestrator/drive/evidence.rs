//! Holds an agent's "done" against the evidence: its changes, the check, and the tests as they were.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::test_files::{TestChanges, TestFiles};
use super::verify::{Ran, Verify};
use crate::config::PathGlobs;
use crate::model::checkpoint::FinishNotes;
use crate::model::event::Progress;
use crate::orchestrator::recorder::Recorder;
use crate::supervisor::Check;
use crate::workspace::{Moment, Snapshot, TaskSnapshots, named, off_thread};

pub struct Evidence {
    pub verify: Option<Verify>,
    pub snapshots: Option<TaskSnapshots>,
    pub expects_changes: bool,
    pub test_globs: PathGlobs,
    pub notes: Mutex<FinishNotes>,
    pub recorder: Recorder,
}

/// Gives the agent its own tests back if the check is dropped while the originals are in place.
struct Swapped(Option<TaskSnapshots>);

impl Evidence {
    /// What to tell the supervisor, and the result of the check if it ran.
    pub async fn judge(&self) -> (Check, Option<bool>) {
        let trees = self.snapshot_now().await;
        let is_unchanged = trees.as_deref().is_some_and(|(before, now)| {
            before.has_same_files(now) && before.commit() == now.commit()
        });
        self.notes.lock().lacks_changes = self.expects_changes && is_unchanged;
        if self.expects_changes
            && is_unchanged
            && !std::mem::replace(&mut self.notes.lock().was_asked_for_changes, true)
        {
            return (Check::Reminder(NO_CHANGE.into()), None);
        }
        let Some(verify) = &self.verify else { return (Check::Passed, None) };
        self.recorder.show(Progress::Note(&format!("checking: {}", verify.command)));
        if let Ran::Failed(failure) = verify.run().await {
            self.notes.lock().last_failure = Some(failure.clone());
            let (reason, output) = (failure.reason, failure.output);
            let check = if failure.cannot_start {
                Check::CannotStart { reason, output }
            } else {
                Check::Failed { reason, output }
            };
            return (check, Some(false));
        }
        let weakened = self.weakened_tests(verify, trees).await.unwrap_or_else(|error| {
            self.recorder.show(Progress::Warning(&format!(
                "the earlier tests could not be tried: {error:#}"
            )));
            None
        });
        let mut notes = self.notes.lock();
        (notes.last_failure, notes.weakened_tests) = (None, weakened.clone());
        match weakened {
            Some(files) if !std::mem::replace(&mut notes.was_asked_about_tests, true) => (
                Check::Reminder(format!(
                    "the check passes only with your changes to {files}. {RESTORE_OR_JUSTIFY}"
                )),
                Some(true),
            ),
            _ => (Check::Passed, Some(true)),
        }
    }

    /// The first snapshot and a new one, if anything depends on them.
    async fn snapshot_now(&self) -> Option<Arc<(Snapshot, Snapshot)>> {
        let snapshots =
            self.snapshots.clone().filter(|_| self.expects_changes || self.verify.is_some())?;
        let take = move || {
            snapshots.swap_back()?;
            Ok(Arc::new((snapshots.get(Moment::Before)?, snapshots.take(Moment::Finish)?)))
        };
        // What stops this stops the last snapshot too, and that one warns.
        off_thread(take).await.ok()
    }

    /// The names of the changed tests, if the check fails with those as they were.
    async fn weakened_tests(
        &self,
        verify: &Verify,
        trees: Option<Arc<(Snapshot, Snapshot)>>,
    ) -> anyhow::Result<Option<String>> {
        let (Some(snapshots), Some(trees)) = (self.snapshots.clone(), trees) else {
            return Ok(None);
        };
        let (files, own) = (
            TestFiles { globs: self.test_globs.clone(), check: verify.command.clone() },
            snapshots.clone(),
        );
        let TestChanges { altered, added } =
            off_thread(move || files.changed(&own, &trees.0, &trees.1)).await?;
        if altered.is_empty() {
            return Ok(None);
        }
        let names = named(&altered);
        self.recorder
            .show(Progress::Note(&format!("checking again, with {names} as before the task")));
        // New tests may need a changed helper, or the check may name them. Neither is a weakening.
        let has_passed = passes_with_originals(verify, &snapshots, [&altered[..], &added].concat())
            .await?
            || (!added.is_empty() && passes_with_originals(verify, &snapshots, altered).await?);
        Ok((!has_passed).then_some(names))
    }
}

/// The check runs in the task's own folder, because it may need ignored files such as dependencies.
async fn passes_with_originals(
    verify: &Verify,
    snapshots: &TaskSnapshots,
    files: Vec<PathBuf>,
) -> anyhow::Result<bool> {
    let (going, coming) = (snapshots.clone(), snapshots.clone());
    let mut swapped = off_thread(move || {
        let swapped = Swapped(Some(going.clone()));
        going.swap_in_originals(&files).map(|()| swapped)
    })
    .await?;
    let has_passed = matches!(verify.run().await, Ran::Passed);
    swapped.0 = None;
    off_thread(move || coming.swap_back()).await?;
    Ok(has_passed)
}

impl Drop for Swapped {
    fn drop(&mut self) {
        if let (Some(snapshots), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn_blocking(move || snapshots.swap_back());
        }
    }
}

const NO_CHANGE: &str = "you have finished, but no file has changed. Nobody is there to answer a \
    question, so make the change that seems right. If none is needed, say why, and finish again.";
const RESTORE_OR_JUSTIFY: &str = "With those as they were, it fails. Restore them and fix the cause, \
    or, if they were wrong, say why. Then finish again.";
