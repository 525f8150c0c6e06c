//! This module numbers the places that tasks come from, so that a search can keep to some of them.

use rusqlite::Result;
use serde_json::json;

use super::Index;
use crate::circle::{Circle, Source};
use crate::json_column::from_column;
use hermes_core::history::TaskRecord;

impl Index {
    /// Says whether any task has come from the circle's own repository.
    pub fn has_tasks_of(&self, circle: &Circle) -> Result<bool> {
        Ok(self.sources()?.iter().any(|(_, source)| circle.is_repository_of(source)))
    }

    /// Returns the numbers of the sources in a circle, in rising order.
    pub(crate) fn sources_in(&self, circle: &Circle) -> Result<Vec<i64>> {
        let admitted = self.sources()?.into_iter().filter(|(_, source)| circle.admits(source));
        Ok(admitted.map(|(number, _)| number).collect())
    }

    pub(super) fn source_number(&self, task: &TaskRecord) -> Result<i64> {
        let source = json!(Source::of(task)).to_string();
        let insert = "INSERT OR IGNORE INTO sources (source) VALUES (?)";
        self.db.prepare_cached(insert)?.execute([&source])?;
        let select = "SELECT id FROM sources WHERE source = ?";
        self.db.prepare_cached(select)?.query_one([&source], |row| row.get(0))
    }

    fn sources(&self) -> Result<Vec<(i64, Source)>> {
        let select = "SELECT id, source FROM sources ORDER BY id";
        self.all(select, [], |row| Ok((row.get(0)?, from_column(row, 1)?)))
    }
}
