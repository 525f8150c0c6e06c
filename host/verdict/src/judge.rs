//! This module holds what the questions about a change share: the runs that are known, and the way
//! to get more.

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::change::{Change, Swaps};
use super::run::CheckRun;

/// A bench runs the check in a copy of the folder. It keeps each result, so asking twice costs
/// nothing.
#[async_trait]
pub trait Bench: Sync {
    /// Returns the check's result with these swaps. `purpose` ends the sentence "checking …".
    async fn run(&self, swaps: &Swaps, purpose: &str) -> Result<CheckRun>;

    /// Does the same, but tries a failure a second time.
    async fn settle(&self, swaps: &Swaps, purpose: &str) -> Result<CheckRun>;

    /// Returns the result from before the change, which `undoing` takes back. It may be hours old.
    async fn before(&self, undoing: &Swaps) -> Result<CheckRun>;

    /// Does the same, for a failure that the change seems to have cured. The result has come twice,
    /// and once at a time when other code did better.
    async fn confirm_before(&self, undoing: &Swaps) -> Result<CheckRun>;

    /// Says whether the check is known to work in a copy.
    async fn trusts_copies(&self) -> bool;
}

/// A judge weighs a change whose own run of the check has been accepted.
pub struct Judge<'a> {
    pub change: &'a Change,
    /// This run has passed, or has only failures that were there before.
    pub accepted: &'a CheckRun,
    pub bench: &'a dyn Bench,
}

impl Judge<'_> {
    /// Returns the check's result from before the change. A failure that has gone may have been a
    /// flake, or a database that was down.
    pub async fn before(&self) -> Result<CheckRun> {
        let undoing = self.change.undoing();
        let first = self.bench.before(&undoing).await?;
        match first.is_worse_than(self.accepted) {
            true => self.bench.confirm_before(&undoing).await,
            false => Ok(first),
        }
    }

    /// Returns the settled run with these swaps, if something fails in it that the task's own run
    /// does not fail.
    pub(crate) async fn failing(&self, swaps: &Swaps, purpose: &str) -> Result<Option<CheckRun>> {
        if swaps.is_empty() || !self.bench.run(swaps, purpose).await?.is_worse_than(self.accepted) {
            return Ok(None);
        }
        let run = self.bench.settle(swaps, purpose).await?;
        if !run.is_worse_than(self.accepted) {
            return Ok(None);
        }
        self.ensure_copies_work(&run).await?;
        Ok(Some(run))
    }

    /// A check that fails in any copy neither proves nor accuses.
    async fn ensure_copies_work(&self, failed: &CheckRun) -> Result<()> {
        if failed.report.as_ref().is_some_and(|it| it.has_passes())
            || self.bench.trusts_copies().await
        {
            return Ok(());
        }
        let control = self.bench.settle(&Swaps::new(), "that the check works in a copy").await?;
        match &control.failure {
            Some(failure) if control.is_worse_than(self.accepted) => {
                bail!("in a copy of the folder, {} even with the task's own files", failure.reason)
            }
            _ => Ok(()),
        }
    }
}

/// Names the first few of some tests or files.
pub(crate) fn listed<T: AsRef<str>>(names: &[T]) -> String {
    hermes_util::text::first_few(names.iter(), MOST_NAMED)
}

const MOST_NAMED: usize = 3;
