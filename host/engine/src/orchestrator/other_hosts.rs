//! This module holds what a worker does before and after a stage for the sake of other hosts.

use std::time::Duration;

use super::outage::patiently;
use super::{Control, Worker};
use hermes_core::state::{RunStep, Source, TaskState};
use hermes_git::Moment;
use hermes_sandbox::launch::Deadline;
use hermes_util::error::Result;

impl Worker {
    /// Waits for what other hosts have learned, and for a pattern that was installed a moment ago.
    pub(super) async fn await_other_hosts(
        &self,
        state: &TaskState,
        control: &Control,
    ) -> Result<()> {
        let delay = self.tasks.placement.sharing_delay();
        if delay.is_zero() {
            return Ok(());
        }
        self.tasks.flush().await;
        // A task that is between two stages has its own version of the pattern.
        let may_wait = state.source == Source::Queue && state.run.workflow.is_none();
        let named = state.task.pattern.as_ref().filter(|_| may_wait);
        let Some(name) = named else { return Ok(()) };
        for _ in 0..delay.div_duration_f64(PAUSE) as u32 {
            let is_here = self.routing.registry.find(name, &self.config.load()?).await.is_ok();
            if is_here || tokio::time::timeout(PAUSE, control.stopped()).await.is_ok() {
                break;
            }
        }
        Ok(())
    }

    /// Puts the task's changes in the database before the step that lets another host ask for them.
    pub(super) async fn share_changes(
        &self,
        state: &TaskState,
        step: &RunStep,
        deadline: Option<&Deadline>,
    ) {
        let present = match step {
            RunStep::End(_) => Moment::After,
            RunStep::Stage(_) => Moment::Latest,
            _ => return,
        };
        // After a lost lease, the salvage sends the changes.
        if deadline.is_some_and(|it| !it.has_passed()) {
            _ = patiently(deadline, || self.tasks.placement.share(state, present)).await;
        }
    }
}

const PAUSE: Duration = Duration::from_millis(250);
