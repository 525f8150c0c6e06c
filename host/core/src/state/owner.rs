//! This module holds the transitions that only the holder of a task's lease may ask for.

use super::input::{Rejection, Reserve, Route, RunStep, Spawn};
use super::machine::Machine;
use super::types::{OpenQuestion, Phase, RoutedBy, Source, Subject};
use crate::checkpoint::Checkpoint;
use crate::history::TaskStatus;
use crate::record::{Classified, Record, Resumed};

impl Machine<'_> {
    pub(super) fn step(
        &mut self,
        lease: &str,
        number: u64,
        step: &RunStep,
    ) -> Result<(), Rejection> {
        let now = self.facts.now;
        let lease = self.lease(lease)?;
        if number <= lease.last_step {
            return Ok(());
        }
        (lease.last_step, lease.last_heard) = (number, now);
        match step {
            RunStep::Route(route) => self.route(route),
            RunStep::Gate(gated) => self.emit(Record::Gated(gated.clone())),
            RunStep::Reserve(reserve) => self.reserve(reserve)?,
            RunStep::Defer { usd } => self.defer(*usd)?,
            RunStep::Ask(question) => self.ask(question)?,
            RunStep::CloseQuestion => self.close_question(),
            RunStep::Await(_, ending) if self.state.stop.is_some() => self.end(ending.clone()),
            RunStep::Await(question, _) if self.state.run.workflow.is_some() => {
                self.pause(question)
            }
            RunStep::Await(question, ending) => {
                self.record_ending(ending.clone(), Phase::Waiting);
                self.state.question = Some(question.clone());
            }
            RunStep::Spawn(spawn) => self.spawn(spawn)?,
            RunStep::Progress(checkpoint) => self.progress(checkpoint),
            RunStep::Stage(checkpoint) => {
                self.progress(checkpoint);
                (self.state.phase, self.state.resumes) = (Phase::Preparing, 0);
            }
            RunStep::Worktree { root, branch } => {
                self.state.record.worktree = Some(root.clone());
                self.state.record.branch = Some(branch.clone());
            }
            RunStep::Found(findings) => self.state.findings.add(findings.clone()),
            RunStep::TakeNudges(count) => {
                self.state.nudges.drain(..self.state.nudges.len().min(*count));
            }
            RunStep::Release { resume, otherwise } => self.release(*resume, otherwise),
            RunStep::End(ending) => self.end(ending.clone()),
        }
        Ok(())
    }

    fn progress(&mut self, checkpoint: &Checkpoint) {
        self.state.run = Checkpoint { settled: self.state.run.settled, ..checkpoint.clone() };
        self.settle_interventions(checkpoint.settled);
    }

    /// Between two stages a task waits with no ending, and keeps its share of the budget.
    fn pause(&mut self, question: &OpenQuestion) {
        self.close_question();
        self.let_go(Phase::Waiting);
        self.state.question = Some(question.clone());
    }

    fn route(&mut self, route: &Route) {
        self.state.routed_by = Some(route.by);
        self.state.routing_usd = route.routing_usd.or(self.state.routing_usd);
        self.emit(Record::Classified(Classified {
            pattern: route.pattern.clone(),
            runner: route.runner.clone(),
            confidence: (f64::from(route.confidence) * 1e4).round() / 1e4,
            reasoning: route.reasoning.clone(),
            request: self.request(),
            named: route.by == RoutedBy::Operator,
        }));
    }

    fn reserve(&mut self, reserve: &Reserve) -> Result<(), Rejection> {
        self.refuse_if_stopped()?;
        let state = &mut self.state;
        let wanted = reserve.usd + state.routing_usd.unwrap_or(0.0);
        // A resumed run has kept its reservation, whatever the limits have become since.
        if !state.record.has_spawned {
            let (stored, remembered) = (&self.facts.ledger, &reserve.remembered);
            let admitted = reserve.limits.admit(&state.id, wanted, stored, remembered);
            admitted.map_err(Rejection::OverLimit)?;
            state.reserved_usd = wanted;
        }
        if reserve.is_for_routing {
            // If the host dies during the pick, the whole reservation counts as spent.
            state.routing_usd = Some(reserve.usd);
        } else {
            state.holds_folder = state.folder().is_some();
        }
        Ok(())
    }

    fn defer(&mut self, usd: f64) -> Result<(), Rejection> {
        if self.state.source != Source::Queue || self.state.record.has_spawned {
            return Err(self.not_now());
        }
        (self.state.record.worktree, self.state.record.branch) = (None, None);
        match self.state.stop.clone() {
            Some(ending) => self.end(ending),
            None => {
                self.enqueue();
                self.state.awaited_usd = Some(usd);
            }
        }
        Ok(())
    }

    fn ask(&mut self, question: &OpenQuestion) -> Result<(), Rejection> {
        self.refuse_if_stopped()?;
        self.close_question();
        let answer = self.state.kept_answer(&question.subject).cloned();
        // A yes is good for one call, and a no to a finish holds only for that finish.
        self.state.answers.retain(|kept| {
            kept.subject != question.subject
                || (!kept.answer.approved && kept.subject != Subject::Finish)
        });
        self.state.question = Some(OpenQuestion { answer, ..question.clone() });
        Ok(())
    }

    fn spawn(&mut self, spawn: &Spawn) -> Result<(), Rejection> {
        self.refuse_if_stopped()?;
        if self.state.phase != Phase::Preparing {
            return Err(self.not_now());
        }
        self.state.phase = Phase::Running;
        self.state.run.session.clone_from(&spawn.session);
        self.state.scratch.clone_from(&spawn.scratch);
        self.state.run.is_cost_unknown = !spawn.has_live_cost;
        self.state.run.project.clone_from(&spawn.project);
        self.state.run.workflow = spawn.workflow.as_deref().cloned();
        if !self.state.record.has_spawned {
            self.emit(Record::Spawned(spawn.record.clone()));
        } else if self.state.record.status != TaskStatus::Running {
            self.emit(Record::Resumed(Resumed { times: self.state.resumes }));
        }
        Ok(())
    }

    fn refuse_if_stopped(&self) -> Result<(), Rejection> {
        self.state.stop.clone().map_or(Ok(()), |ending| Err(Rejection::Stopped(ending)))
    }
}
