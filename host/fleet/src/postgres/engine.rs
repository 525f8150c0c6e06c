//! This module has all calls of Absurd, which keeps the leases, fences off the hosts that have lost
//! theirs, and knows who waits.
//!
//! Absurd has no priorities, labels or folders, so the order of the queue is the host's own. A task
//! becomes ready in Absurd only in the transaction that claims it, where no other host can see it.

use std::time::Duration;

use super::connection::{Statement, sql};
use hermes_core::state::{Input, Phase, TaskState};

/// Wakes the task's run if it is waiting, or else makes one, and claims the run.
pub fn claim<'a>(task: &'a TaskState, host: &'a str, time: Duration) -> Vec<Statement<'a>> {
    vec![
        sql!(
            "SELECT absurd.emit_event('hermes', $2) FROM hermes.tasks
             WHERE task_id = $1 AND engine_run IS NOT NULL",
            &task.id,
            turn(task)
        ),
        // Absurd would otherwise start a task again whose host has died.
        sql!(
            r#"SELECT absurd.spawn_task('hermes', 'task', to_jsonb(task_id), '{"max_attempts": 1}')::text
               FROM hermes.tasks WHERE task_id = $1 AND engine_run IS NULL"#,
            &task.id
        ),
        sql!(
            "UPDATE hermes.tasks SET host = $2, (engine_task, engine_run) =
                 (SELECT task_id, run_id FROM absurd.claim_task('hermes', $2, $3))
             WHERE task_id = $1",
            &task.id,
            host,
            seconds(time)
        ),
    ]
}

/// The statement gives no row, or fails as fenced, if the lease is lost.
pub fn renew<'a>(task_id: &'a str, lease: &'a str, time: Duration) -> Statement<'a> {
    sql!(
        "SELECT absurd.extend_claim('hermes', engine_run, $3) FROM hermes.tasks
         WHERE task_id = $1 AND lease = $2",
        task_id,
        lease,
        seconds(time)
    )
}

/// Returns what Absurd has to hear of a transition before the transition is saved. A step fails as
/// fenced unless its sender's claim still holds.
pub fn follow<'a>(
    input: &'a Input,
    was_cancelled: bool,
    now: &'a TaskState,
    time: Duration,
) -> Vec<Statement<'a>> {
    let cancel = sql!(
        "SELECT absurd.cancel_task('hermes', engine_task) FROM hermes.tasks own
         WHERE task_id = $1 AND EXISTS (SELECT FROM absurd.t_hermes WHERE task_id = own.engine_task)",
        &now.id
    );
    let complete = sql!(
        "SELECT absurd.complete_run('hermes', engine_run) FROM hermes.tasks WHERE task_id = $1",
        &now.id
    );
    let wait = sql!(
        "SELECT absurd.await_event('hermes', engine_task, engine_run, $2, $2)::text
         FROM hermes.tasks WHERE task_id = $1",
        &now.id,
        turn(now)
    );
    let part = sql!(
        "UPDATE hermes.tasks SET engine_task = NULL, engine_run = NULL WHERE task_id = $1",
        &now.id
    );
    match input {
        Input::Step { lease, .. } => {
            let fence = renew(&now.id, lease, time);
            match now.phase {
                Phase::Preparing | Phase::Running => vec![fence],
                Phase::Waiting => vec![fence, wait],
                // A cancel takes the lease away, so Absurd hears of the cancel once the agent is
                // gone.
                _ if was_cancelled => vec![fence, cancel, part],
                Phase::Queued | Phase::Ended => vec![complete, part],
            }
        }
        Input::Lapse { .. } => vec![cancel, part],
        Input::Stop(_) | Input::Answer { .. } if now.phase == Phase::Ended => vec![cancel, part],
        _ => Vec::new(),
    }
}

/// The last statement gives the tasks whose claims are over, each with its lease.
pub fn lapsed(host: &str) -> Vec<Statement<'_>> {
    vec![
        // Only a claim makes Absurd look for expired ones. This one finds nothing to take.
        sql!("SELECT FROM absurd.claim_task('hermes', $1, 1, 100)", host),
        sql!(
            "SELECT task_id, lease FROM hermes.tasks own WHERE lease IS NOT NULL AND NOT EXISTS
             (SELECT FROM absurd.r_hermes WHERE run_id = own.engine_run AND state = 'running')"
        ),
    ]
}

/// Drops what Absurd still keeps of runs that have been over for an hour.
pub fn tidy() -> Statement<'static> {
    sql!(
        "SELECT absurd.cleanup_tasks('hermes', 3600, 10000), absurd.cleanup_events('hermes', 3600, 10000)"
    )
}

/// Returns the event for which a task waits after its latest claim.
fn turn(task: &TaskState) -> String {
    format!("{}/{}", task.id, task.claims)
}

fn seconds(time: Duration) -> i32 {
    time.as_secs_f64().ceil() as i32
}
