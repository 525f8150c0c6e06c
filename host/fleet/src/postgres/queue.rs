//! This module puts tasks in the fleet's queue, and decides whose turn it is on this host.

use std::path::PathBuf;

use super::connection::{Connection, Statement, sql};
use super::leases::FleetLease;
use super::news::Topic;
use super::{Fleet, engine, folders, rows, transition};
use hermes_core::budget::Ledger;
use hermes_core::state::{Input, TaskState};
use hermes_store::columns::{MOST_ROOM_USD, request_digest};
use hermes_store::folders::TakenFolders;
use hermes_store::run_log::lines_of;
use hermes_store::{Accepted, ClaimedTask, overlap};
use hermes_util::error::{Error, Result};

/// A candidate is a queued task that this host may run.
struct Candidate {
    task_id: String,
    folder: Option<PathBuf>,
    /// The task has kept its folder between two stages, and so waits for nobody.
    holds_folder: bool,
}

impl Fleet {
    pub(super) async fn enqueue(
        &self,
        task: TaskState,
        key: Option<String>,
        most: u32,
    ) -> Result<Accepted> {
        let (mut db, digest) = (self.database.connection().await?, request_digest(&task.task));
        if let Some(key) = key.as_ref().map(String::as_bytes) {
            // The insert waits for any other host that is using the key at this moment.
            let take = sql!(
                "INSERT INTO hermes.submissions VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                key,
                &task.id,
                &digest
            );
            let read =
                sql!("SELECT task_id, request_digest FROM hermes.submissions WHERE key = $1", key);
            let first = db.step(vec![take, read]).await?.remove(1).remove(0);
            match (first.get::<_, &str>(0), first.get::<_, &str>(1)) {
                (id, _) if id == task.id => {}
                (id, same) if same == digest => return Ok(Accepted::Again(id.into())),
                _ => return Ok(Accepted::Conflict),
            }
        }
        // The span of the positions makes a count needless, except near the limit.
        let is_full = sql!(
            "SELECT CASE WHEN coalesce(max(position) - min(position) + 1, 0) < $1 THEN false
                 ELSE (SELECT count(*) FROM hermes.tasks WHERE phase <> 'ended' AND lease IS NULL) >= $1 END
             FROM hermes.tasks WHERE phase <> 'ended'",
            i64::from(most)
        );
        if db.rows(is_full).await?[0].get(0) {
            return Ok(Accepted::Full);
        }
        let queued = self.advance(self.placed(task), &Input::Submit, Ledger::default());
        let queued =
            queued.map_err(|why| Error::Damaged(format!("cannot queue a task: {why:?}")))?;
        let mut writes = vec![rows::insert(&queued.state, &self.folders)];
        let lines = lines_of(&queued.events);
        writes.push(transition::post(&queued.state.id, &queued.events, &lines));
        db.commit(writes).await?;
        self.grapevine.tell(Topic::Task, &queued.state.id);
        self.grapevine.tell(Topic::Log, &queued.state.id);
        Ok(Accepted::New(Box::new(queued)))
    }

    /// A task with a folder stays with the host that took it.
    pub(super) fn placed(&self, mut state: TaskState) -> TaskState {
        let task = &mut state.task;
        let host = task.host.take().unwrap_or_else(|| self.host_id.clone());
        task.host = task.repo.is_none().then_some(host);
        state
    }

    pub(super) async fn claim_new(&self, task: TaskState) -> Result<Option<ClaimedTask>> {
        let (mut db, task) = (self.database.connection().await?, self.placed(task));
        if db.step(vec![rows::insert(&task, &self.folders)]).await?[0].is_empty() {
            return Ok(None);
        }
        self.take(db, task).await.map(Some)
    }

    pub(super) async fn has_candidate(&self) -> Result<bool> {
        Ok(!self.database.rows(self.candidates(&[], MOST_ROOM_USD, 1)).await?.is_empty())
    }

    pub(super) async fn claim_next(&self, room_usd: f64) -> Result<Option<ClaimedTask>> {
        let room_usd = room_usd.min(MOST_ROOM_USD);
        // Another host may be quicker, for a task or for its folder.
        for _ in 0..TRIES {
            let mut db = self.database.connection().await?;
            let free = self.free_tasks(&mut db, room_usd).await?;
            if free.is_empty() {
                break;
            }
            let first = sql!(
                "SELECT task_id, phase, lease, state, folder FROM hermes.tasks
                 WHERE task_id = ANY($1) AND phase = 'queued' AND (awaited_usd IS NULL OR awaited_usd <= $2)
                 ORDER BY priority DESC, position LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED",
                free,
                room_usd
            );
            let Some(row) = db.step(vec![first]).await?.remove(0).pop() else { continue };
            let task = rows::decode(&row);
            if let Some(key) = row.get::<_, Option<&[u8]>>(4).filter(|_| !task.holds_folder) {
                let key = folders::from_bytes(key);
                let mut look = folders::lock(&key);
                look.push(self.taken_folders());
                let taken = db.step(look).await?.pop().unwrap_or_default();
                if taken.iter().any(|row| overlap(&folders::from_bytes(row.get(0)), &key)) {
                    continue;
                }
            }
            return self.take(db, task).await.map(Some);
        }
        Ok(None)
    }

    /// Claims a task whose row the open transaction has locked.
    async fn take(&self, mut db: Connection, task: TaskState) -> Result<ClaimedTask> {
        let hold = self.leases.hold(&task.id)?;
        let input = Input::Claim { lease: hold.lease.clone(), owner: self.host_id.clone() };
        let claimed = self.advance(task.clone(), &input, Ledger::default());
        let claimed =
            claimed.map_err(|why| Error::Damaged(format!("cannot claim a task: {why:?}")))?;
        let mut writes = engine::claim(&task, &self.host_id, self.leases.terms.claim_time());
        writes.push(rows::update(&claimed.state));
        db.commit(writes).await?;
        self.leases.keep(&hold);
        Ok(ClaimedTask { state: claimed.state, lease: Box::new(FleetLease(hold)) })
    }

    /// Returns some of the first tasks whose folders are free. A task that waits for its folder
    /// keeps later ones out of that folder.
    async fn free_tasks(&self, db: &mut Connection, room_usd: f64) -> Result<Vec<String>> {
        let (mut taken, mut passed_over) = (None, Vec::new());
        loop {
            let page = db.rows(self.candidates(&passed_over, room_usd, PAGE)).await?;
            let page: Vec<_> = page.iter().map(Candidate::from).collect();
            if taken.is_none() && page.iter().any(|it| it.folder.is_some()) {
                let folders = taken.insert(TakenFolders::default());
                for row in db.rows(self.taken_folders()).await? {
                    folders.take(folders::from_bytes(row.get(0)));
                }
            }
            let (is_last, mut free) = (page.len() < PAGE as usize, Vec::new());
            for Candidate { task_id, folder, holds_folder } in page {
                passed_over.extend(folder.as_deref().map(folders::to_bytes));
                if folder.zip(taken.as_mut()).is_none_or(|(key, all)| all.take(key)) || holds_folder
                {
                    free.push(task_id);
                }
            }
            if is_last || !free.is_empty() {
                return Ok(free);
            }
        }
    }

    /// A follow-up leaves the first half minute to the host that has its worktree and its session,
    /// and waits for that host if the worktree cannot move.
    fn candidates<'a>(
        &'a self,
        but_for: &'a [Vec<u8>],
        room_usd: f64,
        limit: i64,
    ) -> Statement<'a> {
        sql!(
            "SELECT task_id, folder, ticket IS NOT NULL FROM unnest(ARRAY[$1, '']) wanted, LATERAL (
                 SELECT * FROM hermes.tasks task
                 WHERE phase = 'queued' AND lane = wanted AND (lane = $1 OR labels <@ $2)
                     AND (awaited_usd IS NULL OR awaited_usd <= $6)
                     AND (folder IS NULL OR ticket IS NOT NULL OR folder <> ALL($3))
                     AND (worktree IS NULL OR NOT EXISTS (
                         SELECT FROM hermes.worktrees kept LEFT JOIN hermes.hosts keeper ON keeper.id = kept.host
                         WHERE kept.name = task.worktree AND kept.host <> $1 AND (NOT can_move
                             OR changed_at > now() - interval '30 seconds' AND alive_until > now()
                                 AND concurrency > 0 AND NOT is_draining AND task.labels <@ keeper.labels)))
                 ORDER BY priority DESC, position LIMIT $4) queued
             WHERE NOT EXISTS (SELECT FROM hermes.hosts WHERE id = $1 AND is_draining)
                 AND (SELECT version FROM hermes.fleet) = $5
             ORDER BY priority DESC, position LIMIT $4",
            &self.host_id,
            self.labels(),
            but_for,
            limit,
            super::schema::VERSION,
            room_usd,
        )
    }

    /// A folder stays taken until its host has recorded what a lost run left there.
    fn taken_folders(&self) -> Statement<'_> {
        sql!(
            "SELECT folder FROM hermes.tasks WHERE ticket IS NOT NULL
             UNION ALL SELECT folder FROM hermes.tasks WHERE is_unsalvaged AND host = $1 AND folder IS NOT NULL",
            &self.host_id
        )
    }
}

impl From<&tokio_postgres::Row> for Candidate {
    fn from(row: &tokio_postgres::Row) -> Self {
        let folder = row.get::<_, Option<&[u8]>>(1).map(folders::from_bytes);
        Self { task_id: row.get(0), folder, holds_folder: row.get(2) }
    }
}

const PAGE: i64 = 32;
const TRIES: usize = 4;
