//! Running sums for each pattern and day, so that statistics take no longer as memory grows.

use std::collections::HashMap;

use rusqlite::{Connection, Result, Row, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::Index;
use super::rows::ended_at;
use crate::model::history::{TaskRecord, TaskStatus};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Stats)]
pub struct PatternStats {
    pub pattern: String,
    /// In UTC; only when the figures are by day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<String>,
    pub runs: u32,
    pub completed: u32,
    pub success_rate: f64,
    pub cost_usd: f64,
    pub interventions: u32,
    /// The interventions whose effect is known.
    pub nudges: u32,
    /// Those of them after which the agent recovered.
    pub recoveries: u32,
}

impl Index {
    pub fn stats(&self) -> Result<Vec<PatternStats>> {
        self.read_stats(
            "SELECT pattern, NULL, sum(runs), sum(completed), total(nanodollars), sum(interventions),
                    sum(nudges), sum(recoveries)
             FROM totals WHERE runs > 0 GROUP BY pattern ORDER BY pattern",
        )
    }

    pub fn daily_stats(&self) -> Result<Vec<PatternStats>> {
        self.read_stats(
            "SELECT pattern, date(day * 86400, 'unixepoch'), runs, completed, nanodollars,
                    interventions, nudges, recoveries
             FROM totals WHERE runs > 0 ORDER BY pattern, day",
        )
    }

    fn read_stats(&self, query: &str) -> Result<Vec<PatternStats>> {
        let read = |row: &Row| {
            let (runs, completed): (u32, u32) = (row.get(2)?, row.get(3)?);
            Ok(PatternStats {
                pattern: row.get(0)?,
                day: row.get(1)?,
                runs,
                completed,
                success_rate: f64::from(completed) / f64::from(runs),
                cost_usd: row.get::<_, f64>(4)? / 1e9,
                interventions: row.get(5)?,
                nudges: row.get(6)?,
                recoveries: row.get(7)?,
            })
        };
        self.db.prepare(query)?.query_map([], read)?.collect()
    }
}

/// Changes to the sums that have not been written yet, by pattern and day.
#[derive(Default)]
pub(super) struct TotalsChange(HashMap<(String, i64), Sums>);

#[derive(Default)]
struct Sums {
    runs: i64,
    completed: i64,
    /// Whole numbers, so that taking a task away leaves no remainder.
    nanodollars: f64,
    interventions: i64,
    nudges: i64,
    recoveries: i64,
}

impl TotalsChange {
    pub fn add(&mut self, task: &TaskRecord) {
        self.count(task, 1);
    }

    pub fn subtract(&mut self, task: &TaskRecord) {
        self.count(task, -1);
    }

    fn count(&mut self, task: &TaskRecord, sign: i64) {
        let Some(time) = ended_at(task).filter(|_| task.status != TaskStatus::AwaitingConfirm)
        else {
            return;
        };
        let sums = self.0.entry((task.pattern.clone(), time.div_euclid(86_400_000))).or_default();
        sums.runs += sign;
        sums.completed += sign * i64::from(task.status == TaskStatus::Completed);
        sums.nanodollars += sign as f64 * (task.known_cost().unwrap_or(0.0) * 1e9).round();
        sums.interventions += sign * i64::from(task.intervention_count);
        for recovered in task.interventions.iter().filter_map(|it| it.recovered) {
            sums.nudges += sign;
            sums.recoveries += sign * i64::from(recovered);
        }
    }

    pub fn write(&mut self, db: &Connection) -> Result<()> {
        let mut add = db.prepare_cached(
            "INSERT INTO totals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
                 runs = runs + ?3, completed = completed + ?4, nanodollars = nanodollars + ?5,
                 interventions = interventions + ?6, nudges = nudges + ?7, recoveries = recoveries + ?8",
        )?;
        for ((pattern, day), sums) in self.0.drain() {
            let Sums { runs, completed, nanodollars, interventions, nudges, recoveries } = sums;
            add.execute(params![
                pattern, day, runs, completed, nanodollars, interventions, nudges, recoveries
            ])?;
        }
        Ok(())
    }
}
