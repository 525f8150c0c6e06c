//! This module keeps running sums by day for each pattern, repository, model and token, so that
//! statistics take no longer as memory grows.

use std::collections::HashMap;

use rusqlite::{Connection, Result, Row, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Index;
use super::rows::ended_at;
use crate::period::Period;
use hermes_core::history::{TaskRecord, TaskStatus};
use hermes_core::reason::ReasonCode;
use hermes_core::verdict::Verdict;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Stats)]
pub struct PatternStats {
    pub pattern: String,
    /// The day is in UTC, and is given only when the figures are by day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<String>,
    pub runs: u32,
    pub completed: u32,
    /// The success rate is the share of the runs that completed and have no verdict against them.
    pub success_rate: f64,
    #[serde(default)]
    pub verdicts: Verdicts,
    pub cost_usd: f64,
    pub interventions: u32,
    /// This counts the interventions whose effect is known.
    pub nudges: u32,
    /// This counts the nudges after which the agent recovered.
    pub recoveries: u32,
    /// This many tasks ended before an agent started. They are among `runs`, but not in
    /// `successRate`.
    #[serde(default)]
    pub not_started: u32,
    /// This many runs have a cost that is not known, and so is not in `costUsd`.
    #[serde(default)]
    pub unknown_costs: u32,
    #[serde(flatten)]
    pub worth: Worth,
}

/// These figures say what the money has bought.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Worth {
    /// A test proves the change of this many runs.
    #[schema(required)]
    pub proven: u32,
    /// Each pull request counts once, however many follow-ups it has had.
    #[schema(required)]
    pub merged_pull_requests: u32,
    #[schema(required)]
    pub closed_pull_requests: u32,
    /// This is the cost of all runs, failed ones too, for each merged pull request.
    pub cost_per_merged_usd: Option<f64>,
}

/// These counts say how many runs have each verdict.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verdicts {
    pub landed: u32,
    pub undone: u32,
    pub discarded: u32,
    pub unchanged: u32,
    pub tests_weakened: u32,
    #[serde(default)]
    #[schema(required)]
    pub merged: u32,
    #[serde(default)]
    #[schema(required)]
    pub closed: u32,
}

/// A grouping says what tasks are summed by.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Pattern = 0,
    Repository = 1,
    Model = 2,
    Token = 3,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStats {
    /// The name is null for the tasks that have none, such as those that no token submitted.
    pub name: Option<String>,
    pub runs: u32,
    pub completed: u32,
    pub success_rate: f64,
    #[serde(default)]
    pub verdicts: Verdicts,
    pub cost_usd: f64,
    /// This many tasks ended before an agent started. They are among `runs`, but not in
    /// `successRate`.
    #[serde(default)]
    pub not_started: u32,
    /// This many runs have a cost that is not known, and so is not in `costUsd`.
    #[serde(default)]
    pub unknown_costs: u32,
    #[serde(flatten)]
    pub worth: Worth,
}

impl Grouping {
    const ALL: [Self; 4] = [Self::Pattern, Self::Repository, Self::Model, Self::Token];

    /// Returns the name of the task's group, which is empty if the task has none.
    fn name_for(self, task: &TaskRecord) -> &str {
        match self {
            Self::Pattern => &task.pattern,
            Self::Repository => task.repo.as_ref().unwrap_or(&task.dir),
            Self::Model => task.model.as_deref().unwrap_or_default(),
            Self::Token => task.token.as_deref().unwrap_or_default(),
        }
    }
}

impl Index {
    pub fn stats(&self) -> Result<Vec<PatternStats>> {
        self.stats_in(Period::default())
    }

    pub fn stats_in(&self, period: Period) -> Result<Vec<PatternStats>> {
        self.read_stats(SUMS, Grouping::Pattern, period)
    }

    pub fn daily_stats(&self, period: Period) -> Result<Vec<PatternStats>> {
        self.read_stats(DAYS, Grouping::Pattern, period)
    }

    /// Returns each group's figures, the costliest group first.
    pub fn grouped_stats(&self, by: Grouping, period: Period) -> Result<Vec<GroupStats>> {
        let mut groups = Vec::new();
        for sums in self.read_stats(SUMS, by, period)? {
            let PatternStats {
                pattern: name,
                runs,
                completed,
                success_rate,
                verdicts,
                cost_usd,
                not_started,
                unknown_costs,
                worth,
                ..
            } = sums;
            let name = Some(name).filter(|name| !name.is_empty());
            groups.push(GroupStats {
                name,
                runs,
                completed,
                success_rate,
                verdicts,
                cost_usd,
                not_started,
                unknown_costs,
                worth,
            });
        }
        groups.sort_by(|a, b| b.cost_usd.total_cmp(&a.cost_usd));
        Ok(groups)
    }

    fn read_stats(&self, query: &str, by: Grouping, period: Period) -> Result<Vec<PatternStats>> {
        let read = |row: &Row| {
            let (runs, completed, not_started): (u32, u32, u32) =
                (row.get(2)?, row.get(3)?, row.get(14)?);
            let (cost_usd, merges): (_, u32) = (row.get::<_, f64>(4)? / 1e9, row.get(18)?);
            Ok(PatternStats {
                pattern: row.get(0)?,
                day: row.get(1)?,
                runs,
                completed,
                success_rate: row.get::<_, f64>(8)? / f64::from((runs - not_started).max(1)),
                verdicts: Verdicts {
                    landed: row.get(9)?,
                    undone: row.get(10)?,
                    discarded: row.get(11)?,
                    unchanged: row.get(12)?,
                    tests_weakened: row.get(13)?,
                    merged: row.get(16)?,
                    closed: row.get(17)?,
                },
                cost_usd,
                interventions: row.get(5)?,
                nudges: row.get(6)?,
                recoveries: row.get(7)?,
                not_started,
                unknown_costs: row.get(15)?,
                worth: Worth {
                    proven: row.get(20)?,
                    merged_pull_requests: merges,
                    closed_pull_requests: row.get(19)?,
                    cost_per_merged_usd: (merges > 0).then(|| cost_usd / f64::from(merges)),
                },
            })
        };
        let (first, last) = period.days();
        self.db.prepare(query)?.query_map([by as i64, first, last], read)?.collect()
    }
}

const SUMS: &str = "
    SELECT name, NULL, sum(runs), sum(completed), total(nanodollars), sum(interventions),
           sum(nudges), sum(recoveries), sum(succeeded), sum(landed), sum(undone), sum(discarded),
           sum(unchanged), sum(weakened), sum(not_started), sum(unknown_costs), sum(merged),
           sum(closed), sum(merged_changes), sum(closed_changes), sum(proven)
    FROM totals WHERE grouping = ? AND day BETWEEN ? AND ? AND runs > 0 GROUP BY name ORDER BY name";
/// Day 0 holds the tasks whose time cannot be read.
const DAYS: &str = "
    SELECT name, date(day * 86400, 'unixepoch'), runs, completed, nanodollars, interventions,
           nudges, recoveries, succeeded, landed, undone, discarded, unchanged, weakened,
           not_started, unknown_costs, merged, closed, merged_changes, closed_changes, proven
    FROM totals WHERE grouping = ? AND day BETWEEN ? AND ? AND day != 0 AND runs > 0 ORDER BY name, day";

/// This holds the changes to the sums that have not been written yet, by grouping, name and day.
#[derive(Default)]
pub(super) struct TotalsChange(HashMap<(Grouping, String, i64), Sums>);

#[derive(Default)]
struct Sums {
    runs: i64,
    completed: i64,
    /// Nanodollars are whole numbers, so that taking a task away leaves no remainder.
    nanodollars: f64,
    interventions: i64,
    nudges: i64,
    recoveries: i64,
    succeeded: i64,
    landed: i64,
    undone: i64,
    discarded: i64,
    unchanged: i64,
    weakened: i64,
    not_started: i64,
    unknown_costs: i64,
    merged: i64,
    closed: i64,
    merged_changes: i64,
    closed_changes: i64,
    proven: i64,
}

impl TotalsChange {
    pub fn add(&mut self, task: &TaskRecord) {
        self.count(task, 1);
    }

    pub fn subtract(&mut self, task: &TaskRecord) {
        self.count(task, -1);
    }

    fn count(&mut self, task: &TaskRecord, sign: i64) {
        // A task that has ended with the agent's question has worked, and has cost money.
        let has_asked = task.reason.as_ref().is_some_and(|it| it.code == ReasonCode::NeedsAnswer);
        let is_waiting = task.status == TaskStatus::AwaitingConfirm && !has_asked;
        let Some(time) = ended_at(task).filter(|_| !is_waiting) else {
            return;
        };
        for by in Grouping::ALL {
            let key = (by, by.name_for(task).into(), time.div_euclid(86_400_000));
            self.0.entry(key).or_default().count(task, sign);
        }
    }

    pub fn write(&mut self, db: &Connection) -> Result<()> {
        let mut add = db.prepare_cached(
            "INSERT INTO totals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17,
                                        ?18, ?19, ?20, ?21, ?22)
             ON CONFLICT DO UPDATE SET
                 runs = runs + ?4, completed = completed + ?5, nanodollars = nanodollars + ?6,
                 interventions = interventions + ?7, nudges = nudges + ?8, recoveries = recoveries + ?9,
                 succeeded = succeeded + ?10, landed = landed + ?11, undone = undone + ?12,
                 discarded = discarded + ?13, unchanged = unchanged + ?14, weakened = weakened + ?15,
                 not_started = not_started + ?16, unknown_costs = unknown_costs + ?17,
                 merged = merged + ?18, closed = closed + ?19, merged_changes = merged_changes + ?20,
                 closed_changes = closed_changes + ?21, proven = proven + ?22",
        )?;
        for ((by, name, day), sums) in self.0.drain() {
            let Sums { runs, completed, nanodollars, interventions, nudges, recoveries, .. } = sums;
            let Sums { succeeded, landed, undone, discarded, unchanged, weakened, .. } = sums;
            add.execute(params![
                by as i64, name, day, runs, completed, nanodollars, interventions, nudges,
                recoveries, succeeded, landed, undone, discarded, unchanged, weakened,
                sums.not_started, sums.unknown_costs, sums.merged, sums.closed,
                sums.merged_changes, sums.closed_changes, sums.proven
            ])?;
            // A forgotten task must not leave the name of its folder behind.
            if runs <= 0 {
                let delete =
                    "DELETE FROM totals WHERE grouping = ? AND name = ? AND day = ? AND runs = 0";
                db.prepare_cached(delete)?.execute(params![by as i64, name, day])?;
            }
        }
        Ok(())
    }
}

/// An imported task may have only its ending, so a cost, a time or a nudge also shows a start.
fn never_started(task: &TaskRecord) -> bool {
    let shows_work = task.cost_usd > 0.0 || task.duration_ms > 0 || task.intervention_count > 0;
    !task.has_spawned && task.status != TaskStatus::Completed && (task.is_native || !shows_work)
}

impl Sums {
    fn count(&mut self, task: &TaskRecord, sign: i64) {
        self.runs += sign;
        self.not_started += sign * i64::from(never_started(task));
        self.unknown_costs += sign * i64::from(task.cost_unknown && !never_started(task));
        let has_completed = task.status == TaskStatus::Completed;
        self.completed += sign * i64::from(has_completed);
        self.succeeded += sign * i64::from(has_completed && !task.is_set_aside());
        self.proven += sign * i64::from(task.proven() == Some(true));
        let pull_requests = sign * i64::from(task.decided.is_some_and(|it| it.is_first));
        match task.verdict() {
            Some(Verdict::Merged) => {
                self.merged += sign;
                self.merged_changes += pull_requests;
            }
            Some(Verdict::Closed) => {
                self.closed += sign;
                self.closed_changes += pull_requests;
            }
            Some(Verdict::Landed) => self.landed += sign,
            Some(Verdict::Undone) => self.undone += sign,
            Some(Verdict::Discarded) => self.discarded += sign,
            Some(Verdict::Unchanged) => self.unchanged += sign,
            Some(Verdict::TestsWeakened) => self.weakened += sign,
            Some(Verdict::NotPushed) | None => {}
        }
        self.nanodollars += sign as f64 * (task.known_cost().unwrap_or(0.0) * 1e9).round();
        self.interventions += sign * i64::from(task.intervention_count);
        for recovered in task.interventions.iter().filter_map(|it| it.recovered) {
            self.nudges += sign;
            self.recoveries += sign * i64::from(recovered);
        }
    }
}
