//! Finds the earlier tasks that are most like a new one.

use bm25::{Document, Language, SearchEngineBuilder};

use super::TaskRecord;
use crate::pattern::MemoryHit;
use crate::task::Status;
use crate::text::{clip, one_line};

/// The ended tasks that share words with `text`, best first, and the newest first among equals.
pub fn recall(
    tasks: &[TaskRecord],
    pattern: Option<&str>,
    text: &str,
    limit: usize,
) -> Vec<MemoryHit> {
    let candidates: Vec<&TaskRecord> = tasks
        .iter()
        .filter(|task| pattern.is_none_or(|pattern| task.pattern == pattern))
        .filter(|task| teaches_something(task))
        .collect();
    if candidates.is_empty() {
        return Vec::new();
    }
    let documents = candidates.iter().map(|task| searchable(&task.task_text)).enumerate();
    let documents = documents.map(|(index, words)| Document::new(index, words));
    let engine = SearchEngineBuilder::<usize>::with_documents(Language::English, documents).build();
    let mut found = engine.search(&searchable(text), None);
    found.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.document.id.cmp(&a.document.id)));
    found.iter().take(limit).map(|found| hit(candidates[found.document.id], found.score)).collect()
}

/// A run that failed before it spent anything, such as for want of a login, says nothing about
/// its task.
fn teaches_something(task: &TaskRecord) -> bool {
    task.status == Some(Status::Completed) || task.cost_usd > 0.0
}

/// Splits paths and dotted names, so that `src/calc.py` finds `calc.py`.
fn searchable(text: &str) -> String {
    clip(text, SEARCHED_CHARS)
        .replace(|letter: char| !letter.is_alphanumeric() && letter != '\'', " ")
}

fn hit(task: &TaskRecord, score: f32) -> MemoryHit {
    let ending = match task.status {
        Some(Status::Completed) => String::new(),
        _ => format!("({}) ", task.status_text()),
    };
    let check = match task.verified {
        Some(true) => "  Check: passed",
        Some(false) => "  Check: failed",
        None => "",
    };
    let body = format!(
        "Past task: \"{}\"\nOutcome: {ending}{}\nCost: ${:.3}  Interventions: {}{check}",
        one_line(&task.task_text, 300),
        one_line(&task.summary, 1200),
        task.cost_usd,
        task.intervention_count,
    );
    MemoryHit {
        task_id: task.task_id.clone(),
        body,
        score,
        pattern: task.pattern.clone(),
        occurred_at: task.occurred_at.clone(),
    }
}

const SEARCHED_CHARS: usize = 2000;
