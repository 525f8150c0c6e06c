//! Holds an agent's "done" against the evidence: its changes, the check, the tests as they were,
//! and the schema of its answer.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::test_files::{TestChanges, TestFiles};
use super::verify::{Ran, Verify};
use crate::config::PathGlobs;
use crate::model::checkpoint::FinishNotes;
use crate::model::event::Progress;
use crate::model::plan::CheckMode;
use crate::model::schema::ResultSchema;
use crate::orchestrator::recorder::Recorder;
use crate::supervisor::Check;
use crate::workspace::{Moment, Snapshot, TaskSnapshots, named, off_thread};

pub struct Evidence {
    pub verify: Option<Verify>,
    pub snapshots: Option<TaskSnapshots>,
    /// The snapshot from which this stage started.
    pub start: Moment,
    pub expects_changes: bool,
    pub check_mode: CheckMode,
    pub schema: Option<Arc<ResultSchema>>,
    pub last_words: Mutex<String>,
    pub test_globs: PathGlobs,
    pub notes: Mutex<FinishNotes>,
    pub recorder: Recorder,
}

/// The folder before the task, before this stage, and now.
struct Trees {
    before: Snapshot,
    start: Snapshot,
    now: Snapshot,
}

/// Gives the agent its own tests back if the check is dropped while the originals are in place.
struct Swapped(Option<TaskSnapshots>);

impl Evidence {
    /// What to tell the supervisor, and the result of the check if it ran.
    pub async fn judge(&self) -> (Check, Option<bool>) {
        let (check, verified) = self.judge_work().await;
        if verified.is_some() {
            self.notes.lock().checked = verified;
        }
        match (check, &self.schema) {
            (Check::Passed, Some(schema)) => (self.judge_answer(schema.clone()).await, verified),
            (check, _) => (check, verified),
        }
    }

    async fn judge_answer(&self, schema: Arc<ResultSchema>) -> Check {
        let words = self.last_words.lock().clone();
        let answer = off_thread(move || Ok(schema.read(&words))).await;
        let answer = answer.unwrap_or_else(|error| Err(error.to_string()));
        let mut notes = self.notes.lock();
        notes.answer = answer.clone().ok();
        match answer {
            Ok(_) => Check::Passed,
            Err(fault) if !std::mem::replace(&mut notes.was_asked_for_answer, true) => {
                Check::Reminder(format!(
                    "your answer does not fit its schema: {fault}. {ANSWER_AGAIN}"
                ))
            }
            Err(fault) => Check::Refused(format!(
                "The agent's answer does not fit the pattern's schema: {fault}. It said:\n{}",
                self.last_words.lock()
            )),
        }
    }

    async fn judge_work(&self) -> (Check, Option<bool>) {
        let trees = self.snapshot_now().await;
        let is_unchanged = trees.as_deref().is_some_and(|Trees { start, now, .. }| {
            start.has_same_files(now) && start.commit() == now.commit()
        });
        if self.expects_changes {
            self.notes.lock().lacks_changes = is_unchanged;
        }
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
            let check = if self.check_mode == CheckMode::Once {
                Check::Passed
            } else if failure.cannot_start {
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

    /// Only if anything depends on them.
    async fn snapshot_now(&self) -> Option<Arc<Trees>> {
        let start = self.start;
        let snapshots =
            self.snapshots.clone().filter(|_| self.expects_changes || self.verify.is_some())?;
        let take = move || {
            snapshots.swap_back()?;
            let (before, start) = (snapshots.get(Moment::Before)?, snapshots.get(start)?);
            Ok(Arc::new(Trees { before, start, now: snapshots.take(Moment::Finish)? }))
        };
        // What stops this stops the last snapshot too, and that one warns.
        off_thread(take).await.ok()
    }

    /// The names of the changed tests, if the check fails with those as they were.
    async fn weakened_tests(
        &self,
        verify: &Verify,
        trees: Option<Arc<Trees>>,
    ) -> anyhow::Result<Option<String>> {
        let (Some(snapshots), Some(trees)) = (self.snapshots.clone(), trees) else {
            return Ok(None);
        };
        let (files, own) = (
            TestFiles { globs: self.test_globs.clone(), check: verify.command.clone() },
            snapshots.clone(),
        );
        let TestChanges { altered, added } =
            off_thread(move || files.changed(&own, &trees.before, &trees.now)).await?;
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
const ANSWER_AGAIN: &str = "Give the whole answer again, in a ```json block, and do nothing else.";
const RESTORE_OR_JUSTIFY: &str = "With those as they were, it fails. Restore them and fix the cause, \
    or, if they were wrong, say why. Then finish again.";
