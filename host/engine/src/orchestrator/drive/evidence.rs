//! Holds an agent's "done" against the evidence: its changes, the check, the tests as they were,
//! and the schema of its answer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::test_files::{TestChanges, TestFiles};
use super::tracker::Tracker;
use super::trial::Trial;
use super::verify::{Ran, Verify};
use crate::orchestrator::recorder::Recorder;
use hermes_config::PathGlobs;
use hermes_core::changes::FileStatus;
use hermes_core::checkpoint::FinishNotes;
use hermes_core::event::Progress;
use hermes_core::plan::CheckMode;
use hermes_core::schema::ResultSchema;
use hermes_core::supervisor::Check;
use hermes_git::{Moment, Replica, Snapshot, TaskSnapshots, named, off_thread};

pub struct Evidence {
    pub verify: Option<Verify>,
    pub snapshots: Option<TaskSnapshots>,
    pub tracker: Tracker,
    /// Copies of the task's folder are made here.
    pub scratch: PathBuf,
    /// The stage started from this snapshot.
    pub start: Moment,
    pub expects_changes: bool,
    pub check_mode: CheckMode,
    pub schema: Option<Arc<ResultSchema>>,
    pub last_words: Mutex<String>,
    pub test_globs: PathGlobs,
    pub notes: Mutex<FinishNotes>,
    pub recorder: Recorder,
}

impl Evidence {
    /// Returns what to tell the supervisor, and the result of the check if it ran.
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
        let finish = self.snapshot_now().await;
        let is_unchanged = finish.as_ref().is_some_and(|(start, now)| {
            // A disputed file may hold the agent's work, although no diff can show that.
            let has_dispute = now.change.as_ref().is_some_and(|it| !it.disputed_files().is_empty());
            start.has_same_files(now) && start.commit() == now.commit() && !has_dispute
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
        let last_look = finish.map(|(_, now)| now.taken_at);
        if let Ran::Failed(failure) = self.run_check(verify, last_look).await {
            self.tracker.look().await;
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
        let tried = self.weakened_tests(verify).await;
        let mut notes = self.notes.lock();
        notes.untried_tests = tried.as_ref().err().map(|error| format!("{error:#}"));
        let weakened = tried.unwrap_or_default();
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

    /// In the user's own folder, only what the check is shown to change counts as the task's.
    async fn run_check(&self, verify: &Verify, last_look: Option<SystemTime>) -> Ran {
        let began = Instant::now();
        let ran = self.tracker.during_check(last_look, verify.run()).await;
        if let Some(snapshots) = self.snapshots.as_ref().filter(|it| !it.is_of_worktree()) {
            // In the copy, the check may wait for something that never comes.
            let limit = verify.limit.min(3 * began.elapsed() + TIME_TO_WARM_UP);
            let verify = &Verify { limit, ..verify.clone() };
            let trial = Trial { verify, snapshots, scratch: &self.scratch };
            self.tracker
                .clear_check_of(&trial.others_changes(&self.recorder).await.unwrap_or_default());
        }
        ran
    }

    /// Returns snapshots of the folder before this stage and now, if anything depends on them.
    async fn snapshot_now(&self) -> Option<(Snapshot, Snapshot)> {
        let start = self.start;
        let snapshots =
            self.snapshots.clone().filter(|_| self.expects_changes || self.verify.is_some())?;
        // Whatever makes this snapshot fail makes the last one fail too, and that one gives the
        // warning.
        off_thread(move || Ok((snapshots.get(start)?, snapshots.take(Moment::Latest)?))).await.ok()
    }

    /// Returns the names of the changed tests, if the check fails with those tests as they were.
    async fn weakened_tests(&self, verify: &Verify) -> anyhow::Result<Option<String>> {
        let Some(snapshots) = self.snapshots.clone() else { return Ok(None) };
        let files = TestFiles { globs: self.test_globs.clone(), check: verify.command.clone() };
        let own = snapshots.clone();
        // The check itself may have changed files, as a formatter does.
        let list =
            move || files.changed(&own, &own.get(Moment::Before)?, &own.take(Moment::Finish)?);
        let TestChanges { altered, added } = off_thread(list).await?;
        if altered.is_empty() {
            return Ok(None);
        }
        let names = named(&altered);
        self.recorder.show(Progress::Note(&format!(
            "checking again in a copy, with {names} as before the task"
        )));
        let trial = Trial { verify, snapshots: &snapshots, scratch: &self.scratch };
        // New tests may need a changed helper, or the check may name them. Neither is a weakening.
        let has_passed = passes_with_originals(&trial, [&altered[..], &added].concat()).await?
            || (!added.is_empty() && passes_with_originals(&trial, altered).await?);
        if has_passed {
            return Ok(None);
        }
        match trial.run(|_, _| Ok(())).await? {
            Ran::Passed => Ok(Some(names)),
            Ran::Failed(failure) => anyhow::bail!(
                "in a copy of the folder, {} even with the task's own {names}",
                failure.reason
            ),
        }
    }
}

async fn passes_with_originals(trial: &Trial<'_>, files: Vec<PathBuf>) -> anyhow::Result<bool> {
    let put_back = move |snapshots: &TaskSnapshots, replica: &Replica| {
        let before = snapshots.get(Moment::Before)?;
        let changes = snapshots.differences(&before, &snapshots.get(Moment::Finish)?)?;
        let is_new =
            |file: &&PathBuf| changes.get(*file).is_some_and(|it| it.status == FileStatus::Added);
        let (new, old): (Vec<_>, Vec<_>) = files.iter().partition(is_new);
        new.into_iter().try_for_each(|file| replica.remove_file(file))?;
        snapshots.write_files(&before, &old, &replica.root)
    };
    Ok(matches!(trial.run(put_back).await?, Ran::Passed))
}

/// The check gets this much extra time in a copy, which has no caches.
const TIME_TO_WARM_UP: Duration = Duration::from_secs(15);
const NO_CHANGE: &str = "you have finished, but no file has changed. Nobody is there to answer a \
    question, so make the change that seems right. If none is needed, say why, and finish again.";
const ANSWER_AGAIN: &str = "Give the whole answer again, in a ```json block, and do nothing else.";
const RESTORE_OR_JUSTIFY: &str = "With those as they were, it fails. Restore them and fix the cause, \
    or, if they were wrong, say why. Then finish again.";
