//! This module keeps a task's changes for the fleet, and knows which host has the files themselves.

use serde_json::json;
use tokio_postgres::Row;

use super::connection::{Statement, sql};
use super::database::{from_json, without_nul};
use super::{Fleet, rows};
use hermes_core::changes::FileChange;
use hermes_core::state::TaskState;
use hermes_git::Luggage;
use hermes_util::error::Result;

/// A patch travels in one statement, which has to be answered within the connection's patience.
pub const LARGEST_PATCH: usize = 256 << 20;

pub struct Parcel {
    pub files: Vec<FileChange>,
    pub patch: Vec<u8>,
    /// There is luggage only for a repository by URL, whose worktree any host can make again.
    pub luggage: Option<Luggage>,
}

/// Makes a host the one that has a worktree.
pub fn keep<'a>(worktree: Option<&'a str>, host_id: &'a str) -> Statement<'a> {
    let upsert =
        "INSERT INTO hermes.worktrees VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET host = $2";
    sql!(upsert, worktree, host_id)
}

/// Keeps a worktree on its host until the next parcel.
pub fn pin(worktree: &str) -> Statement<'_> {
    sql!("UPDATE hermes.worktrees SET can_move = false WHERE name = $1", worktree)
}

impl Fleet {
    /// A `parcel` of `None` says that the changes stay on this host alone. Nothing happens if the
    /// task has been forgotten, or its worktree has gone to another host.
    pub async fn send_parcel(&self, task_id: &str, parcel: Option<&Parcel>) -> Result<()> {
        let luggage = parcel.and_then(|it| it.luggage.as_ref());
        let mut writes = vec![
            sql!(
                "DELETE FROM hermes.parcels USING hermes.tasks
                 WHERE parcels.task_id = $1 AND tasks.task_id = $1
                     AND NOT EXISTS (SELECT FROM hermes.worktrees kept WHERE name = worktree AND kept.host <> $2)",
                task_id,
                &self.host_id
            ),
            sql!(
                "UPDATE hermes.worktrees SET can_move = $3 AND NOT EXISTS (SELECT FROM hermes.tasks
                     WHERE worktree = name AND task_id <> $1 AND (phase = 'running' OR is_unsalvaged))
                 WHERE host = $2 AND name = (SELECT worktree FROM hermes.tasks WHERE task_id = $1)",
                task_id,
                &self.host_id,
                luggage.is_some()
            ),
        ];
        writes.extend(parcel.map(|parcel| {
            sql!(
                "INSERT INTO hermes.parcels SELECT task_id, $3, $4, $5, $6, now() FROM hermes.tasks
                 WHERE task_id = $1
                     AND NOT EXISTS (SELECT FROM hermes.worktrees kept WHERE name = worktree AND kept.host <> $2)
                 ON CONFLICT DO NOTHING",
                task_id,
                &self.host_id,
                json!(parcel.files).to_string(),
                &parcel.patch,
                luggage.map(|it| &it.snapshots),
                luggage.map(|it| &it.pack)
            )
        }));
        self.database.commit(writes).await.map(drop)
    }

    /// Returns the task's parcel without its luggage.
    pub async fn parcel(&self, task_id: &str) -> Result<Option<Parcel>> {
        let select = "SELECT files, patch FROM hermes.parcels WHERE task_id = $1";
        let Some(row) = self.database.rows(sql!(select, without_nul(task_id))).await?.pop() else {
            return Ok(None);
        };
        Ok(Some(Parcel {
            files: from_json(row.get::<_, &str>(0))?,
            patch: row.get(1),
            luggage: None,
        }))
    }

    /// Returns the luggage of each task that has worked in a worktree. The last one has the
    /// worktree as it is now. There is no luggage while the worktree holds work that only its host
    /// has.
    pub async fn luggage(&self, worktree: &str) -> Result<Vec<(String, Luggage)>> {
        let select = sql!(
            "SELECT task_id, snapshots, pack FROM hermes.tasks JOIN hermes.parcels USING (task_id)
             WHERE worktree = $1 AND pack IS NOT NULL
                 AND (SELECT can_move FROM hermes.worktrees WHERE name = $1) ORDER BY sent_at",
            worktree
        );
        let read = |row: &Row| (row.get(0), Luggage { snapshots: row.get(1), pack: row.get(2) });
        Ok(self.database.rows(select).await?.iter().map(read).collect())
    }

    /// Returns the worktree's tasks in the order of their arrival.
    pub async fn tasks_in(&self, worktree: &str) -> Result<Vec<TaskState>> {
        let select = "SELECT task_id, phase, lease, state FROM hermes.tasks WHERE worktree = $1 ORDER BY position";
        Ok(self.database.rows(sql!(select, worktree)).await?.iter().map(rows::decode).collect())
    }

    /// Returns the id of the host that has a worktree, if that is another host.
    pub async fn other_keeper(&self, worktree: &str) -> Result<Option<String>> {
        let select = "SELECT host FROM hermes.worktrees WHERE name = $1 AND host <> $2";
        Ok(self.database.column(sql!(select, worktree, &self.host_id)).await?.pop())
    }

    pub async fn become_keeper(&self, worktree: &str) -> Result<()> {
        self.database.rows(keep(Some(worktree), &self.host_id)).await.map(drop)
    }

    /// Returns the tasks whose runs this host has lost, and on which it has stopped working.
    pub async fn unsalvaged(&self) -> Result<Vec<String>> {
        let select = "SELECT task_id FROM hermes.tasks WHERE is_unsalvaged AND host = $1";
        let mut ids: Vec<String> = self.database.column(sql!(select, &self.host_id)).await?;
        ids.retain(|id| self.leases.on(id).is_none());
        Ok(ids)
    }

    pub async fn note_salvaged(&self, task_id: &str) -> Result<()> {
        let update = "UPDATE hermes.tasks SET is_unsalvaged = false WHERE task_id = $1";
        self.database.rows(sql!(update, task_id)).await.map(drop)
    }
}
