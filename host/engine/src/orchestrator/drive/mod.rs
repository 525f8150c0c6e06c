//! Runs the loop of a live run, which tells the [`Conductor`] what happens and carries out its
//! commands.

mod checker;
mod conductor;
mod copies;
mod evidence;
mod judge;
mod kept;
mod relocation;
mod report_files;
mod reviewing;
mod serving;
mod supervisor_log;
#[cfg(test)]
mod tests;
mod tracker;
mod trial;
mod tries;
mod verify;
mod watch;
mod weighing;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch as watch_channel;
use tokio::task::JoinSet;

pub use self::checker::{Checker, FirstCheck, telling_variables};
use self::conductor::{Command, Conductor, Decision, FinishDecision, Happening, Now};
pub use self::evidence::Evidence;
pub use self::judge::Judge;
pub use self::kept::KeptResults;
pub use self::serving::Serving;
use self::supervisor_log::SupervisorLog;
pub use self::tracker::Tracker;
pub use self::trial::Trial;
use self::tries::Tries;
pub use self::tries::passed_check;
pub use self::verify::Verify;
pub use self::watch::{Watch, Watched};
pub use self::weighing::Circumstances;
use super::control::Control;
use hermes_agents::served::{ServedCall, Servers};
use hermes_agents::{Link, RunSpec, Runner};
use hermes_core::agent::{AgentCommand, AgentEvent, ToolCall};
use hermes_core::checkpoint::Checkpoint;
use hermes_core::event::Progress;
use hermes_core::state::RunStep;
use hermes_core::supervisor::{Input, Settings};
use hermes_core::task::Ending;
use hermes_util::clock::{AwakeClock, output};

pub struct Drive<'a> {
    conductor: Conductor,
    judge: Arc<Judge>,
    runner: &'a dyn Runner,
    spec: &'a RunSpec,
    log: SupervisorLog,
    tries: Tries,
    clock: AwakeClock,
    /// The run started at this time by the wall clock. Each freeze that the supervisor knows of
    /// moves the time on.
    started: Timestamp,
    /// Until the agent has done something, it has cost nothing, whatever its runner can report.
    has_begun: bool,
    /// Dropping this sender asks the runner to end the agent.
    to_agent: Option<UnboundedSender<AgentCommand>>,
    aside: watch_channel::Sender<Option<String>>,
    /// A runner that fails over a reminder does not take back its agent's finish.
    was_reminded: bool,
    review: Option<BoxFuture<'static, Decision>>,
    finish: Option<BoxFuture<'static, FinishDecision>>,
    /// These calls of served tools have come without a pass, and are kept by the ids made for them.
    unjudged: HashMap<String, ServedCall>,
    served_calls: JoinSet<()>,
}

impl<'a> Drive<'a> {
    pub fn new(
        settings: Settings,
        earlier: &Checkpoint,
        judge: Judge,
        runner: &'a dyn Runner,
        spec: &'a RunSpec,
    ) -> Self {
        judge.tell_watcher_of_check();
        let abilities = runner.abilities();
        let model = earlier.model.clone().or(spec.model.clone());
        let session = abilities.resume.then(|| spec.session.id().into());
        Self {
            log: SupervisorLog::start(judge.recorder.clone(), &settings),
            conductor: Conductor::new(
                settings,
                Checkpoint { session, model, ..earlier.clone() },
                !abilities.veto,
            ),
            judge: Arc::new(judge),
            runner,
            spec,
            tries: Tries::new(&spec.dir, &earlier.commands),
            clock: AwakeClock::start(),
            started: Timestamp::now(),
            has_begun: earlier.tally.calls > 0,
            to_agent: None,
            aside: watch_channel::Sender::new(None),
            was_reminded: false,
            review: None,
            finish: None,
            unjudged: HashMap::new(),
            served_calls: JoinSet::new(),
        }
    }

    pub async fn run(mut self, control: &Control) -> (Ending, Checkpoint) {
        let (mut link, to_agent, mut events) = Link::new();
        (self.to_agent, self.aside) = (Some(to_agent), link.aside.clone());
        let (servers, mut served_calls) = Servers::new(self.judge.serving.tools.by_server());
        link.servers = servers;
        let (tracker, reports_calls) =
            (self.judge.evidence.tracker.clone(), link.reports_calls.clone());
        tracker.session_began();
        let mut agent = pin!(self.runner.run(self.spec, &mut link));
        let mut returned: Option<Result<(), String>> = None;
        // A runner may return as soon as its agent has finished, and the check must still be made.
        loop {
            if let Some(result) = &returned {
                if self.conductor.is_reminding() {
                    self.handle(Happening::ForSupervisor(Input::Unheard));
                }
                if self.finish.is_none() || (result.is_err() && !self.was_reminded) {
                    break;
                }
            }
            let (is_live, takes_nudge) =
                (!self.conductor.has_ended(), self.conductor.takes_nudge());
            // In this order, a flood of events cannot keep a stop or a limit waiting.
            let happening = tokio::select! {
                biased;
                ending = control.stopped(), if is_live => Happening::ForSupervisor(Input::Halt(ending)),
                () = self.clock.wait(self.conductor.deadline().into_iter().chain([self.log.now + LOOK_EVERY]).min()) => {
                    self.tick();
                    continue;
                }
                Some(event) = events.recv() => Happening::Agent(event),
                Some(call) = served_calls.recv() => {
                    self.serve(call);
                    continue;
                }
                decision = output(&mut self.review) => {
                    self.review = None;
                    Happening::Reviewed(decision)
                }
                decision = output(&mut self.finish) => {
                    self.finish = None;
                    Happening::Finishing(decision)
                }
                Some(text) = control.next_nudge(), if takes_nudge => Happening::ForSupervisor(Input::Nudged(text)),
                result = &mut agent, if returned.is_none() => {
                    returned = Some(result);
                    while let Ok(event) = events.try_recv() {
                        self.handle(Happening::Agent(event));
                    }
                    continue;
                }
            };
            if reports_calls.load(Ordering::Relaxed) {
                tracker.trust_reports();
            }
            self.handle(happening);
        }
        tracker.session_ended().await;
        let failure = returned.and_then(Result::err).unwrap_or_else(|| RETURNED_EARLY.into());
        let now = self.now();
        let (ending, commands) = self.conductor.close(now, failure);
        self.carry_out(commands);
        (ending, self.checkpoint())
    }

    fn serve(&mut self, call: ServedCall) {
        while self.served_calls.try_join_next().is_some() {}
        if let Some(pass) = self.judge.serving.take_pass(&call) {
            let judge = self.judge.clone();
            self.served_calls.spawn(async move { _ = call.reply.send(judge.serve(pass).await) });
            return;
        }
        let asked = ToolCall::new(uuid::Uuid::new_v4().to_string(), &call.tool, call.input.clone());
        self.unjudged.insert(asked.id.clone(), call);
        let now = self.now();
        let commands = self.conductor.handle(now, Happening::Agent(AgentEvent::Permission(asked)));
        self.carry_out(commands);
    }

    fn send(&mut self, command: AgentCommand) {
        let call = match &command {
            AgentCommand::Allow(id) | AgentCommand::Deny { id, .. } => self.unjudged.remove(id),
            _ => None,
        };
        match (call, command) {
            (Some(call), AgentCommand::Deny { reason, .. }) => _ = call.reply.send(Err(reason)),
            (Some(call), _) => self.serve(call),
            (None, command) => _ = self.to_agent.as_ref().map(|agent| agent.send(command)),
        }
    }

    fn tick(&mut self) {
        let now = self.now();
        let by_wall = Duration::try_from(now.wall.duration_since(self.started)).unwrap_or_default();
        let slept = Duration::from_secs(by_wall.saturating_sub(now.elapsed).as_secs());
        if !slept.is_zero() {
            self.started += slept;
            self.handle(Happening::ForSupervisor(Input::Slept(slept)));
        }
        if self.conductor.deadline().is_some_and(|deadline| deadline <= now.elapsed) {
            self.handle(Happening::ForSupervisor(Input::Tick));
        }
    }

    fn handle(&mut self, happening: Happening) {
        if let Happening::Agent(event) = &happening {
            self.has_begun |= event.shows_work();
            self.judge.evidence.tracker.hear(event, self.runner.abilities());
            self.judge.recorder.show(Progress::Agent(event));
            if let AgentEvent::Result { id, output, failed } = event {
                self.tries.finished(id, output, *failed);
                if let Some(watch) = &self.judge.watch {
                    watch.finished(id, output, *failed);
                }
            }
        }
        let now = self.now();
        let commands = self.conductor.handle(now, happening);
        self.was_reminded |= self.conductor.is_reminding();
        self.carry_out(commands);
    }

    fn carry_out(&mut self, commands: Vec<Command>) {
        let mut needs_saving = false;
        for command in commands {
            let judge = self.judge.clone();
            match command {
                Command::Send(command) => self.send(command),
                Command::Aside(text) => drop(self.aside.send_replace(Some(text))),
                Command::EndAgent => self.to_agent = None,
                Command::Review(call) => {
                    self.review = Some(Box::pin(async move { judge.call(&call).await }))
                }
                Command::ConfirmCall(call, reason) => {
                    self.review =
                        Some(Box::pin(async move { judge.confirm_call(&call, reason).await }));
                }
                Command::DropReview => self.review = None,
                Command::Finish(step) => {
                    self.finish = Some(Box::pin(async move { judge.finish(step).await }))
                }
                Command::DropFinish => self.finish = None,
                Command::Started(call) => {
                    self.tries.started(&call);
                    if let Some(watch) = &judge.watch {
                        watch.started(call);
                    }
                }
                Command::Log(input) => self.log.input(input),
                Command::Note(text) => judge.recorder.show(Progress::Note(&text)),
                Command::Intervening(intervention) => {
                    judge.recorder.show(Progress::Intervening(&intervention))
                }
                Command::Found(findings) => judge.recorder.report(RunStep::Found(findings)),
                Command::Save => needs_saving = true,
            }
        }
        if needs_saving {
            self.judge.recorder.report(RunStep::Progress(Box::new(self.checkpoint())));
        }
    }

    fn checkpoint(&self) -> Checkpoint {
        let mut checkpoint = self.conductor.checkpoint();
        let is_unreported = checkpoint.tally.cost_usd == 0.0
            && self.has_begun
            && !self.runner.abilities().live_cost;
        checkpoint.is_cost_unknown = is_unreported || checkpoint.tally.has_unpriced_work;
        checkpoint.watcher = self.judge.watch.as_ref().map(Watch::memory).unwrap_or_default();
        checkpoint.commands.clone_from(&self.tries.ended);
        checkpoint.finish = self.judge.evidence.notes.lock().clone();
        checkpoint
    }

    fn now(&mut self) -> Now {
        self.log.now = self.clock.now();
        Now { elapsed: self.log.now, wall: Timestamp::now() }
    }
}

/// A run that only waits notices within this time that its host has been asleep.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const RETURNED_EARLY: &str = "The runner returned before the task was done.";
