//! Finds the earlier tasks that are most like a new one.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use rusqlite::{Result, Row, params};
use serde_json::json;

use super::Index;
use super::circle::Circle;
use super::index::{Among, limit};
use super::meaning::Near;
use super::terms::{Topic, terms, text_key};
use hermes_core::changes::Changes;
use hermes_core::history::{TaskRecord, TaskStatus};
use hermes_core::pattern::MemoryHit;
use hermes_util::text::one_line;

#[derive(Clone)]
pub struct Query {
    pub text: String,
    pub pattern: Option<String>,
    /// The new task works in this folder.
    pub dir: String,
    pub limit: usize,
}

/// Returns the best of the tasks that resemble the query, with their scores. Without `circle`, they
/// may come from anywhere. Without `near`, only words count.
pub fn recall(
    index: &Index,
    query: &Query,
    circle: Option<&Circle>,
    near: Option<&[Near]>,
) -> Result<Vec<(TaskRecord, f32)>> {
    let sources = circle.map(|circle| index.sources_in(circle)).transpose()?;
    let is_within = |it: &&Near| {
        sources.as_ref().is_none_or(|sources| sources.binary_search(&it.task.source).is_ok())
    };
    let near: Option<Vec<&Near>> = near.map(|near| near.iter().filter(is_within).collect());
    let alike = near.iter().flatten().filter(|it| it.is_alike());
    let alike: HashSet<i64> = alike.map(|it| it.task.text_key).collect();

    let among = Among::Examples { pattern: query.pattern.as_deref(), sources: sources.as_deref() };
    let wanted = query.limit.saturating_add(RESERVE);
    let mut found = matches(index, &query.text, among, near.as_deref(), wanted)?;
    let topic = Topic::of(&query.text);
    found.retain(|(task, _)| {
        alike.contains(&text_key(&task.task_text)) || topic.is_shared_by(&task.task_text)
    });
    for (task, score) in &mut found {
        *score *= if task.dir == query.dir { FAVOUR } else { 1.0 };
    }
    found.sort_by(|a, b| b.1.total_cmp(&a.1));
    found.truncate(query.limit);
    // A stable sort keeps the order of the scores within each rank.
    found.sort_by_key(|(task, _)| Reverse(merits(task)));
    Ok(found)
}

/// Counts which of the two a task is: proven, and landed.
fn merits(task: &TaskRecord) -> u8 {
    u8::from(task.proven() == Some(true)) + u8::from(task.landed.is_some())
}

/// Returns the newest tasks that match a full-text expression.
fn holders(index: &Index, expression: &str, among: Among, count: usize) -> Result<Vec<i64>> {
    let mut select = index.db.prepare_cached(
        "SELECT id FROM words CROSS JOIN tasks ON id = words.rowid
         WHERE words MATCH ?1 AND iif(?2, named, is_example) AND (?3 IS NULL OR pattern = ?3)
         AND (NOT ?2 OR EXISTS (SELECT 1 FROM live_lessons WHERE task = id AND kind = 'route'))
         AND (?5 IS NULL OR source IN (SELECT value FROM json_each(?5)))
         ORDER BY words.rowid DESC LIMIT ?4",
    )?;
    let (only_named, pattern, sources) = match among {
        Among::Examples { pattern, sources } => (false, pattern, sources),
        Among::Named => (true, None, None),
    };
    let sources = sources.map(|numbers| json!(numbers).to_string());
    select
        .query_map(params![expression, only_named, pattern, limit(count), sources], |row| {
            row.get(0)
        })?
        .collect()
}

/// Returns the best tasks by their relevance and their weight, with a fifth more for the newest
/// task and a tenth more for the hundredth newest.
pub(super) fn matches(
    index: &Index,
    text: &str,
    among: Among,
    near: Option<&[&Near]>,
    count: usize,
) -> Result<Vec<(TaskRecord, f32)>> {
    let by_words = bm25(index, text, among, count)?;
    let mut scored = near.and_then(|near| mix(&by_words, near)).unwrap_or(by_words);
    let newest = index.newest_id()?;
    for it in &mut scored {
        it.score *= it.weight * (1.0 + 20.0 / (100 + (newest - it.id).max(0)) as f32);
    }
    if scored.len() > count {
        scored.select_nth_unstable_by(count, Scored::best_first);
        scored.truncate(count);
    }
    scored.sort_by(Scored::best_first);
    let mut found = Vec::new();
    for Scored { id, score, .. } in scored {
        found.extend(index.select("WHERE id = ?", [id])?.into_iter().map(|task| (task, score)));
    }
    Ok(found)
}

struct Scored {
    id: i64,
    score: f32,
    weight: f32,
}

impl Scored {
    fn best_first(&self, other: &Self) -> Ordering {
        other.score.total_cmp(&self.score).then(other.id.cmp(&self.id))
    }
}

/// Mixes the cosine with BM25, scaled to its best hit. It returns `None` if no task has a vector.
fn mix(by_words: &[Scored], near: &[&Near]) -> Option<Vec<Scored>> {
    let best_cosine = near.iter().filter_map(|it| it.cosine).reduce(f32::max)?;
    let best = by_words.iter().map(|it| it.score).fold(f32::MIN_POSITIVE, f32::max);
    let by_words: HashMap<i64, f32> = by_words.iter().map(|it| (it.id, it.score / best)).collect();
    let mixed = near.iter().map(|Near { task, cosine, .. }| {
        let words = by_words.get(&task.id).copied().unwrap_or(0.0);
        // A task that waits for its vector is taken to be as near as its words say.
        let cosine = cosine.unwrap_or(words * best_cosine).max(0.0);
        let score = MEANING_SHARE * cosine + (1.0 - MEANING_SHARE) * words;
        Scored { id: task.id, score, weight: task.weight }
    });
    Some(mixed.filter(|it| it.score > 0.0).collect())
}

/// Scoring every task that shares a common word would take too long in a large memory. The
/// candidates are the newest tasks that hold each word, which for a rare word is all that hold it.
fn bm25(index: &Index, text: &str, among: Among, count: usize) -> Result<Vec<Scored>> {
    let mut seen = BTreeSet::new();
    let words = terms(text).into_iter().filter(|word| seen.insert(word.clone())).take(MOST_WORDS);
    let words: Vec<String> = words.map(|word| format!("\"{word}\"")).collect();
    if words.is_empty() {
        return Ok(Vec::new());
    }
    let share = (CANDIDATES / (words.len() + 1)).max(count);
    let holding = |expression: &str| holders(index, expression, among, share);
    let newest = index.newest_id()?;
    let (mut candidates, mut frequencies) = (BTreeSet::new(), Vec::new());
    for word in &words {
        let ids = holding(word)?;
        // How far back the search went to find these tasks tells roughly how many hold the word in
        // all.
        let searched =
            ids.last().filter(|_| ids.len() == share).map_or(newest, |oldest| newest - oldest + 1);
        frequencies.push((ids.len() as i64 * newest / searched.max(1), word.as_str()));
        candidates.extend(ids);
    }
    // Scoring reads every use of each word, so the commonest, which say least, may be left out.
    frequencies.sort_unstable();
    let (mut scored, mut uses) = (Vec::new(), 0);
    for (frequency, word) in frequencies {
        scored.extend((uses == 0 || uses + frequency <= MOST_USES).then_some(word));
        uses += frequency;
    }
    // A search for all the words together still finds an old task that has only common words.
    let complete = if uses > share as i64 { holding(&words.join(" "))? } else { Vec::new() };
    candidates.extend(&complete);
    let favoured = if scored.len() < words.len() { complete } else { Vec::new() };

    let mut ranking = index.db.prepare(
        "SELECT rowid, -bm25(words) * (1 + (rowid IN (SELECT value FROM json_each(?4)))),
                (SELECT weight FROM tasks WHERE id = words.rowid) FROM words
         WHERE words MATCH ?1 AND rowid >= ?2 AND +rowid IN (SELECT value FROM json_each(?3))",
    )?;
    let (all, favoured) = (json!(candidates).to_string(), json!(favoured).to_string());
    let read = |row: &Row| Ok(Scored { id: row.get(0)?, score: row.get(1)?, weight: row.get(2)? });
    ranking
        .query_map(params![scored.join(" OR "), candidates.first(), all, favoured], read)?
        .collect()
}

pub fn hit(task: &TaskRecord, score: f32) -> MemoryHit {
    let ending = match task.status {
        TaskStatus::Completed => String::new(),
        _ => format!("({}) ", task.status),
    };
    let check = match task.verified {
        Some(true) if task.proven() == Some(true) => "  Check: passed, and proves the change",
        Some(true) => "  Check: passed",
        Some(false) => "  Check: failed",
        None => "",
    };
    let landed = if task.landed.is_some() { "  Landed by the operator" } else { "" };
    let body = format!(
        "Past task: \"{}\"\nOutcome: {ending}{}\nCost: {}  Interventions: {}{check}{landed}{}",
        one_line(&task.task_text, 300),
        one_line(&task.summary, 1200),
        hermes_util::text::dollars(task.known_cost()),
        task.intervention_count,
        task.changes.as_ref().map(changed_files).unwrap_or_default(),
    );
    let mut hit = MemoryHit::new(&task.task_id, &task.pattern, body);
    hit.score = score;
    hit.occurred_at = task.occurred_at.clone();
    hit
}

fn changed_files(Changes { files, omitted, .. }: &Changes) -> String {
    let names: Vec<_> = files.iter().take(MOST_FILES).map(|it| one_line(&it.path, 120)).collect();
    match (names.len(), files.len() + omitted - names.len()) {
        (0, _) => String::new(),
        (_, 0) => format!("\nFiles changed: {}", names.join(", ")),
        (_, more) => format!("\nFiles changed: {} and {more} more", names.join(", ")),
    }
}

const MEANING_SHARE: f32 = 0.7;
const MOST_FILES: usize = 8;
/// The factor is small, so that the same folder only decides between near equals.
const FAVOUR: f32 = 1.03;
const RESERVE: usize = 30;
const MOST_WORDS: usize = 32;
const CANDIDATES: usize = 4000;
const MOST_USES: i64 = 30_000;
