//! Makes the decisions of a live run that are not the supervisor's: which call is under review,
//! when the run is held for a person, and whether a message has reached the agent. It does no I/O.
//!
//! Each [`Happening`] goes into [`Conductor::handle`], and the caller carries out the [`Command`]s.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;

use hermes_core::agent::{AgentCommand, AgentEvent, ToolCall};
use hermes_core::changes::{Findings, WarningKind};
use hermes_core::checkpoint::Checkpoint;
use hermes_core::supervisor::{Action, Effect, Finding, Input, Settings, Supervisor};
use hermes_core::task::{Ending, Intervention};

pub enum Happening {
    Agent(AgentEvent),
    /// This answers [`Command::Review`] or [`Command::ConfirmCall`].
    Reviewed(Decision),
    /// This answers [`Command::Finish`].
    Finishing(FinishDecision),
    /// Only the supervisor decides on this input, which may be a tick or a stop.
    ForSupervisor(Input),
}

pub enum Decision {
    Allow,
    /// The decision is up to the operator, for this reason.
    Ask(String),
    /// The gate says no, and the agent is told this text.
    Deny(String),
    /// The watcher says no, and the supervisor gets this input.
    Object(Input),
}

/// An agent's finish is judged by these steps.
#[derive(Debug, PartialEq)]
pub enum FinishStep {
    /// The watcher is to be consulted on these last words.
    Watch(String),
    /// The operator is to be asked, for this reason.
    Confirm(String),
    Check,
    /// The operator is to be asked about the reviews. The check has had this result.
    ConfirmReviews(Option<bool>),
}

pub enum FinishDecision {
    Next(FinishStep),
    /// The finish has been judged. This holds what to tell the supervisor, and the result of the
    /// operator's check if it ran.
    Done(Input, Option<bool>),
}

#[derive(Debug)]
pub enum Command {
    Send(AgentCommand),
    /// The agent is to hear this at its next step.
    Aside(String),
    /// The runner is to end the agent.
    EndAgent,
    Review(ToolCall),
    ConfirmCall(ToolCall, String),
    DropReview,
    Finish(FinishStep),
    DropFinish,
    /// The watcher is to expect this call's result.
    Started(ToolCall),
    /// The supervisor has been told this.
    Log(Input),
    Note(String),
    Intervening(Intervention),
    Found(Findings),
    /// The caller is to store [`Conductor::checkpoint`].
    Save,
}

/// A moment holds the time since the run's start, and the time of day.
#[derive(Clone, Copy)]
pub struct Now {
    pub elapsed: Duration,
    pub wall: Timestamp,
}

pub struct Conductor {
    supervisor: Supervisor,
    run: Checkpoint,
    /// Some calls run without asking, so the watcher hears of all that are announced.
    is_unvetoed: bool,
    /// These calls await a decision. The first is the one under review.
    waiting: VecDeque<ToolCall>,
    /// The host itself has denied these calls, and so has recorded them in its own way.
    denied: HashSet<String>,
    review: Activity,
    finish: Activity,
    /// A message is on its way to the agent.
    is_steering: bool,
    ending: Option<Ending>,
    now: Now,
    commands: Vec<Command>,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Idle,
    Busy,
    AwaitingPerson,
}

impl Conductor {
    pub fn new(settings: Settings, run: Checkpoint, is_unvetoed: bool) -> Self {
        Self {
            supervisor: Supervisor::new(settings),
            run,
            is_unvetoed,
            waiting: VecDeque::new(),
            denied: HashSet::new(),
            review: Activity::Idle,
            finish: Activity::Idle,
            is_steering: false,
            ending: None,
            now: Now { elapsed: Duration::ZERO, wall: Timestamp::UNIX_EPOCH },
            commands: Vec::new(),
        }
    }

    pub fn handle(&mut self, now: Now, happening: Happening) -> Vec<Command> {
        self.now = now;
        match happening {
            Happening::Agent(event) => self.observe(event),
            Happening::Reviewed(decision) => self.decide(decision),
            Happening::Finishing(FinishDecision::Next(step)) => self.judge_finish(step),
            Happening::Finishing(FinishDecision::Done(input, verified)) => {
                self.run.verified = verified.or(self.run.verified);
                self.set_activity(self.review, Activity::Idle);
                self.tell_supervisor(input);
                self.commands.push(Command::Save);
            }
            Happening::ForSupervisor(input) => self.tell_supervisor(input),
        }
        std::mem::take(&mut self.commands)
    }

    /// Closes the run once the runner has returned. A run that has no ending yet fails with the
    /// words in `failure`.
    pub fn close(&mut self, now: Now, failure: String) -> (Ending, Vec<Command>) {
        let failure = self.supervisor.failure(&failure);
        self.now = now;
        if self.ending.is_none() {
            self.tell_supervisor(Input::Halt(failure.clone()));
        }
        self.record_intervention(self.run.interventions.last().is_some_and(|it| it.stopped));
        self.commands.push(Command::Save);
        (self.ending.clone().unwrap_or(failure), std::mem::take(&mut self.commands))
    }

    /// Returns when the next [`Input::Tick`] is due.
    pub fn deadline(&self) -> Option<Duration> {
        self.supervisor.deadline()
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    pub fn is_reminding(&self) -> bool {
        self.supervisor.is_reminding()
    }

    pub fn takes_nudge(&self) -> bool {
        !self.has_ended() && !self.is_steering
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { tally: self.supervisor.tally(self.now.elapsed), ..self.run.clone() }
    }

    fn observe(&mut self, event: AgentEvent) {
        let is_worth_saving = matches!(
            event,
            AgentEvent::Cost(_)
                | AgentEvent::Unpriced
                | AgentEvent::Session(_)
                | AgentEvent::Result { .. }
        );
        match &event {
            AgentEvent::Permission(call) => return self.permission(call.clone()),
            AgentEvent::Result { id, .. } => self.withdraw(id),
            AgentEvent::Call(call) if self.is_unvetoed => {
                self.commands.push(Command::Started(call.clone()))
            }
            AgentEvent::Delivered => {
                self.is_steering = false;
                self.record_intervention(true);
            }
            AgentEvent::Denied(call)
                if !self.denied.contains(&call.id) && !self.is_steering && !self.has_ended() =>
            {
                let detail = format!("{}: the agent's permission rules deny it", call.headline());
                self.commands.push(Command::Found(Findings::warning(WarningKind::Denied, detail)));
            }
            AgentEvent::Model(name) => self.run.model = Some(name.clone()),
            AgentEvent::Session(id) => self.run.session = Some(id.clone()),
            _ => {}
        }
        self.tell_supervisor(Input::Agent(event));
        if is_worth_saving {
            self.commands.push(Command::Save);
        }
    }

    fn permission(&mut self, call: ToolCall) {
        if self.is_steering {
            self.deny(call.id, INTERRUPTED.into());
        } else if !self.has_ended() {
            self.waiting.push_back(call);
            self.review_next();
        }
    }

    fn review_next(&mut self) {
        if let Some(call) = self.waiting.front().filter(|_| self.review == Activity::Idle) {
            self.commands.push(Command::Review(call.clone()));
            self.review = Activity::Busy;
        }
    }

    fn decide(&mut self, decision: Decision) {
        self.set_activity(Activity::Idle, self.finish);
        let Some(call) = self.waiting.pop_front() else { return };
        let id = call.id.clone();
        match decision {
            Decision::Allow => {
                self.commands
                    .extend([Command::Started(call), Command::Send(AgentCommand::Allow(id))]);
            }
            Decision::Ask(reason) => {
                self.waiting.push_front(call.clone());
                self.commands.push(Command::ConfirmCall(call, reason));
                self.set_activity(Activity::AwaitingPerson, self.finish);
            }
            Decision::Deny(reason) => {
                self.deny(id.clone(), format!("Supervisor: {reason}. {NO_WAY_ROUND}"));
                self.tell_supervisor(Input::Denied { id, reason });
            }
            Decision::Object(input) => {
                let before = self.run.interventions.len();
                self.tell_supervisor(input);
                if let Some(intervention) = self.run.interventions.get(before) {
                    self.deny(id, intervention.message.clone());
                }
            }
        }
        self.commands.push(Command::Save);
        self.review_next();
    }

    /// The agent no longer waits for this call.
    fn withdraw(&mut self, id: &str) {
        if self.waiting.front().is_some_and(|call| call.id == id) {
            self.drop_review();
        }
        self.waiting.retain(|call| call.id != id);
        self.review_next();
    }

    fn drop_review(&mut self) {
        if self.review != Activity::Idle {
            self.commands.push(Command::DropReview);
            self.set_activity(Activity::Idle, self.finish);
        }
    }

    fn judge_finish(&mut self, step: FinishStep) {
        let is_question = matches!(step, FinishStep::Confirm(_) | FinishStep::ConfirmReviews(_));
        self.commands.push(Command::Finish(step));
        self.set_activity(
            self.review,
            if is_question { Activity::AwaitingPerson } else { Activity::Busy },
        );
    }

    /// Sets what the review and the finish are doing. The supervisor's timers stand still while
    /// either awaits a person.
    fn set_activity(&mut self, review: Activity, finish: Activity) {
        let is_held = |review, finish| [review, finish].contains(&Activity::AwaitingPerson);
        let was_held = is_held(self.review, self.finish);
        (self.review, self.finish) = (review, finish);
        if is_held(review, finish) != was_held {
            self.tell_supervisor(Input::Held(!was_held));
        }
    }

    fn tell_supervisor(&mut self, input: Input) {
        let actions = self.supervisor.step(self.now.elapsed, &input);
        self.commands.push(Command::Log(input));
        for action in actions {
            self.act(action);
        }
        if self.finish != Activity::Idle && !self.supervisor.is_checking() {
            self.commands.push(Command::DropFinish);
            self.set_activity(self.review, Activity::Idle);
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Intervene(finding) => self.intervene(finding),
            Action::Prompt(message) => {
                self.commands.push(Command::Note(message.clone()));
                self.steer(message);
            }
            Action::Aside(text) => {
                self.commands.extend([Command::Note(text.clone()), Command::Aside(text)]);
            }
            Action::Check(summary) => self.judge_finish(FinishStep::Watch(summary)),
            Action::Recovery { step, recovered } => {
                if let Some(intervention) =
                    self.run.interventions.iter_mut().rfind(|it| it.step == step)
                {
                    intervention.recovered = Some(recovered);
                }
            }
            Action::Parked(note) => self.commands.push(Command::Note(note)),
            Action::End(ending) => {
                self.ending = Some(ending);
                self.deny_waiting();
                self.commands.push(Command::EndAgent);
            }
        }
    }

    fn intervene(&mut self, finding: Finding) {
        self.record_intervention(false);
        let mut intervention = Intervention::default();
        intervention.step = finding.step;
        intervention.kind = finding.kind.to_string();
        intervention.reason = finding.reason;
        intervention.message = finding.message.clone();
        intervention.stopped = finding.effect == Effect::Stop;
        intervention.early = finding.early;
        intervention.about_call = Some(finding.is_about_a_call);
        intervention.occurred_at = format!("{:.3}", self.now.wall);
        self.commands.extend([Command::Intervening(intervention.clone()), Command::Save]);
        self.run.interventions.push(intervention);
        match finding.effect {
            Effect::Nudge => self.steer(finding.message),
            Effect::Withhold => self.record_intervention(true),
            Effect::Stop => {}
        }
    }

    /// Settles the intervention in flight, if there is one, now that its effect is known.
    fn record_intervention(&mut self, acted: bool) {
        if let Some(intervention) = self.run.interventions.get_mut(self.run.settled) {
            intervention.acted = acted;
            self.run.settled += 1;
            self.commands.push(Command::Save);
        }
    }

    fn steer(&mut self, message: String) {
        self.commands.push(Command::Send(AgentCommand::Tell(message)));
        self.deny_waiting();
        self.is_steering = true;
        self.tell_supervisor(Input::Steering);
    }

    fn deny_waiting(&mut self) {
        self.drop_review();
        for call in std::mem::take(&mut self.waiting) {
            self.deny(call.id, INTERRUPTED.into());
        }
    }

    fn deny(&mut self, id: String, reason: String) {
        self.denied.insert(id.clone());
        self.commands.push(Command::Send(AgentCommand::deny(id, reason)));
    }
}

const INTERRUPTED: &str = "This call was not run, because the turn is being interrupted.";
const NO_WAY_ROUND: &str =
    "Do not try another way to the same effect. Go on without it, and say so when you finish.";
