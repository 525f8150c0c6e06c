//! This module keeps the rows of `hermes.tokens`.

use async_trait::async_trait;
use serde_json::json;

use super::connection::sql;
use super::database::{Database, from_json, without_nul};
use hermes_core::token::{SecretDigest, Token};
use hermes_store::Tokens;
use hermes_util::error::Result;

pub struct FleetTokens(pub Database);

#[async_trait]
impl Tokens for FleetTokens {
    async fn add(&self, token: Token, digest: SecretDigest) -> Result<bool> {
        let insert = sql!(
            "INSERT INTO hermes.tokens VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING RETURNING true",
            &token.name,
            digest.0,
            json!(token).to_string()
        );
        Ok(!self.0.rows(insert).await?.is_empty())
    }

    async fn find(&self, digest: SecretDigest) -> Result<Option<Token>> {
        let select = sql!("SELECT token FROM hermes.tokens WHERE digest = $1", digest.0);
        self.0.column::<String>(select).await?.pop().map(from_json).transpose()
    }

    async fn list(&self) -> Result<Vec<Token>> {
        let select = sql!("SELECT token FROM hermes.tokens ORDER BY name");
        self.0.column::<String>(select).await?.into_iter().map(from_json).collect()
    }

    async fn revoke(&self, name: String) -> Result<bool> {
        let delete = "DELETE FROM hermes.tokens WHERE name = $1 RETURNING true";
        Ok(!self.0.rows(sql!(delete, without_nul(&name))).await?.is_empty())
    }
}
