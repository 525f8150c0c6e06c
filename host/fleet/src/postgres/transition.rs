//! This module stores changes of a task's state, in one transaction with their events and Absurd's
//! part in them.

use jiff::Timestamp;

use super::connection::{Failure, Statement, sql};
use super::database::to_json;
use super::news::Topic;
use super::{Fleet, engine, folders, parcels, record, rows};
use hermes_core::budget::Ledger;
use hermes_core::event::Event;
use hermes_core::state::{Facts, Input, Phase, Rejection, RunStep, TaskState, Transition, advance};
use hermes_store::run_log::lines_of;
use hermes_store::{Applied, Entry, Line};
use hermes_util::error::Result;

/// A batch holds the result of applying some entries.
struct Batch<'a> {
    /// Each entry has one result.
    applied: Vec<Applied>,
    /// These inputs were not rejected.
    taken: Vec<&'a Input>,
    state: TaskState,
    events: Vec<Event>,
    lines: Vec<Line>,
}

impl Fleet {
    pub(super) async fn transitions(
        &self,
        task_id: &str,
        entries: &[Entry],
    ) -> Result<Vec<Applied>> {
        let reject_all =
            |why: Rejection| Ok(entries.iter().map(|_| Applied::Rejected(why.clone())).collect());
        let Some(Entry { input: last, .. }) = entries.last() else { return Ok(Vec::new()) };
        let own_hold = match last {
            Input::Step { lease, .. } => self.leases.on(task_id).filter(|it| it.lease == *lease),
            _ => None,
        };
        // Absurd would still take a late step, if no other host has been up to notice.
        if own_hold.as_ref().is_some_and(|hold| hold.is_lost()) {
            return reject_all(Rejection::LeaseLost);
        }
        let mut db = self.database.connection().await?;
        let Some(row) = db.step(vec![rows::lock(task_id)]).await?.remove(0).pop() else {
            return reject_all(Rejection::NoSuchTask);
        };
        let before = rows::decode(&row);
        let ledger = match last.step() {
            Some(RunStep::Reserve(reserve)) => {
                rows::ledger(&db.step(rows::read_ledger(&before, &reserve.limits)).await?)
            }
            _ => Ledger::default(),
        };
        let batch = self.advance_all(before.clone(), entries, &ledger);

        let is_holder = |lease: &str| before.lease.as_ref().is_some_and(|it| it.id == lease);
        let writes = match batch.taken.last() {
            Some(input) => self.writes(&before, row.get(4), input, &batch),
            None if !batch.lines.is_empty()
                && own_hold.as_ref().is_some_and(|it| is_holder(&it.lease)) =>
            {
                vec![post(task_id, &[], &batch.lines)]
            }
            None => return Ok(batch.applied),
        };
        match db.commit(writes).await {
            Err(Failure::Fenced) => return reject_all(Rejection::LeaseLost),
            committed => committed?,
        };

        if let Some(hold) = own_hold.filter(|_| batch.state.lease.is_none()) {
            hold.release();
        }
        if !batch.taken.iter().all(|input| is_routine(input)) {
            self.grapevine.tell(Topic::Task, task_id);
        }
        if !batch.lines.is_empty() {
            self.grapevine.tell(Topic::Log, task_id);
        }
        Ok(batch.applied)
    }

    pub(super) fn advance(
        &self,
        state: TaskState,
        input: &Input,
        ledger: Ledger,
    ) -> Result<Transition, Rejection> {
        advance(state, input, Facts { now: Timestamp::now(), redactor: &self.redactor, ledger })
    }

    fn advance_all<'a>(
        &self,
        state: TaskState,
        entries: &'a [Entry],
        ledger: &Ledger,
    ) -> Batch<'a> {
        let (applied, taken, events, lines) = Default::default();
        let mut batch = Batch { applied, taken, state, events, lines };
        for Entry { lines, input } in entries {
            if !is_sent_again(input, &batch.state) {
                batch.lines.extend_from_slice(lines);
            }
            match self.advance(batch.state.clone(), input, ledger.clone()) {
                Ok(transition) => {
                    batch.taken.push(input);
                    batch.state.clone_from(&transition.state);
                    batch.events.extend_from_slice(&transition.events);
                    batch.lines.extend(lines_of(&transition.events));
                    batch.applied.push(Applied::Done(Box::new(transition)));
                }
                Err(rejection) => batch.applied.push(Applied::Rejected(rejection)),
            }
        }
        batch
    }

    /// `last` is the last input that was taken. No earlier one can have given up the lease.
    fn writes<'a>(
        &'a self,
        before: &TaskState,
        folder_key: Option<&[u8]>,
        last: &'a Input,
        Batch { taken, state, events, lines, .. }: &'a Batch,
    ) -> Vec<Statement<'a>> {
        let claim_time = self.leases.terms.claim_time();
        let mut writes = engine::follow(last, before.stop.is_some(), state, claim_time);
        if let Some(key) = folder_key.filter(|_| state.holds_folder && !before.holds_folder) {
            writes.extend(folders::lock(&folders::from_bytes(key)));
        }
        writes.push(rows::update(state));
        if !lines.is_empty() {
            writes.push(post(&state.id, events, lines));
        }
        if let Some(id) = question_id(before).filter(|id| Some(id) != question_id(state).as_ref()) {
            writes.push(sql!("DELETE FROM hermes.questions WHERE id = $1", id.into_bytes()));
        }
        if matches!(last, Input::Lapse { .. }) && before.phase == Phase::Running {
            let mark = "UPDATE hermes.tasks SET is_unsalvaged = true WHERE task_id = $1";
            writes.push(sql!(mark, &state.id));
        }
        for step in taken.iter().filter_map(|input| input.step()) {
            match step {
                RunStep::Worktree { .. } => {
                    writes.push(parcels::keep(state.worktree_name(), &self.host_id))
                }
                RunStep::Spawn(_) => writes.extend(state.worktree_name().map(parcels::pin)),
                _ => {}
            }
        }
        writes
    }
}

/// Puts events in the outbox, and lines in their task's log. The transaction must have the task's
/// row locked, so that no line becomes visible before one with an earlier place.
pub fn post<'a>(task_id: &'a str, events: &[Event], lines: &[Line]) -> Statement<'a> {
    sql!(
        "WITH posted AS (INSERT INTO hermes.outbox (task_id, line, is_imported)
             SELECT convert_to($1, 'UTF8'), line, false
             FROM unnest($2::bytea[]) WITH ORDINALITY events (line, number) ORDER BY number)
         INSERT INTO hermes.logs (task_id, line)
         SELECT $1, line FROM unnest($3::text[]) WITH ORDINALITY lines (line, number) ORDER BY number",
        task_id,
        events.iter().map(record::line).collect::<Vec<_>>(),
        lines.iter().map(to_json).collect::<Vec<_>>()
    )
}

/// Says whether a step is routine. Most of a run's steps concern nobody who waits, and word of a
/// change makes all who hear it read the row.
fn is_routine(input: &Input) -> bool {
    matches!(
        input.step(),
        Some(
            RunStep::Route(_)
                | RunStep::Gate(_)
                | RunStep::Reserve(_)
                | RunStep::Progress(_)
                | RunStep::Found(_)
        )
    )
}

/// Says whether the database has already stored this step, in an earlier try whose answer was lost.
fn is_sent_again(input: &Input, state: &TaskState) -> bool {
    let (Input::Step { lease, number, .. }, Some(held)) = (input, &state.lease) else {
        return false;
    };
    held.id == *lease && *number <= held.last_step
}

fn question_id(state: &TaskState) -> Option<String> {
    state.question.as_ref().map(|open| open.question.id.clone())
}
