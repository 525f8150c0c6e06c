//! This module works out what earlier runs change about the next one.

use rusqlite::{Result, params};

use super::Index;
use super::index::Among;
use super::recall::matches;
use super::terms::likeness;
use hermes_core::history::TaskRecord;
use hermes_core::task::Intervention;

/// Returns the pattern's loop threshold, with the reason if it is lower than `usual`.
pub fn loop_threshold(index: &Index, pattern: &str, usual: u32) -> Result<(u32, Option<String>)> {
    // Nudges that only the lower threshold brought would keep it low for ever.
    let counts = |it: &Intervention| it.is_loop() && (!it.early || it.stopped);
    let recent = index.select(
        "WHERE is_recallable AND pattern = ? ORDER BY ended DESC, id DESC LIMIT ?",
        params![pattern, RECENT_RUNS],
    )?;
    let looped = recent.iter().filter(|task| task.interventions.iter().any(counts)).count();
    if looped < LOOPED_RUNS || usual <= 2 {
        return Ok((usual, None));
    }
    let (lower, runs) = (usual - 1, recent.len());
    Ok((
        lower,
        Some(format!(
            "{looped} of the last {runs} runs of {pattern} looped, so its loop threshold is {lower}"
        )),
    ))
}

/// Returns the most similar task whose pattern the operator chose, if it is close enough to follow.
pub fn taught_route(index: &Index, text: &str) -> Result<Option<(TaskRecord, f32)>> {
    let named = matches(index, text, Among::Named, None, 20)?.into_iter();
    let close = named
        .map(|(task, _)| (likeness(text, &task.task_text), task))
        .filter(|(it, _)| *it >= CLOSE);
    let best = close.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.span.start.cmp(&b.1.span.start)));
    Ok(best.map(|(likeness, task)| (task, likeness)))
}

const RECENT_RUNS: i64 = 10;
const LOOPED_RUNS: usize = 3;
const CLOSE: f32 = 0.6;
