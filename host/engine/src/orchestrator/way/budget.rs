//! Reserves a task's share of the day's budget. If the share does not fit, `run` is refused and a
//! queued task waits.

use super::admit::refuse_for;
use super::{NoStart, StageRun};
use crate::orchestrator::outage::patiently;
use crate::orchestrator::recorder::NotTaken;
use hermes_core::budget::{Balance, OverLimit};
use hermes_core::event::Progress;
use hermes_core::history::job_digest;
use hermes_core::state::{Rejection, Reserve, RunStep, Source};
use hermes_git::Worktree;
use hermes_memory::Index;
use hermes_util::error::Result;

/// Reserves the run's cost cap, and returns the cap that the run is to have.
pub async fn reserve_cap(stage: &StageRun<'_>, cap: f64) -> Result<f64, NoStart> {
    let Some(balance) = try_to_reserve(stage, cap).await? else { return Ok(cap) };
    // A pattern's cap that is above the whole budget would never fit, and nobody chose it for
    // this task. The task makes do with what is left, unless that is too little to be of use.
    let routing = stage.state.routing_usd.unwrap_or(0.0);
    let makes_do = cap + routing > balance.budget && stage.state.task.cost_cap_usd.is_none();
    let needed = if makes_do { balance.budget * LEAST_SHARE } else { cap };
    let room = balance.room() - routing;
    if makes_do && needed <= room {
        let lowered = needed.max((room * 100.0).floor() / 100.0);
        if try_to_reserve(stage, lowered).await?.is_none() {
            stage.recorder.show(Progress::Note(&format!(
                "the cost cap is ${lowered:.2}, which is what is left of the daily budget of \
                     ${:.2}. The pattern's ${cap:.2} would never fit",
                balance.budget
            )));
            return Ok(lowered);
        }
    }
    announce_wait(stage, needed, balance);
    Err(NoStart::OverBudget { needed_usd: needed })
}

/// Tries to reserve the cap. For a queued task that does not fit, it returns where the budget
/// stands.
async fn try_to_reserve(stage: &StageRun<'_>, cap: f64) -> Result<Option<Balance>, NoStart> {
    match reserve(stage, cap, false).await {
        Ok(()) => Ok(None),
        Err(NotTaken::Rejected(Rejection::OverLimit(limit))) => match limit {
            OverLimit::Budget { balance, .. } if stage.state.source == Source::Queue => {
                Ok(Some(balance))
            }
            limit => Err(refuse_for(stage, limit.reason())),
        },
        Err(not_taken) => Err(not_taken.into()),
    }
}

pub async fn reserve(stage: &StageRun<'_>, usd: f64, is_for_routing: bool) -> Result<(), NotTaken> {
    let limits = || stage.worker.tasks.daily_limits(&stage.config);
    let limits =
        patiently(stage.launcher.deadline.as_ref(), limits).await.map_err(NotTaken::Failed)?;
    let (memory, record) = (&stage.worker.memory, &stage.state.record);
    let job = job_digest(&record.task_text, &record.dir);
    let question = move |index: &Index| index.ledger(&limits, &job);
    // A limit on money has to wait for memory's whole account. The count of attempts can make
    // do with what the store knows.
    let remembered = match limits.budget_usd {
        Some(_) => memory.ask(question).await.map_err(NotTaken::Failed)?,
        None => memory.try_ask(question).await.unwrap_or_default(),
    };
    stage.recorder.step(RunStep::Reserve(Reserve { usd, is_for_routing, limits, remembered })).await
}

fn announce_wait(stage: &StageRun<'_>, needed: f64, balance: Balance) {
    let Balance { budget, spent, reserved } = balance;
    let routing = stage.state.routing_usd.unwrap_or(0.0);
    let text = if needed + routing > budget {
        let beside = if routing > 0.0 { ", with what its routing has cost," } else { "" };
        format!(
            "the task's cap of ${needed:.2}{beside} is more than the whole daily budget of ${budget:.2}, \
                 so it waits until you raise daily-budget-usd in config.toml. Or cancel it, and \
                 retry it with a lower --cost-cap"
        )
    } else {
        format!(
            "the task waits for ${needed:.2} of the daily budget of ${budget:.2}: ${spent:.2} is \
                 spent and ${reserved:.2} is reserved by running tasks"
        )
    };
    stage.recorder.show(Progress::Note(&text));
}

/// Returns the step back to the queue. It first removes any worktree that was made for the
/// pattern to read.
pub async fn defer(stage: &StageRun<'_>, needed_usd: f64) -> RunStep {
    let task = &stage.state.task;
    if task.worktree
        && task.continuation.is_none()
        && let Err(error) = remove_unused_worktree(stage).await
    {
        let warning = format!("the waiting task's worktree stays: {error:#}");
        stage.recorder.show(Progress::Warning(&warning));
    }
    RunStep::Defer { usd: needed_usd }
}

async fn remove_unused_worktree(stage: &StageRun<'_>) -> anyhow::Result<()> {
    let (home, project) = (&stage.worker.config.home, stage.state.task.dir.clone());
    let worktree = Worktree::for_task(home, &stage.config, &stage.state.id)?;
    if !worktree.root.exists() {
        return Ok(());
    }
    worktree.remove_in_turn(home, project, Some(stage.new_branch())).await
}

/// This part of the whole budget must be free for a task that makes do with what is left.
const LEAST_SHARE: f64 = 0.5;
