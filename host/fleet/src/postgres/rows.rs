//! This module keeps a task's state as a row of `hermes.tasks`.

use tokio_postgres::Row;

use super::connection::{Statement, sql};
use super::database::{to_json, without_nul};
use super::folders::{self, Folders};
use hermes_core::budget::{Charge, DailyLimits, Ledger, PaidAttempt};
use hermes_core::state::TaskState;
use hermes_store::Selection;
use hermes_store::columns::{self, Columns};

/// The statement gives a row unless the id is taken.
pub fn insert<'a>(state: &'a TaskState, folders: &Folders) -> Statement<'a> {
    let mut statement = with_changing_columns(
        "INSERT INTO hermes.tasks (task_id, phase, lease, ticket, charge_usd, ended_at, completed,
             question, worktree, state, awaited_usd, lane, labels, priority, folder, job)
         VALUES ($1, $2, $3, CASE WHEN $4 THEN nextval('hermes.tickets') END, $5, $6, $7, $8, $9, $10,
             $11, $12, $13, $14, $15, $16)
         ON CONFLICT DO NOTHING RETURNING true",
        state,
    );
    let task = &state.task;
    let folder = folders.key_of(state).as_deref().map(folders::to_bytes);
    let lane = task.host.as_deref().unwrap_or_default();
    let fixed = sql!("", lane, &task.labels, task.priority.unwrap_or(0), folder, state.job());
    statement.values.extend(fixed.values);
    statement
}

pub fn update(state: &TaskState) -> Statement<'_> {
    with_changing_columns(
        "UPDATE hermes.tasks SET phase = $2, lease = $3,
             ticket = CASE WHEN $4 THEN coalesce(ticket, nextval('hermes.tickets')) END,
             charge_usd = $5, ended_at = $6, completed = $7, question = $8, worktree = $9, state = $10,
             awaited_usd = $11, is_pruned = false, changed_at = now()
         WHERE task_id = $1",
        state,
    )
}

fn with_changing_columns<'a>(text: &'static str, state: &'a TaskState) -> Statement<'a> {
    let Columns { phase, ended_at, completed, question } = Columns::of(state);
    let lease = state.lease.as_ref().map(|lease| &lease.id);
    sql!(
        text,
        &state.id,
        phase,
        lease,
        state.holds_folder,
        state.charge_usd(),
        ended_at,
        completed,
        question,
        state.worktree_name(),
        to_json(state),
        columns::awaited_usd(state),
    )
}

/// The row stays locked until the transaction ends. Its fifth column is the folder's key.
pub fn lock(task_id: &str) -> Statement<'_> {
    sql!(
        "SELECT task_id, phase, lease, state, folder FROM hermes.tasks WHERE task_id = $1
         FOR NO KEY UPDATE",
        without_nul(task_id)
    )
}

pub fn select(selection: &Selection, folders: &Folders) -> Statement<'static> {
    match selection {
        Selection::Ids(ids) => sql!(
            "SELECT task_id, phase, lease, state FROM hermes.tasks WHERE task_id = ANY($1)
             ORDER BY position",
            ids.iter().map(|id| without_nul(id)).collect::<Vec<_>>()
        ),
        Selection::StartingWith(start) => sql!(
            "SELECT task_id, phase, lease, state FROM hermes.tasks
             WHERE task_id >= $1 AND task_id < $2 LIMIT 2",
            without_nul(start),
            format!("{}{}", without_nul(start), char::MAX)
        ),
        Selection::OpenIn(folder) => sql!(
            "SELECT task_id, phase, lease, state FROM hermes.tasks
             WHERE phase <> 'ended' AND folder IN ($1, $2) ORDER BY position",
            folders::to_bytes(&folders.key(folder)),
            folders::to_bytes(&folders::movable_key(folder))
        ),
        Selection::AheadOfMemory => sql!(
            "SELECT task_id, phase, lease, state FROM hermes.tasks WHERE task_id = ANY(ARRAY(
                 SELECT task_id FROM hermes.tasks WHERE lease IS NOT NULL
                 UNION SELECT encode(task_id, 'escape') FROM hermes.outbox))
             ORDER BY position"
        ),
        Selection::Held => sql!(
            "SELECT task_id, phase, lease, state FROM hermes.tasks WHERE phase = 'queued' AND awaited_usd = $1",
            columns::HELD
        ),
        Selection::Landing => sql!(
            "SELECT task_id, phase, lease, state FROM hermes.tasks WHERE strpos(state, $1) > 0 ORDER BY position",
            columns::LANDING_MARK.to_owned()
        ),
        Selection::Mentioning(ids) => sql!(
            "SELECT task_id, phase, lease, state FROM hermes.tasks
             WHERE EXISTS (SELECT FROM unnest($1::text[]) id WHERE strpos(state, id) > 0) ORDER BY position",
            columns::as_written_in_states(ids)
        ),
    }
}

pub fn decode(row: &Row) -> TaskState {
    columns::decode(row.get(0), row.get(1), row.get(2), row.get::<_, &str>(3).as_bytes())
}

/// Returns the statements whose rows [`ledger`] takes. With a budget, one reservation is made at a
/// time.
pub fn read_ledger(task: &TaskState, limits: &DailyLimits) -> Vec<Statement<'static>> {
    let mut statements = vec![sql!(
        "SELECT task_id, ended_at, completed FROM hermes.tasks
         WHERE completed IS NOT NULL AND job = $1 AND ended_at >= $2 ORDER BY ended_at DESC LIMIT $3",
        task.job(),
        limits.since,
        i64::from(limits.attempts)
    )];
    if limits.budget_usd.is_some() {
        statements.push(sql!("SELECT pg_advisory_xact_lock(hashtext('hermes budget'))"));
        statements.push(read_charges(limits.since));
    }
    statements
}

/// Returns the statement whose rows [`charge`] takes.
pub fn read_charges(since: i64) -> Statement<'static> {
    sql!(
        "SELECT task_id, charge_usd, ended_at IS NULL FROM hermes.tasks
         WHERE charge_usd > 0 AND (ended_at IS NULL OR ended_at >= $1)",
        since
    )
}

pub fn charge(row: &Row) -> Charge {
    Charge { task_id: row.get(0), usd: row.get(1), is_open: row.get(2) }
}

pub fn ledger(results: &[Vec<Row>]) -> Ledger {
    let attempt = |row: &Row| PaidAttempt {
        task_id: row.get(0),
        ended_at: row.get(1),
        completed: row.get(2),
    };
    Ledger {
        attempts: results[0].iter().map(attempt).collect(),
        charges: results.get(2).into_iter().flatten().map(charge).collect(),
    }
}
