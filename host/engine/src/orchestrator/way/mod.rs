//! This module is the way of a task, from its claim to the last step that is stored under that claim.
//!
//! A task is a workflow of stages, and a plain task has just one. Each stage goes the whole way anew,
//! from what is stored, so a restart between two stages is nothing special. Each step of the way has
//! a file of its name, and returns a complete value for the next.

mod admit;
mod budget;
mod commands;
mod conclude;
mod escalation;
mod landing_check;
mod messages;
mod no_start;
mod open;
mod opened;
mod plan;
mod route;
mod run;
mod sandbox;
mod sequel;
mod site;
mod skill;
mod stage_run;

use self::admit::admit;
use self::conclude::conclude;
use self::no_start::NoStart;
use self::open::open;
use self::opened::Opened;
use self::plan::{Planned, plan};
use self::route::route;
use self::run::run;
pub use self::stage_run::StageRun;
use hermes_core::state::RunStep;
use hermes_util::error::Result;

/// Takes a task through one stage. Returns the step to its next stage, to its end, or back to the queue.
pub async fn take_stage(stage: &StageRun<'_>) -> Result<RunStep> {
    // These futures are large. Nested on the stack, they overflow an embedder's debug build.
    let opened = tokio::select! {
        biased;
        ending = stage.control.stopped() => Err(NoStart::Ending(ending)),
        opened = Box::pin(up_to_the_spawn(stage)) => opened,
    };
    let step = match opened {
        Ok(opened) => {
            // The agent works under the gate and the supervisor, for as many attempts as it has.
            let worked = Box::pin(run(stage, &opened)).await;
            // The workflow says what follows, and the evidence has its say on the ending.
            Ok(Box::pin(conclude(stage, &opened, worked)).await)
        }
        Err(no_start) => no_start.into_step(stage).await,
    };
    stage.sandbox.close().await;
    step
}

/// A stop may drop this at any point, because no agent has started yet.
async fn up_to_the_spawn(stage: &StageRun<'_>) -> Result<Opened, NoStart> {
    sandbox::try_early(stage);
    // Nothing is asked or paid for a task that cannot start from those before it.
    site::earlier_tasks(stage).await?;
    let mut withdrawn = Vec::new();
    let planned: Planned = loop {
        // The patterns vote, unless the task names one or has had one.
        let routed = route(stage, &withdrawn).await?;
        // The winner makes a plan, with what memory recalls. If it withdraws, the others vote again.
        match plan(stage, &routed).await? {
            Some(planned) => break planned,
            None => withdrawn.push(routed.plugin.name),
        }
    };
    // The operator, the grant, the gate and the budget must all agree, and the folder must be free.
    let admitted = admit(stage, &planned).await?;
    // The worktree, the sandbox, the set-up and the first snapshot are made, and the spawn is stored.
    open(stage, planned, admitted).await
}
