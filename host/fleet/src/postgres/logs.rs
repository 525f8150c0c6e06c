//! This module keeps a task's log as rows of `hermes.logs`.

use tokio_postgres::Row;

use super::connection::{Statement, sql};
use super::database::{to_json, without_nul};
use hermes_store::{Line, LogPage};

/// With a lease, the lines are stored only while the task has that one. The task's row is locked
/// first, so no line becomes visible before one with an earlier place.
pub fn append<'a>(task_id: &'a str, lease: Option<&'a str>, lines: &[Line]) -> Statement<'a> {
    sql!(
        "WITH task AS (SELECT task_id FROM hermes.tasks
             WHERE task_id = $1 AND ($2::text IS NULL OR lease = $2) FOR NO KEY UPDATE)
         INSERT INTO hermes.logs (task_id, line)
         SELECT task_id, line FROM task, unnest($3::text[]) WITH ORDINALITY lines (line, number)
         ORDER BY number",
        task_id,
        lease,
        lines.iter().map(to_json).collect::<Vec<_>>()
    )
}

pub fn read(task_id: &str, after: u64) -> Statement<'static> {
    sql!(
        "SELECT place, line FROM hermes.logs WHERE task_id = $1 AND place > $2 ORDER BY place LIMIT 200",
        without_nul(task_id),
        i64::try_from(after).unwrap_or(i64::MAX)
    )
}

/// Returns `None` if the task has no log.
pub fn page(rows: &[Row], after: u64) -> Option<LogPage> {
    let place = |row: &Row| row.get::<_, i64>(0) as u64;
    let line = |row: &Row| Some((place(row), serde_json::from_str(row.get(1)).ok()?));
    let next = rows.last().map_or(after, place);
    (next > 0).then(|| LogPage { lines: rows.iter().filter_map(line).collect(), next })
}
