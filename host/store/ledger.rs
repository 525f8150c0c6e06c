//! The day's spending, across every host that shares a home folder.
//!
//! Ended runs are summed from `memory.jsonl`. A live run holds a locked file in `active/` with its
//! reservation and its spend so far, so an unlocked file there is a run whose host was killed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::{AtPath, Result};
use crate::event::Event;
use crate::home::{Home, make_private_dir, private_file};
use crate::memory::{FileMemory, TaskRecord};
use crate::task::{Status, Task};

#[derive(Clone)]
pub struct Ledger {
    home: Home,
    memory: FileMemory,
}

#[derive(Clone, Copy)]
pub struct DailyLimits {
    pub budget_usd: Option<f64>,
    /// How often one task may be paid for without completing. Zero is no limit.
    pub attempts: u32,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    pub task_id: String,
    pub pattern: String,
    pub runner: String,
    pub reserved_usd: f64,
    pub spent_usd: f64,
    pub duration_ms: u64,
}

pub struct Reservation {
    file: File,
    path: PathBuf,
    spending: Spending,
}

impl Ledger {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), memory: FileMemory::new(home) }
    }

    /// Reserves a run's whole cost cap, or says which limit forbids the run.
    pub fn reserve(
        &self,
        task: &Task,
        spending: Spending,
        limits: DailyLimits,
    ) -> Result<Result<Reservation, String>> {
        let _lock = self.home.lock()?;
        // In this order a run that ends meanwhile is seen in one place or the other.
        let live = self.live_runs()?;
        let mut ended = self.memory.tasks()?;
        ended.retain(|task| task.status.is_some() && is_today(&task.occurred_at));

        if let Some(budget) = limits.budget_usd {
            let spent = ended.iter().fold(0.0, |sum, task| sum + task.cost_usd);
            let reserved = live
                .iter()
                .filter(|run| !ended.iter().any(|task| task.task_id == run.task_id))
                .fold(0.0, |sum, run| sum + run.reserved_usd.max(run.spent_usd));
            let (cap, left) = (spending.reserved_usd, budget - spent - reserved);
            if cap > left + 1e-9 {
                let lower = match (left * 100.0 + 1e-6).floor() / 100.0 {
                    cents if cents > 0.0 => format!("pass --cost-cap {cents:.2}, "),
                    _ => String::new(),
                };
                return Ok(Err(format!(
                    "the daily budget of ${budget:.2} has no room for this run's cap of ${cap:.2}: \
                     ${spent:.2} is spent and ${reserved:.2} is reserved by running tasks. Wait, \
                     {lower}or raise daily-budget-usd in config.toml"
                )));
            }
        }
        if limits.attempts > 0 && failed_attempts(&ended, task) >= limits.attempts as usize {
            return Ok(Err(format!(
                "this task has been paid for {} times today without completing. Change the task, \
                 or raise daily-attempts in config.toml",
                limits.attempts
            )));
        }

        let path = self.home.active().join(format!("{}.json", spending.task_id));
        let file = private_file().write(true).open(&path).at(&path)?;
        file.lock().at(&path)?;
        let mut reservation = Reservation { file, path, spending };
        reservation.update(0.0, 0)?;
        Ok(Ok(reservation))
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
        let has_ended = |task: &TaskRecord| task.task_id == run.task_id && task.status.is_some();
        if self.memory.tasks()?.iter().any(has_ended) {
            return Ok(());
        }
        let payload = json!({
            "runner": run.runner,
            "pattern": run.pattern,
            "status": Status::Failed,
            "durationMs": run.duration_ms,
            "costUsd": run.spent_usd,
            "summary": "The host was killed during the run. The cost is the last one reported.",
        });
        let mut event = Event::new(&run.task_id, "failed", payload);
        // The money counts against the day on which it was spent.
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        if let Some(time) = modified.ok().and_then(|time| Timestamp::try_from(time).ok()) {
            event.occurred_at = format!("{time:.3}");
        }
        self.memory.append(&event)
    }
}

impl Reservation {
    pub fn update(&mut self, spent_usd: f64, duration_ms: u64) -> Result<()> {
        self.spending.spent_usd = spent_usd;
        self.spending.duration_ms = duration_ms;
        // Padded, one write covers all of the last one, so no kill leaves half a record.
        let record = format!("{:<512}", json!(self.spending).to_string());
        self.file.write_all_at(record.as_bytes(), 0).at(&self.path)
    }

    /// Call it once the ending is in memory. Merely dropped, the run is settled as an orphan.
    pub fn release(self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Today's paid attempts at this task since it last completed.
fn failed_attempts(ended: &[TaskRecord], task: &Task) -> usize {
    let dir = task.dir.to_string_lossy();
    let attempts = ended.iter().rev().filter(|past| past.task_text == task.text && past.dir == dir);
    let failures = attempts.take_while(|past| past.status != Some(Status::Completed));
    failures.filter(|past| past.cost_usd > 0.0).count()
}

fn is_today(time: &str) -> bool {
    let now = ZonedDateTime::now();
    let local_date = |time: Timestamp| time.to_zoned_datetime(now.time_zone().clone()).date();
    time.parse().is_ok_and(|time| local_date(time) == now.date())
}
