//! This module keeps one adapter's rows in `storage`, `marks` and `questions`.

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, params};

use super::database::{Database, Durability};
use super::rows;
use crate::{Asked, ENTRY_BYTES, PluginData};
use hermes_core::approver::Answer;
use hermes_memory::json_column::from_column;
use hermes_util::error::Result;

pub struct SqlitePluginData {
    pub database: Database,
    pub plugin: String,
}

impl SqlitePluginData {
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &str) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let plugin = self.plugin.clone();
        self.database.read(move |db| work(db, &plugin)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &str) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        let plugin = self.plugin.clone();
        self.database.write(Durability::PowerCut, move |db| work(db, &plugin)).await
    }
}

#[async_trait]
impl PluginData for SqlitePluginData {
    async fn get(&self, key: String) -> Result<Option<Vec<u8>>> {
        self.read(move |db, plugin| {
            let select = "SELECT value FROM storage WHERE plugin = ? AND key = ?";
            Ok(db.query_one(select, [plugin, &key], |row| row.get(0)).optional()?)
        })
        .await
    }

    async fn set(&self, key: String, value: Vec<u8>, quota: usize) -> Result<bool> {
        self.write(move |db, plugin| {
            let sum = "SELECT total(octet_length(key) + length(value) + ?3) FROM storage
                       WHERE plugin = ?1 AND key != ?2";
            let others: f64 =
                db.query_one(sum, params![plugin, key, ENTRY_BYTES as u32], |row| row.get(0))?;
            let fits = others as usize + key.len() + value.len() + ENTRY_BYTES <= quota;
            if fits {
                let insert = "INSERT OR REPLACE INTO storage VALUES (?, ?, ?)";
                db.execute(insert, params![plugin, key, value])?;
            }
            Ok(fits)
        })
        .await
    }

    async fn delete(&self, key: String) -> Result<()> {
        self.write(move |db, plugin| {
            db.execute("DELETE FROM storage WHERE plugin = ? AND key = ?", [plugin, &key])?;
            Ok(())
        })
        .await
    }

    async fn keys(&self, prefix: String) -> Result<Vec<String>> {
        let select = "SELECT key FROM storage WHERE plugin = ?1 AND substr(key, 1, length(?2)) = ?2
                      ORDER BY key";
        self.read(move |db, plugin| rows::all(db, select, [plugin, &prefix], |row| row.get(0)))
            .await
    }

    async fn purge(&self) -> Result<()> {
        self.write(|db, plugin| {
            db.execute("DELETE FROM storage WHERE plugin = ?", [plugin])?;
            db.execute("DELETE FROM marks WHERE plugin = ?", [plugin])?;
            db.execute("DELETE FROM questions WHERE plugin = ?", [plugin])?;
            Ok(())
        })
        .await
    }

    async fn mark(&self, name: &'static str) -> Result<Option<String>> {
        self.read(move |db, plugin| {
            let select = "SELECT value FROM marks WHERE plugin = ? AND name = ?";
            Ok(db.query_one(select, [plugin, name], |row| row.get(0)).optional()?)
        })
        .await
    }

    async fn set_mark(&self, name: &'static str, value: String) -> Result<()> {
        self.keep_answers(Vec::new(), name, value).await
    }

    async fn note_asked(&self, question_id: String) -> Result<()> {
        self.write(move |db, plugin| {
            let insert = "INSERT OR IGNORE INTO questions VALUES (?, ?, NULL)";
            db.execute(insert, [plugin, &question_id])?;
            Ok(())
        })
        .await
    }

    async fn asked(&self, question_id: String) -> Result<Asked> {
        self.read(move |db, plugin| {
            let select =
                "SELECT coalesce(answer, 'null') FROM questions WHERE plugin = ? AND id = ?";
            let row = db.query_one(select, [plugin, &question_id], |row| from_column(row, 0));
            Ok(match row.optional()? {
                None => Asked::NotYet,
                Some(None) => Asked::Unanswered,
                Some(Some(answer)) => Asked::Answered(answer),
            })
        })
        .await
    }

    async fn keep_answers(
        &self,
        answers: Vec<(String, Answer)>,
        mark: &'static str,
        value: String,
    ) -> Result<()> {
        self.write(move |db, plugin| {
            for (id, answer) in answers {
                let update =
                    "UPDATE questions SET answer = ? WHERE plugin = ? AND id = ? AND answer IS NULL";
                db.execute(update, [&serde_json::to_string(&answer)?, plugin, &id])?;
            }
            db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", [plugin, mark, &value])?;
            Ok(())
        })
        .await
    }
}
