//! Reserves a trial's share of the day's budget.
//!
//! The share is a task in the real store that runs nothing and is off the record. So real tasks and
//! trials are admitted by one rule, and a kill leaves the share counted in full.

use hermes_core::budget::{DailyLimits, OverLimit};
use hermes_core::checkpoint::{Checkpoint, Tally};
use hermes_core::record::Spawned;
use hermes_core::state::{Input, Rejection, Reserve, RunStep, Source, Spawn, TaskState};
use hermes_core::task::{Ending, Task, new_task_id};
use hermes_engine::orchestrator::Services;
use hermes_memory::Index;
use hermes_store::{Applied, HeldLease, Store};
use hermes_util::error::{Error, Result};

pub struct DailyShare<'a> {
    store: &'a dyn Store,
    id: String,
    lease: Box<dyn HeldLease>,
    steps: u64,
}

pub enum Reservation<'a> {
    Made(DailyShare<'a>),
    Refused(OverLimit),
}

impl<'a> DailyShare<'a> {
    pub async fn reserve(services: &'a Services, usd: f64) -> Result<Reservation<'a>> {
        let limits = services.tasks.daily_limits(&services.config.load()?).await?;
        let limits = DailyLimits { attempts: 0, ..limits };
        let remembered = match limits.budget_usd {
            Some(_) => services.memory.ask(move |index: &Index| index.ledger(&limits, &[])).await?,
            None => Default::default(),
        };
        services.tasks.settle_lapsed().await?;

        let id = new_task_id();
        // With a worktree, this task keeps no other task out of any folder.
        let task = Task { worktree: true, ..Task::new(WHAT_IT_IS, services.config.home.evals()) };
        let state = TaskState { is_off_record: true, ..TaskState::new(&id, task, Source::Direct) };
        let claim = services.store.begin(state).await?;
        let lease = claim.ok_or_else(|| Error::Busy(format!("the id {id} is taken")))?.lease;
        let mut share = Self { store: &*services.store, id, lease, steps: 0 };
        let reserve = Reserve { usd, is_for_routing: false, limits, remembered };
        if let Applied::Rejected(Rejection::OverLimit(limit)) =
            share.step(RunStep::Reserve(reserve)).await?
        {
            share.settle(0.0).await?;
            return Ok(Reservation::Refused(limit));
        }
        let record = Spawned { cost_cap: Some(usd), ..Spawned::default() };
        let (session, project, workflow, scratch) = Default::default();
        let spawn = Spawn { record, has_live_cost: false, session, project, workflow, scratch };
        share.step(RunStep::Spawn(spawn)).await?;
        Ok(Reservation::Made(share))
    }

    /// Gives back what the trial has not spent.
    pub async fn settle(mut self, cost_usd: f64) -> Result<()> {
        let tally = Tally { cost_usd, ..Tally::default() };
        self.step(RunStep::Progress(Box::new(Checkpoint { tally, ..Checkpoint::default() })))
            .await?;
        self.step(RunStep::End(Ending::completed(WHAT_IT_IS))).await?;
        self.lease.give_back();
        Ok(())
    }

    async fn step(&mut self, step: RunStep) -> Result<Applied> {
        self.steps += 1;
        let (lease, number) = (self.lease.id().into(), self.steps);
        self.store.apply(&self.id, Input::Step { lease, number, step: Box::new(step) }).await
    }
}

const WHAT_IT_IS: &str = "A trial's share of the daily budget.";
