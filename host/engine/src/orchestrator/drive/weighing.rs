//! Has a change weighed against the folder as it was: before the task, before each later stage, and
//! before the tasks that it continues.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::checker::Checker;
use super::copies::Copies;
use super::verify::Verify;
use hermes_config::PathGlobs;
use hermes_core::proof::TestDifferences;
use hermes_git::{Content, Moment, Snapshot, TaskSnapshots, off_thread};
use hermes_verdict::{Change, CheckRun, Context, Judge, OldTests, Report, Showing};

/// These are the facts about a task that its verdict depends on.
#[derive(Clone)]
pub struct Circumstances {
    pub task_text: String,
    pub test_globs: PathGlobs,
    /// These are the snapshots of the tasks that this one continues, oldest first.
    pub earlier: Vec<TaskSnapshots>,
    /// A follow-up may merge these commits, or rebase onto them.
    pub upstreams: Vec<String>,
}

pub struct Weighing<'a> {
    pub checker: &'a Checker,
    pub snapshots: &'a TaskSnapshots,
    pub circumstances: &'a Circumstances,
    /// This is the check's run on the task's own files.
    pub run: &'a CheckRun,
    /// The check's run from before the task is kept under this key.
    pub first: Option<(&'a str, &'a CheckRun)>,
    pub expects_proof: bool,
}

pub enum Weight {
    /// The check fails, and the task is to blame or may be. The lines name its own failures.
    Failing(Vec<String>, Option<TestDifferences>),
    Accepted(OldTests, Showing, Option<TestDifferences>),
}

impl Weighing<'_> {
    pub async fn weigh(&self) -> Result<Weight> {
        let present = self.checker.present_key().await.context("the folder was not recorded")?;
        let found = self.snapshots.get(Moment::Before)?;
        let start = self.with_what_came_in(found.clone()).await?;
        let (change, added) = self.change_since(&start, None).await?;
        let first_key = self.first.map(|(key, _)| key).filter(|_| start.tree == found.tree);
        let copies = Copies { first_key, ..self.copies(&present, &start, added) };
        let judge = Judge { change: &change, accepted: self.run, bench: &copies };
        let before = match self.run.report.is_some() {
            true => judge.before().await?,
            false => CheckRun::default(),
        };
        let tests = self.run.report.as_ref().zip(before.report.as_ref());
        let tests = tests.map(|(now, before)| now.differences_from(before));
        if !self.run.has_passed() && !self.run.adds_no_failure_to(&before) {
            let own = if before.has_passed() { Vec::new() } else { self.run.own_failures(&before) };
            return Ok(Weight::Failing(own, tests));
        }

        let old_tests = match judge.old_tests().await? {
            weakened @ OldTests::Weakened { .. } => weakened,
            sound => self.weakened_since_a_stage(&present, &found).await?.unwrap_or(sound),
        };
        if matches!(old_tests, OldTests::Weakened { .. }) {
            let showing = Showing::Hollow("weakened tests show nothing".into());
            return Ok(Weight::Accepted(old_tests, showing, tests));
        }
        let work = if self.expects_proof { "the fix" } else { "the change" };
        let mut showing = judge.proof(old_tests == OldTests::Hold, work).await?;
        if self.expects_proof && !matches!(showing, Showing::Proven(_)) {
            showing = self.proof_of_thread(&present, work).await?.unwrap_or(showing);
        }
        Ok(Weight::Accepted(old_tests, showing, tests))
    }

    /// Adds to the start what the agent has merged in, which is other people's work.
    async fn with_what_came_in(&self, mut start: Snapshot) -> Result<Snapshot> {
        for upstream in self.circumstances.upstreams.clone() {
            // Until the sandbox closes, only git inside knows the agent's commits.
            let has = |tip: &str| format!("git merge-base --is-ancestor {upstream} {tip}");
            let old = start.head().unwrap_or("HEAD");
            let question =
                format!("! {} && {{ {} || {}; }}", has(old), has("HEAD"), has("MERGE_HEAD"));
            let Verify { dir, limit, launcher, .. } = &self.checker.verify;
            if Verify::new("question", &question, dir, *limit, launcher).check().await.has_passed()
            {
                let snapshots = self.snapshots.clone();
                start = off_thread(move || snapshots.with_upstream(&start, &upstream)).await?;
            }
        }
        Ok(start)
    }

    /// A test that an earlier stage wrote holds the later ones.
    async fn weakened_since_a_stage(
        &self,
        present: &str,
        start: &Snapshot,
    ) -> Result<Option<OldTests>> {
        for moment in self.snapshots.stage_starts() {
            let (stage, start) = (self.snapshots.get(moment)?, start.tree.clone());
            let (snapshots, tree) = (self.snapshots.clone(), stage.tree.clone());
            let written = off_thread(move || snapshots.differing_files(&start, &tree)).await?;
            let (change, added) = self.change_since(&stage, None).await?;
            if !change.altered_tests().iter().any(|file| written.contains(file)) {
                continue;
            }
            let bench = &self.copies(present, &stage, added);
            let found = Judge { change: &change, accepted: self.run, bench }.old_tests().await?;
            if matches!(found, OldTests::Weakened { .. }) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// A follow-up may bring the test for its task's fix, or only touch that fix up.
    async fn proof_of_thread(&self, present: &str, work: &str) -> Result<Option<Showing>> {
        let Some(first) = self.circumstances.earlier.first() else { return Ok(None) };
        let earlier = self.circumstances.earlier.iter().map(|task| (task, Moment::After));
        let mut files = BTreeSet::new();
        for (task, end) in earlier.chain([(self.snapshots, Moment::Finish)]) {
            files.extend(task.get(end)?.change.into_iter().flat_map(|it| it.files.0.into_keys()));
        }
        let start = first.get(Moment::Before)?;
        let (change, added) = self.change_since(&start, Some(files)).await?;
        let judge = Judge {
            change: &change,
            accepted: self.run,
            bench: &self.copies(present, &start, added),
        };
        let showing = judge.proof(change.altered_tests().is_empty(), work).await?;
        Ok(matches!(showing, Showing::Proven(_)).then_some(showing))
    }

    /// Returns the change from a snapshot to the finish, and the files that it adds.
    async fn change_since(
        &self,
        old: &Snapshot,
        only: Option<BTreeSet<PathBuf>>,
    ) -> Result<(Change, BTreeSet<PathBuf>)> {
        let (snapshots, old, own) =
            (self.snapshots.clone(), old.clone(), self.circumstances.clone());
        let first = self.first.and_then(|(_, run)| run.report.clone());
        let reports: Vec<Report> = self.run.report.clone().into_iter().chain(first).collect();
        let (verify, root) = (&self.checker.verify, self.snapshots.root());
        let command = verify.command.replace(&format!("{}/", verify.dir.display()), "./");
        let dir = verify.dir.strip_prefix(root).unwrap_or(Path::new("")).to_owned();
        off_thread(move || {
            let mut changes = snapshots.text_changes(&old, &snapshots.get(Moment::Finish)?)?;
            changes.retain(|it| only.as_ref().is_none_or(|files| files.contains(&it.path)));
            let paths = |is_meant: fn(&Content) -> bool| -> BTreeSet<PathBuf> {
                changes.iter().filter(|it| is_meant(&it.old)).map(|it| it.path.clone()).collect()
            };
            let (added, existing) =
                (paths(|it| *it == Content::Absent), paths(|it| *it != Content::Absent));
            let read_old = |file: &Path| {
                // Most words of a command name no file, which is quicker to see on the disk.
                let may_exist = existing.contains(file) || snapshots.root().join(file).is_file();
                String::from_utf8(snapshots.read(&old, file.to_str().filter(|_| may_exist)?).ok()?)
                    .ok()
            };
            let context = Context {
                task_text: &own.task_text,
                command: &command,
                dir: &dir,
                test_globs: &own.test_globs,
                reports: &reports,
                read_old: &read_old,
            };
            Ok((Change::new(changes, &context), added))
        })
        .await
    }

    fn copies<'a>(
        &'a self,
        present: &'a str,
        old: &'a Snapshot,
        added: BTreeSet<PathBuf>,
    ) -> Copies<'a> {
        Copies {
            checker: self.checker,
            snapshots: self.snapshots,
            present,
            old,
            added,
            first_key: None,
            usual_time: self.run.duration,
        }
    }
}
