//! A task that lands by itself must have passed the check on the very files that it lands. In the
//! folder, the check may have passed only thanks to edits that stay behind.

use anyhow::{Result, bail};

use super::Attempt;
use super::cleared::Cleared;
use crate::orchestrator::control::Control;
use crate::orchestrator::drive::{Ran, Trial};
use hermes_core::changes::{Warning, WarningKind};
use hermes_core::event::Progress;
use hermes_git::{Leftovers, Snapshots, TaskSnapshots, named, off_thread};

impl Attempt<'_> {
    /// Returns a warning if the landing must be held back.
    pub(super) async fn check_landing(
        &mut self,
        cleared: &mut Cleared,
        control: &Control,
    ) -> Option<Warning> {
        let is_due = self.state.task.land.is_some() && cleared.run.verified == Some(true);
        let snapshots = cleared.site.snapshots.clone().filter(|_| is_due)?;
        let (own, earlier) = (snapshots.clone(), self.earlier_snapshots().await);
        let find = move || {
            // Beside the task's files, a worktree in which nobody else has worked holds only what
            // `setup` makes in any clone.
            let is_alone =
                own.is_of_worktree() && earlier.is_empty() && own.others_files().is_empty();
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
        self.recorder.show(Progress::Note(&note));
        let checked = tokio::select! {
            biased;
            _ = control.stopped() => Err(anyhow::anyhow!("the task was stopped")),
            checked = self.check_without(leftovers, &snapshots, cleared) => checked,
        };
        self.leave_sandbox().await;
        let detail = format!(
            "the check passed with edits to {names}, which are not the task's. Without them, {:#}",
            checked.err()?
        );
        Some(Warning::new(WarningKind::Unchecked, detail))
    }

    async fn check_without(
        &mut self,
        leftovers: Leftovers,
        snapshots: &TaskSnapshots,
        Cleared { site, plugin, spec, .. }: &mut Cleared,
    ) -> Result<()> {
        if spec.is_sandboxed() && self.enter_sandbox(plugin, spec).await.is_err() {
            bail!("the sandbox cannot be opened");
        }
        let Some(verify) = self.check(site, plugin, spec) else { bail!("there is no check") };
        let trial = Trial { verify: &verify, snapshots, scratch: &spec.scratch };
        match trial.run(move |task, replica| leftovers.clear_from(task, replica)).await? {
            Ran::Passed => Ok(()),
            Ran::Failed(failure) => bail!(failure.reason),
        }
    }

    /// Returns the snapshots of the tasks that this one continues, oldest first.
    async fn earlier_snapshots(&self) -> Vec<TaskSnapshots> {
        let (all, mut found) = (Snapshots::new(&self.services.home), Vec::new());
        let mut next = self.state.task.continuation.as_ref().map(|it| it.task_id.clone());
        while let Some(id) = next
            && let Ok(Some(state)) = self.services.store.task(&id).await
        {
            found.extend(all.of(&id).filter(|_| !state.record.is_undone));
            next = state.task.continuation.map(|it| it.task_id);
        }
        found.reverse();
        found
    }
}
