//! This module stores the plugins, receipts and grants that all hosts have in common, each under
//! its path in a home.

use std::collections::BTreeMap;

use super::Fleet;
use super::connection::sql;
use hermes_util::error::Result;

impl Fleet {
    /// Returns the digest of each file, by its path.
    pub async fn files(&self) -> Result<BTreeMap<String, String>> {
        let rows = self.database.rows(sql!("SELECT path, digest FROM hermes.files")).await?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    /// Returns `None` if the file has been replaced or removed since it had this digest.
    pub async fn file(&self, path: &str, digest: &str) -> Result<Option<Vec<u8>>> {
        let select = "SELECT bytes FROM hermes.files WHERE path = $1 AND digest = $2";
        Ok(self.database.column(sql!(select, path, digest)).await?.pop())
    }

    /// Adds, replaces or removes a file. Returns false, and changes nothing, unless the file still
    /// has the digest `old`.
    pub async fn swap_file(
        &self,
        path: &str,
        old: Option<&str>,
        new: Option<(&str, &[u8])>,
    ) -> Result<bool> {
        let statement = match (old, new) {
            (None, None) => return Ok(true),
            (None, Some((digest, bytes))) => sql!(
                "INSERT INTO hermes.files VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING true",
                path,
                digest,
                bytes
            ),
            (Some(old), Some((digest, bytes))) => sql!(
                "UPDATE hermes.files SET digest = $3, bytes = $4 WHERE path = $1 AND digest = $2 RETURNING true",
                path,
                old,
                digest,
                bytes
            ),
            (Some(old), None) => sql!(
                "DELETE FROM hermes.files WHERE path = $1 AND digest = $2 RETURNING true",
                path,
                old
            ),
        };
        Ok(!self.database.rows(statement).await?.is_empty())
    }
}
