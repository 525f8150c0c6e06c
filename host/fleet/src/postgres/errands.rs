//! An errand is work on a task's files that one host asks of the host that has them.

use super::Fleet;
use super::connection::sql;
use super::news::Topic;
use hermes_store::ChangeSignal;
use hermes_util::error::{Error, Result};

pub struct Errand {
    pub id: i64,
    pub request: String,
}

impl Fleet {
    /// Sends an errand, and returns the reply, or `None` if the other host is gone and has not
    /// begun.
    pub async fn send_errand(&self, host_id: &str, request: String) -> Result<Option<String>> {
        let insert = "INSERT INTO hermes.errands (host, request) VALUES ($1, $2) RETURNING id";
        let id: i64 = self.database.column(sql!(insert, host_id, request)).await?[0];
        let mut changes = self.grapevine.follow(Topic::Errand, Some(&id.to_string()));
        self.grapevine.tell(Topic::Errand, host_id);
        loop {
            let is_over = sql!(
                "SELECT reply IS NOT NULL OR (NOT is_taken AND sent_at < now() - make_interval(secs => $2))
                     OR NOT EXISTS (SELECT FROM hermes.hosts WHERE id = host AND alive_until > now())
                 FROM hermes.errands WHERE id = $1",
                id,
                PATIENCE_SECONDS
            );
            if self.database.column(is_over).await?.pop().unwrap_or(true) {
                break;
            }
            changes.wait().await;
        }
        let close = sql!("DELETE FROM hermes.errands WHERE id = $1 RETURNING is_taken, reply", id);
        let closed = self.database.rows(close).await?.pop();
        match closed.map(|row| (row.get(0), row.get(1))) {
            Some((false, _)) => Ok(None),
            Some((true, Some(reply))) => Ok(Some(reply)),
            _ => Err(Error::Busy(
                "the host that has the task's files was lost while it worked on them. Look at the task, and try again"
                    .into(),
            )),
        }
    }

    /// Tells when this host may have got an errand.
    pub fn errand_changes(&self) -> ChangeSignal {
        self.grapevine.follow(Topic::Errand, Some(&self.host_id))
    }

    /// Takes this host's errands. Each is given out once, and only while its sender still waits.
    pub async fn take_errands(&self) -> Result<Vec<Errand>> {
        let take = sql!(
            "UPDATE hermes.errands SET is_taken = true
             WHERE host = $1 AND NOT is_taken AND sent_at > now() - make_interval(secs => $2)
             RETURNING id, request",
            &self.host_id,
            PATIENCE_SECONDS
        );
        let rows = self.database.rows(take).await?;
        Ok(rows.iter().map(|row| Errand { id: row.get(0), request: row.get(1) }).collect())
    }

    pub async fn reply(&self, errand: i64, reply: &str) -> Result<()> {
        let update = "UPDATE hermes.errands SET reply = $2 WHERE id = $1";
        self.database.rows(sql!(update, errand, reply)).await?;
        self.grapevine.tell(Topic::Errand, &errand.to_string());
        Ok(())
    }

    /// Drops the errands that this host had begun before its restart, since they will never get a
    /// reply.
    pub(super) async fn drop_begun_errands(&self) -> Result<()> {
        let delete = "DELETE FROM hermes.errands WHERE host = $1 AND is_taken AND reply IS NULL";
        self.database.rows(sql!(delete, &self.host_id)).await.map(drop)
    }
}

const PATIENCE_SECONDS: f64 = 30.0;
