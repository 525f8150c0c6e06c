//! Reads JSON out of SQLite.

use rusqlite::Row;
use serde::de::DeserializeOwned;

/// A column that holds JSON.
pub fn from_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })
}
