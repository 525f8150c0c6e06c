//! Judges progress. Each result is new, or is one of several kinds of nothing new; enough of those
//! with nothing new between them make a loop. Every subagent is judged on its own.

use std::collections::VecDeque;
use std::time::Duration;

use super::fingerprint::{CallPrint, ResultPrint, hash};
use crate::agent::ToolCall;
use crate::text::one_line;

pub struct Loops {
    threshold: u32,
    pending: VecDeque<Pending>,
    /// The most recently used comes last.
    lanes: VecDeque<(u64, Lane)>,
    /// Counts everyone's changes, since one subagent's edit is a reason for another to look again.
    changes: u64,
}

pub struct Sighting {
    /// The number of the call that showed it.
    pub call: Option<u64>,
    pub reason: String,
    pub advice: &'static str,
}

struct Pending {
    id: u64,
    lane: u64,
    number: u64,
    since: Duration,
    print: CallPrint,
}

#[derive(Default)]
struct Lane {
    seen: VecDeque<Seen>,
    streak: Streak,
    after_wait: bool,
    progressed_since_text: bool,
}

/// All that starts afresh once a loop has been reported.
#[derive(Default)]
struct Streak {
    identical: u32,
    /// How much of the lane's patience the steps since the last new one have used.
    staleness: f32,
    stale_steps: u32,
    /// A bit for each of the latest steps, set if it was a repeat or a known error.
    wasted: u16,
    last_text: u64,
    same_texts: u32,
}

struct Seen {
    call: u64,
    call_shape: u64,
    result: u64,
    result_shape: u64,
    changes: u64,
    /// Whether it counts towards the next report.
    fresh: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Novelty {
    New,
    /// The same call with the same result, and no change in between.
    Repeat,
    /// An error that other input has already brought.
    SameError,
    /// Nothing, or a result that other input has already brought.
    SameResult,
    /// The same again, after a change that might have helped.
    Recheck,
    /// Only numbers differ, as they did in the input.
    Variation,
    /// The same call, and only numbers in its result have moved.
    Drift,
    /// A look at a job, after time has passed.
    Poll,
}

impl Novelty {
    /// How many in a row are a loop, at the default threshold.
    fn patience(self) -> f32 {
        match self {
            Self::New => f32::INFINITY,
            Self::SameError => 4.0,
            Self::Repeat => 5.0,
            Self::SameResult => 7.0,
            Self::Recheck | Self::Variation => 11.0,
            Self::Poll => 30.0,
            Self::Drift => 40.0,
        }
    }
}

impl Loops {
    pub fn new(threshold: u32) -> Self {
        Self { threshold, pending: VecDeque::new(), lanes: VecDeque::new(), changes: 0 }
    }

    pub fn call(&mut self, now: Duration, number: u64, call: &ToolCall) {
        if self.pending.len() == MOST_PENDING {
            self.pending.pop_front();
        }
        let (id, lane) = (hash(call.id.as_str()), hash(call.subagent.as_deref()));
        self.pending.push_back(Pending {
            id,
            lane,
            number,
            since: now,
            print: CallPrint::new(call),
        });
    }

    /// A call that was withheld has a cap of its own.
    pub fn forget(&mut self, id: &str) {
        self.pending.retain(|pending| pending.id != hash(id));
    }

    /// The same answer to a new message is no loop.
    pub fn interrupted(&mut self) {
        self.pending.clear();
        self.lane(hash(None::<&str>)).streak.same_texts = 0;
    }

    /// After compaction the agent has good reason to read things again.
    pub fn compacted(&mut self) {
        *self.lane(hash(None::<&str>)) = Lane::default();
    }

    pub fn text(&mut self, subagent: Option<&str>, text: &str) -> Option<Sighting> {
        if text.trim().is_empty() {
            return None;
        }
        let threshold = self.threshold;
        let lane = self.lane(hash(subagent));
        let (streak, print) = (&mut lane.streak, hash(text.trim()));
        streak.same_texts =
            if streak.last_text == print { streak.same_texts.saturating_add(1) } else { 1 };
        streak.last_text = print;
        let times = streak.same_texts;
        let progressed = std::mem::take(&mut lane.progressed_since_text);
        if times < threshold {
            return None;
        }
        // The same words over real work are a habit.
        if progressed {
            streak.same_texts = 1;
            return None;
        }
        lane.start_afresh();
        let (who, text) = (who(subagent.is_some()), one_line(text, 200));
        let reason = format!("{who}loop: \"{text}\" was said {times} times in a row");
        Some(Sighting { call: None, reason, advice: CHANGE_COURSE })
    }

    /// Whether the result was progress, and the loop that it completes.
    pub fn result(
        &mut self,
        now: Duration,
        id: &str,
        output: &str,
        failed: bool,
    ) -> (bool, Option<Sighting>) {
        let position = self.pending.iter().position(|pending| pending.id == hash(id));
        let Some(pending) = position.and_then(|position| self.pending.remove(position)) else {
            return (false, None);
        };
        let (call, changes, threshold) = (&pending.print, self.changes, self.threshold);
        let result = ResultPrint::new(call, output, failed);
        let lane = self.lane(pending.lane);
        let took_long = now.saturating_sub(pending.since) >= LONG_CALL && !result.failed;
        let waited = std::mem::replace(&mut lane.after_wait, call.waits);
        let is_poll = !call.writes
            && (call.waits || waited || took_long || (result.pending && !result.failed));

        let novelty = match lane.novelty(call, &result, changes) {
            Novelty::New => Novelty::New,
            _ if is_poll => Novelty::Poll,
            stale => stale,
        };
        let seen = lane.record(call, &result, novelty, changes, threshold);
        if novelty != Novelty::Repeat && call.writes && !result.failed {
            self.changes += 1;
        }
        let sighting = seen.map(|(what, advice)| {
            let who = who(pending.lane != hash(None::<&str>));
            let outcome = match result.excerpt.as_str() {
                "" => "The result was empty".into(),
                text if result.failed => format!("The error was \"{text}\""),
                text => format!("The result was \"{text}\""),
            };
            let reason = format!("{who}loop: {what}. {outcome}");
            Sighting { call: Some(pending.number), reason, advice }
        });
        (novelty == Novelty::New, sighting)
    }

    fn lane(&mut self, key: u64) -> &mut Lane {
        let position = self.lanes.iter().position(|(known, _)| *known == key);
        let lane = position.and_then(|position| self.lanes.remove(position));
        if self.lanes.len() == MOST_LANES {
            self.lanes.pop_front();
        }
        &mut self.lanes.push_back_mut(lane.unwrap_or_else(|| (key, Lane::default()))).1
    }
}

impl Lane {
    fn novelty(&self, call: &CallPrint, result: &ResultPrint, changes: u64) -> Novelty {
        let latest = |like: &dyn Fn(&Seen) -> bool| self.seen.iter().rfind(|seen| like(seen));
        let changed_since = |seen: &Seen| seen.changes != changes;

        if let Some(seen) = latest(&|seen| seen.call == call.exact && seen.result == result.exact) {
            return if changed_since(seen) && !call.writes {
                Novelty::Recheck
            } else {
                Novelty::Repeat
            };
        }
        if call.writes && !result.failed {
            // The same edit again is no progress, even though the file grows each time.
            let recent = || self.seen.iter().rev().take(RECENT_STEPS);
            return match recent().any(|seen| seen.call == call.exact) {
                true => Novelty::Repeat,
                false if recent().any(|seen| seen.call_shape == call.shape) => Novelty::Variation,
                false => Novelty::New,
            };
        }
        let alike = latest(&|seen| seen.result_shape == result.shape);
        if let Some(seen) = alike.filter(|_| result.failed) {
            return match changed_since(seen) {
                // Fewer failing tests, say.
                true if seen.result != result.exact => Novelty::New,
                true => Novelty::Recheck,
                false if seen.call == call.exact && result.has_meter => Novelty::Variation,
                false => Novelty::SameError,
            };
        }
        if result.empty && call.searches {
            return Novelty::SameResult;
        }
        let same = latest(&|seen| seen.result == result.exact);
        if let Some(seen) = same.filter(|_| !result.empty) {
            // Many commands answer "ok", whatever they did.
            let says_little = result.excerpt.len() < TELLING_BYTES;
            return match changed_since(seen) || says_little {
                true => Novelty::Recheck,
                false => Novelty::SameResult,
            };
        }
        match latest(&|seen| seen.call_shape == call.shape && seen.result_shape == result.shape) {
            Some(seen) if changed_since(seen) || result.has_meter => Novelty::New,
            Some(seen) if seen.call == call.exact || !result.echoes => Novelty::Drift,
            Some(_) => Novelty::Variation,
            None => Novelty::New,
        }
    }

    /// Notes a step, and describes the loop if this step makes one.
    fn record(
        &mut self,
        call: &CallPrint,
        result: &ResultPrint,
        novelty: Novelty,
        changes: u64,
        threshold: u32,
    ) -> Option<(String, &'static str)> {
        let is_same =
            |seen: &Seen| seen.fresh && seen.call == call.exact && seen.result == result.exact;
        let times = 1 + self.seen.iter().filter(|seen| is_same(seen)).count();
        let streak = &mut self.streak;
        let continues = novelty != Novelty::Poll && self.seen.back().is_some_and(is_same);
        streak.identical = if continues { streak.identical + 1 } else { 1 };
        streak.wasted =
            streak.wasted << 1 | u16::from(matches!(novelty, Novelty::Repeat | Novelty::SameError));
        if novelty == Novelty::New {
            (streak.staleness, streak.stale_steps) = (0.0, 0);
        } else {
            // A wait and the look that follows it are one poll.
            let share =
                if novelty == Novelty::Poll && call.waits && result.empty { 0.25 } else { 1.0 };
            streak.staleness += share / novelty.patience();
            streak.stale_steps += 1;
        }
        self.progressed_since_text |= matches!(novelty, Novelty::New | Novelty::Poll);

        if self.seen.len() == REMEMBERED_STEPS {
            self.seen.pop_front();
        }
        self.seen.push_back(Seen {
            call: call.exact,
            call_shape: call.shape,
            result: result.exact,
            result_shape: result.shape,
            changes,
            fresh: true,
        });

        let scale = threshold as f32 / DEFAULT_THRESHOLD;
        let (call, steps) = (&call.headline, streak.stale_steps);
        let is_stale = streak.staleness >= scale - 1e-3;
        let found = if streak.identical >= threshold {
            (
                format!("{call} gave the same result {} times in a row", streak.identical),
                CHANGE_COURSE,
            )
        } else if is_stale && novelty == Novelty::Poll {
            (
                format!(
                    "{steps} calls of waiting and polling showed no progress, the last being {call}"
                ),
                CHECK_JOB,
            )
        } else if is_stale {
            (
                format!("{steps} calls in a row brought nothing new, the last being {call}"),
                CHANGE_COURSE,
            )
        } else if streak.wasted & 1 == 1
            && streak.wasted.count_ones() as f32 >= (MOST_WASTED * scale).min(16.0)
        {
            let wasted = streak.wasted.count_ones();
            (
                format!(
                    "{wasted} of the last 16 calls repeated a result or an error, the last being {call}"
                ),
                CHANGE_COURSE,
            )
        } else if novelty == Novelty::Recheck
            && result.failed
            && times as f32 >= SAME_FAILURES * scale
        {
            (format!("{call} failed in the same way {times} times, whatever was changed"), RETHINK)
        } else {
            return None;
        };
        self.start_afresh();
        Some(found)
    }

    fn start_afresh(&mut self) {
        self.streak = Streak::default();
        self.seen.iter_mut().for_each(|seen| seen.fresh = false);
    }
}

fn who(is_subagent: bool) -> &'static str {
    if is_subagent { "a subagent's " } else { "" }
}

const CHANGE_COURSE: &str = "Doing that again will not help. Work out why it happens and take a \
    different approach, or stop and say what blocks you.";
const CHECK_JOB: &str = "Check whether the job is alive and advancing. If it is, wait with one \
    command that blocks until it ends; if not, deal with that or stop and say so.";
const RETHINK: &str = "Your changes do not reach the cause. Read the error and the code that \
    raises it before you change anything else.";

const DEFAULT_THRESHOLD: f32 = 3.0;
const MOST_WASTED: f32 = 10.0;
const SAME_FAILURES: f32 = 8.0;
const TELLING_BYTES: usize = 20;
const LONG_CALL: Duration = Duration::from_secs(20);
const REMEMBERED_STEPS: usize = 256;
const RECENT_STEPS: usize = 8;
const MOST_PENDING: usize = 256;
const MOST_LANES: usize = 64;
