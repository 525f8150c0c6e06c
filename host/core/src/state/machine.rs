//! This module holds the transitions that anybody may ask for. Those of a task's owner are in
//! `owner`.

use jiff::Timestamp;

use super::input::{Input, Rejection};
use super::types::{KeptAnswer, Lease, Phase, Source, Subject, TaskState};
use crate::approver::Answer;
use crate::budget::Ledger;
use crate::changes::{Findings, WarningKind};
use crate::event::Event;
use crate::history::TaskStatus;
use crate::reason::ReasonCode;
use crate::record::{Ended, Gated, Queued, Record, Request};
use crate::task::Ending;
use hermes_util::redact::Redactor;

/// Facts are what a transition needs to know of the world.
pub struct Facts<'a> {
    pub now: Timestamp,
    pub redactor: &'a Redactor,
    /// The ledger is the store's own account of the day. Only a reservation reads it.
    pub ledger: Ledger,
}

#[derive(Clone, Debug)]
pub struct Transition {
    pub state: TaskState,
    /// The events go into memory, and so are redacted.
    pub events: Vec<Event>,
}

pub fn advance(state: TaskState, input: &Input, facts: Facts) -> Result<Transition, Rejection> {
    let mut machine = Machine { state, events: Vec::new(), facts };
    match input {
        Input::Submit => {
            machine.state.is_held = !machine.state.task.after.is_empty();
            machine.enqueue();
        }
        Input::Unhold => machine.state.is_held = false,
        Input::Claim { lease, owner } => machine.claim(lease, owner)?,
        Input::Stop(ending) => machine.stop(ending)?,
        Input::Nudge(text) => machine.nudge(text)?,
        Input::Answer { question_id, answer } => machine.answer(question_id, answer)?,
        Input::Lapse { lease, resume } => machine.lapse(lease, *resume)?,
        Input::Salvage { lease, findings } => {
            machine.lease(lease)?;
            machine.state.findings.add(findings.clone());
        }
        Input::Review(_) if machine.state.phase != Phase::Ended => return Err(machine.not_now()),
        Input::Review(record) => machine.emit((**record).clone()),
        Input::LandingTried => machine.state.is_landing = false,
        Input::Step { lease, number, step } => machine.step(lease, *number, step)?,
    }
    Ok(Transition { state: machine.state, events: machine.events })
}

pub(super) struct Machine<'a> {
    pub state: TaskState,
    pub facts: Facts<'a>,
    events: Vec<Event>,
}

impl Machine<'_> {
    fn claim(&mut self, lease: &str, owner: &str) -> Result<(), Rejection> {
        if self.state.phase != Phase::Queued {
            return Err(self.not_now());
        }
        let (state, now) = (&mut self.state, self.facts.now);
        state.phase = Phase::Preparing;
        state.claims += 1;
        state.lease = Some(Lease::new(lease, owner, now));
        // The task holds the room in the budget that it was claimed for, so that no other waiting
        // task is woken for the same room.
        if let Some(usd) = state.awaited_usd.take() {
            state.reserved_usd = usd + state.routing_usd.unwrap_or(0.0);
        }
        // A `run` lines up for its folder only once it has been admitted.
        state.holds_folder = state.source == Source::Queue && state.folder().is_some();
        if state.record.task_text.is_empty() {
            state.record.task_text = self.facts.redactor.text(&state.task.text);
            state.record.dir = state.task.dir.to_string_lossy().into();
            state.record.occurred_at = format!("{now:.3}");
        }
        Ok(())
    }

    fn stop(&mut self, ending: &Ending) -> Result<(), Rejection> {
        match self.state.phase {
            Phase::Ended => return Err(self.not_now()),
            Phase::Queued | Phase::Waiting => self.end(ending.clone()),
            Phase::Preparing | Phase::Running => {
                self.state.stop.get_or_insert_with(|| ending.clone());
                self.close_question();
            }
        }
        Ok(())
    }

    fn nudge(&mut self, text: &str) -> Result<(), Rejection> {
        if !self.state.takes_nudges() {
            return Err(self.not_now());
        }
        if self.state.nudges.len() >= MOST_NUDGES {
            return Err(Rejection::TooManyNudges);
        }
        self.state.nudges.push(text.into());
        Ok(())
    }

    fn answer(&mut self, question_id: &str, answer: &Answer) -> Result<(), Rejection> {
        let open = self
            .state
            .question
            .as_mut()
            .filter(|open| open.answer.is_none() && open.question.id == question_id);
        let open = open.ok_or(Rejection::NoSuchQuestion)?;
        // No host may have been up to deny the question when its time ran out.
        if answer.approved && open.question.expiry().is_some_and(|time| time < self.facts.now) {
            return Err(Rejection::NoSuchQuestion);
        }
        if open.question.from_agent {
            let first = open.question.choices.first().filter(|_| answer.approved);
            open.answer =
                Some(Answer { choice: answer.choice.clone().or(first.cloned()), ..answer.clone() });
            if self.state.phase == Phase::Waiting {
                self.keep_answer();
                self.enqueue();
            }
            return Ok(());
        }
        if answer.choice.as_ref().is_some_and(|name| !open.question.choices.contains(name)) {
            return Err(Rejection::NotOnOffer(open.question.choices.clone()));
        }
        open.answer = Some(answer.clone());
        if self.state.phase != Phase::Waiting {
            return Ok(());
        }
        if answer.approved {
            self.keep_answer();
            match self.state.run.workflow {
                // For memory and its followers, the task has been running all along.
                Some(_) => self.let_go(Phase::Queued),
                None => self.enqueue(),
            }
        } else {
            let action = if matches!(open.subject, Subject::Stage(_)) { "stage" } else { "spawn" };
            let denial = Gated::answered(action, &open.question.text, answer);
            self.emit(Record::Gated(denial));
            let cause = format!("Not approved: {}.", answer.refusal());
            self.end(Ending::because(ReasonCode::NotApproved, cause));
        }
        Ok(())
    }

    fn lapse(&mut self, lease: &str, resume: bool) -> Result<(), Rejection> {
        // The money counts against the day on which it was spent.
        self.facts.now = self.lease(lease)?.last_heard;
        let summary = if self.state.record.has_spawned { KILLED_IN_RUN } else { KILLED_BEFORE_RUN };
        self.release(resume, &Ending::because(ReasonCode::HostKilled, summary));
        Ok(())
    }

    /// Queues the task again only where no work would be done twice.
    pub(super) fn release(&mut self, resume: bool, otherwise: &Ending) {
        let state = &self.state;
        let is_cut_off = state.phase == Phase::Running;
        let can_resume = (resume || state.run.workflow.is_some()) && state.run.session.is_some();
        let may_go_on = state.source == Source::Queue && state.stop.is_none();
        if !may_go_on || (is_cut_off && !can_resume) {
            return self.end(otherwise.clone());
        }
        // The agent goes on only once its question is settled.
        if state.awaits_answer_for_agent() {
            self.settle_interventions(usize::MAX);
            return self.let_go(Phase::Waiting);
        }
        if is_cut_off && state.resumes >= MOST_RESUMES {
            return self
                .end(otherwise.adding(&format!("It had been resumed {MOST_RESUMES} times.")));
        }
        self.state.resumes += u32::from(is_cut_off);
        self.keep_answer();
        self.settle_interventions(usize::MAX);
        self.enqueue();
    }

    pub(super) fn enqueue(&mut self) {
        self.let_go(Phase::Queued);
        // A run that is to be resumed keeps its share of the budget.
        if !self.state.record.has_spawned {
            self.state.reserved_usd = 0.0;
        }
        if self.state.record.status != TaskStatus::Queued {
            let pattern = self.state.task.pattern.clone();
            self.emit(Record::Queued(Queued { request: self.request(), pattern }));
        }
    }

    pub(super) fn end(&mut self, ending: Ending) {
        let ending = self.state.stop.take().unwrap_or(ending);
        self.record_ending(ending, Phase::Ended);
        self.state.is_landing =
            self.state.task.land.is_some() && self.state.bar_to_landing().is_none();
        // Nothing reads these fields once the task has ended.
        self.state.answers.clear();
        self.state.nudges.clear();
        self.state.run.watcher = Default::default();
        self.state.run.workflow = None;
    }

    /// Records an ending, in the one shape that all endings have, and moves to `Ended` or
    /// `Waiting`.
    pub(super) fn record_ending(&mut self, ending: Ending, phase: Phase) {
        self.close_question();
        self.settle_interventions(usize::MAX);
        self.let_go(phase);
        (self.state.reserved_usd, self.state.awaited_usd, self.state.is_held) = (0.0, None, false);
        let state = &self.state;
        self.emit(Record::Ended(Box::new(Ended {
            runner: state.record.runner.clone(),
            pattern: state.pattern().into(),
            model: state.run.model.clone(),
            status: ending.status,
            duration_ms: state.held_ms,
            cost_usd: state.cost_usd(),
            summary: ending.summary.clone(),
            reason: ending.reason(),
            result: state.run.result.clone(),
            stages: state.run.stages.clone(),
            verified: state.run.verified,
            proof: state.findings.proof.clone(),
            reviews: state.findings.reviews.clone(),
            skills: state.findings.skills.clone(),
            interventions: Some(state.run.interventions.len() as u32),
            recovered: state.run.interventions.iter().map(|it| it.recovered).collect(),
            changes: state.findings.changes.clone(),
            warnings: state.findings.warnings.clone(),
            commands: state.run.commands.clone(),
            branch: state.record.branch.clone(),
            worktree: state.record.worktree.clone(),
            request: (!state.record.is_native).then(|| self.request()),
        })));
        self.state.ending = Some(ending);
    }

    pub(super) fn let_go(&mut self, phase: Phase) {
        if let Some(lease) = self.state.lease.take() {
            let held = self.facts.now.duration_since(lease.since).as_millis();
            self.state.held_ms += u64::try_from(held).unwrap_or(0);
        }
        // Between two stages, another task's work in the folder would get mixed up with this one's.
        let is_untouched = self.state.findings.changes.as_ref().is_some_and(|it| it.is_empty());
        self.state.holds_folder &=
            self.state.run.workflow.is_some() && phase != Phase::Ended && !is_untouched;
        self.state.phase = phase;
    }

    /// Closes the question, and keeps for the next claim an answer that nobody has acted on.
    fn keep_answer(&mut self) {
        if let Some(open) = &self.state.question
            && let Some(answer) =
                open.answer.clone().filter(|it| it.approved || open.question.from_agent)
        {
            let (subject, claim) = (open.subject.clone(), self.state.claims);
            self.state.answers.push(KeptAnswer { subject, answer, claim });
        }
        self.close_question();
    }

    /// A person's no is kept, since the host may die before the agent has heard it.
    pub(super) fn close_question(&mut self) {
        let Some(open) = self.state.question.take() else { return };
        let Some(answer) = open.answer else { return };
        if let Some((action, reason)) = &open.gated {
            self.emit(Record::Gated(Gated::answered(action, reason, &answer)));
        }
        let is_known = self.state.kept_answer(&open.subject).is_some();
        if !answer.approved && !answer.by.is_empty() && !is_known && !open.question.from_agent {
            let claim = self.state.claims;
            self.state.answers.push(KeptAnswer { subject: open.subject, answer, claim });
        }
    }

    /// Records those of the first `count` interventions that have no record yet.
    pub(super) fn settle_interventions(&mut self, count: usize) {
        let count = count.min(self.state.run.interventions.len());
        for index in self.state.run.settled..count {
            self.emit(Record::Intervened(self.state.run.interventions[index].clone()));
        }
        self.state.run.settled = self.state.run.settled.max(count);
    }

    pub(super) fn emit(&mut self, record: Record) {
        if let Record::Gated(Gated { allowed: false, action, reason, .. }) = &record
            && self.state.phase == Phase::Running
        {
            self.state
                .findings
                .add(Findings::warning(WarningKind::Denied, format!("{action}: {reason}")));
        }
        let mut event = record.to_event(&self.state.id, self.facts.now);
        self.facts.redactor.payload(&mut event.payload);
        self.state.record.apply(&event, Record::read(&event));
        if !self.state.is_off_record {
            self.events.push(event);
        }
    }

    pub(super) fn request(&self) -> Request {
        let (task, known) = (&self.state.task, &self.state.record.task_text);
        Request {
            // The process that first redacted the text may have known secrets that this one does
            // not.
            task_text: if known.is_empty() { &task.text } else { known }.clone(),
            dir: task.dir.to_string_lossy().into(),
            repo: task.repo.clone(),
            origin: task.origin.clone(),
            parent_id: task.parent_id.clone(),
            token: task.token.clone(),
        }
    }

    pub(super) fn lease(&mut self, id: &str) -> Result<&mut Lease, Rejection> {
        self.state.lease.as_mut().filter(|lease| lease.id == id).ok_or(Rejection::LeaseLost)
    }

    pub(super) fn not_now(&self) -> Rejection {
        Rejection::NotNow(self.state.status())
    }
}

const MOST_NUDGES: usize = 16;
const MOST_RESUMES: u32 = 2;
const KILLED_IN_RUN: &str = "The host was killed during the run, which was not started again. The \
    cost is the last one reported.";
const KILLED_BEFORE_RUN: &str = "The host was killed before the agent had started.";
