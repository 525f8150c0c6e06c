//! Reserves a task's share of the day's budget. If the share does not fit, `run` is refused and a
//! queued task waits.

use super::{Attempt, NoStart};
use crate::orchestrator::outage::patiently;
use crate::orchestrator::recorder::NotTaken;
use hermes_core::budget::{Balance, OverLimit};
use hermes_core::event::Progress;
use hermes_core::history::job_digest;
use hermes_core::state::{Rejection, Reserve, Source, Step};
use hermes_git::{Repository, Worktree, off_thread};
use hermes_memory::Index;
use hermes_util::error::Result;

impl Attempt<'_> {
    /// Reserves the run's cost cap, and returns the cap that the run is to have.
    pub(super) async fn reserve_cap(&self, cap: f64) -> Result<f64, NoStart> {
        let Some(balance) = self.try_to_reserve(cap).await? else { return Ok(cap) };
        // A pattern's cap that is above the whole budget would never fit, and nobody chose it for
        // this task. The task makes do with what is left, unless that is too little to be of use.
        let routing = self.state.routing_usd.unwrap_or(0.0);
        let makes_do = cap + routing > balance.budget && self.state.task.cost_cap_usd.is_none();
        let needed = if makes_do { balance.budget * LEAST_SHARE } else { cap };
        let room = balance.room() - routing;
        if makes_do && needed <= room {
            let lowered = needed.max((room * 100.0).floor() / 100.0);
            if self.try_to_reserve(lowered).await?.is_none() {
                self.recorder.show(Progress::Note(&format!(
                    "the cost cap is ${lowered:.2}, which is what is left of the daily budget of \
                     ${:.2}. The pattern's ${cap:.2} would never fit",
                    balance.budget
                )));
                return Ok(lowered);
            }
        }
        self.announce_wait(needed, balance);
        Err(NoStart::OverBudget { needed_usd: needed })
    }

    /// Tries to reserve the cap. For a queued task that does not fit, it returns where the budget
    /// stands.
    async fn try_to_reserve(&self, cap: f64) -> Result<Option<Balance>, NoStart> {
        match self.reserve(cap, false).await {
            Ok(()) => Ok(None),
            Err(NotTaken::Rejected(Rejection::OverLimit(limit))) => match limit {
                OverLimit::Budget { balance, .. } if self.state.source == Source::Queue => {
                    Ok(Some(balance))
                }
                limit => Err(self.refuse_for(limit.reason())),
            },
            Err(not_taken) => Err(not_taken.into()),
        }
    }

    pub(super) async fn reserve(&self, usd: f64, is_for_routing: bool) -> Result<(), NotTaken> {
        let limits = || self.services.tasks.daily_limits(&self.config);
        let limits =
            patiently(self.launcher.deadline.as_ref(), limits).await.map_err(NotTaken::Failed)?;
        let (memory, record) = (&self.services.memory, &self.state.record);
        let job = job_digest(&record.task_text, &record.dir);
        let question = move |index: &Index| index.ledger(&limits, &job);
        // A limit on money has to wait for memory's whole account. The count of attempts can make
        // do with what the store knows.
        let remembered = match limits.budget_usd {
            Some(_) => memory.ask(question).await.map_err(NotTaken::Failed)?,
            None => memory.try_ask(question).await.unwrap_or_default(),
        };
        self.recorder.step(Step::Reserve(Reserve { usd, is_for_routing, limits, remembered })).await
    }

    fn announce_wait(&self, needed: f64, balance: Balance) {
        let Balance { budget, spent, reserved } = balance;
        let routing = self.state.routing_usd.unwrap_or(0.0);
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
        self.recorder.show(Progress::Note(&text));
    }

    /// Returns the step back to the queue. It first removes any worktree that was made for the
    /// pattern to read.
    pub(super) async fn defer(&self, needed_usd: f64) -> Step {
        let task = &self.state.task;
        if task.worktree
            && task.continuation.is_none()
            && let Err(error) = self.remove_unused_worktree().await
        {
            let warning = format!("the waiting task's worktree stays: {error:#}");
            self.recorder.show(Progress::Warning(&warning));
        }
        Step::Defer { usd: needed_usd }
    }

    async fn remove_unused_worktree(&self) -> anyhow::Result<()> {
        let (home, project) = (&self.services.home, self.state.task.dir.clone());
        let worktree = Worktree::for_task(home, &self.config, &self.state.id)?;
        if !worktree.root.exists() {
            return Ok(());
        }
        // Git trips over a worktree that is half made or half gone.
        let _one_at_a_time = home.wait_for_lock("worktrees").await?;
        off_thread(move || worktree.remove(Repository::find(&project).ok().as_ref())).await
    }
}

/// This part of the whole budget must be free for a task that makes do with what is left.
const LEAST_SHARE: f64 = 0.5;
