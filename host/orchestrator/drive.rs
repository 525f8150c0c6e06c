//! The loop of a live run: it tells the supervisor what happens, and does what the supervisor says.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::Control;
use super::review::{Decision, Reviewer};
use crate::model::agent::{AgentCommand, AgentEvent, ToolCall};
use crate::model::event::{Progress, now_rfc3339};
use crate::model::task::{Intervention, Status};
use crate::runner::{Link, RunSpec, Runner};
use crate::store::Reservation;
use crate::supervisor::{Action, Effect, Ending, Finding, Input, Settings, Supervisor};
use crate::util::clock::{output, until};

pub struct Report {
    pub ending: Ending,
    /// `None` if the runner never said.
    pub cost_usd: Option<f64>,
    pub verified: Option<bool>,
    pub interventions: Vec<Intervention>,
}

pub struct Drive<'a> {
    supervisor: Supervisor,
    reviewer: Arc<Reviewer>,
    reservation: Option<&'a mut Reservation>,
    started: Instant,
    /// Dropping it asks the runner for the end.
    commands: Option<UnboundedSender<AgentCommand>>,
    /// Calls that await a decision. The first is the one under review.
    waiting: VecDeque<ToolCall>,
    review: Option<BoxFuture<'static, Decision>>,
    held: bool,
    /// Some calls run without asking, so the watcher hears of all that are announced.
    is_unvetoed: bool,
    /// Until the agent has done something, it has cost nothing, whatever its runner can report.
    has_begun: bool,
    check: Option<BoxFuture<'static, (Input, Option<bool>)>>,
    /// A message is on its way to the agent.
    steering: bool,
    /// The intervention that is recorded once it is known whether it took effect.
    in_flight: Option<usize>,
    interventions: Vec<Intervention>,
    verified: Option<bool>,
    ending: Option<Ending>,
}

impl<'a> Drive<'a> {
    pub fn new(
        settings: Settings,
        reviewer: Arc<Reviewer>,
        reservation: Option<&'a mut Reservation>,
    ) -> Self {
        reviewer.recorder.supervisor_started(&settings);
        Self {
            supervisor: Supervisor::new(settings),
            reviewer,
            reservation,
            started: Instant::now(),
            commands: None,
            waiting: VecDeque::new(),
            review: None,
            held: false,
            is_unvetoed: false,
            has_begun: false,
            check: None,
            steering: false,
            in_flight: None,
            interventions: Vec::new(),
            verified: None,
            ending: None,
        }
    }

    pub async fn run(mut self, runner: &dyn Runner, spec: &RunSpec, control: &Control) -> Report {
        let (mut link, commands, mut events) = Link::new();
        (self.commands, self.is_unvetoed) = (Some(commands), !runner.abilities().veto);
        let mut agent = pin!(runner.run(spec, &mut link));
        let result = loop {
            let deadline = self.supervisor.deadline().and_then(|at| self.started.checked_add(at));
            let is_live = self.ending.is_none();
            // In this order, a flood of events cannot keep a stop or a limit waiting.
            tokio::select! {
                biased;
                ending = control.stopped(), if is_live => self.tell_supervisor(Input::Halt(ending)),
                () = until(deadline) => self.tell_supervisor(Input::Tick),
                Some(event) = events.recv() => self.event(event),
                decision = output(&mut self.review) => self.decided(decision),
                (input, verified) = output(&mut self.check) => {
                    self.check = None;
                    self.verified = verified.or(self.verified);
                    self.tell_supervisor(input);
                }
                Some(text) = control.next_nudge(), if is_live && !self.steering => {
                    self.tell_supervisor(Input::Nudged(text));
                }
                result = &mut agent => break result,
            }
        };
        while let Ok(event) = events.try_recv() {
            self.event(event);
        }
        // A runner may return as soon as its agent has finished.
        if let Some(check) = self.check.take().filter(|_| result.is_ok()) {
            let (input, verified) = tokio::select! {
                ending = control.stopped() => (Input::Halt(ending), None),
                checked = check => checked,
            };
            self.verified = verified.or(self.verified);
            self.tell_supervisor(input);
        }
        let summary =
            result.err().unwrap_or_else(|| "The runner returned before the task was done.".into());
        let failure = Ending { status: Status::Failed, summary };
        if self.ending.is_none() {
            self.tell_supervisor(Input::Halt(failure.clone()));
        }
        self.land(self.in_flight.is_some_and(|index| self.interventions[index].stopped));
        Report {
            ending: self.ending.unwrap_or(failure),
            cost_usd: Some(self.supervisor.cost_usd())
                .filter(|usd| *usd > 0.0 || !self.has_begun || runner.abilities().live_cost),
            verified: self.verified,
            interventions: self.interventions,
        }
    }

    fn event(&mut self, event: AgentEvent) {
        self.has_begun |= !matches!(event, AgentEvent::Alive | AgentEvent::Notice(_));
        self.reviewer.recorder.show(Progress::Agent(&event));
        match &event {
            AgentEvent::Permission(call) => return self.permission(call.clone()),
            AgentEvent::Result { id, output, failed } => {
                self.reviewer.watch.iter().for_each(|watch| watch.finished(id, output, *failed));
                self.withdraw(id);
            }
            AgentEvent::Call(call) if self.is_unvetoed => {
                self.reviewer.watch.iter().for_each(|watch| watch.started(call.clone()))
            }
            AgentEvent::Delivered => {
                self.steering = false;
                self.land(self.in_flight.is_some());
            }
            AgentEvent::Cost(usd) => {
                let (usd, elapsed) = (usd.max(self.supervisor.cost_usd()), self.started.elapsed());
                // Only a killed host needs this record, and the ending has the same figure.
                _ = self.reservation.as_mut().map(|it| it.update(usd, elapsed.as_millis() as u64));
            }
            _ => {}
        }
        self.tell_supervisor(Input::Agent(event));
    }

    fn permission(&mut self, call: ToolCall) {
        if self.steering {
            return self.send(AgentCommand::Deny { id: call.id, reason: INTERRUPTED.into() });
        }
        if self.ending.is_none() {
            self.waiting.push_back(call);
            self.review_next();
        }
    }

    fn review_next(&mut self) {
        if let Some(call) = self.waiting.front().filter(|_| self.review.is_none()).cloned() {
            let reviewer = self.reviewer.clone();
            self.review = Some(Box::pin(async move { reviewer.call(&call).await }));
        }
    }

    fn decided(&mut self, decision: Decision) {
        self.end_review();
        let Some(call) = self.waiting.pop_front() else { return };
        let id = call.id.clone();
        match decision {
            Decision::Allow => {
                self.reviewer.watch.iter().for_each(|watch| watch.started(call.clone()));
                self.send(AgentCommand::Allow(id));
            }
            Decision::Ask(verdict) => {
                let reviewer = self.reviewer.clone();
                self.waiting.push_front(call.clone());
                self.review = Some(Box::pin(async move { reviewer.ask(&call, verdict).await }));
                self.held = true;
                self.tell_supervisor(Input::Held(true));
            }
            Decision::Deny(reason) => {
                let told = format!("Supervisor: {reason}. {NO_WAY_ROUND}");
                self.send(AgentCommand::Deny { id: id.clone(), reason: told });
                self.tell_supervisor(Input::Denied { id, reason });
            }
            Decision::Object(input) => {
                let before = self.interventions.len();
                self.tell_supervisor(input);
                if let Some(reason) = self.interventions.get(before).map(|it| it.message.clone()) {
                    self.send(AgentCommand::Deny { id, reason });
                }
            }
        }
        self.review_next();
    }

    /// The agent no longer waits for this call.
    fn withdraw(&mut self, id: &str) {
        if self.waiting.front().is_some_and(|call| call.id == id) {
            self.end_review();
        }
        self.waiting.retain(|call| call.id != id);
        self.review_next();
    }

    fn end_review(&mut self) {
        self.review = None;
        if std::mem::take(&mut self.held) {
            self.tell_supervisor(Input::Held(false));
        }
    }

    fn tell_supervisor(&mut self, input: Input) {
        let now = self.started.elapsed();
        self.reviewer.recorder.supervisor_told(now, &input);
        for action in self.supervisor.step(now, &input) {
            self.act(action);
        }
        if !self.supervisor.is_checking() {
            self.check = None;
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Intervene(finding) => self.intervene(finding),
            Action::Prompt(message) => {
                self.reviewer.recorder.show(Progress::Note(&message));
                self.steer(message);
            }
            Action::Check(summary) => {
                let reviewer = self.reviewer.clone();
                self.check = Some(Box::pin(async move { reviewer.finish(&summary).await }));
            }
            Action::Recovery { step, recovered } => {
                let intervention = self.interventions.iter_mut().filter(|it| it.step == step);
                intervention.for_each(|it| it.recovered = Some(recovered));
            }
            Action::Parked(note) => self.reviewer.recorder.show(Progress::Note(&note)),
            Action::End(ending) => {
                self.ending = Some(ending);
                self.deny_waiting();
                self.commands = None;
            }
        }
    }

    fn intervene(&mut self, finding: Finding) {
        self.land(false);
        let intervention = Intervention {
            step: finding.step,
            kind: finding.kind.to_string(),
            reason: finding.reason,
            message: finding.message.clone(),
            stopped: finding.effect == Effect::Stop,
            early: finding.early,
            acted: false,
            recovered: None,
            occurred_at: now_rfc3339(),
        };
        self.reviewer.recorder.show(Progress::Intervening(&intervention));
        self.in_flight = Some(self.interventions.len());
        self.interventions.push(intervention);
        match finding.effect {
            Effect::Nudge => self.steer(finding.message),
            Effect::Withhold => self.land(true),
            Effect::Stop => {}
        }
    }

    fn steer(&mut self, message: String) {
        self.send(AgentCommand::Tell(message));
        self.deny_waiting();
        self.steering = true;
        self.tell_supervisor(Input::Steering);
    }

    fn deny_waiting(&mut self) {
        self.end_review();
        for call in std::mem::take(&mut self.waiting) {
            self.send(AgentCommand::Deny { id: call.id, reason: INTERRUPTED.into() });
        }
    }

    /// Records the intervention in flight.
    fn land(&mut self, acted: bool) {
        if let Some(intervention) =
            self.in_flight.take().map(|index| &mut self.interventions[index])
        {
            intervention.acted = acted;
            self.reviewer.recorder.intervened(intervention);
        }
    }

    fn send(&self, command: AgentCommand) {
        if let Some(commands) = &self.commands {
            _ = commands.send(command);
        }
    }
}

const INTERRUPTED: &str = "This call was not run, because the turn is being interrupted.";
const NO_WAY_ROUND: &str =
    "Do not try another way to the same effect. Go on without it, and say so when you finish.";
