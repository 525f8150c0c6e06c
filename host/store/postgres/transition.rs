//! One change of a task's state, in one transaction with its events and Absurd's part in it.

use jiff::Timestamp;

use super::connection::{Failure, Statement, sql};
use super::news::Topic;
use super::{Fleet, engine, folders, logs, parcels, record, rows};
use crate::model::budget::Ledger;
use crate::model::state::{Facts, Input, Phase, Rejection, Step, TaskState, Transition, advance};
use crate::store::{Applied, Line};
use crate::util::error::Result;

impl Fleet {
    pub(super) async fn transition(&self, task_id: &str, input: &Input) -> Result<Applied> {
        let own_hold = match input {
            Input::Step { lease, .. } => self.leases.on(task_id).filter(|it| it.lease == *lease),
            _ => None,
        };
        // Absurd would still take a late step, if no other host has been up to notice.
        if own_hold.as_ref().is_some_and(|hold| hold.is_lost()) {
            return Ok(Applied::Rejected(Rejection::LeaseLost));
        }
        let mut db = self.database.connection().await?;
        let Some(row) = db.step(vec![rows::lock(task_id)]).await?.remove(0).pop() else {
            return Ok(Applied::Rejected(Rejection::NoSuchTask));
        };
        let before = rows::decode(&row);
        let ledger = match input.step() {
            Some(Step::Reserve(reserve)) => {
                rows::ledger(&db.step(rows::read_ledger(&before, &reserve.limits)).await?)
            }
            _ => Ledger::default(),
        };
        let (was_cancelled, held_folder) = (before.stop.is_some(), before.holds_folder);
        let (was_running, asked) = (before.phase == Phase::Running, question_id(&before));
        let transition = match self.advance(before, input, ledger) {
            Ok(transition) => transition,
            Err(rejection) => return Ok(Applied::Rejected(rejection)),
        };

        let state = &transition.state;
        let claim_time = self.leases.terms.claim_time();
        let mut writes = engine::follow(input, was_cancelled, state, claim_time);
        if let Some(key) =
            row.get::<_, Option<&[u8]>>(4).filter(|_| state.holds_folder && !held_folder)
        {
            writes.extend(folders::lock(&folders::from_bytes(key)));
        }
        writes.push(rows::update(state));
        writes.extend(post(&transition));
        if let Some(id) = asked.filter(|id| Some(id) != question_id(state).as_ref()) {
            writes.push(sql!("DELETE FROM hermes.questions WHERE id = $1", id.into_bytes()));
        }
        if matches!(input, Input::Lapse { .. }) && was_running {
            let mark = "UPDATE hermes.tasks SET is_unsalvaged = true WHERE task_id = $1";
            writes.push(sql!(mark, task_id));
        }
        match input.step() {
            Some(Step::Worktree { .. }) => {
                writes.push(parcels::keep(state.worktree_name(), &self.host_id))
            }
            Some(Step::Spawn(_)) => writes.extend(state.worktree_name().map(parcels::pin)),
            _ => {}
        }
        match db.commit(writes).await {
            Err(Failure::Fenced) => return Ok(Applied::Rejected(Rejection::LeaseLost)),
            committed => committed?,
        };

        if let Some(hold) = own_hold.filter(|_| state.lease.is_none()) {
            hold.release();
        }
        self.announce(input, &transition);
        Ok(Applied::Done(Box::new(transition)))
    }

    pub(super) fn advance(
        &self,
        state: TaskState,
        input: &Input,
        ledger: Ledger,
    ) -> Result<Transition, Rejection> {
        advance(state, input, Facts { now: Timestamp::now(), redactor: &self.redactor, ledger })
    }

    pub(super) fn announce(&self, input: &Input, Transition { state, events }: &Transition) {
        // Most of a run's steps concern nobody who waits, and each word makes its hearers read the row.
        let is_routine = matches!(
            input.step(),
            Some(
                Step::Route(_)
                    | Step::Gate(_)
                    | Step::Reserve(_)
                    | Step::Progress(_)
                    | Step::Found(_)
            )
        );
        if !is_routine {
            self.grapevine.tell(Topic::Task, &state.id);
        }
        if !events.is_empty() {
            self.grapevine.tell(Topic::Log, &state.id);
        }
    }
}

/// Puts a transition's events in the outbox and in its task's log.
pub fn post(Transition { state, events }: &Transition) -> Vec<Statement<'_>> {
    if events.is_empty() {
        return Vec::new();
    }
    let lines: Vec<_> = events.iter().cloned().map(|event| Line::Event { event }).collect();
    vec![record::post(events, false), logs::append(&state.id, None, &lines)]
}

fn question_id(state: &TaskState) -> Option<String> {
    state.question.as_ref().map(|open| open.question.id.clone())
}
