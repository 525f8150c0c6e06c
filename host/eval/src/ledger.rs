//! This module keeps `trials.jsonl`, which gets a line before each trial and one after it. Each
//! line is on disk before anything goes on.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::verdict::Verdict;
use hermes_util::error::{AtPath, Result};
use hermes_util::files::{append_lines, make_private_dir, private_file, read_or_empty};

pub struct Ledger {
    path: PathBuf,
    /// Trials come in the order of their starts.
    trials: Vec<Entry>,
}

pub struct Entry {
    pub start: Start,
    /// The result is `None` while the trial runs, and after a kill.
    pub result: Option<TrialResult>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    pub id: String,
    /// This key stands for the trial's task and arm.
    pub pair: String,
    pub number: u32,
    pub cost_cap_usd: f64,
    /// The trial could draw on this much of `memory.jsonl`. The value is `None` with memory off.
    pub memory_bytes: Option<u64>,
    #[serde(with = "hermes_util::json::any_path")]
    pub dir: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialResult {
    pub id: String,
    pub verdict: Verdict,
    /// The reason says why the trial did not pass.
    pub reason: String,
    /// The trial counts for this amount, which is its whole cap if the cost is not known.
    pub cost_usd: f64,
    pub is_cost_known: bool,
    pub duration_ms: u64,
    /// Warnings are listed by their kinds.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Line {
    Started(Start),
    Ended(TrialResult),
}

impl Ledger {
    /// A line that a crash has cut short is skipped.
    pub fn open(path: PathBuf) -> Result<Self> {
        let (mut trials, mut places) = (Vec::new(), HashMap::new());
        for line in read_or_empty(&path)?.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Line::Started(start)) => {
                    places.insert(start.id.clone(), trials.len());
                    trials.push(Entry { start, result: None });
                }
                Ok(Line::Ended(result)) if let Some(place) = places.get(&result.id) => {
                    trials[*place].result = Some(result);
                }
                _ => {}
            }
        }
        Ok(Self { path, trials })
    }

    pub fn start(&mut self, start: Start) -> Result<()> {
        self.append(Line::Started(start.clone()))?;
        self.trials.push(Entry { start, result: None });
        Ok(())
    }

    pub fn end(&mut self, result: TrialResult) -> Result<()> {
        self.append(Line::Ended(result.clone()))?;
        if let Some(entry) = self.trials.iter_mut().rfind(|entry| entry.start.id == result.id) {
            entry.result = Some(result);
        }
        Ok(())
    }

    pub fn last(&self) -> Option<&Entry> {
        self.trials.last()
    }

    /// Returns the last trial for each pair's key and number.
    pub fn latest(&self) -> BTreeMap<(&str, u32), &Entry> {
        self.trials.iter().map(|entry| ((&*entry.start.pair, entry.start.number), entry)).collect()
    }

    /// Returns the spending on every trial that has been started, whether or not it still counts.
    pub fn spent_usd(&self) -> f64 {
        self.trials.iter().fold(0.0, |sum, entry| sum + entry.charge_usd())
    }

    /// Returns the most by which a trial has exceeded its cap. A cap stops an agent only after the
    /// reply that has crossed it.
    pub fn largest_overrun_usd(&self) -> f64 {
        self.trials.iter().map(|it| it.charge_usd() - it.start.cost_cap_usd).fold(0.0, f64::max)
    }

    fn append(&self, line: Line) -> Result<()> {
        let write = || {
            make_private_dir(self.path.parent().unwrap_or(&self.path))?;
            let mut file = private_file().read(true).append(true).open(&self.path)?;
            append_lines(&mut file, [line])?;
            file.sync_data()
        };
        write().at(&self.path)
    }
}

impl Entry {
    /// Returns the trial's result, if it has passed or failed.
    pub fn counted(&self) -> Option<&TrialResult> {
        self.result.as_ref().filter(|result| result.verdict.counts())
    }

    fn charge_usd(&self) -> f64 {
        self.result.as_ref().map_or(self.start.cost_cap_usd, |result| result.cost_usd)
    }
}

impl TrialResult {
    /// Makes the result of a trial whose agent was never started.
    pub(super) fn unpaid(id: &str, verdict: Verdict, reason: String) -> Self {
        let (id, warnings) = (id.into(), Vec::new());
        Self { id, verdict, reason, cost_usd: 0.0, is_cost_known: true, duration_ms: 0, warnings }
    }
}
