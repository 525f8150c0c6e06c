//! Runs the check in a copy of the task's folder, so that judging a change never alters it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::verify::Verify;
use crate::orchestrator::recorder::Recorder;
use hermes_core::event::Progress;
use hermes_git::{Replica, TaskSnapshots, named, off_thread};
use hermes_verdict::CheckRun;

pub struct Trial<'a> {
    pub verify: &'a Verify,
    pub snapshots: &'a TaskSnapshots,
    /// Copies go in the run's temporary folder, which is cleared even after a crash.
    pub scratch: &'a Path,
}

impl Trial<'_> {
    /// Runs the check in a copy, which `prepare` changes first. Each run has a fresh copy, since a
    /// check can leave anything in it.
    pub async fn run(
        &self,
        prepare: impl FnOnce(&TaskSnapshots, &Replica) -> Result<()> + Send + 'static,
    ) -> Result<CheckRun> {
        Ok(self.run_and_inspect(prepare, |_, _| Ok(())).await?.0)
    }

    /// Returns the files that changed while the check ran in the folder, and that the check does
    /// not change in a copy. A check can take long, so the user may well have been at work
    /// meanwhile.
    pub async fn others_changes(&self, recorder: &Recorder) -> Result<Vec<PathBuf>> {
        let snapshots = self.snapshots.clone();
        let changes = off_thread(move || snapshots.unentered()).await?;
        let files = changes.files();
        if files.is_empty() {
            return Ok(files);
        }
        let note =
            format!("checking again in a copy, to see whether the check changed {}", named(&files));
        recorder.show(Progress::Note(&note));
        let own = changes.clone();
        let prepare = move |task: &TaskSnapshots, copy: &Replica| own.take_back_in(task, copy);
        let inspect = move |task: &TaskSnapshots, copy: &Replica| changes.unchanged_in(task, copy);
        Ok(self.run_and_inspect(prepare, inspect).await?.1)
    }

    /// Takes back what the check has just done to existing files, as a formatter does. In the
    /// user's own folder, that is only what it does again in a copy.
    pub async fn take_back_edits(&self) -> Result<()> {
        let snapshots = self.snapshots.clone();
        let mut edits = off_thread(move || snapshots.unentered()).await?.without_new_files();
        if edits.files().is_empty() {
            return Ok(());
        }
        if !self.snapshots.is_of_worktree() {
            let own = edits.clone();
            let prepare = move |task: &TaskSnapshots, copy: &Replica| own.take_back_in(task, copy);
            let inspect = move |task: &TaskSnapshots, copy: &Replica| edits.repeated_in(task, copy);
            edits = self.run_and_inspect(prepare, inspect).await?.1;
        }
        let snapshots = self.snapshots.clone();
        off_thread(move || edits.take_back(&snapshots)).await
    }

    async fn run_and_inspect<T: Send + 'static>(
        &self,
        prepare: impl FnOnce(&TaskSnapshots, &Replica) -> Result<()> + Send + 'static,
        inspect: impl FnOnce(&TaskSnapshots, &Replica) -> Result<T> + Send + 'static,
    ) -> Result<(CheckRun, T)> {
        let (snapshots, scratch) = (self.snapshots.clone(), self.scratch.to_owned());
        let make = move || {
            let place = scratch.canonicalize()?.join(uuid::Uuid::new_v4().simple().to_string());
            let replica = snapshots.replicate(place)?;
            prepare(&snapshots, &replica).map(|()| replica)
        };
        let replica = off_thread(make).await.context("cannot copy the folder")?;
        let ran = self.verify.in_copy(self.snapshots.root(), &replica)?.check().await;
        let snapshots = self.snapshots.clone();
        off_thread(move || Ok((ran, inspect(&snapshots, &replica)?))).await
    }
}
