//! Judges one agent's progress. Each result is new, or is one of several kinds of nothing new;
//! enough of those, with nothing new between them, make a loop.

use std::collections::VecDeque;

use super::fingerprint::{CallPrint, ResultPrint};

/// A sighting describes a loop that has been seen.
pub struct Sighting {
    /// The call with this number showed the loop.
    pub call: Option<u64>,
    pub reason: String,
    pub advice: &'static str,
    /// A sighting is early if the usual threshold would have let the loop pass.
    pub early: bool,
}

#[derive(Default)]
pub struct Lane {
    pub steps: u64,
    seen: VecDeque<Seen>,
    streak: Streak,
    /// The distinct calls since the last wait are kept while they can still count as looks at a
    /// job.
    looks: Option<Vec<u64>>,
    /// The batch names the model's reply that made the last call, and counts the calls that this
    /// reply has made.
    batch: (Option<u64>, u32),
    progressed_since_text: bool,
}

/// A context gives the circumstances of one step.
pub struct StepContext {
    /// This counts the changes that anyone has made so far.
    pub changes: u64,
    pub threshold: u32,
    pub took_long: bool,
    pub reply: Option<u64>,
    pub steps_before: u64,
}

pub struct Judgement {
    pub is_progress: bool,
    pub changed_something: bool,
    pub found: Option<Sighting>,
}

/// A streak holds all that starts afresh once a loop has been reported.
#[derive(Default)]
struct Streak {
    identical: u32,
    /// The steps since the last new one have used this much of the lane's patience.
    staleness: f32,
    stale_steps: u32,
    /// Each of the latest steps has a bit, which is set if the step was a repeat or a known error.
    wasted: u16,
    last_text: u64,
    same_texts: u32,
}

struct Seen {
    call: u64,
    call_shape: u64,
    result: u64,
    result_shape: u64,
    meter: u64,
    changes: u64,
    /// A fresh step counts towards the next report.
    fresh: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Novelty {
    New,
    /// The same call has brought the same result, with no change in between.
    Repeat,
    /// The result is an error that other input has already brought.
    SameError,
    /// The result is empty, or other input has already brought it.
    SameResult,
    /// The result is the same again, after a change that might have helped.
    Recheck,
    /// Only numbers differ, as they did in the input.
    Variation,
    /// The call is the same, and only numbers in its result have moved.
    Drift,
    /// The call looks at a job after time has passed.
    Poll,
    /// A poll has failed, as it does at a server that is still starting.
    FailedPoll,
}

impl Novelty {
    fn is_poll(self) -> bool {
        matches!(self, Self::Poll | Self::FailedPoll)
    }

    /// Returns how many such steps in a row are a loop, at the default threshold.
    fn patience(self) -> f32 {
        match self {
            Self::New => f32::INFINITY,
            Self::SameError => 4.0,
            Self::Repeat => 5.0,
            Self::SameResult => 7.0,
            Self::Recheck | Self::Variation | Self::FailedPoll => 11.0,
            Self::Poll => 30.0,
            Self::Drift => 40.0,
        }
    }
}

impl Lane {
    /// Returns how often this text has been said in a row, if that makes a loop.
    pub fn say(&mut self, text: u64, threshold: u32) -> Option<u32> {
        let streak = &mut self.streak;
        streak.same_texts = if streak.last_text == text { streak.same_texts + 1 } else { 1 };
        streak.last_text = text;
        let (times, progressed) =
            (streak.same_texts, std::mem::take(&mut self.progressed_since_text));
        // The same words with real work between them are only a habit.
        if progressed && times >= threshold.max(USUAL_THRESHOLD) {
            streak.same_texts = 1;
        }
        if times < threshold || progressed {
            return None;
        }
        self.start_afresh();
        Some(times)
    }

    pub fn forget_words(&mut self) {
        self.streak.same_texts = 0;
    }

    pub fn judge(
        &mut self,
        call: &CallPrint,
        result: &ResultPrint,
        context: &StepContext,
    ) -> Judgement {
        let look = self.look(call);
        let is_job = !result.failed && (context.took_long || result.pending);
        let is_poll = (call.is_shell || !call.writes) && (look.is_some() || is_job);
        let novelty = match self.novelty(call, result, context.changes) {
            Novelty::New => Novelty::New,
            _ if is_poll && result.failed => Novelty::FailedPoll,
            _ if is_poll => Novelty::Poll,
            stale => stale,
        };
        let is_same_reply = context.reply.is_some() && context.reply == self.batch.0;
        let is_parallel = is_same_reply || context.steps_before < self.steps;
        self.batch = (context.reply, if is_parallel { self.batch.1.saturating_add(1) } else { 1 });
        let weight = match novelty {
            // A wait and the looks that follow it are one poll.
            Novelty::Poll
                if (call.waits && result.empty) || look.is_some_and(|looks| looks > 1) =>
            {
                0.25
            }
            // The agent had not seen the others' results when it made this call.
            Novelty::SameError | Novelty::SameResult
                if is_parallel && self.batch.1 <= LARGEST_BATCH =>
            {
                0.0
            }
            _ => 1.0,
        };
        let same_steps = self.record(call, result, novelty, weight, context);
        let found = self.sighting(call, result, novelty, same_steps, context.threshold);
        if found.is_some() {
            self.start_afresh();
        }
        let is_new_change = novelty == Novelty::New || novelty == Novelty::Variation;
        Judgement {
            is_progress: novelty == Novelty::New,
            changed_something: call.writes && !result.failed && is_new_change,
            found,
        }
    }

    /// Returns 0 for a wait. For each distinct call soon after a wait, it returns that call's
    /// number.
    fn look(&mut self, call: &CallPrint) -> Option<usize> {
        self.looks = match self.looks.take() {
            _ if call.waits => Some(Vec::new()),
            Some(looks) if looks.len() < MOST_LOOKS && !looks.contains(&call.exact) => {
                Some([looks, vec![call.exact]].concat())
            }
            _ => None,
        };
        self.looks.as_ref().map(Vec::len)
    }

    fn novelty(&self, call: &CallPrint, result: &ResultPrint, changes: u64) -> Novelty {
        let changed_since = |seen: &Seen| seen.changes != changes;
        let edits = call.writes && !call.is_shell;

        if let Some(seen) =
            self.latest(|seen| seen.call == call.exact && seen.result == result.exact)
        {
            return if changed_since(seen) && !edits { Novelty::Recheck } else { Novelty::Repeat };
        }
        if !result.failed && (edits || (call.writes && result.empty)) {
            // The same edit again is no progress, even though the file grows each time.
            let recent = || self.seen.iter().rev().take(RECENT_STEPS);
            return match recent().any(|seen| seen.call == call.exact) {
                true => Novelty::Repeat,
                false if recent().any(|seen| seen.call_shape == call.shape) => Novelty::Variation,
                false => Novelty::New,
            };
        }
        let alike = self.latest(|seen| seen.result_shape == result.shape);
        if let Some(seen) = alike.filter(|_| result.failed) {
            return match changed_since(seen) {
                // A different result after a change may show fewer failing tests, for example.
                true if seen.result != result.exact => Novelty::New,
                true => Novelty::Recheck,
                false if seen.meter != result.meter => Novelty::Variation,
                false => Novelty::SameError,
            };
        }
        if result.empty && call.searches {
            return Novelty::SameResult;
        }
        let same = self.latest(|seen| seen.result == result.exact);
        if let Some(seen) = same.filter(|_| !result.empty) {
            // Many commands answer "ok", whatever they did.
            let says_little = result.excerpt.len() < TELLING_BYTES;
            return match changed_since(seen) || says_little {
                true => Novelty::Recheck,
                false => Novelty::SameResult,
            };
        }
        match self.latest(|seen| seen.call_shape == call.shape && seen.result_shape == result.shape)
        {
            Some(seen) if changed_since(seen) || seen.meter != result.meter => Novelty::New,
            Some(seen) if seen.call == call.exact || !result.echoes => Novelty::Drift,
            Some(_) => Novelty::Variation,
            None => Novelty::New,
        }
    }

    fn latest(&self, is_like: impl Fn(&Seen) -> bool) -> Option<&Seen> {
        self.seen.iter().rfind(|seen| is_like(seen))
    }

    /// Notes a step. Returns how often it has come with this result since the last report.
    fn record(
        &mut self,
        call: &CallPrint,
        result: &ResultPrint,
        novelty: Novelty,
        weight: f32,
        context: &StepContext,
    ) -> usize {
        let is_same =
            |seen: &Seen| seen.fresh && seen.call == call.exact && seen.result == result.exact;
        let same_steps = 1 + self.seen.iter().filter(|seen| is_same(seen)).count();
        let is_poll = novelty.is_poll();
        let streak = &mut self.streak;
        streak.identical = if !is_poll && self.seen.back().is_some_and(is_same) {
            streak.identical + 1
        } else {
            1
        };
        streak.wasted = streak.wasted << 1
            | u16::from(weight > 0.0 && matches!(novelty, Novelty::Repeat | Novelty::SameError));
        (streak.staleness, streak.stale_steps) = match novelty {
            Novelty::New => (0.0, 0),
            _ => (streak.staleness + weight / novelty.patience(), streak.stale_steps + 1),
        };
        self.progressed_since_text |= novelty == Novelty::New || is_poll;

        if self.seen.len() == REMEMBERED_STEPS {
            self.seen.pop_front();
        }
        self.steps += 1;
        self.seen.push_back(Seen {
            call: call.exact,
            call_shape: call.shape,
            result: result.exact,
            result_shape: result.shape,
            meter: result.meter,
            changes: context.changes,
            fresh: true,
        });
        same_steps
    }

    /// Returns the loop that the step just noted completes, if there is one.
    fn sighting(
        &self,
        call: &CallPrint,
        result: &ResultPrint,
        novelty: Novelty,
        same_steps: usize,
        threshold: u32,
    ) -> Option<Sighting> {
        let streak = &self.streak;
        // A lowered threshold is only for the same failing call.
        let usual = threshold.max(USUAL_THRESHOLD);
        let scale = usual as f32 / USUAL_THRESHOLD as f32;
        let (identical, stale_steps, wasted) =
            (streak.identical, streak.stale_steps, streak.wasted.count_ones());
        let is_stale = streak.staleness >= scale - 1e-3;
        let call = std::fmt::from_fn(|text| match call.is_shell {
            true => write!(text, "`{}`", call.headline.subject()),
            false => write!(text, "{}", call.headline),
        });
        let is_early = result.failed && identical >= threshold && identical < usual;
        let (reason, advice) = if result.failed && identical >= threshold {
            (format!("{call} failed {identical} times in a row"), CHANGE_COURSE)
        } else if identical >= usual {
            (format!("{call} gave the same result {identical} times in a row"), CHANGE_COURSE)
        } else if is_stale && novelty.is_poll() {
            (
                format!(
                    "{stale_steps} calls of waiting and polling showed no progress, the last being {call}"
                ),
                CHECK_JOB,
            )
        } else if is_stale {
            (
                format!("{stale_steps} calls in a row brought nothing new, the last being {call}"),
                CHANGE_COURSE,
            )
        } else if streak.wasted & 1 == 1 && wasted as f32 >= (MOST_WASTED * scale).min(16.0) {
            (
                format!(
                    "{wasted} of the last 16 calls repeated a result or an error, the last being {call}"
                ),
                CHANGE_COURSE,
            )
        } else if novelty == Novelty::Recheck
            && result.failed
            && same_steps as f32 >= SAME_FAILURES * scale
        {
            (
                format!("{call} failed {same_steps} times in the same way, whatever was changed"),
                RETHINK,
            )
        } else {
            return None;
        };
        Some(Sighting { call: None, reason, advice, early: is_early })
    }

    fn start_afresh(&mut self) {
        self.streak = Streak::default();
        for seen in &mut self.seen {
            seen.fresh = false;
        }
    }
}

pub const CHANGE_COURSE: &str = "Doing that again will not help. Work out why it happens and take a \
    different approach, or stop and say what blocks you.";
const CHECK_JOB: &str = "Check whether the job is alive and advancing. If it is, wait with one \
    command that blocks until it ends; if not, deal with that or stop and say so.";
const RETHINK: &str = "Your changes do not reach the cause. Read the error and the code that \
    raises it before you change anything else.";

pub const USUAL_THRESHOLD: u32 = 3;
const MOST_WASTED: f32 = 10.0;
const SAME_FAILURES: f32 = 8.0;
const TELLING_BYTES: usize = 20;
const REMEMBERED_STEPS: usize = 256;
const RECENT_STEPS: usize = 8;
const MOST_LOOKS: usize = 4;
const LARGEST_BATCH: u32 = 12;
