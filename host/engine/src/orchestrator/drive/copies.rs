//! Runs the check on the mixes of old and new files that a verdict asks for, each in a copy.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::checker::Checker;
use super::trial::Trial;
use super::verify::Verify;
use hermes_core::event::Progress;
use hermes_git::{Replica, Snapshot, TaskSnapshots};
use hermes_util::text::short_digest;
use hermes_verdict::{Bench, CheckRun, Swap, Swaps};

pub struct Copies<'a> {
    pub checker: &'a Checker,
    pub snapshots: &'a TaskSnapshots,
    /// This is the key of the folder as it is.
    pub present: &'a str,
    /// The old side of each file is in this snapshot.
    pub old: &'a Snapshot,
    /// The old side lacks these files.
    pub added: BTreeSet<PathBuf>,
    /// The old side's own result is kept under this key, if it has been checked in the folder.
    pub first_key: Option<&'a str>,
    /// The check has taken this long on the task's own files.
    pub usual_time: Duration,
}

#[async_trait]
impl Bench for Copies<'_> {
    async fn run(&self, swaps: &Swaps, purpose: &str) -> Result<CheckRun> {
        let key = self.key(swaps);
        if let Some(run) = self.checker.kept.get(&key) {
            return Ok(run);
        }
        let run = self.try_once(swaps, purpose).await?;
        self.checker.kept.put(&key, &run);
        Ok(run)
    }

    async fn settle(&self, swaps: &Swaps, purpose: &str) -> Result<CheckRun> {
        let first = self.run(swaps, purpose).await?;
        if first.is_settled() {
            return Ok(first);
        }
        let run = self.try_once(swaps, AGAIN).await?.after(&first);
        self.checker.kept.put(&self.key(swaps), &run);
        Ok(run)
    }

    async fn before(&self, undoing: &Swaps) -> Result<CheckRun> {
        match self.first_key.and_then(|key| self.checker.kept.get(key)) {
            Some(first) => Ok(first),
            None => self.run(undoing, AS_BEFORE).await,
        }
    }

    async fn confirm_before(&self, undoing: &Swaps) -> Result<CheckRun> {
        let kept = &self.checker.kept;
        let Some((key, first)) = self.first_key.and_then(|key| Some((key, kept.get(key)?))) else {
            return self.settle(undoing, AS_BEFORE).await;
        };
        let confirmed_key = format!("{key}-confirmed");
        let _turn = kept.await_turn(&confirmed_key).await;
        if let Some(confirmed) = kept.get(&confirmed_key) {
            return Ok(confirmed);
        }
        let run = self.run(undoing, AS_BEFORE).await?;
        if run.has_passed() {
            // This copy has the agent's dependencies, so its pass is not for other tasks.
            kept.remove(key);
            return Ok(run);
        }
        // The run in the folder is the better one to compare with.
        let confirmed = first.after(&run);
        kept.put(&confirmed_key, &confirmed);
        Ok(confirmed)
    }

    async fn trusts_copies(&self) -> bool {
        self.checker.kept.get(&self.trust_key()).is_some()
    }
}

impl Copies<'_> {
    async fn try_once(&self, swaps: &Swaps, purpose: &str) -> Result<CheckRun> {
        let Checker { verify, scratch, recorder, kept, .. } = self.checker;
        recorder.show(Progress::Note(&format!("checking in a copy: {purpose}")));
        let (swaps, old, added) = (swaps.clone(), self.old.clone(), self.added.clone());
        let prepare = move |snapshots: &TaskSnapshots, replica: &Replica| {
            let mut old_files = Vec::new();
            for (file, swap) in &swaps {
                match swap {
                    Swap::Old if !added.contains(file) => old_files.push(file),
                    Swap::Old | Swap::Removed => replica.remove_file(file)?,
                    Swap::Text(text) => replica.rewrite_file(file, text)?,
                }
            }
            snapshots.write_files(&old, &old_files, &replica.root)
        };
        let verify =
            &Verify { limit: limit_in_copy(verify.limit, self.usual_time), ..verify.clone() };
        let run = Trial { verify, snapshots: self.snapshots, scratch }.run(prepare).await?;
        if run.has_passed() {
            kept.put(&self.trust_key(), &CheckRun::default());
        }
        Ok(run)
    }

    fn key(&self, swaps: &Swaps) -> String {
        short_digest(&format!("{} {} {swaps:?}", self.present, self.old.tree))
    }

    fn trust_key(&self) -> String {
        short_digest(&format!("copies of {} {}", self.old.tree, self.checker.conditions))
    }
}

/// A test for a hang does not end on the old code, and should not use up the whole limit twice. The
/// margin is wide, because a copy may have more to compile.
fn limit_in_copy(limit: Duration, usual_time: Duration) -> Duration {
    let enough = (usual_time * 20).max(Duration::from_mins(2));
    if limit.is_zero() { enough } else { limit.min(enough) }
}

const AS_BEFORE: &str = "the files as they were before";
const AGAIN: &str = "the same again, in case that was a flake";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_gets_many_times_the_usual_time_and_no_more_than_the_limit() {
        let seconds = |limit, usual| {
            limit_in_copy(Duration::from_secs(limit), Duration::from_secs(usual)).as_secs()
        };
        assert_eq!([seconds(600, 4), seconds(600, 20), seconds(600, 90)], [120, 400, 600]);
        assert_eq!([seconds(30, 4), seconds(0, 4)], [30, 120]);
    }
}
