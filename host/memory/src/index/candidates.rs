//! This module reads the little that ranking needs to know of each of very many tasks.

use rusqlite::{Result, Row};

use super::Index;

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    /// The id is the task's number in the index, which grows with time.
    pub id: i64,
    pub text_key: i64,
    pub weight: f32,
    pub source: i64,
}

/// This says which tasks a search may find.
#[derive(Clone, Copy)]
pub(crate) enum Among<'a> {
    /// The search finds the tasks that a run may be given, of one pattern or of all, and from the
    /// sources with these numbers or from all.
    Examples { pattern: Option<&'a str>, sources: Option<&'a [i64]> },
    /// The search finds the tasks whose pattern the operator chose, unless that lesson has been
    /// deleted.
    Named,
}

impl Index {
    /// Returns the tasks that a run may be given, of one pattern or of all.
    pub(crate) fn examples(&self, pattern: Option<&str>) -> Result<Vec<Candidate>> {
        match pattern {
            Some(pattern) => {
                self.all(&format!("{WITH_TEXT} AND is_example AND pattern = ?"), [pattern], read)
            }
            None => self.all(&format!("{WITH_TEXT} AND is_example"), [], read),
        }
    }

    /// Returns every task whose text is known.
    pub(crate) fn texts(&self) -> Result<Vec<Candidate>> {
        self.all(WITH_TEXT, [], read)
    }

    pub(crate) fn newest_id(&self) -> Result<i64> {
        self.db.query_one("SELECT coalesce(max(id), 0) FROM tasks", [], |row| row.get(0))
    }
}

fn read(row: &Row) -> Result<Candidate> {
    Ok(Candidate {
        id: row.get(0)?,
        text_key: row.get(1)?,
        weight: row.get(2)?,
        source: row.get(3)?,
    })
}

const WITH_TEXT: &str = "SELECT id, text_key, weight, source FROM tasks WHERE text_key IS NOT NULL";
