//! Decides when to step into a run, and how it ends. It does no I/O.
//!
//! Inputs and a clock reading go into [`Supervisor::step`], and actions come out. The caller sends
//! [`Input::Tick`] when [`Supervisor::deadline`] has passed; no timer fires on any other input.

mod fingerprint;
mod loops;
mod progress;
mod protocol;
#[cfg(test)]
mod tests;
mod timers;

use std::time::Duration;

use self::loops::{Loops, Sighting};
pub use self::protocol::{Action, Check, Effect, Ending, Finding, Input, Kind, Settings};
use self::timers::Activity;
use crate::agent::{AgentEvent, ToolCall, canonical_tool};
use crate::clock::spoken;
use crate::task::Status;
use crate::text::one_line;

pub struct Supervisor {
    settings: Settings,
    phase: Phase,
    activity: Activity,
    loops: Loops,
    cost_usd: f64,
    calls: u64,
    steps: u32,
    nudges: u32,
    withheld: u32,
    /// Interventions whose effect is not known yet: at most one of each kind.
    open: Vec<OpenIntervention>,
    /// The agent's closing words, kept while it is asked about its background commands.
    closing_words: Option<String>,
    questions: u32,
    parks_in_a_row: u32,
    /// Time spent waiting for a usage limit or a person, which the time limit leaves out.
    waited: Duration,
    held_since: Option<Duration>,
    actions: Vec<Action>,
}

enum Phase {
    Working,
    /// A message is on its way. What the agent does until it arrives is not held against it.
    Steering {
        since: Duration,
    },
    /// The turn is over, but something in the background may start another.
    Waiting {
        summary: String,
        since: Duration,
        patient: bool,
    },
    Checking {
        summary: String,
    },
    Parked {
        since: Duration,
        until: Duration,
    },
    Ended,
}

struct OpenIntervention {
    step: u32,
    kind: Kind,
    progress: u32,
}

impl Supervisor {
    pub fn new(settings: Settings) -> Self {
        Self {
            phase: Phase::Working,
            activity: Activity::default(),
            loops: Loops::new(settings.loop_threshold),
            settings,
            cost_usd: 0.0,
            calls: 0,
            steps: 0,
            nudges: 0,
            withheld: 0,
            open: Vec::new(),
            closing_words: None,
            questions: 0,
            parks_in_a_row: 0,
            waited: Duration::ZERO,
            held_since: None,
            actions: Vec::new(),
        }
    }

    /// The highest spend reported, which goes on rising after the ending.
    pub fn cost_usd(&self) -> f64 {
        self.cost_usd
    }

    /// Whether the last [`Action::Check`] still wants its answer.
    pub fn is_checking(&self) -> bool {
        matches!(self.phase, Phase::Checking { .. })
    }

    /// `now` is the time since the start of the run.
    pub fn step(&mut self, now: Duration, input: &Input) -> Vec<Action> {
        if let Input::Agent(AgentEvent::Cost(usd)) = input
            && usd.is_finite()
        {
            self.cost_usd = self.cost_usd.max(*usd);
        }
        if matches!(self.phase, Phase::Ended) {
            return Vec::new();
        }
        match input {
            Input::Agent(event) => self.observe(now, event),
            Input::Tick => self.tick(now),
            Input::Steering => self.enter(now, Phase::Steering { since: now }),
            Input::Held(held) => {
                let since = std::mem::replace(&mut self.held_since, held.then_some(now));
                self.waited += now.saturating_sub(since.unwrap_or(now));
                self.activity.hold(now, *held);
            }
            Input::Nudged(text) => {
                self.enter(now, Phase::Working);
                self.closing_words = None;
                let message = format!("Supervisor: the operator says: {text}");
                self.intervene(
                    Kind::Operator,
                    Effect::Nudge,
                    self.calls,
                    "the operator stepped in".into(),
                    message,
                );
            }
            Input::Denied { id, reason } => {
                self.loops.forget(id);
                self.count_withheld(reason);
            }
            Input::Withheld { id, reason, message } => {
                self.loops.forget(id);
                self.watcher_objects(Effect::Withhold, reason, message);
            }
            Input::Checked(check) => self.checked(check),
            Input::Vetoed(reason) => self.stop(Kind::Watcher, Status::Aborted, reason, ""),
            Input::Halt(ending) => self.end(ending.status, ending.summary.clone()),
        }
        std::mem::take(&mut self.actions)
    }

    /// When the next [`Input::Tick`] is due.
    pub fn deadline(&self) -> Option<Duration> {
        self.phase_deadline().into_iter().chain(self.time_limit()).min()
    }

    fn time_limit(&self) -> Option<Duration> {
        let limit = self.settings.time_limit;
        let runs =
            self.held_since.is_none() && !matches!(self.phase, Phase::Parked { .. } | Phase::Ended);
        (runs && !limit.is_zero()).then(|| limit + self.waited)
    }

    fn phase_deadline(&self) -> Option<Duration> {
        let (settings, activity) = (&self.settings, &self.activity);
        match self.phase {
            Phase::Working => activity.stall(settings).map(|stall| stall.at),
            Phase::Steering { since } => (!settings.stuck_timeout.is_zero())
                .then(|| since + settings.stuck_timeout.max(DELIVERY_TIME)),
            Phase::Waiting { .. } if activity.subagents > 0 => {
                activity.stall(settings).map(|stall| stall.at)
            }
            Phase::Waiting { since, .. } if activity.commands == 0 => Some(since + NEXT_TURN_TIME),
            Phase::Waiting { since, patient: false, .. } => Some(since + BACKGROUND_GRACE),
            Phase::Waiting { since, .. } => settings.tool_limit().map(|limit| since + limit),
            Phase::Parked { until, .. } => Some(until),
            Phase::Checking { .. } | Phase::Ended => None,
        }
    }

    fn enter(&mut self, now: Duration, phase: Phase) {
        if let Phase::Parked { since, .. } = self.phase {
            self.waited += now.saturating_sub(since);
        }
        self.phase = phase;
    }

    fn observe(&mut self, now: Duration, event: &AgentEvent) {
        self.activity.observe(now, event);
        let steering = matches!(self.phase, Phase::Steering { .. });
        let parked = matches!(self.phase, Phase::Parked { .. });
        match event {
            AgentEvent::Delivered => {
                self.loops.interrupted();
                self.enter(now, Phase::Working);
            }
            AgentEvent::TurnStarted if !steering => self.enter(now, Phase::Working),
            AgentEvent::Call(call) => {
                self.calls += 1;
                if !steering {
                    self.called(now, call);
                }
            }
            AgentEvent::Text { text, subagent } if !steering => {
                self.parks_in_a_row = 0;
                let sighting = self.loops.text(subagent.as_deref(), text);
                self.looping(sighting);
            }
            AgentEvent::Result { id, output, failed } if !steering => {
                let (progressed, sighting) = self.loops.result(now, id, output, *failed);
                if progressed {
                    self.progressed();
                }
                self.looping(sighting);
            }
            AgentEvent::Compacted => self.loops.compacted(),
            AgentEvent::Cost(_) if self.cost_usd > self.settings.cost_cap_usd => self.overspent(),
            AgentEvent::OutOfBudget => self.overspent(),
            AgentEvent::UsageLimit { resets_at } => self.park(now, *resets_at),
            AgentEvent::Background { .. } => {
                if let Phase::Waiting { since, .. } = &mut self.phase {
                    *since = now;
                }
            }
            AgentEvent::Finished(summary) if !steering => self.finished(now, summary),
            AgentEvent::Failed(cause) if !parked => self.end(Status::Failed, cause.clone()),
            _ => {}
        }
    }

    fn called(&mut self, now: Duration, call: &ToolCall) {
        self.parks_in_a_row = 0;
        if let Some(most) = self.settings.max_calls.filter(|most| self.calls > *most) {
            let reason = format!(
                "the run made more than {most} calls, and its cost cannot be followed live"
            );
            return self.stop(
                Kind::Cost,
                Status::Aborted,
                &reason,
                "Raise unmetered-max-calls in config.toml.",
            );
        }
        if call.subagent.is_none() {
            self.enter(now, Phase::Working);
        }
        let listed = |tools: &&Vec<String>| tools.iter().any(|it| it == canonical_tool(&call.tool));
        let Some(tools) = self.settings.tools.as_ref().filter(|tools| !listed(tools)) else {
            return self.loops.call(now, self.calls, call);
        };
        let advice = match tools.as_slice() {
            [] => "This task has no tools. Answer from what you know.".into(),
            _ => format!("Use only {}. If they cannot do it, stop and say so.", tools.join(", ")),
        };
        let reason = format!("{} is outside this task's tools", call.headline());
        self.nudge(Kind::OffTrack, self.calls, reason, &advice);
    }

    fn looping(&mut self, sighting: Option<Sighting>) {
        let Some(Sighting { call, reason, advice, early }) = sighting else { return };
        self.nudge(Kind::Loop, call.unwrap_or(self.calls.max(1)), reason, advice);
        for action in &mut self.actions {
            if let Action::Intervene(finding) = action {
                finding.early = early;
            }
        }
    }

    fn finished(&mut self, now: Duration, answer: &str) {
        let says = |word| answer.split(|letter: char| !letter.is_alphabetic()).any(|it| it == word);
        let earlier = self.closing_words.take();
        let patient = earlier.is_some() && says("WAIT");
        let answered = earlier.is_some() && !patient;
        let is_mere_answer = says("WAIT") || says("DONE") || answer.len() < 40;
        let summary = earlier.filter(|_| is_mere_answer).unwrap_or_else(|| answer.into());
        let Activity { commands, subagents, has_unread_news, .. } = self.activity;
        if subagents > 0 || has_unread_news || (commands > 0 && !answered) {
            self.enter(now, Phase::Waiting { summary, since: now, patient });
        } else {
            self.check(now, summary);
        }
    }

    fn check(&mut self, now: Duration, summary: String) {
        self.actions.push(Action::Check(summary.clone()));
        self.enter(now, Phase::Checking { summary });
    }

    fn checked(&mut self, check: &Check) {
        let Phase::Checking { summary } = &mut self.phase else { return };
        let summary = std::mem::take(summary);
        self.phase = Phase::Working;
        match check {
            Check::Passed => self.end(Status::Completed, summary),
            Check::SentBack { reason, message } => {
                self.watcher_objects(Effect::Nudge, reason, message);
            }
            Check::Failed { reason, output } => {
                let advice = format!(
                    "Fix the cause, not the check, and then finish again. Its output ends:\n{output}"
                );
                if self.nudges >= self.settings.max_interventions {
                    let detail = format!("Its output ends:\n{output}");
                    return self.stop(Kind::Verify, Status::Failed, reason, &detail);
                }
                self.nudge(Kind::Verify, self.calls, reason.clone(), &advice);
            }
        }
    }

    fn tick(&mut self, now: Duration) {
        if self.time_limit().is_some_and(|limit| now >= limit) {
            let reason =
                format!("the run reached its limit of {}", spoken(self.settings.time_limit));
            return self.stop(Kind::Time, Status::Aborted, &reason, "Raise it with --time-limit.");
        }
        if self.phase_deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        let (commands, subagents) = (self.activity.commands, self.activity.subagents);
        let (reason, advice) = match &mut self.phase {
            Phase::Parked { .. } => {
                return self.prompt(now, "the usage limit has reset. Go on with the task.");
            }
            Phase::Steering { since } => (
                format!("the agent did not take a message within {}", spoken(now - *since)),
                timers::CARRY_ON,
            ),
            Phase::Waiting { summary, since, patient } if subagents == 0 => {
                let summary = std::mem::take(summary);
                if commands == 0 || (!*patient && self.questions >= MOST_QUESTIONS) {
                    return self.check(now, summary);
                }
                if !*patient {
                    self.questions += 1;
                    self.closing_words = Some(summary);
                    return self.prompt(now, BACKGROUND_QUESTION);
                }
                (
                    format!("a background command has run for {}", spoken(now - *since)),
                    timers::SHORTEN,
                )
            }
            _ => match self.activity.stall(&self.settings) {
                Some(stall) => (stall.reason(), stall.advice()),
                None => return,
            },
        };
        self.activity.restart(now);
        self.phase = Phase::Working;
        self.nudge(Kind::Stuck, self.calls, reason, advice);
    }

    fn prompt(&mut self, now: Duration, message: &str) {
        self.activity.restart(now);
        self.enter(now, Phase::Working);
        self.actions.push(Action::Prompt(format!("Supervisor: {message}")));
    }

    fn park(&mut self, now: Duration, resets_at: i64) {
        let after_start = resets_at.saturating_sub(self.settings.started_at).max(0).unsigned_abs();
        let until = Duration::from_secs(after_start).max(now).saturating_add(RESET_MARGIN);
        let time = jiff::Timestamp::from_second(resets_at);
        let time = time.map_or_else(|_| "an unknown time".into(), |time| time.to_string());
        if !matches!(self.phase, Phase::Parked { .. }) {
            self.parks_in_a_row += 1;
        }
        let refusal = if !self.settings.park {
            "Parking is off; run the task again after that."
        } else if until - now > LONGEST_PARK || self.parks_in_a_row > MOST_PARKS {
            "That is too long or too often to wait; run the task again later."
        } else {
            if !matches!(self.phase, Phase::Parked { until: same, .. } if same == until) {
                let note = format!("the usage limit is reached; waiting until {time}");
                self.actions.push(Action::Parked(note));
            }
            return self.enter(now, Phase::Parked { since: now, until });
        };
        self.end(Status::Failed, format!("The account's usage limit resets at {time}. {refusal}"));
    }

    fn overspent(&mut self) {
        let (cost, cap) = (self.cost_usd, self.settings.cost_cap_usd);
        let reason = format!("the run has cost ${cost:.2}, and its cost cap is ${cap:.2}");
        self.stop(Kind::Cost, Status::Aborted, &reason, "Raise it with --cost-cap.");
    }

    fn nudge(&mut self, kind: Kind, call: u64, reason: String, advice: &str) {
        if self.nudges >= self.settings.max_interventions {
            let detail = format!("No interventions are left (the most is {}).", self.nudges);
            return self.stop_at(call, kind, Status::Aborted, &reason, &detail);
        }
        self.nudges += 1;
        self.closing_words = None;
        let message = format!("Supervisor: {reason}. {advice}");
        self.intervene(kind, Effect::Nudge, call, reason, message);
    }

    fn watcher_objects(&mut self, effect: Effect, reason: &str, message: &str) {
        if self.count_withheld(reason) {
            let message = format!("Supervisor: {message}");
            self.intervene(Kind::Watcher, effect, self.calls, reason.into(), message);
        }
    }

    /// Whether the run goes on.
    fn count_withheld(&mut self, reason: &str) -> bool {
        let most = self.settings.max_withheld;
        if self.withheld >= most {
            let reason = format!("more than {most} actions were withheld; the last: {reason}");
            self.stop(Kind::Withheld, Status::Aborted, &one_line(&reason, 600), "");
            return false;
        }
        self.withheld += 1;
        true
    }

    fn stop(&mut self, kind: Kind, status: Status, reason: &str, detail: &str) {
        self.stop_at(self.calls, kind, status, reason, detail);
    }

    fn stop_at(&mut self, call: u64, kind: Kind, status: Status, reason: &str, detail: &str) {
        let why = format!("{reason}. {detail}");
        let why = why.trim_end();
        self.intervene(
            kind,
            Effect::Stop,
            call,
            reason.into(),
            format!("Supervisor: stopped, {why}"),
        );
        self.end(status, format!("Stopped by the supervisor: {why}"));
    }

    fn intervene(
        &mut self,
        kind: Kind,
        effect: Effect,
        call: u64,
        reason: String,
        message: String,
    ) {
        self.settle(false, |open| open.kind == kind);
        self.steps += 1;
        if effect != Effect::Stop {
            self.open.push(OpenIntervention { step: self.steps, kind, progress: 0 });
        }
        let finding = Finding {
            step: self.steps,
            kind,
            effect,
            tool_call: call,
            reason,
            message,
            early: false,
        };
        self.actions.push(Action::Intervene(finding));
    }

    fn progressed(&mut self) {
        self.open.iter_mut().for_each(|open| open.progress += 1);
        // Only the next check can show that a failed one was put right.
        self.settle(true, |open| open.kind != Kind::Verify && open.progress >= RECOVERY_STEPS);
    }

    fn settle(&mut self, recovered: bool, which: impl Fn(&OpenIntervention) -> bool) {
        let settled = self.open.extract_if(.., |open| which(open));
        self.actions.extend(settled.map(|open| Action::Recovery { step: open.step, recovered }));
    }

    fn end(&mut self, status: Status, summary: String) {
        self.settle(status == Status::Completed, |_| true);
        self.phase = Phase::Ended;
        self.actions.push(Action::End(Ending { status, summary }));
    }
}

/// Enough for a runner to give up on an interrupt and resume the session.
const DELIVERY_TIME: Duration = Duration::from_secs(20);
/// The end of a background job starts a turn of its own, a moment later.
const NEXT_TURN_TIME: Duration = Duration::from_secs(5);
const BACKGROUND_GRACE: Duration = Duration::from_secs(30);
/// Only the agent knows whether it awaits a build or has left a server running.
const BACKGROUND_QUESTION: &str = "a background command of yours is still running. If you need its \
    result, reply with the one word WAIT. Otherwise reply DONE, and it will end with the run.";
const MOST_QUESTIONS: u32 = 5;
const RESET_MARGIN: Duration = Duration::from_secs(2);
/// The longest usage window is a week.
const LONGEST_PARK: Duration = Duration::from_hours(8 * 24);
const MOST_PARKS: u32 = 5;
const RECOVERY_STEPS: u32 = 3;
