//! This module says how long each phase may last, and what happens when its time is up.

use std::time::Duration;

use super::limits::Limit;
use super::timers::{self, Activity};
use super::{Action, Kind, Phase, Supervisor};
use crate::reason::{Reason, ReasonCode};
use crate::remedy::Remedy;
use crate::task::Ending;
use hermes_util::clock::spoken;

impl Supervisor {
    /// Returns when the next [`Input::Tick`](super::Input::Tick) is due.
    pub fn deadline(&self) -> Option<Duration> {
        self.phase_deadline().into_iter().chain(self.time_limit()).min()
    }

    fn unmetered_time_limit(&self) -> Option<Duration> {
        self.settings.unmetered_time_limit.filter(|_| !self.settings.is_metered)
    }

    fn time_limit(&self) -> Option<Duration> {
        let limit = self.unmetered_time_limit().unwrap_or(self.settings.time_limit);
        let runs =
            self.held_since.is_none() && !matches!(self.phase, Phase::Parked { .. } | Phase::Ended);
        (runs && !limit.is_zero())
            .then(|| limit.saturating_sub(self.settings.earlier.worked) + self.waited)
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

    pub(super) fn finished(&mut self, now: Duration, answer: &str) {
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

    pub(super) fn tick(&mut self, now: Duration) {
        if self.time_limit().is_some_and(|limit| now >= limit) {
            let (limit, remedy) = match self.unmetered_time_limit() {
                Some(limit) => (limit, Limit::UnmeteredTime.remedy()),
                None => (self.settings.time_limit, Remedy::RaiseTimeLimit),
            };
            let reason = format!("the run reached its limit of {}", spoken(limit));
            let over = Reason::new(ReasonCode::TimeLimit, "").with(remedy);
            return self.stop(Kind::Time, &reason, over);
        }
        if self.phase_deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        if self.is_reminding() {
            return self.check_without_reminder(now);
        }
        let (commands, subagents) = (self.activity.commands, self.activity.subagents);
        let (reason, advice, limit, is_about_a_call) = match &mut self.phase {
            Phase::Parked { .. } => {
                return self.prompt(now, "the usage limit has reset. Go on with the task.");
            }
            Phase::Steering { since } => (
                format!("the agent did not take a message within {}", spoken(now - *since)),
                timers::CARRY_ON,
                Limit::Silence,
                false,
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
                    Limit::Tool,
                    false,
                )
            }
            _ => match self.activity.stall(&self.settings) {
                Some(stall) => {
                    (stall.reason(), stall.advice(), stall.setting, stall.call.is_some())
                }
                None => return,
            },
        };
        self.activity.restart(now);
        self.phase = Phase::Working;
        self.nudge_over(Some(limit), Kind::Stuck, self.calls, reason, advice);
        if let Some(finding) = self.last_finding() {
            finding.is_about_a_call = is_about_a_call;
        }
    }

    pub(super) fn prompt(&mut self, now: Duration, message: &str) {
        self.activity.restart(now);
        self.enter(now, Phase::Working);
        self.actions.push(Action::Prompt(format!("Supervisor: {message}")));
    }

    /// Accounts for time that the host has slept. A usage limit resets by the wall clock, which has
    /// kept running.
    pub(super) fn slept(&mut self, time: Duration) {
        self.settings.started_at = self.settings.started_at.saturating_add_unsigned(time.as_secs());
        if let Phase::Parked { until, .. } = &mut self.phase {
            *until = until.saturating_sub(time);
        }
    }

    pub(super) fn park(&mut self, now: Duration, resets_at: i64) {
        let after_start = resets_at.saturating_sub(self.settings.started_at).max(0).unsigned_abs();
        let until = Duration::from_secs(after_start).max(now).saturating_add(RESET_MARGIN);
        let time = jiff::Timestamp::from_second(resets_at);
        let time = time.map_or_else(|_| "an unknown time".into(), |time| time.to_string());
        if !matches!(self.phase, Phase::Parked { .. }) {
            self.parks_in_a_row += 1;
        }
        let refusal = if !self.settings.park {
            "Parking is off (park is false); run the task again after that."
        } else if until - now > LONGEST_PARK || self.parks_in_a_row > MOST_PARKS {
            "That is too long or too often to wait; run the task again later."
        } else {
            if !matches!(self.phase, Phase::Parked { until: same, .. } if same == until) {
                let note = format!("the usage limit is reached; waiting until {time}");
                self.actions.push(Action::Parked(note));
            }
            return self.enter(now, Phase::Parked { since: now, until });
        };
        let cause = format!("The account's usage limit resets at {time}. {refusal}");
        self.end(Ending::because(ReasonCode::UsageLimit, cause));
    }
}

/// This time is enough for a runner to give up on an interrupt and resume the session.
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
