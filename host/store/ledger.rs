//! The day's spending and the folders in use, across every host that shares a home folder.
//!
//! Ended runs are summed from memory. A live run holds a locked file in `active/` with its
//! reservation and its spend so far, so an unlocked file there is a run whose host was killed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Store;
use crate::config::Home;
use crate::memory::FileMemory;
use crate::model::event::Event;
use crate::model::task::{Status, Task};
use crate::util::error::{AtPath, Result};
use crate::util::files::{make_private_dir, private_file};

#[derive(Clone)]
pub struct Ledger {
    home: Home,
    memory: FileMemory,
    store: Store,
}

#[derive(Clone, Copy)]
pub struct DailyLimits {
    pub budget_usd: Option<f64>,
    /// How often one task may be paid for without completing. Zero is no limit.
    pub attempts: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    pub task_id: String,
    /// The folder that it needs for itself, if any.
    pub dir: Option<String>,
    /// Orders the runs that want the same folder.
    pub ticket: u64,
    pub reserved_usd: f64,
    /// `None` if its runner cannot tell.
    pub spent_usd: Option<f64>,
    pub duration_ms: u64,
}

pub struct Reservation {
    file: File,
    path: PathBuf,
    spending: Spending,
    /// What the task had spent before its agent started.
    earlier_usd: f64,
}

impl Ledger {
    pub fn new(home: &Home, memory: &FileMemory, store: &Store) -> Self {
        Self { home: home.clone(), memory: memory.clone(), store: store.clone() }
    }

    /// Reserves a run's whole cost cap, or says which limit forbids the run. A task's new
    /// reservation replaces its earlier one.
    pub fn reserve(
        &self,
        task: &Task,
        spending: Spending,
        limits: DailyLimits,
    ) -> Result<Result<Reservation, String>> {
        let _lock = self.home.lock()?;
        // In this order a run that ends meanwhile is seen in one place or the other.
        let mut live = self.live_runs()?;
        live.retain(|run| run.task_id != spending.task_id);
        let midnight =
            ZonedDateTime::now().start_of_day().map_or(0, |time| time.timestamp().as_millisecond());
        let (text, dir, most) = (
            self.memory.redactor.text(&task.text),
            task.dir.to_string_lossy(),
            limits.attempts as usize,
        );
        let (spent, attempts) = self.memory.ask(|index| {
            let spent = limits.budget_usd.map(|_| index.spent_since(midnight)).transpose()?;
            Ok((spent.unwrap_or(0.0), index.attempts_since(midnight, &text, &dir, most)?))
        })?;

        let reserved = live
            .iter()
            .fold(0.0, |sum, run| sum + run.reserved_usd.max(run.spent_usd.unwrap_or(0.0)));
        let cap = spending.reserved_usd;
        if let Some(budget) =
            limits.budget_usd.filter(|budget| cap > budget - spent - reserved + 1e-9)
        {
            let lower = match ((budget - spent - reserved) * 100.0 + 1e-6).floor() / 100.0 {
                cents if cents > 0.0 => format!("pass --cost-cap {cents:.2}, "),
                _ => String::new(),
            };
            return Ok(Err(format!(
                "the daily budget of ${budget:.2} has no room for this run's cap of ${cap:.2}: \
                 ${spent:.2} is spent and ${reserved:.2} is reserved by running tasks. Wait, \
                 {lower}or raise daily-budget-usd in config.toml"
            )));
        }
        if most > 0
            && attempts.len() == most
            && attempts.iter().all(|it| it.status != Some(Status::Completed))
        {
            return Ok(Err(format!(
                "this task has been paid for {most} times today without completing. Change the \
                 task, or raise daily-attempts in config.toml"
            )));
        }

        let path = self.home.active().join(format!("{}.json", spending.task_id));
        _ = fs::remove_file(&path);
        let file = private_file().write(true).open(&path).at(&path)?;
        file.lock().at(&path)?;
        let ticket = live.iter().map(|run| run.ticket + 1).max().unwrap_or(0);
        let earlier_usd = spending.spent_usd.unwrap_or(0.0);
        let reservation =
            Reservation { file, path, earlier_usd, spending: Spending { ticket, ..spending } };
        reservation.save()?;
        Ok(Ok(reservation))
    }

    /// An earlier run that works in, above or below this run's folder.
    pub fn occupant(&self, reservation: &Reservation) -> Result<Option<String>> {
        let Spending { dir: Some(dir), ticket, .. } = &reservation.spending else {
            return Ok(None);
        };
        let _lock = self.home.lock()?;
        let is_in_the_way = |run: &Spending| {
            run.ticket < *ticket
                && run.dir.as_ref().is_some_and(|it| overlap(it.as_ref(), dir.as_ref()))
        };
        Ok(self.live_runs()?.into_iter().find(is_in_the_way).map(|run| run.task_id))
    }

    pub fn folders_in_use(&self) -> Result<Vec<PathBuf>> {
        let _lock = self.home.lock()?;
        Ok(self.live_runs()?.into_iter().filter_map(|run| run.dir.map(PathBuf::from)).collect())
    }

    /// Whether some host holds a reservation for the task. Settle the orphans first.
    pub fn is_live(&self, task_id: &str) -> bool {
        self.home.active().join(format!("{task_id}.json")).exists()
    }

    /// Records the ending and the spend of each run whose host was killed.
    pub fn settle_orphans(&self) -> Result<()> {
        if fs::read_dir(self.home.active()).is_ok_and(|mut entries| entries.next().is_some()) {
            let _lock = self.home.lock()?;
            self.live_runs()?;
        }
        Ok(())
    }

    /// The runs that are still going. The others are settled. Call it with the home's lock held.
    fn live_runs(&self) -> Result<Vec<Spending>> {
        let folder = self.home.active();
        make_private_dir(&folder).at(&folder)?;
        let mut live = Vec::new();
        for entry in fs::read_dir(&folder).at(&folder)? {
            let path = entry.at(&folder)?.path();
            let Ok(file) = File::open(&path) else { continue };
            let is_orphan = file.try_lock().is_ok();
            // A live host may be half way through an update.
            let read = |_| serde_json::from_slice::<Spending>(&fs::read(&path).ok()?).ok();
            let spending = (0..3).find_map(read);
            if !is_orphan {
                live.extend(spending);
                continue;
            }
            if let Some(spending) = spending {
                self.record_orphan(&spending, &file)?;
            }
            _ = fs::remove_file(&path);
        }
        Ok(live)
    }

    fn record_orphan(&self, run: &Spending, file: &File) -> Result<()> {
        let task = self.memory.task(&run.task_id)?.unwrap_or_default();
        // A served task that has started no agent goes back into the queue instead.
        let is_unspent = !task.has_spawned() && run.spent_usd.unwrap_or(0.0) == 0.0;
        if task.status.is_some() || (is_unspent && self.store.job(&run.task_id)?.is_some()) {
            return Ok(());
        }
        let payload = json!({
            "runner": task.runner,
            "pattern": task.pattern,
            "status": Status::Failed,
            "durationMs": run.duration_ms,
            "costUsd": run.spent_usd,
            "summary": "The host was killed during the run, which was not started again. The cost is the last one reported.",
        });
        let mut event = Event::new(&run.task_id, "failed", payload);
        // The money counts against the day on which it was spent.
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        if let Some(time) = modified.ok().and_then(|time| Timestamp::try_from(time).ok()) {
            event.occurred_at = format!("{time:.3}");
        }
        self.memory.append(&mut event)
    }
}

impl Reservation {
    /// `spent_usd` is on top of what was spent before this reservation.
    pub fn update(&mut self, spent_usd: f64, duration_ms: u64) -> Result<()> {
        self.spending.spent_usd = Some(self.earlier_usd + spent_usd);
        self.spending.duration_ms = duration_ms;
        self.save()
    }

    /// Call it once the ending is in memory. Merely dropped, the run is settled as an orphan.
    pub fn release(self) {
        _ = fs::remove_file(&self.path);
    }

    /// Padded, one write covers all of the last one, so no kill leaves half a record.
    fn save(&self) -> Result<()> {
        let record = format!("{}{:64}", json!(self.spending), "");
        self.file.write_all_at(record.as_bytes(), 0).at(&self.path)
    }
}

/// Whether work in one folder could touch the other.
pub fn overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}
