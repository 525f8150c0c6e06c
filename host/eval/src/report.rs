//! This module sums up the trials so far.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::design::{Design, Slot};
use super::ledger::{Entry, TrialResult};
use super::stats::{self, Score};
use super::verdict::Verdict;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub arms: Vec<ArmReport>,
    pub comparisons: Vec<Comparison>,
    pub tasks: Vec<TaskReport>,
    /// The results hold the last trial of each slot that has had one.
    pub results: Vec<TrialReport>,
    pub budget_usd: f64,
    /// This sum covers all trials, whether or not they count.
    pub spent_usd: f64,
    /// This many trials have no result yet.
    pub left: usize,
    pub stopped: Option<Halt>,
}

/// A halt says why the eval has stopped before its last trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "by", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Halt {
    Operator,
    Budget { wanted_usd: f64 },
    DailyBudget { wanted_usd: f64, left_usd: f64 },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArmReport {
    pub name: String,
    pub passed: u32,
    /// This many trials have passed or failed. The cost and the warnings cover only these.
    pub trials: u32,
    pub cost_usd: f64,
    /// This is false if some trial counts as its cap.
    pub is_cost_known: bool,
    /// The pass rate is the mean over the arm's tasks. It is `None` without trials.
    pub pass_rate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub not_run: usize,
    /// Each kind of warning maps to the number of trials that had it.
    pub warnings: BTreeMap<String, usize>,
}

/// A comparison covers two arms, on the tasks that both have tried. `ahead` is the earlier arm if
/// they are level.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub ahead: String,
    pub behind: String,
    /// This is the difference between the two arms' pass rates.
    pub difference: f64,
    pub tasks: usize,
    pub tasks_won: u32,
    pub tasks_lost: u32,
    /// Both `p` and `p_across_tasks` are corrected for the number of comparisons.
    pub p: f64,
    pub p_across_tasks: f64,
    /// This says whether chance could explain the difference even on these very tasks.
    pub within_noise: bool,
    pub holds_across_tasks: bool,
}

#[derive(Serialize)]
pub struct TaskReport {
    pub name: String,
    /// Scores come in the order of the arms.
    pub scores: Vec<Score>,
}

#[derive(Serialize)]
pub struct TrialReport {
    pub task: String,
    pub arm: String,
    pub number: u32,
    #[serde(flatten)]
    pub result: TrialResult,
    pub log: Option<String>,
}

impl Report {
    pub(super) fn new(
        design: &Design,
        entries: &[(Slot, Option<&Entry>)],
        spent_usd: f64,
        stopped: Option<Halt>,
        logs: &Path,
    ) -> Self {
        let results =
            entries.iter().filter_map(|(slot, entry)| Some((*slot, (*entry)?.result.as_ref()?)));
        let results: Vec<_> = results.collect();
        let mut scores = vec![vec![Score::default(); design.tasks.len()]; design.arms.len()];
        for (slot, result) in results.iter().filter(|(_, result)| result.verdict.counts()) {
            let score = &mut scores[slot.arm][slot.task];
            score.trials += 1;
            score.passed += u32::from(result.verdict == Verdict::Passed);
        }

        let arms = design.arms.iter().enumerate().map(|(place, arm)| {
            let own = results.iter().filter(|(slot, _)| slot.arm == place).map(|(_, it)| *it);
            ArmReport::new(&arm.entry.name, &scores[place], own.collect())
        });
        let arms: Vec<_> = arms.collect();
        let tasks = design.tasks.iter().enumerate().map(|(place, task)| TaskReport {
            name: task.entry.name.clone(),
            scores: scores.iter().map(|arm| arm[place]).collect(),
        });
        let results = results.iter().map(|(slot, result)| {
            let log = logs.join(format!("{}.jsonl", result.id));
            TrialReport {
                task: design.tasks[slot.task].entry.name.clone(),
                arm: design.arms[slot.arm].entry.name.clone(),
                number: slot.number,
                result: (*result).clone(),
                log: log.exists().then(|| log.to_string_lossy().into()),
            }
        });
        Self {
            comparisons: compare_all(&arms, &scores),
            left: entries.len() - arms.iter().map(|arm| arm.trials as usize).sum::<usize>(),
            tasks: tasks.collect(),
            results: results.collect(),
            budget_usd: design.budget_usd,
            spent_usd: rounded(spent_usd),
            arms,
            stopped,
        }
    }
}

impl ArmReport {
    fn new(name: &str, scores: &[Score], results: Vec<&TrialResult>) -> Self {
        let counted = || results.iter().filter(|result| result.verdict.counts());
        let mut warnings = BTreeMap::new();
        for kind in counted().flat_map(|result| &result.warnings) {
            *warnings.entry(kind.clone()).or_default() += 1;
        }
        let estimate = stats::estimate(scores);
        Self {
            name: name.into(),
            passed: scores.iter().map(|score| score.passed).sum(),
            trials: scores.iter().map(|score| score.trials).sum(),
            cost_usd: rounded(counted().fold(0.0, |sum, result| sum + result.cost_usd)),
            is_cost_known: counted().all(|result| result.is_cost_known),
            pass_rate: estimate.map(|it| it.rate),
            interval: estimate.map(|it| it.interval),
            not_run: results.iter().filter(|result| result.verdict == Verdict::NotRun).count(),
            warnings,
        }
    }
}

fn compare_all(arms: &[ArmReport], scores: &[Vec<Score>]) -> Vec<Comparison> {
    let corrected = |p| stats::corrected(p, arms.len());
    let pairs =
        (0..arms.len()).flat_map(|one| (one + 1..arms.len()).map(move |other| (one, other)));
    let compare = |(one, other): (usize, usize)| {
        let is_behind = stats::contrast(&scores[one], &scores[other])?.difference < 0.0;
        let (ahead, behind) = if is_behind { (other, one) } else { (one, other) };
        let contrast = stats::contrast(&scores[ahead], &scores[behind])?;
        let (p, p_across_tasks) = (corrected(contrast.p), corrected(contrast.p_across_tasks));
        let within_noise = p >= stats::ALPHA || !contrast.has_more_passes;
        Some(Comparison {
            ahead: arms[ahead].name.clone(),
            behind: arms[behind].name.clone(),
            difference: contrast.difference.abs(),
            tasks: contrast.tasks,
            tasks_won: contrast.won,
            tasks_lost: contrast.lost,
            holds_across_tasks: !within_noise
                && contrast.won > contrast.lost
                && p_across_tasks < stats::ALPHA,
            within_noise,
            p,
            p_across_tasks,
        })
    };
    pairs.filter_map(compare).collect()
}

fn rounded(usd: f64) -> f64 {
    (usd * 1e9).round() / 1e9
}
