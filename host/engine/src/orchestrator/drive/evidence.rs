//! Holds an agent's "done" against the evidence: its changes, the check, the tests as they were,
//! and the schema of its answer.

use std::sync::Arc;

use parking_lot::Mutex;

use super::checker::Checker;
use super::tracker::Tracker;
use super::weighing::{Circumstances, Weighing, Weight};
use crate::tasks::HookTrial;
use hermes_core::checkpoint::{CheckFailure, FinishNotes};
use hermes_core::plan::CheckMode;
use hermes_core::proof::{Proof, TestDifferences};
use hermes_core::schema::ResultSchema;
use hermes_core::supervisor::Check;
use hermes_git::{Moment, Snapshot, TaskSnapshots, off_thread};
use hermes_sandbox::Sandbox;
use hermes_verdict::{CheckRun, OldTests, Showing};

pub struct Evidence {
    pub checker: Option<Checker>,
    pub snapshots: Option<TaskSnapshots>,
    pub tracker: Tracker,
    /// The stage started from this snapshot.
    pub start: Moment,
    pub expects_changes: bool,
    pub check_mode: CheckMode,
    pub schema: Option<Arc<ResultSchema>>,
    pub last_words: Mutex<String>,
    /// A task that is to be landed by itself must get past these hooks.
    pub hooks: Option<HookTrial>,
    pub sandbox: Option<Sandbox>,
    pub circumstances: Circumstances,
    pub notes: Mutex<FinishNotes>,
}

impl Evidence {
    /// Returns what to tell the supervisor, and the result of the check if it ran.
    pub async fn judge(&self) -> (Check, Option<bool>) {
        let (check, verified) = self.judge_work().await;
        if verified.is_some() {
            self.notes.lock().checked = verified;
        }
        if matches!(check, Check::Passed)
            && verified == Some(true)
            && let Some(objection) = self.objection_of_hooks().await
        {
            return (Check::Reminder(format!("{objection}\n{MEND_FOR_HOOKS}")), verified);
        }
        match (check, &self.schema) {
            (Check::Passed, Some(schema)) => (self.judge_answer(schema.clone()).await, verified),
            (check, _) => (check, verified),
        }
    }

    /// The agent is sent back for the hooks only once.
    async fn objection_of_hooks(&self) -> Option<String> {
        let (hooks, snapshots) = self.hooks.as_ref().zip(self.snapshots.as_ref())?;
        if self.notes.lock().was_asked_about_hooks {
            return None;
        }
        let (task, words) = (&self.circumstances.task_text, self.last_words.lock().clone());
        let objection = Box::pin(hooks.objection(snapshots, task, &words)).await?;
        self.notes.lock().was_asked_about_hooks = true;
        Some(objection)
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
        // The task will end with that question, whatever a check would say.
        if is_unchanged && self.notes.lock().unanswered.is_some() && self.start == Moment::Before {
            return (Check::Passed, None);
        }
        if self.expects_changes {
            self.notes.lock().lacks_changes = is_unchanged;
        }
        if self.expects_changes
            && is_unchanged
            && !self.sandbox.as_ref().is_some_and(Sandbox::has_used_git)
            && !std::mem::replace(&mut self.notes.lock().was_asked_for_changes, true)
        {
            return (Check::Reminder(NO_CHANGE.into()), None);
        }
        let Some(checker) = &self.checker else { return (Check::Passed, None) };
        let first_key = self.notes.lock().first_check.clone();
        let before = first_key.as_deref().and_then(|key| checker.kept.get(key));
        let first = first_key.as_deref().zip(before.as_ref());
        let last_look = finish.map(|(_, now)| now.taken_at);
        let run = checker.check_finish(&self.tracker, last_look, before.as_ref()).await;
        self.notes.lock().start_verdict(run.failure.clone(), run.report_problem.clone());
        let check = match (self.weigh(checker, &run, first).await, &run.failure) {
            (Some(Weight::Accepted(old_tests, showing, tests)), _) => {
                self.accept(checker, old_tests, showing, tests)
            }
            (Some(Weight::Failing(own, tests)), Some(failure)) => {
                self.notes.lock().proof.get_or_insert_default().tests = tests;
                self.refuse(failure, &own)
            }
            (_, Some(failure)) => self.refuse(failure, &[]),
            (_, None) => Check::Passed,
        };
        (check, Some(run.has_passed()))
    }

    /// Returns `None` where nothing but the check's exit code is known.
    async fn weigh(
        &self,
        checker: &Checker,
        run: &CheckRun,
        first: Option<(&str, &CheckRun)>,
    ) -> Option<Weight> {
        let snapshots =
            self.snapshots.as_ref().filter(|_| run.has_passed() || run.report.is_some())?;
        let (circumstances, expects_proof) = (&self.circumstances, self.notes.lock().expects_proof);
        let weighing = Weighing { checker, snapshots, circumstances, run, first, expects_proof };
        let weight = weighing.weigh().await;
        self.notes.lock().untried_tests = weight.as_ref().err().map(|error| format!("{error:#}"));
        weight.ok()
    }

    /// Where the check failed before too, `own` names the failures that are the task's.
    fn refuse(&self, failure: &CheckFailure, own: &[String]) -> Check {
        let output = match own {
            [] => failure.output.clone(),
            _ => format!("{OWN_FAILURES}\n{}", own.join("\n")),
        };
        let reason = failure.reason.clone();
        if self.check_mode == CheckMode::Once {
            Check::Passed
        } else if failure.cannot_start {
            Check::CannotStart { reason, output }
        } else {
            Check::Failed { reason, output }
        }
    }

    /// Notes the verdict on a change that adds no failure, and sends the agent back once for each
    /// thing that it could still mend.
    fn accept(
        &self,
        checker: &Checker,
        old_tests: OldTests,
        showing: Showing,
        tests: Option<TestDifferences>,
    ) -> Check {
        let mut notes = self.notes.lock();
        let (proven, shown) = match showing {
            Showing::Proven(shown) => (Some(true), Some(shown)),
            Showing::Hollow(shown) => (Some(false), Some(shown)),
            Showing::Nothing(shown) if notes.expects_proof => (Some(false), Some(shown)),
            Showing::Nothing(_) => (None, None),
        };
        let lacks_proof = notes.expects_proof && proven == Some(false);
        // On a check that fails anyway, a bug fix has nothing else to speak for it.
        notes.adds_no_failure = notes.last_failure.is_some() && !lacks_proof;
        let proof: &mut Proof = notes.proof.get_or_insert_default();
        (proof.proven, proof.shown, proof.tests) = (proven, shown.clone(), tests);
        match old_tests {
            OldTests::Hold => {}
            OldTests::Changed(detail) => notes.changed_tests = Some(detail),
            OldTests::Weakened { detail, cure } => {
                notes.weakening = Some(detail.clone());
                return match std::mem::replace(&mut notes.was_asked_about_tests, true) {
                    false => Check::Reminder(format!("{detail}. {cure} Then finish again.")),
                    true => Check::Passed,
                };
            }
        }
        if lacks_proof
            && !notes.lacks_changes
            && !std::mem::replace(&mut notes.was_asked_for_proof, true)
        {
            return Check::Reminder(format!(
                "nothing shows that your change works: {}. Fix the cause, and add a test that `{}` \
                 runs, which fails on the old code and passes on yours. Then finish again.",
                shown.unwrap_or_default(),
                checker.verify.shown_command
            ));
        }
        Check::Passed
    }

    /// Returns snapshots of the folder before this stage and now, if anything depends on them.
    async fn snapshot_now(&self) -> Option<(Snapshot, Snapshot)> {
        let start = self.start;
        let snapshots =
            self.snapshots.clone().filter(|_| self.expects_changes || self.checker.is_some())?;
        // Whatever makes this snapshot fail makes the last one fail too, and that one gives the
        // warning.
        let now = self.tracker.snapshot().await.ok()?;
        Some((off_thread(move || snapshots.get(start)).await.ok()?, now))
    }
}

const OWN_FAILURES: &str = "Other tests failed before you started. These failures are new:";
const NO_CHANGE: &str = "you have finished, but no file has changed. Nobody reads a question in \
    your last words, so make the change that seems right. If none is needed, say why, and finish again.";
const ANSWER_AGAIN: &str = "Give the whole answer again, in a ```json block, and do nothing else.";
const MEND_FOR_HOOKS: &str = "Your work cannot be committed like this. Mend the files, or the message \
    in your ```commit block, and finish again with that block.";
