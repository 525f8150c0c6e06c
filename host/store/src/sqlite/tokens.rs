//! This module keeps the rows of `tokens`.

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};

use super::database::{Database, Durability};
use crate::Tokens;
use hermes_core::token::{SecretDigest, Token};
use hermes_memory::json_column::from_column;
use hermes_util::error::Result;

pub struct SqliteTokens(pub Database);

#[async_trait]
impl Tokens for SqliteTokens {
    async fn add(&self, token: Token, digest: SecretDigest) -> Result<bool> {
        let add = move |db: &Connection| {
            let insert = "INSERT INTO tokens VALUES (?, ?, ?) ON CONFLICT (name) DO NOTHING";
            let row = [&token.name, &digest.0, &serde_json::to_string(&token)?];
            Ok(db.execute(insert, row)? == 1)
        };
        self.0.write(Durability::PowerCut, add).await
    }

    async fn find(&self, digest: SecretDigest) -> Result<Option<Token>> {
        let find = move |db: &Connection| {
            let mut select = db.prepare_cached("SELECT token FROM tokens WHERE digest = ?")?;
            Ok(select.query_one([digest.0], |row| from_column(row, 0)).optional()?)
        };
        self.0.read(find).await
    }

    async fn list(&self) -> Result<Vec<Token>> {
        let list = |db: &Connection| {
            let mut select = db.prepare("SELECT token FROM tokens ORDER BY name")?;
            let rows = select.query_map([], |row| from_column(row, 0))?;
            Ok(rows.collect::<Result<_, _>>()?)
        };
        self.0.read(list).await
    }

    async fn revoke(&self, name: String) -> Result<bool> {
        let delete = move |db: &Connection| {
            Ok(db.execute("DELETE FROM tokens WHERE name = ?", [name])? == 1)
        };
        self.0.write(Durability::PowerCut, delete).await
    }
}
