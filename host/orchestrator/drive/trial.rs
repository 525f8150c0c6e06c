//! Runs the check in a copy of the task's folder, so that judging a change never alters it.

use std::path::Path;

use anyhow::{Context, Result};

use super::verify::{Ran, Verify};
use crate::workspace::{Replica, TaskSnapshots, off_thread};

pub struct Trial<'a> {
    pub verify: &'a Verify,
    pub snapshots: &'a TaskSnapshots,
    /// The run's temporary folder, which is cleared even after a crash.
    pub scratch: &'a Path,
}

impl Trial<'_> {
    /// `prepare` changes the copy first. Each run has a fresh one, since a check can leave anything in it.
    pub async fn run(
        &self,
        prepare: impl FnOnce(&TaskSnapshots, &Replica) -> Result<()> + Send + 'static,
    ) -> Result<Ran> {
        let (snapshots, scratch) = (self.snapshots.clone(), self.scratch.to_owned());
        let make = move || {
            let place = scratch.canonicalize()?.join(uuid::Uuid::new_v4().simple().to_string());
            let replica = snapshots.replicate(place)?;
            prepare(&snapshots, &replica).map(|()| replica)
        };
        let replica = off_thread(make).await.context("cannot copy the folder")?;
        let ran = self.verify.in_copy(self.snapshots.root(), &replica).run().await;
        off_thread(move || {
            drop(replica);
            Ok(ran)
        })
        .await
    }
}
