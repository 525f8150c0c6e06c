//! Runs the trials that an eval still lacks, one at a time and inside its budget.

use std::collections::HashSet;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::daily_share::{DailyShare, Reservation};
use super::design::{Design, Slot};
use super::ledger::{Entry, Ledger, Start, TrialResult};
use super::past::Past;
use super::place::Place;
use super::report::{Halt, Report};
use super::trial::Bench;
use super::verdict::Verdict;
use hermes_core::budget::OverLimit;
use hermes_core::task::new_task_id;
use hermes_engine::orchestrator::{Builder, Services};
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Result};
use hermes_util::tree::remove_tree;

pub struct Session<'a> {
    pub design: &'a Design,
    /// These services belong to the real host.
    services: &'a Services,
    bench: Bench<'a>,
    ledger: Ledger,
}

/// A spectator shows the progress.
pub trait Spectator {
    fn started(&self, slot: Slot);
    fn ended(&self, slot: Slot, result: &TrialResult, spent_usd: f64);
}

/// A recollection is what the arms with memory get.
pub struct Recollection {
    past: Arc<Past>,
    /// This says whether real memory has grown since the first trial of an arm with memory.
    pub is_behind: bool,
}

/// This says what came of trying to run one trial.
enum Tried {
    Ran(Verdict),
    Halted(Halt),
}

impl<'a> Session<'a> {
    pub fn open(
        design: &'a Design,
        place: &'a Place,
        services: &'a Services,
        new_host: &'a dyn Fn() -> Builder,
    ) -> Result<Self> {
        let bench = Bench::new(place, &services.config, new_host)?;
        Ok(Self { design, services, bench, ledger: Ledger::open(place.ledger())? })
    }

    /// Finishes what a killed `eval` has left undone. The caller must hold the place's lock.
    pub async fn recover(&mut self) -> Result<()> {
        let Some(Entry { start, result }) = self.ledger.last() else { return Ok(()) };
        let start = start.clone();
        if result.is_none() {
            self.ledger.end(self.bench.salvage(&start).await)?;
        }
        self.bench.clear_away(&start).await
    }

    /// Drops all results, and with them the account of what they cost.
    pub fn restart(&mut self) -> Result<()> {
        let place = self.bench.place;
        remove_tree(&place.root).at(&place.root)?;
        self.ledger = Ledger::open(place.ledger())?;
        Ok(())
    }

    /// Returns the slots with no result that counts.
    pub fn pending(&self) -> Vec<Slot> {
        let entries = self.entries().into_iter();
        entries
            .filter(|(_, it)| it.and_then(Entry::counted).is_none())
            .map(|(slot, _)| slot)
            .collect()
    }

    /// Counts the stored results that belong to a task, an arm or settings that the file does not
    /// have.
    pub fn stale_results(&self) -> usize {
        let keys: HashSet<_> = self.design.slots().map(|it| &*self.design.pair(it).key).collect();
        let latest = self.ledger.latest().into_iter();
        latest.filter(|((key, _), entry)| entry.counted().is_some() && !keys.contains(key)).count()
    }

    pub fn spent_usd(&self) -> f64 {
        self.ledger.spent_usd()
    }

    /// Returns memory as it was for the first trial that counts, so that a resume changes nothing.
    /// It returns `None` if no arm has memory.
    pub async fn recollection(&self) -> Result<Option<Recollection>> {
        if !self.design.arms.iter().any(|arm| arm.entry.memory) {
            return Ok(None);
        }
        let counted = self.entries().into_iter().filter_map(|(_, entry)| entry);
        let first =
            counted.filter(|it| it.counted().is_some()).find_map(|it| it.start.memory_bytes);
        let (journal, path) = (self.services.memory.journal.clone(), self.services.memory.path());
        blocking(move || {
            let (now, _) = journal.stamp().at(&path)?;
            let past = Past::read(&journal, first.unwrap_or(now)).at(&path)?;
            Ok(Some(Recollection { is_behind: past.bytes < now, past: Arc::new(past) }))
        })
        .await
    }

    /// Runs the pending trials. It returns why it has stopped early, or `None` if it has tried them
    /// all.
    pub async fn run(
        &mut self,
        recollection: Option<&Recollection>,
        spectator: &dyn Spectator,
        stop: &CancellationToken,
    ) -> Result<Option<Halt>> {
        // What keeps one trial of a pair from running would keep the others too.
        let mut blocked = HashSet::new();
        for slot in self.pending() {
            if blocked.contains(&(slot.task, slot.arm)) {
                continue;
            }
            if stop.is_cancelled() {
                return Ok(Some(Halt::Operator));
            }
            let past = recollection.filter(|_| self.design.arms[slot.arm].entry.memory);
            match self.try_one(slot, past.map(|it| it.past.clone()), spectator, stop).await? {
                Tried::Halted(halt) => return Ok(Some(halt)),
                Tried::Ran(Verdict::Passed | Verdict::Failed) => {}
                Tried::Ran(_) if stop.is_cancelled() => return Ok(Some(Halt::Operator)),
                Tried::Ran(_) => _ = blocked.insert((slot.task, slot.arm)),
            }
        }
        Ok(None)
    }

    pub fn report(&self, halt: Option<Halt>) -> Report {
        Report::new(self.design, &self.entries(), self.spent_usd(), halt, &self.bench.place.logs())
    }

    async fn try_one(
        &mut self,
        slot: Slot,
        past: Option<Arc<Past>>,
        spectator: &dyn Spectator,
        stop: &CancellationToken,
    ) -> Result<Tried> {
        let (design, id) = (self.design, new_task_id());
        let (task, pair) = (&design.tasks[slot.task], design.pair(slot));
        let wanted_usd = pair.cost_cap_usd + self.ledger.largest_overrun_usd();
        if self.spent_usd() + wanted_usd > design.budget_usd + 1e-9 {
            return Ok(Tried::Halted(Halt::Budget { wanted_usd }));
        }
        let share = match DailyShare::reserve(self.services, wanted_usd).await? {
            Reservation::Made(share) => share,
            Reservation::Refused(limit) => {
                return Ok(Tried::Halted(Halt::DailyBudget { wanted_usd, left_usd: left(&limit) }));
            }
        };
        let start = Start {
            dir: task.baseline.folder_in(&self.bench.checkout_for(task, &id)),
            id,
            pair: pair.key.clone(),
            number: slot.number,
            cost_cap_usd: pair.cost_cap_usd,
            memory_bytes: past.as_ref().map(|past| past.bytes),
        };
        self.ledger.start(start.clone())?;
        spectator.started(slot);
        let result = self.bench.run(design, slot, &start, past, stop).await;
        self.ledger.end(result.clone())?;
        share.settle(result.cost_usd).await?;
        spectator.ended(slot, &result, self.spent_usd());
        self.bench.clear_away(&start).await?;
        Ok(Tried::Ran(result.verdict))
    }

    /// Returns each slot with its last trial.
    fn entries(&self) -> Vec<(Slot, Option<&Entry>)> {
        let latest = self.ledger.latest();
        let entry = |slot| latest.get(&(&*self.design.pair(slot).key, slot.number)).copied();
        self.design.slots().map(|slot| (slot, entry(slot))).collect()
    }
}

impl Recollection {
    pub fn task_count(&self) -> usize {
        self.past.task_count()
    }

    pub fn has(&self, start_of_id: &str) -> bool {
        self.past.has(start_of_id)
    }
}

fn left(limit: &OverLimit) -> f64 {
    match limit {
        OverLimit::Budget { balance, .. } => balance.room().max(0.0),
        OverLimit::Attempts(_) => 0.0,
    }
}
