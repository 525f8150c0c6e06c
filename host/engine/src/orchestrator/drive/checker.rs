//! Runs the check in the task's own folder, unless its result for the same files is kept.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::kept::KeptResults;
use super::tracker::Tracker;
use super::trial::Trial;
use super::verify::Verify;
use crate::orchestrator::recorder::Recorder;
use hermes_core::event::Progress;
use hermes_git::{Fingerprint, Moment, TaskSnapshots, off_thread};
use hermes_util::text::short_digest;
use hermes_verdict::CheckRun;

#[derive(Clone)]
pub struct Checker {
    pub verify: Verify,
    /// This is the digest of all but the files that a result depends on.
    pub conditions: String,
    /// The check comes from the repository's file, and not from the operator.
    pub is_projects: bool,
    pub kept: KeptResults,
    pub snapshots: Option<TaskSnapshots>,
    /// Copies of the task's folder are made here.
    pub scratch: PathBuf,
    pub recorder: Recorder,
}

/// This is the check's result from before the task's first agent.
pub struct FirstCheck {
    pub run: CheckRun,
    /// The result is kept under this key.
    pub key: Option<String>,
}

impl Checker {
    /// Checks the folder before any agent has worked. The files that the check adds are not the task's.
    /// In a fresh worktree, the result is that of every other one from the same commit.
    pub async fn check_first(&self, is_fresh_worktree: bool) -> Result<FirstCheck> {
        let note = format!("checking before the agent starts: {}", self.verify.shown_command);
        let Some(snapshots) = self.snapshots.clone() else {
            return Ok(FirstCheck { run: self.run(&note).await, key: None });
        };
        let found = fingerprint(&snapshots).await?;
        let key = match is_fresh_worktree {
            true => self.key(&found, ""),
            false => self.own_key(&found),
        };
        let _turn = self.kept.await_turn(&key).await;
        if let Some(run) = self.kept.get(&key) {
            self.recorder.show(Progress::Note("the check has run on these files already"));
            if is_fresh_worktree {
                self.kept.put(&self.own_key(&found), &run);
            }
            return Ok(FirstCheck { run, key: Some(key) });
        }
        let (began, own) = (Instant::now(), snapshots.clone());
        let run = self.run(&note).await;
        // The repository's check keeps its own files up to date, as its set-up does. What the
        // operator's check edits must be the task's, or `undo` could not restore it.
        if !self.is_projects {
            let verify = &self.hastened(began);
            Trial { verify, snapshots: &snapshots, scratch: &self.scratch }
                .take_back_edits()
                .await?;
        }
        let first_tree = found.tree.clone();
        let start_after_check = move || {
            own.start_afresh()?;
            let has_written = own.fingerprint()?.tree != first_tree;
            // In the user's own folder, a new file may be the user's.
            if has_written && own.is_of_worktree() {
                own.ignore_outputs_since(&first_tree)?;
            }
            Ok((own.fingerprint()?, has_written))
        };
        let (left, has_written) = off_thread(start_after_check).await?;
        let own_key = self.own_key(&left);
        self.kept.put(&own_key, &run);
        // A check that writes files must run in each worktree, or those files would count as a
        // task's work.
        if has_written {
            return Ok(FirstCheck { run, key: Some(own_key) });
        }
        self.kept.put(&key, &run);
        Ok(FirstCheck { run, key: Some(key) })
    }

    /// Checks the folder at the agent's finish. A failure is tried again, unless it is the one from
    /// `before`. `last_look` is the time of a look at the folder that has only just been taken.
    pub async fn check_finish(
        &self,
        tracker: &Tracker,
        last_look: Option<SystemTime>,
        before: Option<&CheckRun>,
    ) -> CheckRun {
        // A command may have mended what no snapshot shows, as by starting a server.
        let still_holds = |run: &CheckRun| {
            run.has_passed() || (run.is_settled() && !tracker.has_worked_since_check())
        };
        let found = self.present_files().await;
        let kept = found.as_ref().and_then(|files| self.kept.get(&self.own_key(files)));
        if let Some(run) = kept.clone().filter(still_holds) {
            self.take_finish().await;
            return run;
        }
        let note = format!("checking: {}", self.verify.shown_command);
        let (mut run, mut is_alone) = self.run_tracked(tracker, last_look, &note).await;
        let is_news = |run: &CheckRun| {
            let is_like = |earlier: &CheckRun| {
                let both = run.failure.as_ref().zip(earlier.failure.as_ref());
                run.adds_no_failure_to(earlier) || both.is_some_and(|(now, then)| now.is_like(then))
            };
            !kept.iter().chain(before).any(is_like)
        };
        let is_doubtful = run.failure.as_ref().is_some_and(|it| !it.cannot_start)
            && !run.has_timed_out
            && is_news(&run);
        // The check may have further steps, which only a run without a flake gets to.
        for repeat in 0..MOST_REPEATS {
            if !is_doubtful || (repeat > 0 && !run.has_only_flakes) {
                break;
            }
            let last_look = self.take_finish().await;
            let (again, is_alone_again) = self
                .run_tracked(tracker, last_look, "checking again, in case that was a flake")
                .await;
            (run, is_alone) = (again.after(&run), is_alone && is_alone_again);
        }
        run.was_repeated = true;
        let is_new = |hint: &&String| before.is_none_or(|it| !it.hints.contains(hint));
        run.hints.iter().filter(is_new).for_each(|it| self.recorder.show(Progress::Warning(it)));
        if let Some(failure) = &mut run.failure {
            run.hints.iter().for_each(|hint| failure.output += &format!("\n{hint}"));
        }
        // The check itself may have changed files, as a formatter does.
        if self.take_finish().await.is_some()
            && let Some(left) = self.present_files().await
            && (found.is_some_and(|it| it.tree == left.tree)
                || (is_alone && !tracker.has_worked_since_check()))
        {
            self.kept.put(&self.own_key(&left), &run);
        }
        run
    }

    /// Returns the run, and whether nobody else has changed a file meanwhile. In the user's own
    /// folder, only what the check is shown to change counts as the task's.
    async fn run_tracked(
        &self,
        tracker: &Tracker,
        last_look: Option<SystemTime>,
        note: &str,
    ) -> (CheckRun, bool) {
        let began = Instant::now();
        let run = tracker.during_check(last_look, self.run(note)).await;
        let Some(snapshots) = self.snapshots.as_ref().filter(|it| !it.is_of_worktree()) else {
            return (run, true);
        };
        let verify = &self.hastened(began);
        let trial = Trial { verify, snapshots, scratch: &self.scratch };
        let others = trial.others_changes(&self.recorder).await.unwrap_or_default();
        tracker.clear_check_of(&others);
        (run, others.is_empty())
    }

    /// Returns the check with a limit that suits the run which `began`. In a copy, it may wait for
    /// something that never comes.
    fn hastened(&self, began: Instant) -> Verify {
        let limit = self.verify.limit.min(3 * began.elapsed() + TIME_TO_WARM_UP);
        Verify { limit, ..self.verify.clone() }
    }

    async fn run(&self, note: &str) -> CheckRun {
        self.recorder.show(Progress::Note(note));
        let run = self.verify.check().await;
        if let Some(problem) = &run.report_problem {
            self.recorder.show(Progress::Warning(problem));
        }
        run
    }

    /// Stores the folder as the check has seen it, and returns the time of that look.
    async fn take_finish(&self) -> Option<SystemTime> {
        let snapshots = self.snapshots.clone()?;
        off_thread(move || Ok(snapshots.take(Moment::Finish)?.taken_at)).await.ok()
    }

    /// Returns the key for the folder as it was at the last look.
    pub(super) async fn present_key(&self) -> Option<String> {
        Some(self.own_key(&self.present_files().await?))
    }

    async fn present_files(&self) -> Option<Fingerprint> {
        fingerprint(self.snapshots.as_ref()?).await.ok()
    }

    /// An agent can change its dependencies in ways that no fingerprint shows, so what is found in a
    /// folder that one has had holds only there.
    fn own_key(&self, files: &Fingerprint) -> String {
        self.key(files, &self.verify.dir.to_string_lossy())
    }

    fn key(&self, Fingerprint { tree, rest }: &Fingerprint, place: &str) -> String {
        short_digest(&format!("{} {tree} {rest} {place}", self.conditions))
    }
}

async fn fingerprint(snapshots: &TaskSnapshots) -> Result<Fingerprint> {
    let snapshots = snapshots.clone();
    off_thread(move || snapshots.fingerprint()).await
}

/// Returns the host's variables, apart from those that differ from one shell or agent to the next
/// and mean nothing to a check.
pub fn telling_variables() -> BTreeMap<String, std::ffi::OsString> {
    let all = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    let is_passing = |name: &str| {
        PASSING
            .split_whitespace()
            .any(|it| it == name || (it.ends_with('_') && it != "_" && name.starts_with(it)))
    };
    all.filter(|(name, _)| !is_passing(name)).collect()
}

const MOST_REPEATS: usize = 3;
/// The check gets this much extra time in a copy, which has no caches.
const TIME_TO_WARM_UP: Duration = Duration::from_secs(15);
/// An entry that ends in `_` stands for all names that start with it.
const PASSING: &str = "_ PWD OLDPWD SHLVL COLUMNS LINES WINDOWID GPG_TTY TMUX INVOCATION_ID \
    JOURNAL_STREAM TMUX_ TERM_ SSH_ XDG_SESSION_ SYSTEMD_ ANTHROPIC_ CLAUDE_ HERMES_HOST_";
