//! This module finds tasks for a person: by typed words, by what came of them, and by when they
//! ended.

use rusqlite::types::Value;
use rusqlite::{Result, params, params_from_iter};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Index, Listing, limit};
use crate::terms::terms;
use hermes_core::history::TaskRecord;

/// This sums up what the tasks that ended in a stretch of time have cost.
#[derive(Serialize, serde::Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spend {
    pub tasks: u32,
    /// The sum covers the tasks whose cost is known.
    pub cost_usd: f64,
    /// This many tasks have no known cost.
    pub unknown_costs: u32,
}

impl Index {
    pub fn list(&self, listing: &Listing) -> Result<Vec<TaskRecord>> {
        let Listing { pattern, status, text, before, limit: most } = listing.clone();
        let mut values = vec![pattern.into(), status.into(), before.into(), limit(most).into()];
        let typed = text.as_deref().unwrap_or_default().trim();
        let mut fits = has_words(typed, &mut values);
        // Matching ids makes SQLite look at every row, so that is left out where it would find
        // nothing.
        if typed.len() >= SHORTEST_ID && !self.starting_with(typed)?.is_empty() {
            values.push(typed.to_owned().into());
            fits += &format!(" OR instr(task_id, ?{}) = 1", values.len());
        }
        let filter = format!(
            "WHERE (?1 IS NULL OR pattern = ?1) AND (?2 IS NULL OR status = ?2) AND ({fits})
             AND id < coalesce((SELECT id FROM tasks WHERE task_id = ?3), 1 << 62) ORDER BY id DESC LIMIT ?4"
        );
        self.select(&filter, params_from_iter(values))
    }

    /// Returns the tasks that retry or continue this one, oldest first.
    pub fn children(&self, task_id: &str) -> Result<Vec<TaskRecord>> {
        self.select(
            "WHERE id > (SELECT id FROM tasks WHERE task_id = ?1)
             AND id <= (SELECT id FROM tasks WHERE task_id = ?1) + ?2
             AND instr(record, ?1) AND record ->> 'parentId' = ?1 ORDER BY id",
            params![task_id, FARTHEST_CHILD],
        )
    }

    /// Returns the tasks that have ended since `since_ms`, still have a worktree or are open,
    /// newest first.
    pub fn current(&self, since_ms: i64, most: usize) -> Result<Vec<TaskRecord>> {
        self.select(
            "WHERE id IN (SELECT id FROM tasks WHERE ended >= ?1
                UNION SELECT id FROM tasks WHERE worktree IS NOT NULL
                UNION SELECT id FROM tasks WHERE is_open AND status != 'queued')
             ORDER BY id DESC LIMIT ?2",
            params![since_ms, limit(most)],
        )
    }

    pub fn spend(&self, since_ms: i64) -> Result<Spend> {
        let select = "SELECT count(*), total(iif(record ->> 'costUnknown', 0, cost)),
                count(*) FILTER (WHERE record ->> 'costUnknown')
            FROM tasks JOIN records USING (id) WHERE ended >= ? AND status != 'awaiting-confirm'";
        self.db.query_one(select, [since_ms], |row| {
            Ok(Spend { tasks: row.get(0)?, cost_usd: row.get(1)?, unknown_costs: row.get(2)? })
        })
    }
}

/// Returns the condition that a task has all the typed words. What was typed goes only into
/// `values`.
fn has_words(typed: &str, values: &mut Vec<Value>) -> String {
    if typed.is_empty() {
        return "TRUE".into();
    }
    let mut bind = |text: String| {
        values.push(text.into());
        format!("?{}", values.len())
    };
    let words: Vec<_> =
        typed.split_whitespace().take(MOST_WORDS).map(|word| (word, terms(word))).collect();
    // Words such as "the" are not indexed, and count only where there are no others.
    let has_terms = words.iter().any(|(_, terms)| !terms.is_empty());
    let mut conditions = Vec::new();
    for (word, terms) in words.into_iter().filter(|(_, terms)| !has_terms || !terms.is_empty()) {
        let in_text = format!("instr(lower(record ->> 'taskText'), lower({}))", bind(word.into()));
        if terms.is_empty() {
            conditions.push(in_text);
            continue;
        }
        let stems: String = terms.iter().map(|term| format!("\"{term}\"* ")).collect();
        let near =
            bind(format!("({stems}) OR {}", starts_of(&terms[terms.len() - 1]).join(" OR ")));
        let stems = bind(stems);
        conditions.push(format!("{INDEXED} {near}) AND ({INDEXED} {stems}) OR {in_text})"));
    }
    conditions.join(" AND ")
}

/// Half a word may be longer than the whole word's stem, as "authenticat" is than "authent".
fn starts_of(term: &str) -> Vec<String> {
    let ends = term.char_indices().map(|(at, letter)| at + letter.len_utf8());
    ends.take(LONGEST_STEM).map(|end| format!("\"{}\"", &term[..end])).collect()
}

const INDEXED: &str = "id IN (SELECT rowid FROM words WHERE words MATCH";
/// This many later tasks are searched for retries and follow-ups. No index has the parents.
const FARTHEST_CHILD: i64 = 20_000;
const MOST_WORDS: usize = 50;
const LONGEST_STEM: usize = 40;
/// Anything shorter is the start of too many ids by chance.
const SHORTEST_ID: usize = 6;
