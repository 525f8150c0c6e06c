//! JSON values: one laid over another, and one read from a database.

use rusqlite::Row;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Lays `over` on `base`. Objects are merged, a null changes nothing, and all else replaces.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => over
            .iter()
            .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value)),
        (_, Value::Null) => {}
        (base, over) => *base = over.clone(),
    }
}

/// A column that holds JSON.
pub fn from_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into())
    })
}
