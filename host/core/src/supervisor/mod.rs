//! Decides when to step into a run, and how it ends. It does no I/O.
//!
//! Inputs and a clock reading go into [`Supervisor::step`], and actions come out. The caller sends
//! [`Input::Tick`] when [`Supervisor::deadline`] has passed; no timer fires on any other input.

mod fingerprint;
mod interventions;
mod limits;
mod loops;
mod progress;
mod protocol;
mod spending;
#[cfg(test)]
mod tests;
mod timers;
mod waiting;

use std::time::Duration;

use self::interventions::OpenIntervention;
use self::limits::Limit;
use self::loops::Loops;
use self::progress::Sighting;
pub use self::protocol::{Action, Check, Effect, Finding, Input, Kind, Settings};
pub use self::spending::NEAR_CAP;
use self::timers::Activity;
use crate::agent::{AgentEvent, ToolCall, canonical_tool};
use crate::checkpoint::Tally;
use crate::reason::{Reason, ReasonCode};
use crate::remedy::Remedy;
use crate::task::{Ending, Status};

pub struct Supervisor {
    settings: Settings,
    phase: Phase,
    activity: Activity,
    loops: Loops,
    /// This is the highest spend reported, which goes on rising after the ending.
    cost_usd: f64,
    calls: u64,
    steps: u32,
    nudges: u32,
    withheld: u32,
    /// The effect of these interventions is not known yet. There is at most one of each kind.
    open: Vec<OpenIntervention>,
    /// The agent's closing words are kept while it is asked about its background commands.
    closing_words: Option<String>,
    questions: u32,
    /// The words of a finish that has drawn a reminder are kept until the reminder has reached the
    /// agent.
    reminded_finish: Option<String>,
    knows_check_cannot_start: bool,
    has_model_given_up: bool,
    is_model_unavailable: bool,
    has_unpriced_work: bool,
    has_warned_of_cap: bool,
    has_asked_for_words: bool,
    parks_in_a_row: u32,
    /// The run has waited this long for a usage limit or a person, and the time limit leaves that
    /// out.
    waited: Duration,
    held_since: Option<Duration>,
    actions: Vec<Action>,
}

enum Phase {
    Working,
    /// A message is on its way. What the agent does until the message arrives is not held against
    /// the agent.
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

impl Supervisor {
    pub fn new(settings: Settings) -> Self {
        Self {
            phase: Phase::Working,
            activity: Activity::default(),
            loops: Loops::new(settings.loop_threshold),
            cost_usd: settings.earlier.cost_usd,
            calls: settings.earlier.calls,
            steps: settings.earlier.interventions,
            nudges: settings.earlier.nudges,
            withheld: settings.earlier.withheld,
            has_unpriced_work: settings.earlier.has_unpriced_work,
            settings,
            open: Vec::new(),
            closing_words: None,
            questions: 0,
            reminded_finish: None,
            knows_check_cannot_start: false,
            has_model_given_up: false,
            is_model_unavailable: false,
            has_warned_of_cap: false,
            has_asked_for_words: false,
            parks_in_a_row: 0,
            waited: Duration::ZERO,
            held_since: None,
            actions: Vec::new(),
        }
    }

    /// Returns what a later supervisor of this run starts from.
    pub fn tally(&self, now: Duration) -> Tally {
        let waiting_since = match self.phase {
            Phase::Parked { since, .. } => Some(since),
            _ => self.held_since,
        };
        Tally {
            cost_usd: self.cost_usd,
            calls: self.calls,
            interventions: self.steps,
            nudges: self.nudges,
            withheld: self.withheld,
            worked: self.settings.earlier.worked
                + waiting_since.unwrap_or(now).saturating_sub(self.waited),
            has_unpriced_work: self.has_unpriced_work,
        }
    }

    /// Says whether the last [`Action::Check`] still wants its answer.
    pub fn is_checking(&self) -> bool {
        matches!(self.phase, Phase::Checking { .. })
    }

    /// Says whether a reminder has yet to reach the agent.
    pub fn is_reminding(&self) -> bool {
        self.reminded_finish.is_some()
    }

    /// `now` is the time since the start of the run.
    pub fn step(&mut self, now: Duration, input: &Input) -> Vec<Action> {
        let cost_before = self.cost_usd;
        match input {
            Input::Agent(AgentEvent::Cost(usd)) if usd.is_finite() => {
                self.cost_usd = self.cost_usd.max(*usd);
            }
            Input::Agent(AgentEvent::Unpriced) => {
                (self.has_unpriced_work, self.settings.is_metered) = (true, false);
            }
            _ => {}
        }
        if matches!(self.phase, Phase::Ended) {
            return Vec::new();
        }
        match input {
            Input::Agent(AgentEvent::Cost(_)) => self.spent(self.cost_usd - cost_before),
            Input::Agent(event) => self.observe(now, event),
            Input::Tick => self.tick(now),
            Input::Steering => self.enter(now, Phase::Steering { since: now }),
            Input::Held(held) => {
                let since = std::mem::replace(&mut self.held_since, held.then_some(now));
                self.waited += now.saturating_sub(since.unwrap_or(now));
                self.activity.hold(now, *held);
            }
            Input::Slept(time) => self.slept(*time),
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
            Input::Checked(check) => self.checked(now, check),
            Input::Unheard => self.check_without_reminder(now),
            Input::Vetoed(reason) => {
                self.stop(Kind::Watcher, reason, Reason::new(ReasonCode::Watcher, ""))
            }
            Input::Halt(ending) => self.end(ending.clone()),
        }
        std::mem::take(&mut self.actions)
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
                self.reminded_finish = None;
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
            AgentEvent::ModelGaveUp => self.has_model_given_up = true,
            AgentEvent::ModelUnavailable => self.is_model_unavailable = true,
            AgentEvent::Compacted => self.loops.compacted(),
            AgentEvent::OutOfBudget => self.overspent(),
            AgentEvent::UsageLimit { resets_at } => self.park(now, *resets_at),
            AgentEvent::Background { .. } => {
                if let Phase::Waiting { since, .. } = &mut self.phase {
                    *since = now;
                }
            }
            AgentEvent::Finished(summary) if !steering => self.finished(now, summary),
            AgentEvent::Failed(_) if self.is_reminding() => self.check_without_reminder(now),
            AgentEvent::Failed(cause) if !parked => self.end(self.failure(cause)),
            _ => {}
        }
    }

    fn called(&mut self, now: Duration, call: &ToolCall) {
        self.parks_in_a_row = 0;
        let max_calls = self.settings.max_calls.filter(|_| !self.settings.is_metered);
        if let Some(most) = max_calls.filter(|most| self.calls > *most) {
            let reason = format!(
                "the run made more than {most} calls, and its cost cannot be followed live"
            );
            let over = Reason::new(ReasonCode::CallLimit, "").with(Limit::UnmeteredCalls.remedy());
            return self.stop(Kind::Cost, &reason, over);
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
        if let Some(finding) = self.last_finding() {
            finding.early = early;
            finding.is_about_a_call = call.is_some();
        }
    }

    fn check(&mut self, now: Duration, summary: String) {
        if summary.trim().is_empty() && !std::mem::replace(&mut self.has_asked_for_words, true) {
            self.reminded_finish = Some(summary);
            return self.prompt(now, ASK_FOR_WORDS);
        }
        self.actions.push(Action::Check(summary.clone()));
        self.enter(now, Phase::Checking { summary });
    }

    /// An agent that cannot be sent back has still finished.
    fn check_without_reminder(&mut self, now: Duration) {
        if let Some(summary) = self.reminded_finish.take() {
            self.check(now, summary);
        }
    }

    fn checked(&mut self, now: Duration, check: &Check) {
        let Phase::Checking { summary } = &mut self.phase else { return };
        let summary = std::mem::take(summary);
        self.phase = Phase::Working;
        match check {
            Check::Passed if summary.trim().is_empty() => {
                self.end(Reason::new(ReasonCode::NoAnswer, NO_ANSWER).with(Remedy::Retry).into());
            }
            Check::Passed => self.end(Ending::completed(summary)),
            Check::SentBack { reason, message } => {
                self.watcher_objects(Effect::Nudge, reason, message);
            }
            Check::Reminder(message) => {
                self.reminded_finish = Some(summary);
                self.prompt(now, message);
            }
            Check::Refused(reason) => self.end(Ending::because(ReasonCode::BadAnswer, reason)),
            Check::Failed { reason, output } | Check::CannotStart { reason, output } => {
                let cannot_start = matches!(check, Check::CannotStart { .. });
                let was_told =
                    cannot_start && std::mem::replace(&mut self.knows_check_cannot_start, true);
                let advice = format!(
                    "Fix the cause, not the check, and then finish again. Its output ends:\n{output}"
                );
                if was_told || self.nudges >= self.settings.max_interventions {
                    let used_up = if was_told { String::new() } else { self.none_left() + " " };
                    let detail = format!("{used_up}Its output ends:\n{output}");
                    return self.stop(
                        Kind::Verify,
                        reason,
                        Reason::new(ReasonCode::CheckFailed, detail),
                    );
                }
                self.nudge(Kind::Verify, self.calls, reason.clone(), &advice);
            }
        }
    }

    /// Returns the ending for a runner that has failed with these words.
    pub fn failure(&self, cause: &str) -> Ending {
        if self.has_model_given_up {
            return Ending::because(ReasonCode::ModelGaveUp, cause);
        }
        let remedy = self.is_model_unavailable.then_some(Remedy::OtherModel);
        Reason { remedy, ..Reason::new(ReasonCode::AgentFailed, cause) }.into()
    }

    fn end(&mut self, ending: Ending) {
        self.settle(ending.status == Status::Completed, |_| true);
        (self.phase, self.reminded_finish) = (Phase::Ended, None);
        self.actions.push(Action::End(ending));
    }
}

const ASK_FOR_WORDS: &str = "your answer was empty. If the task is not done, go on with it. Then \
    give your answer, or say what you did.";
const NO_ANSWER: &str = "The agent finished without a word, and gave no answer when asked again.";
