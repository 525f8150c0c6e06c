//! A task that lands by itself must have passed the check on the very files that it lands. In the
//! folder, the check may have passed only thanks to edits that stay behind.

use anyhow::{Context, Result, bail};

use super::{Opened, StageRun};
use crate::orchestrator::drive::Trial;
use hermes_core::changes::{Warning, WarningKind};
use hermes_core::checkpoint::Checkpoint;
use hermes_core::event::Progress;
use hermes_git::{Leftovers, TaskSnapshots, named, off_thread};

/// Returns a warning if the landing must be held back.
pub async fn check_landing(
    stage: &StageRun<'_>,
    opened: &Opened,
    checkpoint: &Checkpoint,
) -> Option<Warning> {
    let is_due = stage.state.task.land.is_some() && checkpoint.verified == Some(true);
    let snapshots = opened.snapshots.clone().filter(|_| is_due)?;
    let (own, earlier) = (snapshots.clone(), opened.earlier.clone());
    let find = move || {
        // Beside the task's files, a worktree in which nobody else has worked holds only what
        // `setup` makes in any clone.
        let is_alone = own.is_of_worktree() && earlier.is_empty() && own.others_files().is_empty();
        (!is_alone).then(|| Leftovers::of(&own, &earlier)).transpose()
    };
    let leftovers = match off_thread(find).await {
        Ok(found) => found.filter(|it| !it.files().is_empty())?,
        Err(error) => {
            let detail = format!(
                "the files that would be landed cannot be compared with those that were checked: {error:#}"
            );
            return Some(Warning::new(WarningKind::Unchecked, detail));
        }
    };
    let names = named(&leftovers.files());
    let note = format!("checking what would be landed, in a copy without the edits to {names}");
    stage.recorder.show(Progress::Note(&note));
    let checked = tokio::select! {
        biased;
        _ = stage.control.stopped() => Err(anyhow::anyhow!("the task was stopped")),
        checked = check_without(stage, leftovers, &snapshots, opened) => checked,
    };
    stage.sandbox.close().await;
    let detail = format!(
        "the check passed with edits to {names}, which are not the task's. Without them, {:#}",
        checked.err()?
    );
    Some(Warning::new(WarningKind::Unchecked, detail))
}

async fn check_without(
    stage: &StageRun<'_>,
    leftovers: Leftovers,
    snapshots: &TaskSnapshots,
    opened: &Opened,
) -> Result<()> {
    let launcher = opened.reopen_sandbox(stage).await.context("the sandbox cannot be opened")?;
    let verify = opened.check(&launcher).context("there is no check")?;
    let trial = Trial { verify: &verify, snapshots, scratch: &opened.spec.scratch };
    match trial.run(move |task, replica| leftovers.clear_from(task, replica)).await?.failure {
        None => Ok(()),
        Some(failure) => bail!(failure.reason),
    }
}
