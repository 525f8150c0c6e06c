//! This module opens the fleet's database, which is checked and migrated when it is first needed.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio_postgres::Row;

use super::address::Address;
use super::connection::{Connection, Pool, Statement};
use super::schema;
use hermes_util::error::{Error, Result};

#[derive(Clone)]
pub struct Database {
    pub address: Address,
    pool: Pool,
    fleet_id: Arc<OnceCell<String>>,
}

impl Database {
    pub fn new(address: Address) -> Self {
        let pool = Pool::new(&address, CONNECTIONS, PATIENCE);
        Self { address, pool, fleet_id: Arc::default() }
    }

    pub async fn fleet_id(&self) -> Result<&str> {
        let prepare = async || schema::prepare(&mut self.pool.connection().await?).await;
        Ok(self.fleet_id.get_or_try_init(prepare).await?)
    }

    pub async fn connection(&self) -> Result<Connection> {
        self.fleet_id().await?;
        Ok(self.pool.connection().await?)
    }

    pub async fn rows(&self, statement: Statement<'_>) -> Result<Vec<Row>> {
        Ok(self.connection().await?.rows(statement).await?)
    }

    /// Returns the first column of each row.
    pub async fn column<T>(&self, statement: Statement<'_>) -> Result<Vec<T>>
    where
        T: tokio_postgres::types::FromSqlOwned,
    {
        Ok(self.rows(statement).await?.iter().map(|row| row.get(0)).collect())
    }

    /// Runs all the statements in one transaction.
    pub async fn commit(&self, statements: Vec<Statement<'_>>) -> Result<Vec<Vec<Row>>> {
        Ok(self.connection().await?.commit(statements).await?)
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("all that is stored has text for its keys")
}

pub fn from_json<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> Result<T> {
    serde_json::from_slice(json.as_ref()).map_err(|error| {
        Error::Damaged(format!(
            "a row of the fleet's database cannot be read ({error}). Run the same release on all hosts"
        ))
    })
}

/// Replaces any NUL in an id or a name from a request. PostgreSQL refuses a NUL in text, and no
/// stored id or name has one.
pub fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

const CONNECTIONS: usize = 6;
const PATIENCE: Duration = Duration::from_secs(30);
