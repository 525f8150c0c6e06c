//! This module keeps one adapter's rows in `storage`, `marks` and `questions`.

use async_trait::async_trait;
use serde_json::json;

use super::connection::sql;
use super::database::{Database, from_json};
use hermes_core::approver::Answer;
use hermes_store::{Asked, ENTRY_BYTES, PluginData};
use hermes_util::error::Result;

pub struct FleetPluginData {
    pub database: Database,
    pub plugin: String,
}

#[async_trait]
impl PluginData for FleetPluginData {
    async fn get(&self, key: String) -> Result<Option<Vec<u8>>> {
        let select = "SELECT value FROM hermes.storage WHERE plugin = $1 AND key = $2";
        Ok(self.database.column(sql!(select, &self.plugin, key.as_bytes())).await?.pop())
    }

    async fn set(&self, key: String, value: Vec<u8>, quota: usize) -> Result<bool> {
        let room = quota as i64 - (key.len() + value.len() + ENTRY_BYTES) as i64;
        let one_at_a_time =
            sql!("SELECT pg_advisory_xact_lock(hashtextextended($1, 2))", &self.plugin);
        let insert = sql!(
            "INSERT INTO hermes.storage SELECT $1, $2, $3 WHERE $4 >= (
                 SELECT coalesce(sum(length(key) + length(value) + $5), 0) FROM hermes.storage
                 WHERE plugin = $1 AND key <> $2)
             ON CONFLICT (plugin, key) DO UPDATE SET value = $3 RETURNING true",
            &self.plugin,
            key.as_bytes(),
            value,
            room,
            ENTRY_BYTES as i32
        );
        Ok(!self.database.commit(vec![one_at_a_time, insert]).await?[1].is_empty())
    }

    async fn delete(&self, key: String) -> Result<()> {
        let delete = "DELETE FROM hermes.storage WHERE plugin = $1 AND key = $2";
        self.database.rows(sql!(delete, &self.plugin, key.as_bytes())).await.map(drop)
    }

    async fn keys(&self, prefix: String) -> Result<Vec<String>> {
        let select = "SELECT key FROM hermes.storage WHERE plugin = $1 AND position($2 IN key) = 1
                      ORDER BY key";
        let keys = self.database.column(sql!(select, &self.plugin, prefix.as_bytes())).await?;
        Ok(keys.into_iter().map(text).collect())
    }

    async fn purge(&self) -> Result<()> {
        let deletes = vec![
            sql!("DELETE FROM hermes.storage WHERE plugin = $1", &self.plugin),
            sql!("DELETE FROM hermes.marks WHERE plugin = $1", &self.plugin),
            sql!("DELETE FROM hermes.questions WHERE plugin = $1", &self.plugin),
        ];
        self.database.commit(deletes).await.map(drop)
    }

    async fn mark(&self, name: &'static str) -> Result<Option<String>> {
        let select = "SELECT value FROM hermes.marks WHERE plugin = $1 AND name = $2";
        Ok(self.database.column(sql!(select, &self.plugin, name)).await?.pop().map(text))
    }

    async fn set_mark(&self, name: &'static str, value: String) -> Result<()> {
        self.keep_answers(Vec::new(), name, value).await
    }

    async fn note_asked(&self, question_id: String) -> Result<()> {
        let insert = "INSERT INTO hermes.questions VALUES ($1, $2, NULL) ON CONFLICT DO NOTHING";
        self.database.rows(sql!(insert, &self.plugin, question_id.as_bytes())).await.map(drop)
    }

    async fn asked(&self, question_id: String) -> Result<Asked> {
        let select = "SELECT answer FROM hermes.questions WHERE plugin = $1 AND id = $2";
        let select = sql!(select, &self.plugin, question_id.as_bytes());
        Ok(match self.database.column::<Option<String>>(select).await?.pop() {
            None => Asked::NotYet,
            Some(None) => Asked::Unanswered,
            Some(Some(answer)) => Asked::Answered(from_json(answer)?),
        })
    }

    async fn keep_answers(
        &self,
        answers: Vec<(String, Answer)>,
        mark: &'static str,
        value: String,
    ) -> Result<()> {
        let mut writes = vec![sql!(
            "INSERT INTO hermes.marks VALUES ($1, $2, $3) ON CONFLICT (plugin, name) DO UPDATE SET value = $3",
            &self.plugin,
            mark,
            value.as_bytes()
        )];
        for (id, answer) in &answers {
            writes.push(sql!(
                "UPDATE hermes.questions SET answer = $3 WHERE plugin = $1 AND id = $2 AND answer IS NULL",
                &self.plugin,
                id.as_bytes(),
                json!(answer).to_string()
            ));
        }
        self.database.commit(writes).await.map(drop)
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into()
}
