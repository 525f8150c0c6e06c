//! What is kept for each adapter: its own storage, the host's marks on it, and its questions.

use rusqlite::{Connection, OptionalExtension, params};

use super::Store;
use crate::model::approver::Answer;
use crate::util::error::Result;
use crate::util::json::from_column;

impl Store {
    pub fn get(&self, plugin: &str, key: &str) -> Result<Option<Vec<u8>>> {
        let select = "SELECT value FROM storage WHERE plugin = ? AND key = ?";
        self.read(|db| db.query_one(select, [plugin, key], |row| row.get(0)).optional())
    }

    /// False if it would take the plugin past its quota.
    pub fn set(&self, plugin: &str, key: &str, value: &[u8], quota: usize) -> Result<bool> {
        self.write(|db| {
            let sum = "SELECT total(octet_length(key) + length(value) + ?3) FROM storage WHERE plugin = ?1 AND key != ?2";
            let others: f64 = db.query_one(sum, params![plugin, key, ENTRY_BYTES as u32], |row| row.get(0))?;
            let fits = others as usize + key.len() + value.len() + ENTRY_BYTES <= quota;
            if fits {
                db.execute("INSERT OR REPLACE INTO storage VALUES (?, ?, ?)", params![plugin, key, value])?;
            }
            Ok(fits)
        })
    }

    pub fn delete(&self, plugin: &str, key: &str) -> Result<()> {
        self.write(|db| {
            db.execute("DELETE FROM storage WHERE plugin = ? AND key = ?", [plugin, key]).map(drop)
        })
    }

    pub fn keys(&self, plugin: &str, prefix: &str) -> Result<Vec<String>> {
        let select = "SELECT key FROM storage WHERE plugin = ?1 AND substr(key, 1, length(?2)) = ?2 ORDER BY key";
        self.read(|db| db.prepare(select)?.query_map([plugin, prefix], |row| row.get(0))?.collect())
    }

    pub fn purge(&self, plugin: &str) -> Result<()> {
        let clear = |db: &Connection, table| {
            db.execute(&format!("DELETE FROM {table} WHERE plugin = ?"), [plugin]).map(drop)
        };
        self.write(|db| {
            ["storage", "marks", "questions"].into_iter().try_for_each(|table| clear(db, table))
        })
    }

    /// A cursor or the last error, which the plugin itself cannot reach.
    pub fn mark(&self, plugin: &str, name: &str) -> Result<Option<String>> {
        let select = "SELECT value FROM marks WHERE plugin = ? AND name = ?";
        self.read(|db| db.query_one(select, [plugin, name], |row| row.get(0)).optional())
    }

    pub fn set_mark(&self, plugin: &str, name: &str, value: &str) -> Result<()> {
        self.write(|db| set_mark(db, plugin, name, value))
    }

    pub fn open_question(&self, plugin: &str, id: &str) -> Result<()> {
        self.write(|db| {
            db.execute("INSERT OR IGNORE INTO questions VALUES (?, ?, NULL)", [plugin, id])
                .map(drop)
        })
    }

    pub fn close_question(&self, id: &str) -> Result<()> {
        self.write(|db| db.execute("DELETE FROM questions WHERE id = ?", [id]).map(drop))
    }

    /// `None` if the plugin has not been asked this; otherwise its answer, if there is one.
    pub fn answer(&self, plugin: &str, id: &str) -> Result<Option<Option<Answer>>> {
        let select = "SELECT coalesce(answer, 'null') FROM questions WHERE plugin = ? AND id = ?";
        self.read(|db| db.query_one(select, [plugin, id], |row| from_column(row, 0)).optional())
    }

    /// Keeps the first answer to each of the plugin's open questions, together with the cursor.
    pub fn keep_answers(
        &self,
        plugin: &str,
        answers: &[(String, Answer)],
        mark: &str,
        cursor: &str,
    ) -> Result<()> {
        self.write(|db| {
            for (id, answer) in answers {
                let update = "UPDATE questions SET answer = ? WHERE plugin = ? AND id = ? AND answer IS NULL";
                db.execute(update, [&serde_json::json!(answer).to_string(), plugin, id])?;
            }
            set_mark(db, plugin, mark, cursor)
        })
    }
}

fn set_mark(db: &Connection, plugin: &str, name: &str, value: &str) -> rusqlite::Result<()> {
    db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", [plugin, name, value]).map(drop)
}

/// What an entry counts for beyond its key and value, so that empty ones are not free.
const ENTRY_BYTES: usize = 32;
