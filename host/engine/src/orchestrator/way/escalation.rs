//! Decides when a task goes on with the model that it names for a further attempt.

use super::StageRun;
use hermes_core::checkpoint::Checkpoint;

/// Returns the model for all that follows a failed attempt, if the task names one.
pub fn model(stage: &StageRun<'_>, checkpoint: &Checkpoint) -> Option<String> {
    stage.state.task.escalate.clone().filter(|_| checkpoint.failed_attempts > 0)
}

/// Says whether the task names such a model, and has not come to it yet.
pub fn is_open(stage: &StageRun<'_>, checkpoint: &Checkpoint) -> bool {
    stage.state.task.escalate.is_some() && checkpoint.failed_attempts == 0
}
